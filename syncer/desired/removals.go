package desired

import (
	"cmp"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// Removal says why a live target is no longer wanted.
type Removal struct {
	// Node is empty if no Node has the target.
	Node string
	// Urgent means that the Node or its pods are gone or about to go. The target then
	// leaves as soon as any other is healthy, and does not wait for its own replacement.
	Urgent bool
	// Drains means that the Node is cordoned or leaving, or that its pods terminate.
	Drains bool
	// MostOut is how many Nodes may be missing afterwards. It counts only for a Node that is out for its pods.
	MostOut int
	// Reason is for people. It may be empty.
	Reason problem.Reason
}

// NodeName names the Node of a wanted or live target. It returns "" if there is none.
func (w *Wanted) NodeName(target hetzner.Target) string {
	return cmp.Or(w.NodeOf[target.Machine()], w.Removals[target.Machine()].Node)
}

// Describe names a target by its Node, if it has one.
func (w *Wanted) Describe(target hetzner.Target) string {
	return cmp.Or(w.NodeName(target), target.String())
}

// findRemovals returns a Removal for each of our live machines that is not wanted.
func findRemovals(ours hetzner.Targets, wanted fittingTargets, nodes selection, targets *targets, live *observe.State) map[hetzner.Target]Removal {
	removals := map[hetzner.Target]Removal{}
	for _, target := range ours {
		if target.Selector == "" && !wanted.all.HasMachine(target) {
			removals[target.Machine()] = removalOf(live.NodeOf(target), wanted.surplus, nodes, targets, live)
		}
	}
	return removals
}

func removalOf(node *kube.Node, surplus kube.NodeList, nodes selection, targets *targets, live *observe.State) Removal {
	if node == nil {
		return Removal{Urgent: true, Reason: problem.NodeMissing}
	}
	if slices.Contains(surplus, node) {
		return Removal{Node: node.Name, Reason: problem.TooManyTargets}
	}
	for _, selected := range nodes.byService {
		if selected.Has(node) {
			return Removal{Node: node.Name} // it gets another address, or a problem says why it cannot be a target
		}
	}
	if d, ok := targets.drained[node]; ok {
		return Removal{Node: node.Name, Urgent: true, Drains: true, MostOut: nodes.mostOut(node, live), Reason: d.cause}
	}
	reason, ineligible := nodes.reasons[node]
	drains := ineligible && node.Leaving && !node.Excluded
	return Removal{Node: node.Name, Urgent: ineligible, Drains: drains, Reason: cmp.Or(reason, problem.NodeNotSelected)}
}

// ServingPort is one of our listen ports.
type ServingPort struct {
	Port int
	// pods is nil if every target can serve the port. wanted names the Nodes of the targets.
	pods   kube.Pods
	wanted *Wanted
	// notReady holds the machines whose Nodes are not Ready.
	notReady hetzner.TargetSet
	// HasPods means that the Service has endpoints, and HasReadyPod that one of them can serve.
	HasPods, HasReadyPod bool
	// InRollout means that under policy Local the old pods are going, and the checks may lag behind.
	InRollout bool
	// Private means that the Service does not let the port become reachable from the internet.
	Private bool
}

// NeedsNode reports whether a target has a ready pod that no other target can lead to.
func (p ServingPort) NeedsNode(target hetzner.Target) bool {
	return p.pods != nil && p.pods[p.wanted.NodeOf[target.Machine()]].Ready()
}

// CanBeServedBy is false under policy Local for a Node without a ready pod, whatever its last health check said.
func (p ServingPort) CanBeServedBy(target hetzner.Target) bool {
	return p.pods == nil || p.NeedsNode(target)
}

// IsIdleOn is true under policy Local for a Node without a serving pod. Removing its target loses nothing.
func (p ServingPort) IsIdleOn(target hetzner.Target) bool {
	return p.pods != nil && p.wanted.NodeName(target) != "" && !p.pods[p.wanted.NodeName(target)].Serving
}

// IsInDoubtOn is true for a Node that is not Ready. That it has passed its last health check proves nothing.
func (p ServingPort) IsInDoubtOn(target hetzner.Target) bool { return p.notReady.Has(target.Machine()) }

func findServingPorts(s *settings.Spec, live *observe.State, w *Wanted) (ports []ServingPort) {
	notReady := hetzner.TargetSet{}
	for machine, name := range w.NodeOf {
		if live.Nodes.Named(name).NotReady {
			notReady.Insert(machine)
		}
	}
	for _, service := range s.Active {
		var port ServingPort
		pods, elsewhere := service.Pods, live.EndpointsWithoutNode.Has(service.Key)
		// If no endpoint names a Node, Kubernetes does not tell us where the Service runs.
		if service.IsLocal() && len(pods) > 0 {
			port.pods, port.wanted = pods, w
			// With ready pods on two Nodes, one is healthy by the time the next pod terminates.
			justGone := len(live.PodStops[service.Key].JustGone) > 0
			port.InRollout = pods.InRollout() && pods.CountReady() == 1 || pods.AnyReady() && justGone
		}
		port.HasPods, port.HasReadyPod = len(pods) > 0 || elsewhere, pods.AnyReady() || elsewhere
		port.Private, port.notReady = !service.AllowsPublic(), notReady
		for _, listener := range w.Listeners[service.Key] {
			port.Port = listener.Port
			ports = append(ports, port)
		}
	}
	return ports
}
