// Package desired works out what a group's balancer should look like. It is
// pure: what it lacks, it asks for in Result.Needs, and is then run again.
package desired

import (
	"crypto/sha256"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// Input is all that Build reads.
type Input struct {
	ownership.World
	Group ownership.Group
	Now   time.Time
	Nodes *Nodes
	// Pods says, by member key, where that Service's endpoints are.
	Pods   map[string]Pods
	Memory Memory
	// Explain asks for a verdict on every Node.
	Explain bool
}

// Memory is what earlier passes learned. Losing it costs time or a request, never correctness.
type Memory struct {
	// ChangedAt is when a member's settings last changed.
	ChangedAt time.Time
	// UnsureUntil is when a creation with an unknown outcome must show in a listing.
	UnsureUntil time.Time
	// Refused holds the machines that Hetzner would not take as targets.
	Refused map[hetzner.Target]bool
	// Lingering says since when a target has been kept although it is not wanted.
	Lingering map[string]time.Time
}

// Fate is what is to become of the balancer.
type Fate int

// The fates.
const (
	// Wait leaves the balancer, or the lack of one, as it is.
	Wait Fate = iota
	// Serve makes the balancer equal to Want, creating it if need be.
	Serve
	// Release makes the balancer equal to Want, which is without our parts.
	Release
	// Remove deletes the balancer, if there is one.
	Remove
)

// Result is the desired state of one group.
type Result struct {
	Fate Fate
	// Have is the live balancer, with ID 0 if there is none, and with a target
	// for each server that carries its label.
	Have hetzner.Balancer
	// Want is the whole balancer: foreign parts are in it as they are. Its
	// targets are in the order of their importance.
	Want      hetzner.Balancer
	PrimaryIP *hetzner.PrimaryIP
	// Beside are the changes to certificates and Primary IPs.
	Beside  []hetzner.Change
	Members []*Member
	// NodeOf names the Node behind each wanted machine.
	NodeOf map[hetzner.Target]string
	// Undecided means that it is not known yet whether there is a balancer.
	Undecided bool
	// Paused means that the brake is on: there is a plan, and it is not carried out.
	Paused bool

	Needs     hetzner.Needs
	Lingering map[string]time.Time
	// Wake is when the result changes by the passing of time alone, or zero.
	Wake time.Time
}

// Member is one Service's share of a Result.
type Member struct {
	ownership.Member
	Problems []problem.Problem
	// Ingress is what the status should say, or nil to leave it as it is.
	Ingress []corev1.LoadBalancerIngress
	// Serving means that the balancer has a listener for the Service, and a target.
	Serving bool
	// Next is the record to store before any change. Final replaces it, or if nil
	// removes it, once a leaving member has left.
	Next  record.Record
	Final *record.Record
	// OnDelete says in words what deleting the Service does.
	OnDelete string
	Verdicts []Verdict

	pods       Pods
	stated     config.Layer
	settings   config.Settings
	inherited  map[string]string
	chosen     []*Node
	surplus    [][]*Node // the runs of chosen that have no chance of a place
	listeners  []hetzner.Listener
	portErrors map[corev1.ServicePort]problem.Reason
	// certificatesKnown is false while a typo hides which certificates are wanted.
	certificatesKnown bool
	managed           bool
}

func (m *Member) report(p problem.Problem) { m.Problems = problem.Add(m.Problems, p) }

// Fingerprint is equal for results that ask the same of Hetzner.
func (r *Result) Fingerprint() [sha256.Size]byte {
	w := r.Want
	return sha256.Sum256(fmt.Append(nil, r.Fate, w.Name, w.Labels, w.Type.Name, w.Algorithm, w.Protected, w.Public,
		w.IPv4.ReverseDNS, w.IPv6.ReverseDNS, w.Attachment.Network, w.Listeners, sortedTargets(w.Targets)))
}

// builder carries one Build from step to step.
type builder struct {
	Input
	Result
	// settings are those of the balancer as a whole.
	settings config.Settings
	shared   record.Balancer // as recorded
	next     record.Balancer // to be recorded
	active   []*Member
	exists   bool
	adopted  bool
	// blocked means that no balancer may be created.
	blocked bool
	// private means that targets are reached through the network.
	private      bool
	liveMachines map[hetzner.Target]hetzner.Target
	liveServers  map[int64]bool
	hasIPTargets bool
	// The live targets are either ours or foreign.
	ourTargets, foreignTargets []hetzner.Target

	ends         ending
	selectors    []hetzner.Target // ours, live or recorded
	label        hetzner.Target   // the wanted one, in label mode
	certificates map[int64]bool   // wanted ones, usable or not
}

// Build returns the desired state of in.Group.
func Build(in Input) *Result {
	b := &builder{Input: in, certificates: map[int64]bool{}}
	b.NodeOf, b.Lingering = map[hetzner.Target]string{}, map[string]time.Time{}
	b.observe()
	switch {
	case in.Group.Refusal != nil:
		b.refuse()
		return &b.Result
	case !b.isKnown():
		b.Undecided = true
		return &b.Result
	}
	b.readSettings()
	for _, m := range b.active {
		b.selectNodes(m)
	}
	b.splitTargets()
	if len(b.active) > 0 {
		b.serve()
	} else {
		b.leave()
	}
	b.awaitUnwantedLabels()
	b.applyBrake()
	b.cleanCertificates()
	for _, m := range b.Members {
		b.writeRecord(m)
		b.describe(m)
	}
	return &b.Result
}

func (b *builder) serve() {
	b.Fate = Serve
	b.choosePlace()
	b.chooseNetwork()
	listeners := b.wantedListeners()
	targets := b.wantedTargets()
	b.chooseType(len(listeners), targets.reach())
	b.fitListeners(listeners)
	b.fitTargets(targets)
	b.chooseDetails()

	switch {
	case b.exists && b.Have.Stillborn && !b.adopted:
		b.Fate = Remove
	case !b.exists && (b.blocked || len(b.Want.Listeners) == 0):
		b.Fate = Wait
	}
}

// reportAll tells every member of a problem with the balancer as a whole.
func (b *builder) reportAll(p problem.Problem) {
	for _, m := range b.Members {
		m.report(p)
	}
}

// WakeAt brings Wake forward. A zero time changes nothing.
func (r *Result) WakeAt(at time.Time) {
	if !at.IsZero() && (r.Wake.IsZero() || at.Before(r.Wake)) {
		r.Wake = at
	}
}
