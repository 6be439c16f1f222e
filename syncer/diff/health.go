package diff

import (
	"slices"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
)

// This file has what the guard and the planner know of the health of targets.

// checkedPorts returns our open ports. It returns none if the balancer comes without health.
func (g *guard) checkedPorts() []desired.ServingPort {
	return lo.Filter(g.wanted.ServingPorts, func(port desired.ServingPort, _ int) bool {
		return g.have.HasPort(port.Port) && g.have.TargetHealth != nil
	})
}

func (g *guard) anyPort(holds func(desired.ServingPort) bool) bool {
	return slices.ContainsFunc(g.checkedPorts(), holds)
}

func (g *guard) anyTarget(holds func(hetzner.Target) bool) bool {
	return slices.ContainsFunc(g.have.Targets, holds)
}

func (g *guard) health(target hetzner.Target, port desired.ServingPort) hetzner.HealthStatus {
	return g.have.TargetHealth[target][port.Port]
}

// portsServedBy counts unknown health as serving, because Hetzner may send traffic to such a target. The last healthy
// target always counts, with or without pods.
func (g *guard) portsServedBy(target hetzner.Target) []desired.ServingPort {
	return slices.DeleteFunc(g.checkedPorts(), func(port desired.ServingPort) bool {
		health := g.health(target, port)
		idle := port.IsIdleOn(target) && (health != hetzner.Healthy || g.hasOtherHealthyTarget(target, port))
		return health == hetzner.Unhealthy || idle
	})
}

// isHealthyWithReadyPod and isHealthyWithServingPod ask for a pod only if the port needs one on the Node.
func (g *guard) isHealthyWithReadyPod(target hetzner.Target, port desired.ServingPort) bool {
	return port.CanBeServedBy(target) && g.health(target, port) == hetzner.Healthy && !port.IsInDoubtOn(target)
}

// isHealthyWithServingPod is also true for a Node whose pods are terminating and still serve.
func (g *guard) isHealthyWithServingPod(target hetzner.Target, port desired.ServingPort) bool {
	return g.health(target, port) == hetzner.Healthy && !port.IsIdleOn(target) && !port.IsInDoubtOn(target)
}

// isAwaited reports whether a target could serve a port, and does not pass its check yet.
func (g *guard) isAwaited(target hetzner.Target) bool {
	return target.Selector == "" && g.anyPort(func(port desired.ServingPort) bool {
		return port.CanBeServedBy(target) && !g.isHealthyWithReadyPod(target, port)
	})
}

// isProven reports whether a target passes the checks of all ports that it can serve, and there is one.
func (g *guard) isProven(target hetzner.Target) bool {
	passes := func(port desired.ServingPort) bool { return g.isHealthyWithReadyPod(target, port) }
	return !g.isAwaited(target) && g.anyPort(passes)
}

// anyProven reports whether a wanted target shows that the wanted way to reach the Nodes works.
func (g *guard) anyProven() bool { return slices.ContainsFunc(g.ownWantedTargets(), g.isProven) }

func (g *guard) ownWantedTargets() hetzner.Targets {
	return lo.Filter(g.want.Targets, func(t hetzner.Target, _ int) bool {
		return t.Selector == "" && !g.wanted.ForeignTargets.Has(t)
	})
}

// pendingReplacements returns the new targets that have not passed their checks yet. An older Node
// that is broken must not block every change, so it counts only if most wanted targets fail.
func (g *guard) pendingReplacements() hetzner.Targets {
	ours := g.ownWantedTargets()
	mostFail := 2*lo.CountBy(ours, g.isAwaited) > len(ours)
	return lo.Filter(ours, func(t hetzner.Target, _ int) bool {
		unchecked := g.has(t) && len(g.have.TargetHealth[t]) == 0
		return g.newTargets.Has(t) || (mostFail || unchecked) && g.isAwaited(t)
	})
}

