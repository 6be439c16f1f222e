package desired

import (
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// selection holds the Nodes that each active Service wants as targets.
type selection struct {
	Findings
	// byService is keyed by Service, and sorted by name.
	byService map[string]kube.NodeList
	// drained are eligible too, but are about to go. byService does not have them.
	drained []drainedNode
	// reasons says why Nodes that match a selector are not eligible.
	reasons map[*kube.Node]problem.Reason
	explain bool
}

// all returns the eligible Nodes of every Service. A Node comes once for each Service that wants it.
func (sel selection) all(s *settings.Spec) (nodes kube.NodeList) {
	for _, service := range s.Active {
		nodes = append(nodes, sel.byService[service.Key]...)
	}
	for _, d := range sel.drained {
		nodes = append(nodes, d.node)
	}
	return nodes
}

func selectNodes(s *settings.Spec, live *observe.State) selection {
	sel := selection{byService: map[string]kube.NodeList{}, reasons: map[*kube.Node]problem.Reason{}, explain: live.Explain}
	for _, service := range s.Active {
		if !service.ManagesTargets() {
			continue
		}
		filter := nodeFilter{&sel, live, service}
		nodes, skipped := filter.eligible()
		asIntended := len(nodes) > 0
		if asIntended {
			var drained []drainedNode
			nodes, drained = splitDrained(service, nodes, live)
			sel.drained = append(sel.drained, drained...)
			for name, until := range live.PodStops[service.Key].JustGone {
				live.Await(live.WaitFor(wait.CheckToFail, wait.Subject{Service: service.Key}).About(name).At(until))
			}
		} else {
			nodes = filter.lastTargets(skipped, len(s.Active) == 1)
			asIntended = skipped.has(problem.NodeWithoutPods) && len(live.Balancer.Targets) > 0
		}
		sel.byService[service.Key] = nodes
		sel.add(skipped.findings(asIntended))
	}
	sel.drainForAll(s.Active, live)
	return sel
}

// nodeFilter applies one Service's settings to Nodes, and adds to the selection's reasons.
type nodeFilter struct {
	*selection
	*observe.State
	service *settings.Service
}

func (f nodeFilter) waits(reason *wait.Reason, node *kube.Node, length time.Duration) bool {
	return f.AwaitFor(f.WaitFor(reason, wait.Subject{Service: f.service.Key, Node: node.UID}).About(node.Name), length)
}

// eligible looks at as few Nodes as it can.
func (f nodeFilter) eligible() (kube.NodeList, *skippedNodes) {
	s, all := &f.service.Settings, f.Nodes
	switch {
	case s.NodeSelector.Invalid:
		return nil, &skippedNodes{service: f.service, explain: f.explain}
	case s.NodeSelector.Value == nil && s.Targets.Value != config.TargetEndpoints:
		kept, skipped := f.filterNodes(all.Marked) // only a marked Node can be left out
		return all.UnmarkedAnd(kept), skipped
	}
	candidates := all.MayMatch(s.NodeSelector.Value)
	nodes, skipped := f.filterNodes(candidates)
	if len(candidates) == len(all.All) {
		return nodes, skipped
	}
	if len(nodes) == 0 || f.explain {
		return f.filterNodes(all.All) // to name the others
	}
	skipped.group(cause{reason: problem.NodeNotSelected})
	return nodes, skipped
}

// lastTargets returns the Nodes that stay targets when none is eligible, which
// is most likely a mistake. On a shared balancer it leaves out the Nodes that
// the other Services need to be able to remove. A Node that we took out comes back.
func (f nodeFilter) lastTargets(skipped *skippedNodes, alone bool) (kept kube.NodeList) {
	hasNoPods := skipped.has(problem.NodeWithoutPods)
	takenOut := map[*kube.Node]bool{}
	for machine := range f.Memory.TakenOut {
		takenOut[f.NodeOf(machine)] = true
	}
	for _, node := range f.Nodes.All {
		stays := !hasNoPods && !node.Excluded && !node.Leaving
		if f.IsTarget(node) && (alone || stays) || takenOut[node] && stays {
			kept = append(kept, node)
		} else if f.service.Settings.NodeSelector.Invalid {
			skipped.add(cause{reason: problem.InvalidAnnotation}, node)
		}
	}
	skipped.keepsLastTargets = len(kept) > 0
	return kept
}

func (f nodeFilter) filterNodes(nodes kube.NodeList) (kube.NodeList, *skippedNodes) {
	kept, skipped := make(kube.NodeList, 0, len(nodes)), &skippedNodes{service: f.service, explain: f.explain}
	for _, node := range nodes {
		reason := f.reasonToSkip(node)
		if reason == "" {
			kept = append(kept, node)
			continue
		}
		skipped.add(cause{reason: reason}, node)
		if reason != problem.NodeNotSelected {
			f.reasons[node] = reason
		}
	}
	return kept, skipped
}

// reasonToSkip returns "" for a Node that the Service wants.
func (f nodeFilter) reasonToSkip(node *kube.Node) problem.Reason {
	s, live := &f.service.Settings, f.State
	if selector := s.NodeSelector.Value; selector != nil && !selector.Matches(node.Labels) {
		return problem.NodeNotSelected
	}
	pods := f.service.Pods[node.Name]
	excluded := node.Excluded && !s.AllowExcludedNodes.Value && (!s.AllowExcludedNodes.Invalid || !live.IsTarget(node))
	switch {
	case !excluded && node.Leaving && !node.NotReady && live.IsNeeded(node, f.service.Member):
	case excluded || node.Leaving:
		// With draining, the plan keeps the target until another one is healthy.
		waitsForPods := pods.Serving && drainPolicy(f.service, node, live) == config.DrainOff
		if waitsForPods && live.IsTarget(node) && f.waits(wait.PodsToLeave, node, wait.LeavingNodeGrace) {
			return ""
		}
		if excluded {
			return problem.NodeExcluded
		}
		return problem.NodeLeaving
	case s.Targets.Value == config.TargetEndpoints && !pods.Ready():
		// A Node is added for a ready pod, and then stays for any pod. So a crash loop changes nothing.
		if !live.IsTarget(node) || !pods.Present && !f.waits(wait.PodsToReturn, node, live.Timings.TargetGrace) {
			return problem.NodeWithoutPods
		}
	case s.Targets.Value == config.TargetEndpoints && !live.IsTarget(node) && f.waitsForKubeProxy(node):
		return problem.NodeWithoutPods
	}
	return ""
}

// waitsForKubeProxy delays a new target while another one serves. Hetzner may send it
// traffic before any check, and kube-proxy refuses that until it has seen the ready pod.
func (f nodeFilter) waitsForKubeProxy(node *kube.Node) bool {
	if f.explain || !f.service.IsLocal() {
		return false
	}
	for name, pods := range f.service.Pods {
		if pods.Serving && f.IsNamedTarget(name) {
			return f.waits(wait.KubeProxy, node, wait.KubeProxySync)
		}
	}
	return false
}
