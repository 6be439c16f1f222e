package diff

import (
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// targets adds before it removes. Private ones wait until the balancer is in the wanted network.
func (p *planner) targets(networkReady bool) {
	// Plain additions go first, so that a target which was just removed for a switch of address is back at once.
	for _, switches := range []bool{false, true} {
		for _, want := range p.want.Targets {
			if p.has(want) || !p.canReach(want, networkReady) {
				continue
			}
			if old, ok := p.withOtherAddress(want); ok && switches {
				p.switchAddress(old, want)
			} else if !ok && !switches {
				p.addTarget(want)
			}
		}
	}
	if networkReady {
		for _, unwanted := range p.unwantedTargets() {
			p.doIf(p.safeToRemove(unwanted), Step{Change: hetzner.RemoveTarget{Target: unwanted}})
		}
	}
}

func (p *planner) has(target hetzner.Target) bool { return slices.Contains(p.have.Targets, target) }

func (p *planner) canReach(target hetzner.Target, networkReady bool) bool {
	switch {
	case target.Via != "":
		return p.has(target.ViaSelector())
	case target.NeedsNetwork():
		return networkReady && p.have.Attachment.Network != 0
	}
	return p.have.Public
}

// withOtherAddress returns the live target for the same server, which Hetzner cannot update in place.
func (p *planner) withOtherAddress(target hetzner.Target) (hetzner.Target, bool) {
	target.Private = !target.Private
	return target, target.Server != 0 && target.Via == "" && p.has(target)
}

func (p *planner) switchAddress(old, want hetzner.Target) {
	removal := Step{Change: hetzner.RemoveTarget{Target: old}, Undo: record.Undo{Target: old}}
	if p.have.Reach() == 1 {
		removal.Gap = "the only target has to be removed before it can be added with its other address"
	}
	p.replace(removal, hetzner.AddTarget{Target: want})
}

// addTarget adds a target. On a full balancer one unwanted target goes first.
func (p *planner) addTarget(want hetzner.Target) {
	add := hetzner.AddTarget{Target: want}
	if want.Selector != "" || p.have.Reach() < p.have.Type.MaxTargets {
		p.addOrRollBack(add)
		return
	}
	// Prefer a target that is safe to remove, then the old target of the same machine.
	unwanted := slices.DeleteFunc(p.unwantedTargets(), func(t hetzner.Target) bool { return t.Selector != "" })
	for _, canGo := range []func(hetzner.Target) bool{
		p.safeToRemove,
		func(t hetzner.Target) bool { return t.Machine() == want.Machine() },
		func(t hetzner.Target) bool { return !p.isWanted(t.Machine()) },
	} {
		if i := slices.IndexFunc(unwanted, canGo); i >= 0 {
			removal := Step{Change: hetzner.RemoveTarget{Target: unwanted[i]}}
			if unwanted[i].Machine() == want.Machine() {
				removal.Undo.Target = unwanted[i]
			}
			p.replace(removal, add)
			return
		}
	}
}

// unwantedTargets returns selectors last, after the servers that they reach.
func (p *planner) unwantedTargets() []hetzner.Target {
	unwanted := slices.DeleteFunc(slices.Clone(p.have.Targets), func(t hetzner.Target) bool { return slices.Contains(p.want.Targets, t) })
	slices.SortFunc(unwanted, hetzner.CompareTargets)
	return unwanted
}

func (p *planner) isWanted(machine hetzner.Target) bool {
	return slices.ContainsFunc(p.want.Targets, func(t hetzner.Target) bool { return t.Machine() == machine })
}

// safeToRemove reports whether the work of an unwanted target is done by another target.
func (p *planner) safeToRemove(unwanted hetzner.Target) bool {
	if unwanted.Selector != "" {
		return !slices.ContainsFunc(p.have.Targets, func(t hetzner.Target) bool { return t.Via == unwanted.Selector })
	}
	replacements := slices.DeleteFunc(slices.Clone(p.want.Targets), func(t hetzner.Target) bool { return t.Selector != "" })
	if p.isWanted(unwanted.Machine()) {
		replacements = slices.DeleteFunc(replacements, func(t hetzner.Target) bool { return t.Machine() != unwanted.Machine() })
	}
	return len(replacements) == 0 || slices.ContainsFunc(replacements, p.have.Reaches)
}
