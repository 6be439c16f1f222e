// This file is the stage that decides which writes of a plan happen now.

package diff

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// Input is the result of the earlier stages.
type Input struct {
	// Live is what exists: the balancer and its phase, the Nodes and the pods.
	Live *observe.State
	// Spec is what the Services ask for, as far as the policy allows it.
	Spec *settings.Spec
	// Wanted is what the balancer should look like.
	Wanted *desired.Wanted
	// Records are in the order of the Services.
	Records []desired.Records
	// Plan lists all steps from Live to Wanted.
	Plan  Plan
	Holds Holds
	// LeaderSince is when this replica began to work, or zero in a run that writes nothing.
	LeaderSince time.Time
}

// Work lists the writes of one reconcile, in the order in which they are made.
type Work struct {
	// Records are stored first, so that a crash never leaves a part that no record lists.
	Records map[string]*record.Record
	// Start is the first step of the plan, or several steps that each label a server.
	Start []Step
	// Finalize lists the Services that have nothing left at Hetzner, with the record that each leaves behind.
	Finalize map[string]*record.Record

	// TakenOut are the machines that are out or about to be, and those that are not back yet.
	TakenOut hetzner.TargetSet
	// HealthOverdue means that the checks for which the plan waits should have passed by now.
	HealthOverdue bool
}

// Schedule returns the work that may be done now. It notes what the rest of the plan waits for, and
// how new the read of the balancer has to be for the work to be valid.
func Schedule(in Input) (work Work) {
	live := in.Live
	in.awaitSteps()
	forHealth, overdue := in.healthWaits()
	live.Await(forHealth...)
	work.HealthOverdue, work.TakenOut = overdue, in.takenOut()
	// A balancer that never gets its address must not keep its Service from being deleted.
	deletesUnfinished := live.Phase == observe.Provisioning && live.HasLeavingMember()
	trustedFrom := in.LeaderSince.Add(hetzner.ReadLag)
	switch {
	case live.Phase == observe.Refused:
		work.Finalize, work.Records = in.leaving(), in.recordsOfCopy()
		return work
	case in.Spec.Paused, !live.Phase.AcceptsChanges() && !deletesUnfinished:
		return work
	case live.ServerLabels.PendingExcept(in.Wanted.Selector):
		// A label that is no longer wanted is still being written. Wait for it, or it would stay on the server for ever.
		// This wait comes first, so that an overdue Service does not name a step that was never sent.
		live.Catalog.Waits = slices.Insert(live.Catalog.Waits, 0, live.Wait(wait.ServerLabels).At(live.Now.Add(wait.Tick)))
		return work
	case live.Exists() && live.Balancer.ReadAt.Before(trustedFrom) && in.removesSomething():
		// Hetzner's reads can lag, and may not show the previous leader's last writes.
		// So a new leader removes nothing until it has read the balancer again.
		live.Await(live.Wait(wait.Leader).At(trustedFrom))
		if !live.Now.Before(trustedFrom) {
			live.Catalog.RecheckBalancer(trustedFrom)
		}
		return work
	}
	if len(in.Plan.Steps) > 0 {
		in.startFirstStep(&work)
	} else if in.mayFinalize() {
		work.Finalize = in.leaving()
	}
	if len(work.Start) == 0 { // otherwise the end of the step queues the key again
		in.pollHealth(forHealth)
	}
	// A Service that cannot get its balancer yet must not forget that it is private.
	isPrivate := slices.ContainsFunc(in.Records, func(r desired.Records) bool { return r.Next.Private })
	if !in.Holds.Unrecorded && (in.Wanted.Action != desired.None || len(in.Plan.Steps) > 0 || isPrivate) {
		work.Records = in.recordsBefore(work)
	}
	return work
}

// awaitSteps notes the wait for the running or next step, and those of the skipped steps.
func (in Input) awaitSteps() {
	switch live := in.Live; {
	case live.Balancer.Busy():
		live.Await(live.Wait(wait.Change).About(live.Balancer.BusyWith.Describe(live.Balancer).Action))
	case len(in.Plan.Steps) > 0 && !in.LeaderSince.IsZero():
		first := in.Plan.Steps[0]
		attempt := attemptOf(first, live)
		w := live.Wait(lo.Ternary(first.Creates(), wait.Create, wait.Change))
		w.Err = attempt.Err
		live.Await(w.About(first.Description.Action).At(attempt.RetryAt))
	}
	for _, step := range in.Plan.Skipped {
		if w := in.Holds.WaitOf(step, in.Live); w.Reason != nil {
			in.Live.Await(w)
		}
	}
}

