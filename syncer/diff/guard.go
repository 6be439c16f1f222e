package diff

import (
	"slices"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// guard judges every step when it is planned. It assumes that no later request succeeds.
type guard struct {
	// have is the balancer as the steps so far leave it.
	have, want hetzner.Balancer
	wanted     *desired.Wanted
	// These are from the record.
	undo       record.Undo
	newTargets hetzner.Targets
	switches   []record.Switch
}

func newGuard(live hetzner.Balancer, wanted *desired.Wanted, recorded record.Balancer) guard {
	g := guard{have: live, want: wanted.Balancer, wanted: wanted, undo: recorded.Undo}
	g.switches = g.findSwitches(recorded.Switches)
	g.newTargets = g.findNewTargets(recorded.NewTargets)
	return g
}

// check returns what a step has to wait for, or nil.
func (g *guard) check(step Step) *wait.Reason {
	if !step.CutsTraffic && !step.Exposes {
		return nil
	}
	after := step.Change.Apply(g.have)
	if g.exposes(step, &after) {
		return wait.Private
	}
	return g.cutsTraffic(step, &after)
}

// exposes reports whether a port becomes reachable from the internet although its own Service has not asked for that.
func (g *guard) exposes(step Step, after *hetzner.Balancer) bool {
	restores := step.RollsBack || g.wanted.Action == desired.CleanUp
	return after.Public && !restores && slices.ContainsFunc(after.Listeners, func(l hetzner.Listener) bool {
		wasOpen := g.have.HasPort(l.Port)
		port, asked := g.servingPort(l.Port)
		return (!wasOpen || !g.have.Public) && (!asked || port.Private || !g.want.Public)
	})
}

func (g *guard) servingPort(number int) (desired.ServingPort, bool) {
	return lo.Find(g.wanted.ServingPorts, func(port desired.ServingPort) bool { return port.Port == number })
}

// cutsTraffic returns nil if each port still serves after the step what it serves now, or if the step says why it cannot.
func (g *guard) cutsTraffic(step Step, after *hetzner.Balancer) *wait.Reason {
	if g.wanted.Action == desired.Delete {
		return nil
	}
	for _, before := range g.have.Listeners {
		l, open := after.Listener(before.Port)
		if !open && step.ReplacedBy == nil && g.isStillNeeded(before) {
			return wait.Replacement
		}
		if !open && g.isServedByOthers(before.Port) && (g.awaitsFirstPod() || g.awaitsService(before)) {
			return wait.ReadyPod
		}
		if open && g.leavesOthers(before, l) && !g.canServe(l.Port) {
			return wait.ReadyPod
		}
	}
	for _, target := range g.have.Targets {
		switch lost := !after.Reaches(target) || !after.HasRouteTo(target); {
		case !lost || target.Selector != "" || !g.have.Reaches(target) || !g.have.HasRouteTo(target):
		case g.servesMissingService(target, step):
			return wait.ReadyPod
		case step.Target == target:
			return g.checkRemoval(step)
		case step.Gap == "", !step.RollsBack && g.hasNoReplacement(target):
			return wait.Replacement
		case slices.ContainsFunc(g.wanted.ServingPorts, g.dependsOnOthers):
			return wait.ReadyPod
		}
	}
	return nil
}

// hasNoReplacement reports whether a target serves a port whose ready pods are on no wanted Node. It would not come back.
func (g *guard) hasNoReplacement(target hetzner.Target) bool {
	return !g.isWanted(target) && slices.ContainsFunc(g.portsServedBy(target), func(port desired.ServingPort) bool {
		return port.HasReadyPod && !slices.ContainsFunc(g.ownWantedTargets(), port.CanBeServedBy)
	})
}

// isStillNeeded reports whether a listener is wanted, or what is to replace it is not there yet.
func (g *guard) isStillNeeded(l hetzner.Listener) bool {
	return slices.ContainsFunc(g.want.Listeners, func(want hetzner.Listener) bool {
		return want.Collides(l) || !g.have.HasPort(want.Port) && want.Destination == l.Destination
	})
}

// leavesOthers reports whether a listener changes its ports or protocol while only machines that are not our Nodes serve it.
func (g *guard) leavesOthers(before, after hetzner.Listener) bool {
	moves := before.Destination != after.Destination || before.Check.Port != after.Check.Port
	speaksOtherwise := before.Protocol != after.Protocol || before.Proxy != after.Proxy
	return (moves || speaksOtherwise) && g.isServedByOthers(before.Port)
}

// isServedByOthers reports whether only machines that are not our Nodes serve a port, and our Nodes are to replace them.
func (g *guard) isServedByOthers(port int) bool {
	if len(g.wanted.NodeOf) == 0 && !g.wanted.KeepsOthers {
		return false
	}
	serving := 0
	for target, byPort := range g.have.TargetHealth {
		if byPort[port] != hetzner.Healthy {
			continue
		}
		if g.wanted.NodeName(target) != "" || g.wanted.ForeignTargets.Has(target) {
			return false
		}
		serving++
	}
	return serving > 0
}

// dependsOnOthers reports whether a port is served by other machines, and has no ready pod in this cluster.
func (g *guard) dependsOnOthers(port desired.ServingPort) bool {
	return !port.HasReadyPod && g.isServedByOthers(port.Port)
}

// awaitsService reports whether a listener may be for a Service that has not been created in this cluster yet.
func (g *guard) awaitsService(l hetzner.Listener) bool {
	_, isWanted := g.servingPort(l.Port)
	return !isWanted && !slices.Contains(g.wanted.RecordedPorts, l.Port) && !g.isStillNeeded(l)
}

// servesMissingService reports whether a listener that awaits its Service needs a target.
// On a full balancer, one is enough.
func (g *guard) servesMissingService(target hetzner.Target, step Step) bool {
	return slices.ContainsFunc(g.have.Listeners, func(l hetzner.Listener) bool {
		hasOther := g.hasOtherHealthyTarget(target, desired.ServingPort{Port: l.Port})
		makesRoom := step.ReplacedBy != nil && step.Target == target && hasOther
		serves := g.have.TargetHealth[target][l.Port] == hetzner.Healthy
		return serves && !makesRoom && g.awaitsService(l) && g.isServedByOthers(l.Port)
	})
}

// awaitsFirstPod reports whether this cluster can serve none of its ports yet.
func (g *guard) awaitsFirstPod() bool {
	return !slices.ContainsFunc(g.wanted.ServingPorts, func(port desired.ServingPort) bool { return g.canServe(port.Port) })
}

// canServe reports whether a wanted Node is there that leads to a ready pod.
func (g *guard) canServe(number int) bool {
	port, _ := g.servingPort(number)
	return port.HasReadyPod && slices.ContainsFunc(g.ownWantedTargets(), func(t hetzner.Target) bool {
		return g.wanted.NodeOf[t.Machine()] != "" && g.have.Reaches(t) && port.CanBeServedBy(t)
	})
}
