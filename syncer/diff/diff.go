// Package diff is the stage that lists the steps from the live balancer to the
// wanted one, in an order that is safe after every step. The reconcile starts
// only the first step and then plans again, so a plan is also right after a crash.
package diff

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// Plan is what has to be done.
type Plan struct {
	Steps []Step
	// Skipped are needed too, but may not be tried now. Steps does not rely on them.
	Skipped []Step
	// Waiting are held back by the guard. Awaited are the targets whose health they, or the clients, depend on.
	Waiting []Step
	Awaited hetzner.Targets
	// LosesRequests means that requests fail until one of the Awaited targets is healthy.
	LosesRequests bool
	// NewTargets are the replacements that have not been healthy yet.
	NewTargets hetzner.Targets
	// Switches are those that may still have to be rolled back.
	Switches []record.Switch
	// Unconfirmed is the new target of one of them on which a port depends, or zero.
	Unconfirmed hetzner.Target
	// ConfirmWithin is the time that it has to pass the check of that port.
	ConfirmWithin time.Duration
	// MoveIsOpen means that the balancer may still have to go back to its old network.
	MoveIsOpen bool
}

// All returns every step, also those that are skipped or waiting.
func (p Plan) All() []Step { return slices.Concat(p.Steps, p.Skipped, p.Waiting) }

// Keys returns the keys of all steps.
func (p Plan) Keys() sets.Set[hetzner.Key] {
	return sets.KeySet(lo.KeyBy(p.All(), func(step Step) hetzner.Key { return step.Key }))
}

// HasUnconfirmed reports whether a rollback may still be needed.
func (p Plan) HasUnconfirmed() bool { return !p.Unconfirmed.IsZero() }

// History is what earlier reconciles found out.
type History struct {
	// Record has what must outlast a restart: Undo, Switches and NewTargets.
	Record record.Balancer
	// TakenOut are the machines that have to be put back.
	TakenOut hetzner.TargetSet
	// Late are the targets whose time to pass their checks is over.
	Late hetzner.Targets
	// RolledBack are the additions that failed their checks, and may not be tried again yet.
	RolledBack observe.Attempts
	// Skip says which steps may not be tried now.
	Skip func(Step) bool
}

// planner applies each step to the guard's copy of the balancer, so that later steps
// see the result of earlier ones, but not of those that are skipped or wait.
type planner struct {
	guard
	Plan
	history History
}

// Build plans the way from live to wanted.
func Build(live hetzner.Balancer, wanted *desired.Wanted, history History) Plan {
	p := &planner{guard: newGuard(live, wanted, history.Record), history: history}
	p.Plan = Plan{Switches: p.switches, NewTargets: p.newTargets, MoveIsOpen: p.isMoveOpen()}
	p.Unconfirmed, p.ConfirmWithin = p.findUnconfirmed()
	if history.Late.Has(p.Unconfirmed) {
		p.rollBack(p.Unconfirmed)
	} else if wanted.Action == desired.Ensure && p.hasOurLabel() {
		p.putBack()
	}
	if !p.prepareRelated(wanted.Related) {
		return p.Plan
	}
	switch wanted.Action {
	case desired.Ensure:
		if live.ID != 0 || p.create() {
			p.update()
		}
	case desired.CleanUp:
		p.listeners()
		p.targets(true)
		p.doIf(p.have.Public != p.want.Public, Step{Change: hetzner.SetPublic{To: p.want.Public}, Optional: true})
		p.doIf(p.have.Type.Name != p.want.Type.Name, Step{Change: hetzner.SetType{To: p.want.Type}, Optional: true})
		p.options()
	case desired.Delete:
		p.delete()
	case desired.None:
	}
	p.cleanUpRelated(wanted.Related)
	p.findAwaited()
	return p.Plan
}

