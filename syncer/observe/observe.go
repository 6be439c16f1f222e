// Package observe is the stage that describes what exists: the live balancer
// and its phase, the Nodes and pods, and a catalog of the rest of the project.
package observe

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// Input is what Build reads.
type Input struct {
	ownership.Group
	// Resolver may be used only while the stages run.
	ownership.Resolver
	Nodes *kube.Nodes
	// Pods holds each Service's pods by its key.
	Pods map[string]kube.Pods
	// Secrets holds the last read of each TLS Secret.
	Secrets map[types.NamespacedName]kube.Secret
	// EndpointsWithoutNode holds the keys of the Services that have endpoints, and none of them on a Node.
	EndpointsWithoutNode sets.Set[string]

	Memory Memory
	// Ended are the steps that have ended since Memory was returned.
	Ended []StepResult
	// Explain asks for a verdict on every Node. The result is then only shown, and nothing is written.
	Explain bool
	Timings wait.Timings
	// EditedAt is when an edit of a Service of the group last took effect.
	EditedAt time.Time
	Now      time.Time
}

// State is what exists for one group of Services. Later stages do not modify it, but Catalog notes their lookups.
type State struct {
	Input
	Phase Phase
	// Balancer has ID 0 if there is none. Its targets include one for each server that has its label.
	Balancer hetzner.Balancer
	// Record is what the Services' records say about the balancer.
	Record record.Balancer
	// IsCopy means that this cluster is a restored copy, and the balancer serves the original.
	IsCopy bool
	// OtherServices names, by listen port, the Service outside the group that a listener serves.
	OtherServices map[int]string
	ServerLabels  ServerLabels
	// Down holds the keys of the Services that have a port which no target serves.
	Down sets.Set[string]
	// HasIPTargets means that a live target is an IP address.
	HasIPTargets bool
	// Refused holds the machines that Hetzner did not accept as targets.
	Refused hetzner.TargetSet
	// PodStops is keyed by Service.
	PodStops map[string]PodStops
	Catalog  *Catalog

	Problems problem.ByService

	byMachine map[hetzner.Target]hetzner.Target
}

// Build describes the state of in.Group. What it lacks of Hetzner, it notes in the catalog.
func Build(in Input) *State {
	s := &State{
		Input: in, Balancer: hetzner.Balancer{Public: true}, Record: sharedRecord(in.Group),
	}
	s.Timings = wait.TimingsFor(in.Config.ResyncInterval)
	s.Memory = in.Memory.withRecorded(s.Record).After(in.Ended, s.Timings)
	s.Refused = s.Memory.Attempts.RefusedMachines()
	if s.Adopted() && s.Record.ID == 0 {
		// The record lists the parts of a balancer that was never created. Those of this one are somebody else's.
		s.Record.Targets, s.Record.Labels, s.Record.ReverseDNS = nil, nil, nil
	}
	s.Record.Targets = slices.Concat(s.Record.Targets, in.Memory.Unrecorded)
	s.Catalog = &Catalog{Input: &s.Input}
	if in.Balancer != nil {
		s.Balancer = *in.Balancer
	}
	if in.Refusal == nil {
		s.ServerLabels, s.Balancer.Targets = findServerLabels(s)
	}
	s.byMachine = make(map[hetzner.Target]hetzner.Target, len(s.Balancer.Targets))
	for _, target := range s.Balancer.Targets {
		s.byMachine[target.Machine()] = target
		s.HasIPTargets = s.HasIPTargets || target.IP != ""
	}
	s.OtherServices, s.PodStops = findOtherServices(s), findPodStops(s)
	if refusal := copyRefusal(s); refusal != nil {
		s.Refusal, s.IsCopy = refusal, true
	}
	s.Phase = findPhase(s)
	if s.Phase.Managed() && !isClusterProject(s) {
		s.Phase = Unknown
		s.Problems.AddForAll(projectUnconfirmed)
	}
	s.Down = findDown(s)
	s.Memory.Attempts = attemptsWhileDown(s)
	return s
}

// sharedRecord takes the oldest record that names a balancer, or else the oldest record.
func sharedRecord(group ownership.Group) (shared record.Balancer) {
	for _, member := range slices.Backward(group.Members) {
		if member.Recorded() && (member.Record.Balancer.ID != 0 || shared.ID == 0) {
			shared = member.Record.Balancer
		}
	}
	return shared
}

