package diff

import (
	"slices"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// putBack comes before all other steps.
func (p *planner) putBack() {
	networkReady := p.have.Attachment.Satisfies(p.want.Attachment)
	for _, want := range p.want.Targets {
		isOut := p.history.TakenOut.Has(want.Machine()) && !p.has(want) && !p.has(withOtherAddress(want))
		if isOut && p.canReach(want, networkReady) {
			p.addTarget(p.withKnownAddress(want))
		}
	}
}

// withKnownAddress returns a server by its old address while a switch has not shown that the new one works.
func (p *planner) withKnownAddress(want hetzner.Target) hetzner.Target {
	old := withOtherAddress(want)
	switching := p.HasUnconfirmed() || len(p.switches) > 0
	if want.Server != 0 && want.Via == "" && switching && !p.anyProven() && p.have.HasRouteTo(old) {
		return old
	}
	return want
}

// additionOf is urgent if we have removed the machine, or if it has the only ready pods.
func (p *planner) additionOf(target hetzner.Target) Step {
	change := hetzner.AddTarget{Target: target}
	hasOnlyPods := slices.ContainsFunc(p.wanted.ServingPorts, func(port desired.ServingPort) bool {
		return port.NeedsNode(target) && !p.anyTarget(port.NeedsNode)
	})
	return Step{Change: change, Urgent: hasOnlyPods || p.history.TakenOut.Has(target.Machine()) || Replaces(change, p.undo)}
}

// targets adds before it removes. Private ones wait until the balancer is in the wanted network.
func (p *planner) targets(networkReady bool) {
	// Plain additions go first, so that a target which was just removed for a switch of address is back at once.
	var switches hetzner.Targets
	for _, want := range p.want.Targets {
		switch {
		case p.has(want) || !p.canReach(want, networkReady):
		case want.Server != 0 && want.Via == "" && p.has(withOtherAddress(want)):
			switches = append(switches, want)
		default:
			p.addTarget(want)
		}
	}
	p.switchAddresses(switches)
	if networkReady {
		for _, unwanted := range p.unwantedTargets() {
			p.do(removalOf(unwanted))
		}
	}
}

func (p *planner) canReach(target hetzner.Target, networkReady bool) bool {
	switch {
	case target.Via != "":
		return p.has(target.ViaSelector())
	case target.NeedsNetwork():
		return networkReady && p.have.Attachment.Network != 0
	}
	return p.have.Public
}

func withOtherAddress(target hetzner.Target) hetzner.Target {
	target.Private = !target.Private
	return target
}

// removalOf is optional, because Hetzner sometimes cannot remove the target of a deleted server.
func removalOf(target hetzner.Target) Step {
	return Step{Change: hetzner.RemoveTarget{Target: target}, Optional: target.Via == ""}
}

// switchAddresses moves servers between their public and private addresses, one
// at a time. Hetzner cannot change a target in place, so each is removed and added again.
func (p *planner) switchAddresses(wanted hetzner.Targets) {
	// Working targets go first. If a broken one went first, it would look as if the new address did not work.
	working, broken := lo.FilterReject(wanted, func(t hetzner.Target, _ int) bool { return p.isProven(withOtherAddress(t)) })
	for _, want := range append(working, broken...) {
		old := withOtherAddress(want)
		// After a rollback the other Nodes keep their address too, or the next pod might have no target that works.
		failedLikeIt := func(a observe.Attempt) bool {
			return a.Part == hetzner.TargetPart && a.Target.Private == want.Private && a.Target != want
		}
		if slices.ContainsFunc(lo.Values(p.history.RolledBack), failedLikeIt) {
			p.wait(p.complete(removalOf(old)), wait.Replacement)
			continue
		}
		p.replace(p.removalFor(old), p.additionOf(want))
	}
}

// removalFor returns the removal of a target that makes room for its own replacement.
func (p *planner) removalFor(old hetzner.Target) Step {
	removal := removalOf(old)
	removal.Undo.Target = old
	if p.have.Reach() == 1 || p.isOnlyWorkingTarget(old) || p.hasOnlyReadyPod(old) {
		removal.Gap = "the only target has to be removed before it can be added with its other address"
	}
	return removal
}

func (p *planner) guardAllows(step Step) bool { return p.check(p.complete(step)) == nil }

// addTarget adds a target. On a full balancer one unwanted target goes first.
func (p *planner) addTarget(want hetzner.Target) {
	add := p.additionOf(want)
	if want.Selector != "" || p.have.Reach() < p.have.Type.MaxTargets {
		p.addOrRollBack(add)
		return
	}
	// Prefer a target whose work another one does, then the old target of the same machine.
	waits := false
	for _, qualifies := range []func(hetzner.Target) bool{
		func(t hetzner.Target) bool { return slices.ContainsFunc(p.replacementsOf(t), p.have.Reaches) },
		func(t hetzner.Target) bool { return t.Machine() == want.Machine() },
		func(t hetzner.Target) bool { return !p.isWanted(t) },
	} {
		for _, old := range p.unwantedTargets() {
			if old.Selector != "" || !qualifies(old) {
				continue
			}
			removal := removalOf(old)
			if old.Machine() == want.Machine() {
				removal = p.removalFor(old)
			}
			removal.ReplacedBy = add.Change
			waits = true
			if p.guardAllows(removal) {
				p.replace(removal, add)
				return
			}
		}
	}
	if waits {
		p.wait(p.complete(add), wait.Replacement)
	}
}
