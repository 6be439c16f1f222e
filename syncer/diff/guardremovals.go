package diff

import (
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// checkRemoval decides whether a target may be removed now. If not, it returns what the step has to wait for.
// The rule is make before break: a working target goes only when another one has passed its health check.
// The exceptions are a rollback, a step that announces a Gap, and a balancer that is to have no target.
// Only our own targets get here: splitTargets in package desired says which those are.
func (g *guard) checkRemoval(step Step) *wait.Reason {
	old := step.Target
	var allowed bool
	switch {
	case step.RollsBack:
		allowed = old == g.unconfirmed()
	case g.want.Targets.Has(old): // it is still wanted, so it stays
	case step.ReplacedBy != nil:
		allowed = g.mayMakeRoom(old) && (step.Gap != "" || !g.isOnlyWorkingTarget(old))
	case g.wanted.Out[old.Machine()] && g.countMissing() >= g.wanted.Removals[old.Machine()].MostOut:
		return wait.PutBack
	default:
		allowed = g.canGoWithoutLoss(old)
	}
	if !allowed {
		return wait.Replacement
	}
	return nil
}

// countMissing counts the Nodes that are out for their pods, and those that are wanted and not there yet.
func (g *guard) countMissing() int {
	missing := sets.KeySet(lo.PickByValues(g.wanted.Out, []bool{true}))
	for _, target := range g.ownWantedTargets() {
		if !g.wanted.Refused.Has(target.Machine()) {
			missing.Insert(target.Machine())
		}
	}
	for _, target := range g.have.Targets {
		missing.Delete(target.Machine())
	}
	return len(missing)
}

// isSpare reports whether a target that serves nothing now can go. If its Node stays, the next pod may be there. So the
// new way to reach the Node must be known to work, unless there is no pod that could show it.
func (g *guard) isSpare(old hetzner.Target) bool {
	hasPods := g.anyPort(func(port desired.ServingPort) bool { return port.HasPods })
	return len(g.portsServedBy(old)) == 0 && (!g.isWanted(old) || !hasPods || g.anyProven())
}

// canGoWithoutLoss reports whether an unwanted target can go without loss.
func (g *guard) canGoWithoutLoss(unwanted hetzner.Target) bool {
	sameMachine := g.isWanted(unwanted)
	replacements := g.replacementsOf(unwanted)
	if len(replacements) > 0 && !slices.ContainsFunc(replacements, g.have.Reaches) {
		return false
	}
	if !sameMachine {
		replacements = append(replacements, g.foreignMatches()...)
	}
	switch {
	case len(replacements) == 0:
		return true
	case g.mayBeLastWorking(unwanted), sameMachine && g.passesWhereOtherFails(unwanted, replacements[0]):
		return false
	case g.isSpare(unwanted):
		return true
	}
	ports := g.portsServedBy(unwanted)
	if sameMachine && (len(ports) == 0 || !g.isAwaited(replacements[0])) {
		// The replacement has passed where it has a pod. Without any, another Node has to show that the new way works.
		works := g.isProven(replacements[0]) || g.anyProven() && len(g.pendingReplacements()) == 0
		return works && !g.servesTerminatingPod(unwanted)
	}
	for _, port := range ports {
		if !slices.ContainsFunc(replacements, func(t hetzner.Target) bool { return g.isHealthyWithReadyPod(t, port) }) {
			return false
		}
	}
	if sameMachine || g.wanted.Removals[unwanted.Machine()].Urgent {
		return true
	}
	// One old target stays for each new one that has not passed, so that the capacity stays too.
	works := func(t hetzner.Target) bool { return t.Selector == "" && len(g.portsServedBy(t)) > 0 }
	return lo.CountBy(g.unwantedTargets(), works) > len(g.pendingReplacements())
}

// passesWhereOtherFails reports whether a target is healthy on a port on which another one is unhealthy.
func (g *guard) passesWhereOtherFails(target, other hetzner.Target) bool {
	return g.anyPort(func(port desired.ServingPort) bool {
		return g.health(target, port) == hetzner.Healthy && g.health(other, port) == hetzner.Unhealthy
	})
}

// servesTerminatingPod is true for a target whose pods end soon. Its Node could not pass a check again.
func (g *guard) servesTerminatingPod(target hetzner.Target) bool {
	return slices.ContainsFunc(g.portsServedBy(target), func(port desired.ServingPort) bool { return !port.CanBeServedBy(target) && !port.IsIdleOn(target) })
}

// replacementsOf returns the wanted targets that can do an unwanted one's work.
// If its machine stays and is only reached in another way, that is the one replacement.
func (g *guard) replacementsOf(unwanted hetzner.Target) hetzner.Targets {
	sameMachine := g.isWanted(unwanted)
	return lo.Filter(g.want.Targets, func(t hetzner.Target, _ int) bool {
		return t.Selector == "" && (!sameMachine || t.Machine() == unwanted.Machine())
	})
}

// foreignMatches returns the servers behind other people's label selectors.
func (g *guard) foreignMatches() (matches hetzner.Targets) {
	for _, selector := range g.want.Targets {
		if !observe.IsOurSelector(selector) {
			for _, server := range g.have.Matches[selector.Selector] {
				matches = append(matches, selector.Match(server))
			}
		}
	}
	return matches
}

// mayMakeRoom reports whether a target may be removed before its replacement is
// added. That is needed for a switch of address, and on a full balancer.
func (g *guard) mayMakeRoom(old hetzner.Target) bool {
	if removedLast := g.undo.Target; !removedLast.IsZero() && !g.have.Targets.HasMachine(removedLast) {
		return false // the last target that was removed is not back yet
	}
	if g.mayBeLastWorking(old) && slices.ContainsFunc(g.newTargets, g.has) {
		return false // one new target is enough to show whether they work
	}
	if g.isSpare(old) {
		return true
	}
	if !g.unconfirmed().IsZero() || slices.ContainsFunc(g.pendingReplacements(), g.has) {
		return false
	}
	canShowResult := g.anyPort(func(port desired.ServingPort) bool {
		return port.CanBeServedBy(old) && (port.HasReadyPod || !port.HasPods)
	})
	if g.isWanted(old) && !canShowResult && !g.anyProven() {
		return false
	}
	return !slices.ContainsFunc(g.portsServedBy(old), func(port desired.ServingPort) bool {
		return !g.hasOtherHealthyTarget(old, port) && (g.servesTerminatingPod(old) || g.hasOtherCandidate(old, port))
	})
}
