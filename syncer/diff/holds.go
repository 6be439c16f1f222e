package diff

import (
	"slices"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// Holds are the reasons to leave steps out of a plan for now. Each lets the most important steps through.
type Holds struct {
	// QuotaLow leaves out the cosmetic steps.
	QuotaLow bool
	// Unrecorded means that the records or a finalizer cannot be written.
	Unrecorded bool
}

// WaitOf returns what a step waits for, or the zero Wait. While it is held, the step is in Plan.Skipped.
func (h Holds) WaitOf(step Step, live *observe.State) wait.Wait {
	attempt := attemptOf(step, live)
	switch {
	case attempt.InBackoff(live.Now):
		return live.WaitFor(wait.Backoff, wait.Subject{Step: step.Key}).About(step.Description.String()).At(attempt.RetryAt)
	case h.QuotaLow && step.Cosmetic && !live.HasLeavingMember():
		return live.Wait(wait.Reserve)
	case h.Unrecorded && needsRecord(step, live):
		return live.Wait(wait.Records)
	}
	return wait.Wait{}
}

// attemptOf returns the earlier tries of a step. One that flaps backs off, but not if that could cost traffic
// or hold up a deletion. A put-back never waits, and neither does the removal of a target that is not to come back.
func attemptOf(step Step, live *observe.State) observe.Attempt {
	attempt := live.Memory.Attempts.For(step.Traits, step.Urgent, live.EditedAt)
	putsBack := step.Urgent || step.Adds && len(live.Down) > 0
	removesForGood := step.Removes && !step.NeedsPutBack
	if attempt.IsFlapping() && (putsBack || removesForGood || live.HasLeavingMember()) {
		attempt.RetryAt = time.Time{}
	}
	return attempt
}

// needsRecord reports whether a crash after the step could leak or lose something, unless a new record is stored first.
func needsRecord(step Step, live *observe.State) bool {
	if !live.Exists() || step.Undo.IsSet() {
		return true
	}
	unrecorded := slices.ContainsFunc(live.Members, func(m ownership.Member) bool { return m.Record.Balancer.ID != live.Balancer.ID })
	switch {
	case step.Part == hetzner.TargetPart:
		// Only the record leads to the labels on servers. Other targets are kept in Memory.Unrecorded.
		key := observe.LabelKeyOf(step.Target) + observe.LabelKeyOf(step.Target.ViaSelector())
		return step.Adds && key != "" && !slices.Contains(live.Record.LabelKeys(), key)
	case step.Part == hetzner.ListenerPart && step.Adds:
		return unrecorded || live.Adopted() || len(live.Members) > 1 // there the record says whose port it is
	case step.Part == hetzner.ListenerPart, step.Part == hetzner.SettingPart, step.Deletes():
		return unrecorded
	}
	return true
}
