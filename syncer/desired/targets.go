package desired

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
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
func (b *builder) splitTargets() (ours, foreign []hetzner.Target) {
	all := b.ownsAllTargets()
	var unrecorded map[hetzner.Target]bool
	if !all {
		unrecorded = b.unrecordedTargets()
	}
	for _, target := range b.Have.Targets {
		plain := target.Selector == "" && (all || unrecorded[target.Machine()] || slices.Contains(b.shared.Targets, target.Machine()))
		if plain || target.Via != "" || isOurSelector(target) {
			ours = append(ours, target)
		} else {
			foreign = append(foreign, target)
		}
	}
	return ours, foreign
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

// wantedTargets turns the members' Nodes into targets.
func (b *builder) wantedTargets() *targetWishes {
	wishes := &targetWishes{kept: hetzner.Balancer{Matches: b.Have.Matches}}
	if !slices.ContainsFunc(b.active, (*Member).managesTargets) {
		wishes.kept.Targets = b.Have.Targets
		return wishes
	}
	_, wishes.kept.Targets = b.splitTargets()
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
	live, _ := b.splitTargets()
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

// recordTargets notes the plain targets that are ours, or about to be.
func (b *builder) recordTargets(wanted []hetzner.Target) {
	live, _ := b.splitTargets()
	for _, target := range slices.Concat(live, wanted) {
		if target.Selector == "" && target.Via == "" {
			b.next.Targets = append(b.next.Targets, target.Machine())
		}
	}
	b.next.Targets = slices.Compact(sortedTargets(b.next.Targets))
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

// NeedsNetwork reports whether a target is reached through the private network.
func NeedsNetwork(target hetzner.Target) bool {
	if target.IP == "" {
		return target.Private
	}
	ip, _ := netip.ParseAddr(target.IP)
	return ip.IsPrivate()
}

// livePrivate reports how most of the live targets are reached, if there are any.
func (b *builder) livePrivate() (private, known bool) {
	balance := 0
	for _, target := range b.Have.Targets {
		weight := 1
		if target.IP == "" {
			weight = 1000 // a dedicated server may have only one kind of address, so servers tell more
		}
		if target.Selector != "" && !isOurSelector(target) {
			continue
		}
		if known = true; NeedsNetwork(target) {
			balance += weight
		} else {
			balance -= weight
		}
	}
	return balance > 0, known
}
