package desired

import (
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// managesTargets is false also for a typo, which may stand for "none".
func (m *Member) managesTargets() bool {
	return m.settings.Targets.Or(config.TargetNone) != config.TargetNone
}

// ownsAllTargets reports whether plain targets that we did not add are ours to remove.
func (b *builder) ownsAllTargets() bool {
	return !b.adopted && !slices.ContainsFunc(b.Members, func(m *Member) bool {
		return m.Role == ownership.Dormant || m.Role == ownership.Active && !m.managesTargets()
	})
}

// splitTargets divides the live targets into ours and other people's.
func (b *builder) splitTargets() {
	all := b.ownsAllTargets()
	var unrecorded map[hetzner.Target]bool
	if !all {
		unrecorded = b.unrecordedTargets()
	}
	for _, target := range b.Have.Targets {
		plain := target.Selector == "" && (all || unrecorded[target.Machine()] || slices.Contains(b.shared.Targets, target.Machine()))
		if plain || target.Via != "" || isOurSelector(target) {
			b.ourTargets = append(b.ourTargets, target)
		} else {
			b.foreignTargets = append(b.foreignTargets, target)
		}
	}
}

// unrecordedTargets are ours although no record says so yet: those that HCCM or
// robotlb kept on an adopted balancer, and on a created one those of chosen Nodes.
func (b *builder) unrecordedTargets() map[hetzner.Target]bool {
	ours := map[hetzner.Target]bool{}
	add := func(nodes []*Node) {
		for _, node := range nodes {
			if target, ok := b.liveTarget(node); ok {
				ours[target.Machine()] = true
			}
		}
	}
	switch {
	case !b.adopted:
		for _, m := range b.active {
			add(m.chosen)
		}
	case b.Have.Labels[ownership.LabelCluster] != "" || !slices.ContainsFunc(b.Members, func(m *Member) bool { return m.TakenOver }):
	case b.FromOtherCluster(b.Group):
		for machine := range b.liveMachines {
			ours[machine] = true
		}
	default:
		add(b.Nodes.All)
	}
	return ours
}

// recordTargets notes the plain targets that are ours, or about to be.
func (b *builder) recordTargets(wanted []hetzner.Target) {
	for _, target := range slices.Concat(b.ourTargets, wanted) {
		if target.Selector == "" && target.Via == "" {
			b.next.Targets = append(b.next.Targets, target.Machine())
		}
	}
	b.next.Targets = slices.Compact(sortedTargets(b.next.Targets))
}
