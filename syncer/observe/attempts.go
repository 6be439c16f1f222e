package observe

import (
	"errors"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

const (
	// After this many transient failures, skip the step and continue with the plan.
	maxTransientFailures = 3
	// After this many failures of any kind, which take some minutes, an optional step is given up.
	maxFailures = 10
	// A step backs off when it has succeeded this often in a row. Edits get more room, because people make them.
	maxRepeats, maxEdits = 4, 20
)

// Attempts holds the results of earlier steps. Each step has its own backoff,
// so that one that fails does not stop the others.
type Attempts map[hetzner.Key]Attempt

// Attempt is the result of the tries of one step.
type Attempt struct {
	// Result is that of the last try.
	StepResult
	// RetryAt is when the backoff ends.
	RetryAt time.Time

	// gaps counts the failures for which a working part was removed.
	failures, gaps int
	// inRow counts the successes that have followed each other closely, and
	// inGeneration those since the wanted state last changed.
	inRow, inGeneration, generation int
}

// ErrRolledBack is the error of an addition that was rolled back because its target did not pass the health check.
var ErrRolledBack = &hetzner.Error{Kind: hetzner.Refused, Message: "the target did not pass its health check"}

// after returns a copy with one more result. An addition that the step has rolled back counts as refused.
func (all Attempts) after(r StepResult, generation int, timings wait.Timings) Attempts {
	next := lo.Assign(all) // a copy
	next[r.Key] = all[r.Key].after(r, generation, timings)
	if r.Err == nil { // a Service that keeps changing may ask for a new value each time
		next[r.PartKey()] = all[r.PartKey()].after(r, generation, timings)
	}
	if r.RollsBack && r.Removes && r.Err == nil {
		addition := hetzner.TraitsOf(r.Added.Addition())
		refusal := StepResult{Traits: addition, Err: ErrRolledBack, At: r.At, CausedGap: true, Added: r.Added}
		a := all[addition.Key].after(refusal, generation, timings)
		a.inRow, a.inGeneration = 0, 0
		next[addition.Key] = a
	}
	return next
}

func (a Attempt) after(r StepResult, generation int, timings wait.Timings) Attempt {
	if r.At.Sub(wait.Latest(a.At, a.RetryAt)) > wait.RepeatPause {
		a.inRow = 0
	}
	a.StepResult, a.RetryAt = r, time.Time{}
	if r.Err != nil {
		a.failures++
		a.RetryAt = r.At.Add(a.failureBackoff(timings).After(a.failures))
		if a.isRolledBack() {
			a.gaps++
			a.RetryAt = r.At.Add(wait.RolledBackBackoff.After(a.gaps))
		}
		return a
	}
	if a.generation != generation {
		a.inGeneration, a.generation = 0, generation
	}
	a.inRow, a.inGeneration, a.failures = a.inRow+1, a.inGeneration+1, 0
	switch {
	case a.Repeats:
		a.RetryAt = r.At.Add(timings.CertificateRetryBackoff.After(a.inGeneration))
	case a.IsReverted():
		a.RetryAt = r.At.Add(timings.RevertedBackoff.After(a.inGeneration - maxRepeats + 1))
	case a.IsFlapping():
		a.RetryAt = r.At.Add(wait.FlappingBackoff.After(a.inRow - a.allowedInRow() + 1))
	}
	return a
}

func (a Attempt) allowedInRow() int {
	if a.Part == hetzner.TargetPart {
		return maxRepeats
	}
	return maxEdits
}

func (a Attempt) failureBackoff(timings wait.Timings) queue.Backoff {
	switch refused := hetzner.KindOf(a.Err) == hetzner.Refused; {
	case a.RollsBack, a.Urgent && !refused:
		return wait.QuickBackoff
	case a.Urgent:
		return timings.ReconcileBackoff
	case refused:
		return timings.RefusedBackoff
	}
	return timings.TransientBackoff
}

func (a Attempt) isRolledBack() bool {
	return a.CausedGap && !a.RollsBack && hetzner.KindOf(a.Err) == hetzner.Refused
}

// For returns the attempt of a step. A backoff has ended if the step has become urgent since. An edit of the
// Service ends it too, unless the step interrupts traffic or the edits are what makes it flap.
func (all Attempts) For(step hetzner.Traits, urgent bool, editedAt time.Time) Attempt {
	a := all[step.Key]
	if ofPart := all[step.PartKey()]; a.Err == nil && ofPart.IsFlapping() {
		a = ofPart
	}
	isMoreUrgent := urgent && !a.Urgent && !a.isRolledBack()
	isEdited := a.At.Before(editedAt) && !a.CausedGap && !a.IsFlapping()
	if isMoreUrgent || isEdited {
		a.RetryAt = time.Time{}
	}
	return a
}

// KeepsFailing reports whether the step is expected to fail again.
func (a Attempt) KeepsFailing() bool {
	return a.Err != nil && (hetzner.KindOf(a.Err) == hetzner.Refused || a.failures >= maxTransientFailures)
}

// IsGivenUp reports whether an optional step has been tried often enough. An error that may pass gets more tries than a refusal.
func (a Attempt) IsGivenUp() bool {
	refused := hetzner.KindOf(a.Err) == hetzner.Refused && a.failures >= maxTransientFailures
	return refused || a.Part == hetzner.TargetPart && a.failures >= maxFailures
}

// RefusesMachine reports whether the step keeps failing because of the machine that it adds.
// An outage, a lock, the quota or the token would fail any other machine too.
func (a Attempt) RefusesMachine() bool {
	kind := hetzner.KindOf(a.Err)
	return a.KeepsFailing() && a.Part == hetzner.TargetPart && a.Adds &&
		!hetzner.IsOutage(a.Err) && kind != hetzner.Locked && kind != hetzner.Throttled && !IsAboutToken(a.Err)
}

// IsAboutToken reports whether Hetzner does not accept the token, or does not let it write.
func IsAboutToken(err error) bool {
	e := hetzner.ErrorOf(err)
	return e.Kind == hetzner.Unauthorized || e.Code == "forbidden" || e.Code == "token_readonly"
}

// IsReverted reports whether another tool keeps reverting the step.
func (a Attempt) IsReverted() bool { return a.inGeneration >= maxRepeats && !a.Repeats }

// IsFlapping reports whether the step is needed again and again, because the Service or a Node keeps changing.
func (a Attempt) IsFlapping() bool {
	return a.Err == nil && a.inRow >= a.allowedInRow() && !a.IsReverted() && !a.Repeats
}

// InBackoff reports whether the plan goes on without the step. After a transient failure it waits for the step instead.
func (a Attempt) InBackoff(now time.Time) bool {
	return now.Before(a.RetryAt) && (a.Err == nil || a.KeepsFailing())
}

// RefusedMachines returns the targets that cannot be added.
func (all Attempts) RefusedMachines() hetzner.TargetSet {
	refused := hetzner.TargetSet{}
	for _, a := range all {
		if a.RefusesMachine() {
			refused.Insert(a.Target.Machine())
		}
	}
	return refused
}

// RolledBack returns the additions that failed their health check, and are still in their backoff.
func (all Attempts) RolledBack(now time.Time) Attempts {
	return lo.PickBy(all, func(_ hetzner.Key, a Attempt) bool { return errors.Is(a.Err, ErrRolledBack) && a.InBackoff(now) })
}

// WasRefused reports whether Hetzner did not accept a change at the last try. A uniqueness_error counts as Outdated.
func (all Attempts) WasRefused(change hetzner.Change) bool {
	kind := hetzner.KindOf(all[hetzner.TraitsOf(change).Key].Err)
	return kind == hetzner.Refused || kind == hetzner.Outdated
}

// Pruned returns a copy without the attempts that are not planned, and whose last try and backoff ended before a time.
func (all Attempts) Pruned(planned sets.Set[hetzner.Key], before time.Time) Attempts {
	return lo.OmitBy(all, func(key hetzner.Key, a Attempt) bool {
		return !planned.Has(key) && a.RetryAt.Before(before) && a.At.Before(before)
	})
}
