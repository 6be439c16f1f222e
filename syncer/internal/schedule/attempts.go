package schedule

import (
	"errors"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
)

const (
	// After this many transient failures, skip the step and continue with the plan.
	maxTransientFailures = 3
	// After this many failures of any kind, which take some minutes, a Service is finalized although a target stays.
	maxFailuresBeforeFinalize = 10
	// If a step succeeds this often while the wanted state stays the same, another tool is reverting it.
	maxRepeats = 4
)

// Attempts holds the results of earlier steps. Each step has its own backoff,
// so that one that fails does not stop the others.
type Attempts map[diff.Key]Attempt

// Attempt is the result of the tries of one step.
type Attempt struct {
	// Err is the error of the last try.
	Err error
	// Machine is the target that the step adds, if any.
	Machine hetzner.Target

	// rollbacks counts the tries that Hetzner accepted and that had to be reverted.
	failures, rollbacks int
	// successes counts within one generation of the wanted state.
	successes, generation int
	triedAt, retryAt      time.Time
	// causesGap means that a working part was removed for the step.
	causesGap bool
	// mayRepeat means that repeats do not show that another tool reverts the step.
	mayRepeat bool
}

// Result is how one try of a step ended.
type Result struct {
	Step diff.Step
	Err  error
	// CausedGap means that a working part was removed for the step.
	CausedGap bool
	// Generation changes whenever the wanted state does.
	Generation int
	At         time.Time
}

// ErrRolledBack is the error of an addition that was rolled back because its target did not pass the health check.
var ErrRolledBack = &hetzner.Error{Kind: hetzner.Refused, Message: "the target did not pass its health check"}

// Add notes the result of a step. An addition that the step has rolled back counts as refused.
func (all Attempts) Add(r Result, timings timing.Timings) {
	all[r.Step.Key] = all[r.Step.Key].After(r, timings)
	if target, _ := r.Step.Target(); r.Step.RollsBackAddition && r.Err == nil {
		key := diff.KeyOf(hetzner.AddTarget{Target: target})
		a := all[key]
		a.Err, a.Machine, a.causesGap, a.successes, a.rollbacks = ErrRolledBack, target.Machine(), true, 0, a.rollbacks+1
		a.retryAt = r.At.Add(timings.RolledBackBackoff.After(a.rollbacks))
		all[key] = a
	}
}

// After returns the attempt with one more result.
func (a Attempt) After(r Result, timings timing.Timings) Attempt {
	a.Err, a.triedAt, a.retryAt, a.causesGap = r.Err, r.At, time.Time{}, r.CausedGap
	if target, adds := r.Step.Target(); adds {
		a.Machine = target.Machine()
	}
	if r.Err != nil {
		a.failures++
		a.retryAt = r.At.Add(a.failureBackoff(r.Step, timings).After(a.failures))
		return a
	}
	if a.generation != r.Generation {
		a.successes, a.generation = 0, r.Generation
	}
	a.successes, a.failures = a.successes+1, 0
	// Hetzner accepts a certificate retry at once, and the issuance can still fail.
	if _, a.mayRepeat = r.Step.Change.(hetzner.RetryCertificate); a.mayRepeat {
		a.retryAt = r.At.Add(timings.CertificateRetryBackoff.After(a.successes))
	} else if a.IsReverted() {
		a.retryAt = r.At.Add(timings.RevertedBackoff.After(a.successes - maxRepeats + 1))
	}
	return a
}

func (a Attempt) failureBackoff(step diff.Step, timings timing.Timings) queue.Backoff {
	switch {
	case step.RollsBack:
		return timing.RollbackBackoff
	case hetzner.KindOf(a.Err) != hetzner.Refused:
		return timings.TransientBackoff
	case a.causesGap:
		return timings.RolledBackBackoff
	}
	return timings.RefusedBackoff
}

// KeepsFailing reports whether the step is expected to fail again.
func (a Attempt) KeepsFailing() bool {
	return a.Err != nil && (hetzner.KindOf(a.Err) == hetzner.Refused || a.failures >= maxTransientFailures)
}

// RefusesMachine reports whether the step keeps failing because of the machine that it adds.
// An outage, a lock, the quota or the token would fail any other machine too.
func (a Attempt) RefusesMachine() bool {
	kind := hetzner.KindOf(a.Err)
	return a.KeepsFailing() && a.Machine != (hetzner.Target{}) &&
		!hetzner.IsOutage(a.Err) && kind != hetzner.Locked && kind != hetzner.Throttled && !IsAboutToken(a.Err)
}

// IsAboutToken reports whether Hetzner does not accept the token, or does not let it write.
func IsAboutToken(err error) bool {
	e, ok := errors.AsType[*hetzner.Error](err)
	return ok && (e.Kind == hetzner.Unauthorized || e.Code == "forbidden" || e.Code == "token_readonly")
}

// IsReverted reports whether another tool keeps reverting the step.
func (a Attempt) IsReverted() bool { return a.successes >= maxRepeats && !a.mayRepeat }

// InBackoff reports whether the plan goes on without the step. After a transient failure it waits for the step instead.
func (a Attempt) InBackoff(now time.Time) bool {
	return now.Before(a.retryAt) && (a.Err == nil || a.KeepsFailing())
}

// AfterEdit returns a copy in which an edit of the Service has ended the backoffs
// from before it. A step that interrupts traffic keeps its backoff.
func (all Attempts) AfterEdit(editedAt time.Time) Attempts {
	result := make(Attempts, len(all))
	for key, a := range all {
		if !a.causesGap && a.triedAt.Before(editedAt) {
			a.retryAt = time.Time{}
		}
		result[key] = a
	}
	return result
}

// RefusedMachines returns the targets that cannot be added.
func (all Attempts) RefusedMachines() map[hetzner.Target]bool {
	refused := map[hetzner.Target]bool{}
	for _, a := range all {
		if a.RefusesMachine() {
			refused[a.Machine] = true
		}
	}
	return refused
}

// Prune deletes the attempts that are not in a plan, and whose last try and backoff ended before a given time.
func (all Attempts) Prune(plan diff.Plan, before time.Time) {
	planned := sets.New[diff.Key]()
	for _, step := range plan.All() {
		planned.Insert(step.Key)
	}
	maps.DeleteFunc(all, func(key diff.Key, a Attempt) bool {
		return !planned.Has(key) && a.retryAt.Before(before) && a.triedAt.Before(before)
	})
}
