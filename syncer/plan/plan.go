// Package plan puts the changes from a live balancer to a desired one in an
// order that is safe after every step. It is pure. The daemon carries out only
// the first step and then plans again, so a plan is also right after a crash.
package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// Step is a change and how to treat it.
type Step struct {
	hetzner.Description
	Change hetzner.Change
	// Cosmetic steps carry no traffic, and wait while the quota is low.
	Cosmetic bool
	// Beside steps write to something other than the balancer.
	Beside bool
	// Fresh steps overwrite or destroy, and need a read from just before.
	Fresh bool
	// Gap says how the step interrupts traffic, if it does.
	Gap string
	// Undo has to be recorded before the step is taken.
	Undo record.Undo
}

// ID is the same for steps that ask the same of Hetzner.
func (s Step) ID() string { return s.Action + " " + cmp.Or(s.New, s.Old) }

// TakesAway reports whether the step only removes something.
func (s Step) TakesAway() bool { return s.New == "" }

// Target returns the target that the step adds or removes, if any.
func (s Step) Target() (target hetzner.Target, adds bool) {
	switch change := s.Change.(type) {
	case hetzner.AddTarget:
		return change.Target, true
	case hetzner.RemoveTarget:
		return change.Target, false
	}
	return hetzner.Target{}, false
}

// Plan is what to do, and what would be done if it were not held back.
type Plan struct {
	Steps []Step
	Held  []Step
}

// planner plays each step on its copy of the balancer, so that later steps see
// what earlier ones have achieved, and what held ones have not.
type planner struct {
	Plan
	have, want hetzner.Balancer
	undo       record.Undo
	isHeld     func(Step) bool
}

// Build plans for d. undo is the recorded one, and isHeld says which steps may not be tried now.
func Build(d *desired.Result, undo record.Undo, isHeld func(Step) bool) Plan {
	p := &planner{have: d.Have, want: d.Want, undo: undo, isHeld: isHeld}
	if !p.prepare(d.Beside) {
		return p.Plan
	}
	switch d.Fate {
	case desired.Serve:
		if d.Have.ID != 0 || p.create(d.PrimaryIP) {
			p.serve()
		}
	case desired.Release:
		p.listeners()
		p.targets(true)
		p.reverseDNS()
		p.labels() // last, so that it is recognisably ours until it is clean
	case desired.Remove:
		p.remove()
	case desired.Wait:
	}
	p.tidy(d.Beside)
	return p.Plan
}

func (p *planner) serve() {
	if !p.isMarked() {
		p.labels()
	}
	if p.have.Labels[ownership.LabelCluster] != p.want.Labels[ownership.LabelCluster] {
		return // not claimed, so not ours to change
	}
	p.traffic()
	p.change(p.have.Algorithm != p.want.Algorithm, Step{Change: hetzner.SetAlgorithm{To: p.want.Algorithm}})
	p.change(p.have.Protected != p.want.Protected, Step{Change: hetzner.SetProtection{To: p.want.Protected}})
	p.change(p.have.Type.Name != p.want.Type.Name, Step{Change: hetzner.SetType{To: p.want.Type}, Cosmetic: true})
	p.change(p.have.Name != p.want.Name, Step{Change: hetzner.Rename{To: p.want.Name}, Cosmetic: true})
	p.reverseDNS()
	p.labels()
}

// traffic makes room first, and does what needs no network before the attach, which can take minutes.
func (p *planner) traffic() {
	p.change(p.have.Type.Name < p.want.Type.Name, Step{Change: hetzner.SetType{To: p.want.Type}})
	p.change(!p.have.Public && p.want.Public, Step{Change: hetzner.SetPublic{To: true}})
	p.listeners()
	p.targets(p.have.Attachment.Satisfies(p.want.Attachment))
	p.network()
	p.targets(true)
	p.change(p.have.Public && !p.want.Public && p.have.Attachment.Network != 0, Step{Change: hetzner.SetPublic{To: false}})
	p.listeners()
}

// do adds a step, unless it is held. It reports whether it did.
func (p *planner) do(step Step) bool {
	step.Description = step.Change.Describe(p.have)
	if p.isHeld(step) {
		if !slices.ContainsFunc(p.Held, func(other Step) bool { return other.ID() == step.ID() }) {
			p.Held = append(p.Held, step)
		}
		return false
	}
	p.Steps, p.have = append(p.Steps, step), step.Change.Apply(p.have)
	return true
}

// change does a step if it is needed. It reports whether nothing is left to do.
func (p *planner) change(needed bool, step Step) bool { return !needed || p.do(step) }

// makeWay does out and then in, for a part that cannot stand beside its
// successor. If in is known to be refused, the old part is left in place.
func (p *planner) makeWay(out Step, in hetzner.Change) {
	next := Step{Change: in, Description: in.Describe(p.have)}
	out.Undo.For = next.ID()
	if p.isHeld(next) || p.do(out) {
		p.do(next)
	}
}

