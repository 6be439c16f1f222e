package diff

import (
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// Nothing can show beforehand that a Node's other address works. So a switch is recorded until its new target has
// passed its checks, and is rolled back if a port depends on that target and it does not pass in time.
// The same holds for a move to another network.

// findSwitches returns the recorded switches that are still open, and those that the plan is about to make.
func (g *guard) findSwitches(recorded []record.Switch) (open []record.Switch) {
	for _, s := range recorded {
		_, isOut := g.wanted.Out[s.To.Machine()]
		if (isOut || g.has(s.To) || g.want.Targets.Has(s.To)) && !g.isProven(s.To) && g.have.HasRouteTo(s.From) {
			open = append(open, s)
		}
	}
	var ofServer record.Switch
	for _, from := range g.unwantedTargets() {
		node := g.wanted.NodeName(from)
		for _, to := range g.want.Targets {
			isSwitch := node != "" && g.wanted.NodeOf[to.Machine()] == node && to.NeedsNetwork() != from.NeedsNetwork()
			if isSwitch && !g.isProven(to) {
				open = append(open, record.Switch{From: from, To: to, Worked: g.isProven(from)})
				if from.Server != 0 && to.Server != 0 {
					ofServer = record.Switch{From: from, To: to}
				}
			}
		}
	}
	return lo.UniqBy(g.withOtherServers(open, ofServer), func(s record.Switch) hetzner.Target { return s.To })
}

func (g *guard) isSwitchedTo(target hetzner.Target) bool {
	return slices.ContainsFunc(g.switches, func(s record.Switch) bool { return s.To == target })
}

// withOtherServers adds a switch like a given one for each server that has not passed by its new address.
// Such a server may have joined during the switch, or be out for a while.
func (g *guard) withOtherServers(all []record.Switch, like record.Switch) []record.Switch {
	if like.To.IsZero() {
		return all
	}
	machines := sets.KeySet(g.wanted.Out).Union(sets.KeySet(g.wanted.NodeOf))
	for _, machine := range slices.SortedFunc(maps.Keys(machines), hetzner.CompareTargets) {
		like.From.Server, like.To.Server = machine.Server, machine.Server
		if machine.Server != 0 && !g.isProven(like.To) {
			all = append(all, like)
		}
	}
	return all
}

// isMoveOpen reports whether the balancer is in a new network, in which no target has passed its checks yet.
func (g *guard) isMoveOpen() bool {
	old, current := g.undo.Attachment, g.have.Attachment
	hasMoved := old.Network != 0 && current.Network != 0 && current.Network != old.Network
	private := lo.Filter(g.ownWantedTargets(), func(t hetzner.Target, _ int) bool { return t.NeedsNetwork() })
	return hasMoved && len(private) > 0 && !slices.ContainsFunc(private, g.isProven)
}

// findUnconfirmed returns a new target that a port depends on, and the time that it has to pass the check of that port.
// Of several it returns the one with the least time, so that a slow check does not keep other ports down.
func (g *guard) findUnconfirmed() (found hetzner.Target, within time.Duration) {
	// Earlier releases recorded a switch only in this way.
	if target := withOtherAddress(g.undo.Target); g.undo.OnlyHealthy && g.isUnproven(target) {
		return target, checkTime(g.have.Listeners...)
	}
	consider := func(target hetzner.Target, passedBefore bool) {
		for _, listener := range g.listenersDownBecauseOf(target, passedBefore) {
			if found.IsZero() || checkTime(listener) < within {
				found, within = target, checkTime(listener)
			}
		}
	}
	for _, s := range g.switches {
		if s.IsInPlace() {
			consider(s.To, s.Worked)
		}
	}
	isMoveOpen := g.isMoveOpen()
	for _, target := range g.have.Targets {
		if isMoveOpen && target.Selector == "" && target.NeedsNetwork() {
			consider(target, false)
		}
	}
	return found, within
}

func (g *guard) unconfirmed() hetzner.Target {
	target, _ := g.findUnconfirmed()
	return target
}

func (g *guard) isUnproven(target hetzner.Target) bool {
	return g.want.Targets.Has(target) && g.has(target) && !g.isProven(target)
}

// listenersDownBecauseOf returns the listeners on which a target fails although it should pass, and no other target passes.
// For a Service without pods, it should pass only if its Node did so before.
func (g *guard) listenersDownBecauseOf(target hetzner.Target, passedBefore bool) (down hetzner.Listeners) {
	if !g.isUnproven(target) {
		return nil
	}
	for _, port := range g.checkedPorts() {
		hasBackend := port.HasReadyPod || passedBefore && !port.HasPods
		shouldPass := hasBackend && port.CanBeServedBy(target) && !port.IsInDoubtOn(target)
		if shouldPass && g.health(target, port) != hetzner.Healthy && !g.hasOtherHealthyTarget(target, port) {
			listener, _ := g.have.Listener(port.Port)
			down = append(down, listener)
		}
	}
	return down
}

// rollBack removes a new target, or leaves a new network, that has not passed in time. Its addition
// then counts as refused, so the next plan adds the old part.
func (p *planner) rollBack(target hetzner.Target) {
	step := Step{RollsBack: true, Urgent: true}
	if p.isMoveOpen() {
		step.Change, step.Failed = hetzner.Detach{From: p.have.Attachment}, hetzner.Attach{To: p.wanted.Attachment}
		step.Gap = "no target passes its health check in the new network, so the balancer goes back to the old one"
	} else {
		step.Change, step.Failed = hetzner.RemoveTarget{Target: target}, hetzner.AddTarget{Target: target}
		if old := withOtherAddress(target); p.undo.Target != old {
			step.Undo.Target = old
		}
	}
	p.do(step)
}