// findAwaited notes the targets whose health the plan, or the clients, are waiting for.
func (p *planner) findAwaited() {
	p.LosesRequests = p.losesRequests()
	waitsForTarget := func(step Step) bool { return step.WaitsFor == wait.Replacement && step.Part == hetzner.TargetPart }
	awaits := p.LosesRequests || p.HasUnconfirmed() || slices.ContainsFunc(p.Waiting, waitsForTarget)
	for _, target := range p.have.Targets {
		// A cordon must not restart the time that a new address has.
		counts := awaits && (p.isSwitchedTo(target) || p.isWanted(target))
		if counts && p.isAwaited(target) || target == p.Unconfirmed {
			p.Awaited = append(p.Awaited, target)
		}
	}
}

func (p *planner) update() {
	if !p.hasOwnerLabels() {
		p.labels()
	}
	if !p.hasOurLabel() {
		return // we change only a balancer that has our label
	}
	p.trafficSettings()
	p.doAfterTargets(p.have.Type.Name != p.want.Type.Name, Step{Change: hetzner.SetType{To: p.want.Type}, Cosmetic: true})
	p.options()
}

// options changes the settings that depend on no other. The labels come last, so that a balancer
// that we hand back is marked as ours until it is clean.
func (p *planner) options() {
	have, want := p.have, p.want
	p.doIf(have.Algorithm != want.Algorithm, Step{Change: hetzner.SetAlgorithm{To: want.Algorithm}, Optional: true})
	p.doIf(have.Protected != want.Protected, Step{Change: hetzner.SetProtection{To: want.Protected}})
	p.doIf(have.Name != want.Name, Step{Change: hetzner.Rename{To: want.Name}, Cosmetic: true, Optional: true})
	p.doIf(have.IPv4.ReverseDNS != want.IPv4.ReverseDNS, Step{Change: hetzner.SetReverseDNS{To: want.IPv4}, Cosmetic: true})
	p.doIf(have.IPv6.ReverseDNS != want.IPv6.ReverseDNS, Step{Change: hetzner.SetReverseDNS{To: want.IPv6, IPv6: true}, Cosmetic: true})
	p.labels()
}

// trafficSettings changes to a larger type first. Steps that need no network come before the attach, which can take minutes.
func (p *planner) trafficSettings() {
	p.doIf(p.have.Type.SmallerThan(p.want.Type), Step{Change: hetzner.SetType{To: p.want.Type}})
	p.doIf(!p.have.Public && p.want.Public, Step{Change: hetzner.SetPublic{To: true}})
	p.listeners()
	p.targets(p.have.Attachment.Satisfies(p.want.Attachment))
	p.network()
	p.targets(!slices.ContainsFunc(p.Waiting, holdsNetwork))
	becomesPrivate := p.have.Public && !p.want.Public && p.have.Attachment.Network != 0
	p.doAfterTargets(becomesPrivate, Step{Change: hetzner.SetPublic{To: false}})
	p.listeners()
}

// holdsNetwork is true for a step that keeps the balancer in another cluster's network until a pod is ready.
func holdsNetwork(waiting Step) bool {
	return waiting.Part == hetzner.NetworkPart && waiting.Removes && waiting.WaitsFor == wait.ReadyPod
}

func (p *planner) complete(step Step) Step {
	step.Traits, step.Description = hetzner.TraitsOf(step.Change), step.Change.Describe(p.have)
	_, forAWhile := p.wanted.Out[step.Target.Machine()]
	step.NeedsPutBack = step.Removes && (forAWhile || step.ReplacedBy != nil)
	if step.Part == hetzner.MetadataPart {
		after := step.Change.Apply(p.have).Labels
		addsNone := labels.SelectorFromValidatedSet(after).Matches(labels.Set(p.have.Labels))
		step.Removes = addsNone && len(after) < len(p.have.Labels)
	}
	return step
}