// add does a step. If it is held and a part has made way for it, that part comes back.
func (p *planner) add(change hetzner.Change) {
	if p.do(Step{Change: change}) || p.undo.For != (Step{Description: change.Describe(p.have)}).ID() {
		return
	}
	switch u := p.undo; {
	case u.Attachment.Network != 0:
		p.do(Step{Change: hetzner.Attach{To: u.Attachment}})
	case u.Listener.Port != 0:
		p.do(Step{Change: hetzner.AddListener{Listener: u.Listener}})
	case u.Target != (hetzner.Target{}) && !p.has(u.Target) && p.have.Reach() < p.have.Type.MaxTargets:
		p.do(Step{Change: hetzner.AddTarget{Target: u.Target}})
	}
}

// create puts all it can into one request, and falls back to a bare balancer.
func (p *planner) create(ip *hetzner.PrimaryIP) bool {
	w := p.want
	bare := hetzner.Balancer{Name: w.Name, Labels: w.Labels, Type: w.Type, Location: w.Location, Zone: w.Zone, Algorithm: w.Algorithm, Public: true}
	// A chosen private address takes an attach of its own, and until then the balancer is public.
	if w.Attachment.Network != 0 && w.Attachment.IP == "" && w.Attachment.Range == "" {
		bare.Attachment, bare.Public = w.Attachment, w.Public
	}
	whole := bare
	if whole.Public == w.Public {
		whole.Listeners = w.Listeners
	}
	for _, target := range w.Targets {
		if target.Via == "" && (whole.Attachment.Network != 0 || !target.NeedsNetwork()) {
			whole.Targets = append(whole.Targets, target)
		}
	}
	labelled := p.have.Targets
	if !p.do(Step{Change: hetzner.Create{Balancer: whole, PrimaryIP: ip}}) {
		// Only the last refusal is worth telling: the parts will speak for themselves.
		p.Held = p.Held[:len(p.Held)-1]
		if !p.do(Step{Change: hetzner.Create{Balancer: bare, PrimaryIP: ip}}) {
			return false
		}
	}
	p.have.Targets = slices.Concat(p.have.Targets, labelled)
	return true
}

func (p *planner) remove() {
	clean := true
	for _, target := range p.have.Targets {
		clean = p.change(target.Via != "", Step{Change: hetzner.RemoveTarget{Target: target}}) && clean
	}
	if clean && p.have.ID != 0 && p.change(p.have.Protected, Step{Change: hetzner.SetProtection{To: false}, Fresh: true}) {
		p.do(Step{Change: hetzner.Delete{}, Fresh: true})
	}
}

func (p *planner) network() {
	have, want := p.have.Attachment, p.want.Attachment
	inUse := !p.have.Public || slices.ContainsFunc(p.have.Targets, hetzner.Target.NeedsNetwork)
	switch {
	case have.Satisfies(want):
	case want.Network == 0:
		p.change(!inUse, Step{Change: hetzner.Detach{From: have}})
	case have.Network == 0:
		p.add(hetzner.Attach{To: want})
	default:
		p.makeWay(Step{
			Change: hetzner.Detach{From: have}, Undo: record.Undo{Attachment: have},
			Gap: "Hetzner cannot move a balancer in one step, so traffic through the network stops until it is attached again",
		}, hetzner.Attach{To: want})
	}
}

// isMarked reports whether the labels that say whose the balancer is are as wanted.
func (p *planner) isMarked() bool {
	marks := []string{ownership.LabelCluster, ownership.LabelNamespace, ownership.LabelService, ownership.LabelRetained}
	return !slices.ContainsFunc(marks, func(key string) bool { return p.have.Labels[key] != p.want.Labels[key] })
}

func (p *planner) labels() {
	p.change(!maps.Equal(p.have.Labels, p.want.Labels), Step{Change: hetzner.SetLabels{To: p.want.Labels}, Fresh: true, Cosmetic: p.isMarked()})
}

func (p *planner) reverseDNS() {
	p.change(p.have.IPv4.ReverseDNS != p.want.IPv4.ReverseDNS, Step{Change: hetzner.SetReverseDNS{To: p.want.IPv4}, Cosmetic: true})
	p.change(p.have.IPv6.ReverseDNS != p.want.IPv6.ReverseDNS, Step{Change: hetzner.SetReverseDNS{To: p.want.IPv6, IPv6: true}, Cosmetic: true})
}

// prepare starts what others wait for. It reports whether the Primary IP is safe.
func (p *planner) prepare(changes []hetzner.Change) (safe bool) {
	safe = true
	for _, change := range changes {
		switch change.(type) {
		case hetzner.IssueCertificate, hetzner.RetryCertificate:
			p.do(Step{Change: change, Beside: true})
		case hetzner.KeepPrimaryIP:
			safe = p.do(Step{Change: change, Beside: true})
		}
	}
	return safe
}

func (p *planner) tidy(changes []hetzner.Change) {
	for _, change := range changes {
		step := Step{Change: change, Beside: true, Cosmetic: true}
		switch change := change.(type) {
		case hetzner.LabelCertificate:
			p.do(step)
		case hetzner.DeleteCertificate:
			p.change(!slices.ContainsFunc(p.have.Listeners, func(l hetzner.Listener) bool {
				return slices.Contains(l.HTTP.Certificates, change.Certificate.ID)
			}), step)
		}
	}
}
