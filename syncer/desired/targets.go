package desired

import (
	"fmt"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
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

// targetWishes are the targets before the type's limit is applied.
type targetWishes struct {
	kept hetzner.Balancer // the targets that are not ours to change
	ours [ranks][]candidate
	// barren means that targets are wanted, and no chosen Node can be one.
	barren bool
}

func (w *targetWishes) reach() int {
	machines := w.kept.Reach()
	for _, candidates := range w.ours[:refusedBefore] {
		machines += len(candidates)
	}
	return machines
}

// wantedTargets turns the members' Nodes into targets.
func (b *builder) wantedTargets() *targetWishes {
	wishes := &targetWishes{kept: hetzner.Balancer{Matches: b.Have.Matches}}
	if !slices.ContainsFunc(b.active, (*Member).managesTargets) {
		wishes.kept.Targets = b.Have.Targets
		return wishes
	}
	wishes.kept.Targets = b.foreignTargets
	covered := map[hetzner.Target]bool{}
	for _, target := range wishes.kept.Targets {
		covered[target.Machine()] = true
		for _, server := range b.Have.Matches[target.Selector] {
			// One that is also our target stays so: removing it would gain nothing.
			machine := hetzner.Target{Server: server}
			_, live := b.liveMachines[machine]
			covered[machine] = covered[machine] || !live
		}
	}
	label := b.serverLabel()
	wishes.barren = true
	for _, m := range b.active {
		b.addCandidates(wishes, m, covered, label)
	}
	return wishes
}

func (b *builder) addCandidates(wishes *targetWishes, m *Member, covered map[hetzner.Target]bool, label string) {
	omitted := b.newOmissions(m)
	enough := max(hetzner.Types[len(hetzner.Types)-1].MaxTargets, b.Have.Type.MaxTargets)
	for _, node := range m.chosen {
		// With more candidates than any type takes, only a Node that outranks them is worth a closer look.
		if len(wishes.ours[newWithoutPods]) > enough && node.Server != 0 && !b.liveServers[node.Server] && !b.hasPods(node) && !b.hasIPTargets {
			m.surplus = append(m.surplus, node)
			continue
		}
		target, why := b.targetFor(node, label)
		if why.reason != "" {
			omitted.add(why, node)
		}
		if target == (hetzner.Target{}) {
			continue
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
	omitted.report(!wishes.barren)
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

// fitTargets sets the wanted targets, as many as the type allows.
func (b *builder) fitTargets(wishes *targetWishes) {
	room := max(b.Want.Type.MaxTargets-wishes.kept.Reach(), 0)
	var ours []hetzner.Target
	var surplus []*Node
	for _, candidates := range wishes.ours {
		for _, c := range candidates {
			if len(ours) < room {
				ours, b.NodeOf[c.target.Machine()] = append(ours, c.target), c.node.Name
			} else {
				surplus = append(surplus, c.node)
			}
		}
	}
	b.reportSurplus(surplus, wishes.reach())
	if wishes.barren {
		ours = b.lastTargets()
	}
	b.Want.Targets = slices.Concat(wishes.kept.Targets, b.selectorsFor(ours), ours)
	if !b.ownsAllTargets() {
		b.recordTargets(ours)
	}
}

// lastTargets stay while their Nodes exist, and a little longer, as replacements may be moments away.
func (b *builder) lastTargets() (kept []hetzner.Target) {
	live := b.ourTargets
	for _, node := range b.Nodes.All {
		if target, ok := b.liveTarget(node); ok && slices.Contains(live, target) && !slices.Contains(kept, target) {
			kept = append(kept, target)
		}
	}
	if len(kept) == 0 && len(live) > 0 && b.linger("last targets", b.shortHold()) {
		return live
	}
	return kept
}

func (b *builder) reportSurplus(surplus []*Node, wanted int) {
	if len(surplus) == 0 {
		return
	}
	t := b.Want.Type
	why := cause{problem.TooManyTargets, fmt.Sprintf("an %s takes %d targets", t.Name, t.MaxTargets), b.growthRemedy(0, wanted) + "narrow " + config.Key("node-selector").Name()}
	slices.SortFunc(surplus, compareNodes)
	for _, m := range b.active {
		omitted := b.newOmissions(m)
		for _, node := range surplus {
			if len(b.active) == 1 || slices.Contains(m.chosen, node) {
				omitted.add(why, node)
			}
		}
		omitted.add(why, m.surplus...)
		omitted.report(false)
	}
}

func sortedTargets(targets []hetzner.Target) []hetzner.Target {
	return slices.SortedFunc(slices.Values(targets), hetzner.CompareTargets)
}
