package plan

import (
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// targets adds before it removes. Private ones wait until the network is settled.
func (p *planner) targets(networkSettled bool) {
	// Plain additions go first, so that a target which has just made way is back at once.
	for _, swaps := range []bool{false, true} {
		for _, want := range p.want.Targets {
			if p.has(want) || !p.canReach(want, networkSettled) {
				continue
			}
			if twin, ok := p.twinOf(want); ok && swaps {
				p.swap(twin, want)
			} else if !ok && !swaps {
				p.admit(want)
			}
		}
	}
	if networkSettled {
		for _, stale := range p.staleTargets() {
			p.change(p.canSpare(stale), Step{Change: hetzner.RemoveTarget{Target: stale}})
		}
	}
}

func (p *planner) has(target hetzner.Target) bool { return slices.Contains(p.have.Targets, target) }

func (p *planner) canReach(target hetzner.Target, networkSettled bool) bool {
	switch {
	case target.Via != "":
		return p.has(target.ViaSelector())
	case target.NeedsNetwork():
		return networkSettled && p.have.Attachment.Network != 0
	}
	return p.have.Public
}

// twinOf returns the live target for the same server, which Hetzner cannot update in place.
func (p *planner) twinOf(target hetzner.Target) (hetzner.Target, bool) {
	target.Private = !target.Private
	return target, target.Server != 0 && target.Via == "" && p.has(target)
}

func (p *planner) swap(twin, want hetzner.Target) {
	out := Step{Change: hetzner.RemoveTarget{Target: twin}, Undo: record.Undo{Target: twin}}
	if p.have.Reach() == 1 {
		out.Gap = "the only target has to be removed before it can be added with its other address"
	}
	p.makeWay(out, hetzner.AddTarget{Target: want})
}

// admit adds a target. On a full balancer one stale target goes first.
func (p *planner) admit(want hetzner.Target) {
	add := hetzner.AddTarget{Target: want}
	if want.Selector != "" || p.have.Reach() < p.have.Type.MaxTargets {
		p.add(add)
		return
	}
	// The best one to lose is a machine that is also reached another way, then this very one.
	stale := slices.DeleteFunc(p.staleTargets(), func(t hetzner.Target) bool { return t.Selector != "" })
	for _, expendable := range []func(hetzner.Target) bool{
		p.canSpare,
		func(t hetzner.Target) bool { return t.Machine() == want.Machine() },
		func(t hetzner.Target) bool { return !p.isWanted(t.Machine()) },
	} {
		if i := slices.IndexFunc(stale, expendable); i >= 0 {
			out := Step{Change: hetzner.RemoveTarget{Target: stale[i]}}
			if stale[i].Machine() == want.Machine() {
				out.Undo.Target = stale[i]
			}
			p.makeWay(out, add)
			return
		}
	}
}

// staleTargets returns selectors last, after the servers that they reach.
func (p *planner) staleTargets() []hetzner.Target {
	stale := slices.DeleteFunc(slices.Clone(p.have.Targets), func(t hetzner.Target) bool { return slices.Contains(p.want.Targets, t) })
	slices.SortFunc(stale, hetzner.CompareTargets)
	return stale
}

func (p *planner) isWanted(machine hetzner.Target) bool {
	return slices.ContainsFunc(p.want.Targets, func(t hetzner.Target) bool { return t.Machine() == machine })
}

// canSpare reports whether a stale target's work has been taken on by another.
func (p *planner) canSpare(stale hetzner.Target) bool {
	if stale.Selector != "" {
		return !slices.ContainsFunc(p.have.Targets, func(t hetzner.Target) bool { return t.Via == stale.Selector })
	}
	successors := slices.DeleteFunc(slices.Clone(p.want.Targets), func(t hetzner.Target) bool { return t.Selector != "" })
	if p.isWanted(stale.Machine()) {
		successors = slices.DeleteFunc(successors, func(t hetzner.Target) bool { return t.Machine() != stale.Machine() })
	}
	return len(successors) == 0 || slices.ContainsFunc(successors, p.have.Reaches)
}