// Wait returns a wait that goes on from the last reconcile, or begins now.
func (in *Input) Wait(reason *wait.Reason) wait.Wait { return in.WaitFor(reason, wait.Subject{}) }

// WaitFor is Wait for a reason that a balancer can have several times.
func (in *Input) WaitFor(reason *wait.Reason, subject wait.Subject) wait.Wait {
	return in.Memory.Waits.Continue(reason, subject, in.Now)
}

// Await notes waits of this reconcile. The next one continues them.
func (s *State) Await(waits ...wait.Wait) { s.Catalog.Waits = append(s.Catalog.Waits, waits...) }

// AwaitFor notes a wait of fixed length, and reports whether it has time left.
func (s *State) AwaitFor(w wait.Wait, length time.Duration) bool {
	w = w.Lasting(length, s.Now)
	s.Await(w)
	return !w.Over
}

// Exists reports whether the group has a balancer.
func (s *State) Exists() bool { return s.Group.Balancer != nil }

// HasLeavingMember reports whether a Service of the group is being deleted, or is no longer ours.
func (s *State) HasLeavingMember() bool {
	return slices.ContainsFunc(s.Members, ownership.Member.IsLeaving)
}

// Adopted reports whether somebody else created the balancer.
func (s *State) Adopted() bool { return s.Origin == record.Adopted }

// TargetOfMachine returns the live target for the same server or address as target, however it is reached.
func (s *State) TargetOfMachine(target hetzner.Target) (hetzner.Target, bool) {
	live, ok := s.byMachine[target.Machine()]
	return live, ok
}

// IsTarget reports whether a Node is a live target.
func (s *State) IsTarget(node *kube.Node) bool {
	_, ok := s.TargetOf(node)
	return ok
}

// TargetOf returns a Node's live target.
func (s *State) TargetOf(node *kube.Node) (hetzner.Target, bool) {
	if len(s.byMachine) == 0 {
		return hetzner.Target{}, false
	}
	server := node.Server
	if server == 0 && !node.Dedicated {
		isTarget := func(server *hetzner.Server) bool { return lo.HasKey(s.byMachine, hetzner.Target{Server: server.ID}) }
		if found := kube.FindServers(node, s.Catalog.Servers(), isTarget); len(found) == 1 {
			server = found[0].ID
		}
	}
	if target, ok := s.byMachine[hetzner.Target{Server: server}]; ok || !s.HasIPTargets {
		return target, ok
	}
	for _, ip := range []netip.Addr{node.PublicIP, node.PrivateIP, node.PublicIPv6} {
		if target, ok := s.byMachine[hetzner.Target{IP: ip.String()}]; ok {
			return target, true
		}
	}
	return hetzner.Target{}, false
}

// NodeOf returns the Node of a live target, or nil if there is none.
func (s *State) NodeOf(target hetzner.Target) *kube.Node { return lo.FirstOrEmpty(s.nodesOf(target)) }

// nodesOf returns several Nodes if a server has joined again under another name.
func (s *State) nodesOf(target hetzner.Target) kube.NodeList {
	if nodes := s.Nodes.OnServer(target.Server); target.Server != 0 && len(nodes) > 0 {
		return nodes
	}
	candidates := s.Nodes.OnServer(0)
	if target.IP != "" {
		candidates = s.Nodes.All
	}
	for _, node := range candidates {
		if own, ok := s.TargetOf(node); ok && own.Machine() == target.Machine() {
			return kube.NodeList{node}
		}
	}
	return nil
}

// IsNamedTarget is IsTarget for a Node that may not exist.
func (s *State) IsNamedTarget(name string) bool {
	node := s.Nodes.Named(name)
	return node != nil && s.IsTarget(node)
}

// UsesPrivateTargets reports whether most live targets are reached through the
// network. known is false if there are none to tell by.
func (s *State) UsesPrivateTargets() (private, known bool) {
	// A dedicated server may have only one kind of address, so IP targets only break a tie.
	var cloudVotes, ipVotes int
	for _, target := range s.Balancer.Targets {
		if target.Selector != "" && !IsOurSelector(target) {
			continue
		}
		vote := -1
		known = true
		if target.NeedsNetwork() {
			vote = 1
		}
		if target.IP == "" {
			cloudVotes += vote
		} else {
			ipVotes += vote
		}
	}
	return cmp.Or(cloudVotes, ipVotes) > 0, known
}
