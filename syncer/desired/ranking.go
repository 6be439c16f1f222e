package desired

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// candidate is a Node that can be a target.
type candidate struct {
	node   *kube.Node
	target hetzner.Target
}

// rank decides which Nodes become targets of a full balancer. The lowest go first.
type rank int

const (
	liveWithPods rank = iota
	newWithPods
	liveWithoutPods
	newWithoutPods
	// While a port is down, a Node that is not Ready makes room for any other.
	liveNotReady
	newNotReady
	refusedBefore
	rankCount
)

// ranked is the result of a ranking.
type ranked struct {
	candidates [rankCount][]candidate
	// drained are eligible, and are not candidates.
	drained map[*kube.Node]drainedNode
	// out holds the machines that are out for a while. The value is true if that is for their pods.
	out map[hetzner.Target]bool
}

// ranking sorts the Nodes of all Services on a balancer into ranks.
type ranking struct {
	*observe.State
	active []*settings.Service
	via    route

	// covered holds the machines that need no further target.
	covered hetzner.TargetSet
	// added holds the Nodes that get traffic, through our target or a foreign one.
	added sets.Set[*kube.Node]
	ranked
}

// addNodes ranks one Service's Nodes. Once there are more candidates than any
// type has room for, it only looks at the Nodes that could rank higher. It returns the others.
func (r *ranking) addNodes(nodes kube.NodeList, skipped *skippedNodes) (notConsidered []kube.NodeList) {
	enough := max(lo.LastOrEmpty(r.Catalog.KnownTypes()).MaxTargets, r.Balancer.Type.MaxTargets)
	for ; len(nodes) > 0 && (len(r.candidates[newWithoutPods]) <= enough || r.HasIPTargets); nodes = nodes[1:] {
		r.addNode(nodes[0], cause{}, skipped)
	}
	if len(nodes) == 0 {
		return nil
	}
	for _, node := range r.mayRankHigher() {
		if i, selected := slices.BinarySearchFunc(nodes, node, kube.CompareNodes); selected {
			r.addNode(node, cause{}, skipped)
			notConsidered, nodes = append(notConsidered, nodes[:i]), nodes[i+1:]
		}
	}
	return append(notConsidered, nodes)
}

// addDrained comes after addNodes. A Node that another Service on the balancer wants is not drained.
func (r *ranking) addDrained(drained []drainedNode, skipped map[*settings.Service]*skippedNodes) {
	unwanted := lo.Reject(drained, func(d drainedNode, _ int) bool { return r.added.Has(d.node) })
	kept := limitDrains(unwanted, len(r.added)-len(r.candidates[refusedBefore]), r.State)
	needed := sets.New[*kube.Node]()
	for _, d := range drained {
		if r.IsNeeded(d.node, d.service.Member) {
			needed.Insert(d.node)
		}
	}
	for _, d := range drained {
		wanted, _ := targetFor(d.node, r.via, r.State)
		current, isTarget := r.TargetOf(d.node)
		stays := func(because string) {
			r.addNode(d.node, cause{reason: d.cause, what: "it stays, because " + because}, skipped[d.service])
		}
		switch {
		case isTarget && current != wanted: // it would come back by an address that may not work
			stays("it is about to get another address")
		case needed.Has(d.node):
			stays("no other target serves a port")
		case kept.Has(d.node):
			stays("cordons take out at most half of the targets, and draining never takes out all")
		case r.added.Has(d.node):
			stays("another Service on the balancer needs it")
		default:
			skipped[d.service].add(cause{reason: d.cause}, d.node)
			r.drained[d.node] = d
			b, forPods := &r.Balancer, d.cause == problem.NodeDraining
			if isTarget || r.Memory.TakenOut.Has(wanted.Machine()) || forPods && b.Reach() < b.Type.MaxTargets {
				r.out[wanted.Machine()] = forPods
			}
		}
	}
}

// addOldAddresses adds a Node's earlier target beside its new one, if a port needs the Node. Where Hetzner
// does not take both, the plan puts the earlier one back in place of the new one.
func (r *ranking) addOldAddresses(n network) {
	wanted := hetzner.Balancer{Attachment: n.attachment, Public: n.public}
	for _, s := range r.Record.Switches {
		node := r.NodeOf(s.To)
		needsNode := func(service *settings.Service) bool { return r.IsNeeded(node, service.Member) }
		isReversed := s.From.NeedsNetwork() == n.privateTargets
		isNeeded := r.added.Has(node) && slices.ContainsFunc(r.active, needsNode)
		if isNeeded && wanted.HasRouteTo(s.From) && !isReversed && !s.IsInPlace() {
			r.candidates[newWithPods] = append(r.candidates[newWithPods], candidate{node, s.From})
		}
	}
}

// addNode ranks one Node. despite is a reason to leave it out that does not count this time, or zero.
func (r *ranking) addNode(node *kube.Node, despite cause, skipped *skippedNodes) {
	target, why := targetFor(node, r.via, r.State)
	if why.reason != "" {
		skipped.add(why, node)
	}
	if target.IsZero() {
		return
	}
	r.added.Insert(node)
	if skipped.explain {
		skipped.addVerdict(node, target.String(), cmp.Or(why, despite))
	}
	if !r.covered.Has(target.Machine()) {
		r.covered.Insert(target.Machine())
		rank := r.rankOf(node, target)
		r.candidates[rank] = append(r.candidates[rank], candidate{node, target})
	}
}

// mayRankHigher returns the Nodes that have pods, are targets, or could be
// targets because their providerID names no server. They are sorted by name.
func (r *ranking) mayRankHigher() kube.NodeList {
	all := r.Nodes
	nodes := slices.Clone(all.OnServer(0))
	for _, target := range r.Balancer.Targets {
		if target.Server != 0 {
			nodes = append(nodes, all.OnServer(target.Server)...)
		}
	}
	for _, service := range r.active {
		for name, pods := range service.Pods {
			if node := all.Named(name); node != nil && pods.Present {
				nodes = append(nodes, node)
			}
		}
	}
	return nodes.Sorted()
}

func (r *ranking) rankOf(node *kube.Node, target hetzner.Target) rank {
	_, isLive := r.TargetOfMachine(target)
	hasPods := slices.ContainsFunc(r.active, func(service *settings.Service) bool { return service.Pods[node.Name].Present })
	givesWay := node.NotReady && len(r.Down) > 0
	switch {
	case isLive && givesWay:
		return liveNotReady
	case isLive && hasPods:
		return liveWithPods
	case isLive:
		return liveWithoutPods
	case r.Refused.Has(target.Machine()):
		return refusedBefore
	case givesWay:
		return newNotReady
	case hasPods:
		return newWithPods
	}
	return newWithoutPods
}
