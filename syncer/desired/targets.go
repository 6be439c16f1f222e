package desired

import (
	"fmt"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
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
		for _, run := range m.surplus {
			omitted.add(why, run...)
		}
		omitted.report(false)
	}
}

func sortedTargets(targets []hetzner.Target) []hetzner.Target {
	return slices.SortedFunc(slices.Values(targets), hetzner.CompareTargets)
}