// do adds a step to the plan. It reports false if the step has to wait, or is skipped.
func (p *planner) do(step Step) bool {
	step = p.complete(step)
	if reason := p.check(step); reason != nil {
		p.wait(step, reason)
		return false
	}
	if p.history.Skip(step) {
		p.Skipped = appendOnce(p.Skipped, step)
		return false
	}
	p.Steps, p.have = append(p.Steps, step), step.Change.Apply(p.have)
	p.Waiting = slices.DeleteFunc(p.Waiting, step.IsSame)
	return true
}

func (p *planner) wait(step Step, reason *wait.Reason) {
	step.WaitsFor = reason
	p.Waiting = appendOnce(p.Waiting, step)
}

func appendOnce(steps []Step, step Step) []Step {
	if slices.ContainsFunc(steps, step.IsSame) {
		return steps
	}
	return append(steps, step)
}

// doAfterTargets is for a step that Hetzner refuses while the old targets are there, or that would keep them from coming back.
func (p *planner) doAfterTargets(needed bool, step Step) {
	targetsWait := slices.ContainsFunc(p.Waiting, func(other Step) bool { return other.Part == hetzner.TargetPart })
	if needed && (targetsWait || p.HasUnconfirmed()) {
		p.wait(p.complete(step), wait.Replacement)
	} else {
		p.doIf(needed, step)
	}
}

// doIf reports false if the step is needed and skipped.
func (p *planner) doIf(needed bool, step Step) bool { return !needed || p.do(step) }

// replace removes a part and then adds one that cannot exist beside it. If the
// addition is known to fail, or would have to wait, the old part stays.
func (p *planner) replace(removal, addition Step) {
	addition = p.complete(addition)
	removal.ReplacedBy = addition.Change
	// Release 6f914d7 reads this text, so it is stored in case the daemon is downgraded.
	removal.Undo.For = addition.Description.Action + " " + cmp.Or(addition.Description.New, addition.Description.Old)
	if p.history.Skip(addition) || p.check(addition) != nil || p.do(removal) {
		p.do(addition)
	} else if reason := p.check(p.complete(removal)); reason != nil {
		p.wait(addition, reason)
	}
}

// addOrRollBack adds a part. If that step is not possible and another part was removed for it, it puts that part back.
func (p *planner) addOrRollBack(step Step) {
	replaces := Replaces(step.Change, p.undo)
	step.Urgent = step.Urgent || replaces
	if p.do(step) || !replaces {
		return
	}
	fits := p.undo.Target.IsZero() || !p.has(p.undo.Target) && p.have.Reach() < p.have.Type.MaxTargets
	p.doIf(fits, Step{Change: p.undo.Addition(), RollsBack: true, Urgent: true})
}

func (p *planner) network() {
	have, want := p.have.Attachment, p.want.Attachment
	switch {
	case have.Satisfies(want):
	case want.Network == 0:
		p.doAfterTargets(p.have.Public, Step{Change: hetzner.Detach{From: have}})
	case have.Network == 0:
		p.addOrRollBack(Step{Change: hetzner.Attach{To: want}})
	default:
		p.replace(Step{
			Change: hetzner.Detach{From: have}, Undo: record.Undo{Part: record.Part{Attachment: have}},
			Gap: "Hetzner cannot move a balancer in one step, so traffic through the network stops until it is attached again",
		}, Step{Change: hetzner.Attach{To: want}})
	}
}

func (p *planner) hasOurLabel() bool {
	return ownership.ClusterOf(&p.have) == ownership.ClusterOf(&p.want)
}

// hasOwnerLabels reports whether the labels that say who owns the balancer are as wanted.
func (p *planner) hasOwnerLabels() bool {
	keys := []string{ownership.LabelCluster, ownership.LabelNamespace, ownership.LabelService, ownership.LabelRetained}
	return !slices.ContainsFunc(keys, func(key string) bool { return p.have.Labels[key] != p.want.Labels[key] })
}

func (p *planner) labels() {
	p.doIf(!maps.Equal(p.have.Labels, p.want.Labels), Step{Change: hetzner.SetLabels{To: p.want.Labels}, Cosmetic: p.hasOwnerLabels()})
}
