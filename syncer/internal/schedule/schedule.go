// Package schedule is the stage that decides which writes of a plan happen now.
package schedule

import (
	"slices"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/model"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/spec"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// Input is the result of the earlier stages.
type Input struct {
	Spec    *spec.Spec
	Live    *observe.State
	Wanted  *model.Wanted
	Records []model.Records
	Plan    diff.Plan

	Attempts Attempts
	Holds    Holds
	// HealthWait is how long the last reconcile had been waiting for health checks.
	HealthWait HealthWait
	// LeaderSince is when this replica began to work, or zero in a run that writes nothing.
	LeaderSince time.Time
}

// Work lists the writes of one reconcile, in the order in which they are made.
type Work struct {
	// Records are stored first, so that a crash never leaves a part that no record lists.
	Records map[string]*record.Record
	// Start is the first step of the plan, or several steps that each label a server.
	Start []diff.Step
	// Finalize lists the Services that have nothing left at Hetzner, with the record that each leaves behind.
	Finalize map[string]*record.Record

	// ReadAfter is set if the work is valid only with a read of the balancer after that time.
	ReadAfter time.Time
	// HealthWait says for how long the plan has been waiting for health checks.
	HealthWait HealthWait
	// RequeueAt is when there may be more work without any event, or zero.
	RequeueAt time.Time
}

// Build returns the work that may be done now.
func Build(in Input) Work {
	now := in.Live.Now
	work := Work{RequeueAt: timing.Earliest(in.Live.Catalog.RequeueAt(), in.Wanted.RequeueAt, in.nextRetry(), in.deletionOverdueAt(), in.editsResumeAt()), HealthWait: in.healthWait()}
	for _, until := range in.Live.History.HeldBack {
		work = work.until(until)
	}
	switch trustedFrom := in.LeaderSince.Add(hetzner.ReadLag); {
	case in.Live.Phase == observe.Refused:
		work.Finalize = in.leaving()
		return work
	case !in.Live.Phase.AcceptsChanges() && !in.deletionGoesAhead() || in.Spec.Paused:
		return work
	case in.Live.ServerLabels.PendingExcept(in.Wanted.Selector):
		// A label that is no longer wanted is still being written. Wait for it, or it would stay on the server for ever.
		return work.until(now.Add(timing.ShortRequeue))
	case in.Live.Exists() && !in.Live.Balancer.Busy && in.Live.Balancer.ReadAt.Before(trustedFrom) && in.removesSomething():
		// Hetzner's reads can lag, and may not show the previous leader's last writes.
		// So a new leader removes nothing until it has read the balancer again.
		return work.afterRead(trustedFrom, now)
	}
	if len(in.Plan.Steps) > 0 {
		work = in.withFirstStep(work)
	} else if in.mayFinalize() {
		work.Finalize = in.leaving()
	}
	if len(work.Start) == 0 { // otherwise the end of the step queues the key again
		work = in.withHealthPoll(work)
	}
	if !in.Holds.Unrecorded && (in.Wanted.Action != model.None || len(in.Plan.Steps) > 0) {
		work.Records = in.recordsBefore(work)
	}
	return work
}

func (w Work) until(at time.Time) Work {
	w.RequeueAt = timing.Earliest(w.RequeueAt, at)
	return w
}

func (w Work) afterRead(notBefore, now time.Time) Work {
	if now.Before(notBefore) {
		return w.until(notBefore)
	}
	w.ReadAfter = notBefore
	return w
}

// withFirstStep starts the first step, unless it is in the short backoff of a transient failure.
func (in Input) withFirstStep(work Work) Work {
	first, now := in.Plan.Steps[0], in.Live.Now
	if in.Attempts[first.Key].retryAt.After(now) {
		return work
	}
	if first.NeedsFreshRead && !in.LeaderSince.IsZero() {
		work.ReadAfter = timing.Latest(now.Add(-timing.FreshRead), in.Live.History.EditedAt)
	}
	// Servers are labelled at the same time. Additions and removals are not mixed, because one may depend on the other.
	count := 1
	for first.LabelsServer() && count < len(in.Plan.Steps) && in.Plan.Steps[count].LabelsServer() && in.Plan.Steps[count].Removes == first.Removes {
		count++
	}
	work.Start = in.Plan.Steps[:count]
	return work
}

func (in Input) nextRetry() (at time.Time) {
	for _, step := range in.Plan.All() {
		if retryAt := in.Attempts[step.Key].retryAt; retryAt.After(in.Live.Now) {
			at = timing.Earliest(at, retryAt)
		}
	}
	return at
}

// removesSomething reports whether the next write would remove a part from the balancer or from a record.
func (in Input) removesSomething() bool {
	for i, service := range in.Spec.Services {
		if service.Role == ownership.Leaving || in.Records[i].Next.Forgets(service.Record) {
			return true
		}
	}
	return len(in.Plan.Steps) > 0 && in.Plan.Steps[0].Removes
}

// mayFinalize reports whether none of the skipped steps is needed before a Service can go.
func (in Input) mayFinalize() bool {
	lastService := in.Wanted.Action != model.Ensure
	return !slices.ContainsFunc(in.Plan.Skipped, func(step diff.Step) bool {
		switch step.Change.(type) {
		case hetzner.Delete, hetzner.RemoveListener, hetzner.DeleteCertificate, hetzner.KeepPrimaryIP:
			return true
		case hetzner.SetLabels, hetzner.SetProtection, hetzner.SetReverseDNS:
			return lastService
		case hetzner.SetPublic, hetzner.SetAlgorithm, hetzner.SetType, hetzner.Rename:
			// A hand-back waits for an outage to end. It gives up a setting that Hetzner refuses to restore.
			attempt := in.Attempts[step.Key]
			return lastService && (hetzner.KindOf(attempt.Err) != hetzner.Refused || attempt.failures < maxTransientFailures)
		case hetzner.RemoveTarget:
			// Hetzner sometimes cannot remove the target of a deleted server. That must not block the Service's deletion.
			// But the target then stays for ever, so an error that may pass gets more tries than a refusal.
			attempt := in.Attempts[step.Key]
			refused := hetzner.KindOf(attempt.Err) == hetzner.Refused && attempt.failures >= maxTransientFailures
			return lastService && (step.LabelsServer() || !refused && attempt.failures < maxFailuresBeforeFinalize)
		}
		return false
	})
}

func (in Input) leaving() map[string]*record.Record {
	final := map[string]*record.Record{}
	for i, service := range in.Spec.Services {
		if service.Role == ownership.Leaving {
			final[service.Key] = in.Records[i].Final
		}
	}
	return final
}

// recordsBefore returns the records that must be stored before the work starts.
func (in Input) recordsBefore(work Work) map[string]*record.Record {
	records, undo := map[string]*record.Record{}, in.undo(work.Start)
	for i, service := range in.Spec.Services {
		if _, leaves := work.Finalize[service.Key]; !leaves {
			next := in.Records[i].Next
			next.Balancer.Undo, next.Balancer.NewTargets = undo, in.Plan.NewTargets
			records[service.Key] = &next
		}
	}
	return records
}

// undo returns the part that is about to be removed for a replacement. A recorded
// part stays in the record for as long as its replacement is in the plan, or is unconfirmed.
func (in Input) undo(start []diff.Step) record.Undo {
	if len(start) > 0 && diff.HasPart(start[0].Undo) {
		return start[0].Undo
	}
	recorded := in.Live.Record.Undo
	if in.Plan.HasUnconfirmed() || slices.ContainsFunc(in.Plan.All(), func(step diff.Step) bool { return diff.Replaces(step.Change, recorded) }) {
		return recorded
	}
	return record.Undo{}
}
