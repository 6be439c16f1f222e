package desired

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// This file says which Nodes are taken out of the balancer for a while. Each needs a second request to come
// back, and that request may never succeed. So health checks, which need none, do all that they can.

// drainedNode is an eligible Node that is taken out of the balancer, because it or its pods are about to go.
type drainedNode struct {
	node    *kube.Node
	service *settings.Service
	// cause is NodeDraining or NodeCordoned.
	cause problem.Reason
}

// drainPolicy treats an invalid value as "off" for a Node that is a target, so that a typo removes nothing.
func drainPolicy(service *settings.Service, node *kube.Node, live *observe.State) config.DrainPolicy {
	if service.Settings.Drain.Invalid && live.IsTarget(node) {
		return config.DrainOff
	}
	return service.Settings.Drain.Value
}

// nodeUse is how one Service uses one Node.
type nodeUse struct {
	policy config.DrainPolicy
	// local means that the Node passes its checks only while it has a pod.
	local bool
	// checksWarn means that every check fails within seconds when the pods begin to terminate.
	checksWarn bool
	// justGone means that the last pod has stopped, and the checks have not had their time since.
	justGone bool
	// passes means that the Node is a target, and healthy on one of the Service's ports. isTarget is only the first.
	isTarget, passes bool
	cordoned         bool
	pods             kube.Presence
}

// mayStopUnseen reports whether the pods stop serving before the checks can notice.
func (u nodeUse) mayStopUnseen() bool {
	return u.local && (u.justGone || u.pods.Terminating && u.pods.Serving && !u.checksWarn)
}

// cause applies the policy. A cordon alone is not enough by default: operators cordon Nodes for days while their pods keep serving.
func (u nodeUse) cause() problem.Reason {
	switch {
	case u.policy == config.DrainOff:
		return ""
	case u.cordoned && u.policy == config.DrainCordon && (!u.local || u.pods.Serving || !u.isTarget):
		return problem.NodeCordoned
	case u.mayStopUnseen() && (u.passes || !u.isTarget):
		return problem.NodeDraining
	case u.cordoned && !u.local && !u.pods.Ready():
		return problem.NodeCordoned
	}
	return ""
}

func useOf(node *kube.Node, service *settings.Service, live *observe.State) nodeUse {
	target, isTarget := live.TargetOf(node)
	stops := live.PodStops[service.Key]
	goneUntil, justGone := stops.JustGone[node.Name]
	u := nodeUse{
		policy: drainPolicy(service, node, live), checksWarn: live.ChecksWarn(service.Member),
		local:    service.IsLocal() && !live.EndpointsWithoutNode.Has(service.Key),
		justGone: justGone, isTarget: isTarget, cordoned: node.Cordoned, pods: service.Pods[node.Name],
	}
	for _, port := range service.Ports {
		u.passes = u.passes || live.Balancer.TargetHealth[target][port.Live.Port] == hetzner.Healthy
	}
	if u.mayStopUnseen() && isTarget && u.policy != config.DrainOff {
		stoppedAt := wait.Latest(stops.Serving[node.Name], goneUntil.Add(-wait.SlowCheck))
		live.Catalog.RecheckBalancer(stoppedAt.Add(-wait.FreshRead))
	}
	return u
}

// splitDrained takes the drained Nodes out of a Service's eligible ones. It
// looks only at Nodes that are cordoned, or whose pods terminate or have just gone.
func splitDrained(service *settings.Service, eligible kube.NodeList, live *observe.State) (staying kube.NodeList, drained []drainedNode) {
	suspects := slices.Clone(live.Nodes.Cordoned)
	for name, presence := range service.Pods {
		if presence.Terminating {
			suspects = append(suspects, live.Nodes.Named(name))
		}
	}
	for name := range live.PodStops[service.Key].JustGone {
		suspects = append(suspects, live.Nodes.Named(name))
	}
	var leaving kube.NodeList
	for _, node := range lo.Compact(suspects).Sorted() {
		if !eligible.Has(node) {
			continue
		}
		if why := useOf(node, service, live).cause(); why != "" {
			drained = append(drained, drainedNode{node, service, why})
			leaving = append(leaving, node)
		}
	}
	if len(drained) == 0 {
		return eligible, nil
	}
	return lo.Without(eligible, leaving...), drained
}

// drainForAll takes a Node with terminating pods from the other Services on the balancer too, unless
// one of them needs it. All listeners have the same targets. A guest may not take the owner's Nodes.
func (sel *selection) drainForAll(services []*settings.Service, live *observe.State) {
	for _, d := range sel.drained {
		needsNode := func(other *settings.Service) bool {
			use := useOf(d.node, other, live)
			return use.policy == config.DrainOff || use.local && use.pods.Ready()
		}
		isGuest := live.IsGuest(d.service.Member)
		if d.cause != problem.NodeDraining || isGuest || slices.ContainsFunc(services, needsNode) {
			continue
		}
		for _, other := range services {
			if sel.byService[other.Key].Has(d.node) {
				sel.byService[other.Key] = lo.Without(sel.byService[other.Key], d.node)
				sel.drained = append(sel.drained, drainedNode{d.node, other, d.cause})
			}
		}
	}
}

// limitDrains returns the drained Nodes that must stay targets after all.
// staying is the number of the other targets. Cordons take out at most half of
// the targets, and draining never takes out all.
func limitDrains(drained []drainedNode, staying int, live *observe.State) sets.Set[*kube.Node] {
	all, cordoned, terminating := sets.New[*kube.Node](), sets.New[*kube.Node](), sets.New[*kube.Node]()
	for _, d := range drained {
		all.Insert(d.node)
		if d.cause == problem.NodeCordoned {
			cordoned.Insert(d.node)
		}
		if pods := d.service.Pods[d.node.Name]; pods.Terminating || pods.Stopping {
			terminating.Insert(d.node)
		}
	}
	// A Node with terminating pods is being drained now, so it goes first. Those that are out already come next.
	urgency := func(node *kube.Node) int {
		switch {
		case terminating.Has(node):
			return 0
		case !live.IsTarget(node):
			return 1
		}
		return 2
	}
	ordered := slices.SortedFunc(maps.Keys(cordoned), func(a, b *kube.Node) int {
		return cmp.Or(urgency(a)-urgency(b), kube.CompareNodes(a, b))
	})
	kept := sets.New(ordered[min((staying+len(all))/2, len(ordered)):]...)
	if staying == 0 && len(kept) == 0 {
		return all
	}
	return kept
}

// mostOut returns the strictest limit among the Services whose own pods take a Node out.
func (sel selection) mostOut(node *kube.Node, live *observe.State) int {
	most := math.MaxInt
	for _, d := range sel.drained {
		if d.node == node && useOf(node, d.service, live).cause() == problem.NodeDraining {
			most = min(most, mostOutForPods(d.service.Pods))
		}
	}
	return most
}

// mostOutForPods returns how many Nodes may be out for their pods: fewer than have a ready pod, and one if there
// is only one. With two replicas on two Nodes, a Node that never comes back then cannot take the Service down.
func mostOutForPods(pods kube.Pods) int {
	ready := pods.CountReady()
	return max(ready-1, min(ready, 1))
}
