package desired

import (
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

// candidate is a Node that can be a target.
type candidate struct {
	node   *Node
	target hetzner.Target
}

// rank says who gets a place on a full balancer, the lowest first.
type rank int

const (
	liveWithPods rank = iota
	newWithPods
	liveWithoutPods
	newWithoutPods
	refusedBefore
	ranks
)

// addCandidates ranks the chosen Nodes of a member that no target covers yet.
func (b *builder) addCandidates(wishes *targetWishes, m *Member, covered map[hetzner.Target]bool, label string) {
	omitted := b.newOmissions(m)
	consider := func(node *Node) {
		target, why := b.targetFor(node, label)
		if why.reason != "" {
			omitted.add(why, node)
		}
		if target == (hetzner.Target{}) {
			return
		}
		if wishes.barren = false; b.Explain {
			m.setVerdict(Verdict{Node: node.Name, Target: target.String(), Reason: why.reason, Message: why.what, Remedy: why.remedy})
		}
		if !covered[target.Machine()] {
			covered[target.Machine()] = true
			rank := b.rank(node, target)
			wishes.ours[rank] = append(wishes.ours[rank], candidate{node, target})
		}
	}
	enough, rest := max(hetzner.Types[len(hetzner.Types)-1].MaxTargets, b.Have.Type.MaxTargets), m.chosen
	for ; len(rest) > 0 && (len(wishes.ours[newWithoutPods]) <= enough || b.hasIPTargets); rest = rest[1:] {
		consider(rest[0])
	}
	// With more candidates than any type takes, only a Node that outranks them is worth a closer look.
	if len(rest) > 0 {
		for _, node := range b.mayOutrank() {
			if i, chosen := slices.BinarySearchFunc(rest, node, compareNodes); chosen {
				consider(node)
				m.surplus, rest = append(m.surplus, rest[:i]), rest[i+1:]
			}
		}
		m.surplus = append(m.surplus, rest)
	}
	omitted.report(!wishes.barren)
}

// mayOutrank returns, in order, the Nodes that have pods, are targets, or could be since their server is not known.
func (b *builder) mayOutrank() []*Node {
	nodes := slices.Clone(b.Nodes.byServer[0])
	for server := range b.liveServers {
		nodes = append(nodes, b.Nodes.byServer[server]...)
	}
	for _, m := range b.active {
		for name, pods := range m.pods {
			if node := b.Nodes.named(name); node != nil && pods.Present {
				nodes = append(nodes, node)
			}
		}
	}
	slices.SortFunc(nodes, compareNodes)
	return slices.Compact(nodes)
}

func (b *builder) hasPods(node *Node) bool {
	return slices.ContainsFunc(b.active, func(m *Member) bool { return m.pods[node.Name].Present })
}

func (b *builder) rank(node *Node, target hetzner.Target) rank {
	_, live := b.liveMachines[target.Machine()]
	pods := b.hasPods(node)
	switch {
	case live && pods:
		return liveWithPods
	case live:
		return liveWithoutPods
	case b.Memory.Refused[target.Machine()]:
		return refusedBefore
	case pods:
		return newWithPods
	}
	return newWithoutPods
}