// startFirstStep starts the first step, unless it is in the short backoff of a transient failure.
func (in Input) startFirstStep(work *Work) {
	first, now := in.Plan.Steps[0], in.Live.Now
	if attemptOf(first, in.Live).RetryAt.After(now) {
		return
	}
	if first.NeedsFreshRead && !in.LeaderSince.IsZero() {
		in.Live.Catalog.RecheckBalancer(wait.Latest(now.Add(-wait.FreshRead), in.Live.EditedAt))
	}
	// Servers are labelled at the same time. Additions and removals are not mixed, because one may depend on the other.
	work.Start = in.Plan.Steps[:1]
	if first.LabelsServer() {
		work.Start = lo.TakeWhile(in.Plan.Steps, func(s Step) bool { return s.LabelsServer() && s.Removes == first.Removes })
	}
	for _, step := range work.Start {
		if _, forAWhile := in.Wanted.Out[step.Target.Machine()]; forAWhile {
			work.TakenOut.Insert(step.Target.Machine())
		}
	}
}

// takenOut counts a machine as out while its removal or its return is running.
func (in Input) takenOut() hetzner.TargetSet {
	out, before := hetzner.TargetSet{}, in.Live.Memory.TakenOut
	for machine := range before.Union(sets.KeySet(in.Wanted.Out)) {
		_, isTarget := in.Live.TargetOfMachine(machine)
		_, staysOut := in.Wanted.Out[machine]
		comesBack := staysOut || in.Wanted.NodeOf[machine] != ""
		mayBeLeaving := before.Has(machine) && in.Live.Phase == observe.Updating
		if comesBack && (!isTarget || mayBeLeaving) {
			out.Insert(machine)
		}
	}
	return out
}

// removesSomething reports whether the next write would remove a part from the balancer or from a record.
func (in Input) removesSomething() bool {
	for i, service := range in.Spec.Services {
		if service.IsLeaving() || in.Records[i].Next.Forgets(service.Record) {
			return true
		}
	}
	return len(in.Plan.Steps) > 0 && in.Plan.Steps[0].Removes
}

// mayFinalize reports whether none of the skipped steps is needed before a Service can go.
func (in Input) mayFinalize() bool {
	lastService := in.Wanted.Action != desired.Ensure
	return !slices.ContainsFunc(in.Plan.Skipped, func(step Step) bool {
		switch {
		case step.Part == hetzner.CertificatePart:
			return step.Removes
		case step.Part == hetzner.ListenerPart && step.Removes, step.Part == hetzner.PrimaryIPPart:
			return true
		}
		return lastService && (!step.Optional || !in.Live.Memory.Attempts[step.Key].IsGivenUp())
	})
}

func (in Input) leaving() map[string]*record.Record {
	final := map[string]*record.Record{}
	for i, service := range in.Spec.Services {
		if service.IsLeaving() {
			final[service.BalancerKey()] = in.Records[i].Final
		}
	}
	return final
}

// recordsOfCopy notes that this cluster is a copy. Once the original's Nodes are deleted from it, nothing else shows that.
func (in Input) recordsOfCopy() map[string]*record.Record {
	records := map[string]*record.Record{}
	for i, service := range in.Spec.Services {
		if !in.Live.IsCopy || in.Holds.Unrecorded || service.Record.Balancer.ID != in.Live.Balancer.ID {
			return nil
		}
		records[service.BalancerKey()] = &in.Records[i].Next
	}
	return records
}

// recordsBefore returns the records that must be stored before the work starts.
func (in Input) recordsBefore(work Work) map[string]*record.Record {
	records, undo := map[string]*record.Record{}, in.undo(work)
	backoffs := in.Live.Memory.Attempts.Backoffs(in.Plan.Keys(), in.Live.Now)
	for i, service := range in.Spec.Services {
		if _, leaves := work.Finalize[service.BalancerKey()]; !leaves {
			next := in.Records[i].Next
			next.Balancer.Undo, next.Balancer.NewTargets = undo, in.Plan.NewTargets
			next.Balancer.Backoffs, next.Balancer.Switches = backoffs, in.Plan.Switches
			next.Balancer.TakenOut = hetzner.Targets(lo.Keys(work.TakenOut)).Sorted()
			records[service.BalancerKey()] = &next
		}
	}
	return records
}

// undo returns the part that is about to be removed for a replacement. A recorded
// part stays in the record for as long as its replacement is in the plan, or is unconfirmed.
func (in Input) undo(work Work) record.Undo {
	if len(work.Start) > 0 && work.Start[0].Undo.IsSet() {
		return work.Start[0].Undo
	}
	recorded := in.Live.Record.Undo
	recorded.CheckedSince = cmp.Or(recorded.CheckedSince, in.Live.Now.UTC())
	if !in.Plan.HasUnconfirmed() {
		recorded.CheckedSince = time.Time{}
	}
	isReplacement := func(step Step) bool { return Replaces(step.Change, recorded) }
	if in.Plan.HasUnconfirmed() || in.Plan.MoveIsOpen || slices.ContainsFunc(in.Plan.All(), isReplacement) {
		return recorded
	}
	return record.Undo{}
}