// hasOtherHealthyTarget reports whether another live target is healthy on a port, and has a pod if it needs one.
func (g *guard) hasOtherHealthyTarget(target hetzner.Target, port desired.ServingPort) bool {
	return g.anyTarget(func(t hetzner.Target) bool { return t != target && g.isHealthyWithServingPod(t, port) })
}

// hasOtherCandidate reports whether another live target could become healthy on a port. If not, waiting is of no use.
func (g *guard) hasOtherCandidate(target hetzner.Target, port desired.ServingPort) bool {
	return g.anyTarget(func(t hetzner.Target) bool {
		return t != target && t.Selector == "" && (!port.IsIdleOn(t) || !g.isWanted(target))
	})
}

// isOnlyWorkingTarget reports whether a port has no working target without this one.
func (g *guard) isOnlyWorkingTarget(target hetzner.Target) bool {
	return slices.ContainsFunc(g.portsServedBy(target), func(port desired.ServingPort) bool {
		return port.CanBeServedBy(target) && !g.hasOtherHealthyTarget(target, port)
	})
}

// hasOnlyReadyPod reports whether a port needs a target's Node, even if that has not passed its check yet.
func (g *guard) hasOnlyReadyPod(target hetzner.Target) bool {
	return g.anyPort(func(port desired.ServingPort) bool {
		isOther := func(t hetzner.Target) bool { return t != target && g.isHealthyWithReadyPod(t, port) }
		return port.NeedsNode(target) && !g.anyTarget(isOther)
	})
}

// findNewTargets returns the wanted targets that replace others and have not been healthy yet.
// One that has lost its pod is left out only if another has passed.
func (g *guard) findNewTargets(earlier hetzner.Targets) (found hetzner.Targets) {
	if len(g.unwantedTargets()) == 0 {
		return nil
	}
	inDoubt := len(earlier)+len(g.switches) > 0 && !g.anyProven()
	for _, target := range g.want.Targets {
		wasNew := earlier.Has(target)
		// A recreated Service has no record of its new targets, so the open switches count too.
		isUnprovenSwitch := inDoubt && g.isSwitchedTo(target)
		isNew := (wasNew || isUnprovenSwitch || !g.has(target)) && g.isAwaited(target)
		staysNew := wasNew && inDoubt
		if isNew || staysNew {
			found = append(found, target)
		}
	}
	return found.Sorted()
}

// mayBeLastWorking reports whether an unwanted target may be what serves a port again once its pods are back.
// A moment in which no target is healthy says nothing about which of them works.
func (g *guard) mayBeLastWorking(target hetzner.Target) bool {
	isUp := func(port desired.ServingPort) bool {
		return slices.ContainsFunc(lo.Keys(g.have.TargetHealth), func(t hetzner.Target) bool {
			return g.isHealthyWithServingPod(t, port)
		})
	}
	// A Service that has no pod at all must not keep the targets of the others on its balancer.
	anyUp := g.anyPort(isUp)
	isDown := func(port desired.ServingPort) bool { return !isUp(port) && (port.HasPods || !anyUp) }
	removal := g.wanted.Removals[target.Machine()]
	nodeStays := removal.Node != "" && !removal.Drains
	return nodeStays && g.anyPort(isDown)
}

// losesRequests reports whether a rollout may have left a port without a healthy target that has a ready pod.
// That ends as soon as the new pod's Node passes its check.
func (g *guard) losesRequests() bool {
	return g.anyPort(func(port desired.ServingPort) bool {
		passes := func(t hetzner.Target) bool { return g.isHealthyWithReadyPod(t, port) }
		return port.InRollout && !g.anyTarget(passes)
	})
}

func (g *guard) has(target hetzner.Target) bool { return g.have.Targets.Has(target) }

// unwantedTargets returns selectors last, after the servers that they reach.
func (g *guard) unwantedTargets() hetzner.Targets {
	return lo.Without(g.have.Targets, g.want.Targets...).Sorted()
}

func (g *guard) isWanted(target hetzner.Target) bool { return g.want.Targets.HasMachine(target) }
