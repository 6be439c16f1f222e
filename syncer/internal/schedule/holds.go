package schedule

import (
	"slices"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/model"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// Holds are the reasons to leave steps out of a plan for now. Each lets the most important steps through.
type Holds struct {
	// QuotaLow leaves out the cosmetic steps.
	QuotaLow bool
	// EditsUntil is when a Service that is edited too often may cause changes again.
	EditsUntil time.Time
	// Unrecorded means that the records or a finalizer cannot be written.
	Unrecorded bool
}

// SkipFunc returns the function with which a plan leaves out the steps that are held or in backoff.
func (h Holds) SkipFunc(live *observe.State, attempts Attempts) func(diff.Step) bool {
	leaving := hasLeavingMember(live) // a deletion waits for neither the reserve nor edits
	return func(step diff.Step) bool {
		_, tried := attempts[step.Key]
		return attempts[step.Key].InBackoff(live.Now) ||
			h.QuotaLow && !leaving && step.Cosmetic ||
			live.Now.Before(h.EditsUntil) && !leaving && mayFlap(step, tried, live) ||
			h.Unrecorded && needsRecord(step, live)
	}
}

func hasLeavingMember(live *observe.State) bool {
	return slices.ContainsFunc(live.Group.Members, func(m ownership.Member) bool { return m.Role == ownership.Leaving })
}

// mayFlap is false for the steps that follow Nodes, and for those that end a traffic gap.
func mayFlap(step diff.Step, triedRecently bool, live *observe.State) bool {
	if diff.HasPart(step.Undo) {
		return true
	}
	inGap := diff.HasPart(live.Record.Undo)
	switch step.Change.(type) {
	case hetzner.RemoveTarget:
		return false
	case hetzner.AddTarget:
		return triedRecently && !inGap && len(live.Balancer.Targets) > 0
	case hetzner.Attach, hetzner.AddListener, hetzner.UpdateListener:
		return !inGap
	}
	return true
}

// needsRecord reports whether a crash after the step could leak or lose something, unless a new record is stored first.
func needsRecord(step diff.Step, live *observe.State) bool {
	if !live.Exists() || diff.HasPart(step.Undo) {
		return true
	}
	unrecorded := slices.ContainsFunc(live.Group.Members, func(m ownership.Member) bool { return m.Record.Balancer.ID != live.Balancer.ID })
	switch change := step.Change.(type) {
	case hetzner.RemoveTarget:
		return false
	case hetzner.AddTarget:
		// Only the record leads to the labels on servers. Other targets are kept in History.Unrecorded.
		key := observe.LabelKeyOf(change.Target) + observe.LabelKeyOf(change.Target.ViaSelector())
		return key != "" && !slices.Contains(live.Record.LabelKeys(), key)
	case hetzner.AddListener:
		return unrecorded || live.Adopted() || len(live.Group.Members) > 1 // there the record says whose port it is
	case hetzner.UpdateListener, hetzner.RemoveListener, hetzner.SetType, hetzner.SetAlgorithm, hetzner.SetProtection, hetzner.Delete:
		return unrecorded
	}
	return true
}

// deletionGoesAhead reports whether a Service is cleaned up although its balancer is not ready for changes.
func (in Input) deletionGoesAhead() bool {
	if in.Live.Phase == observe.Provisioning {
		return hasLeavingMember(in.Live)
	}
	if !in.Live.Balancer.Overdue(in.Live.Now) || !hasLeavingMember(in.Live) {
		return false
	}
	if len(in.Plan.Steps) == 0 {
		return false // the running change may yet add a part
	}
	// A busy balancer takes no other change.
	first := in.Plan.Steps[0]
	_, deletes := first.Change.(hetzner.Delete)
	return deletes || first.Related || first.LabelsServer()
}

// deletionOverdueAt returns when a deletion stops waiting for the running change, or zero.
func (in Input) deletionOverdueAt() time.Time {
	if b := &in.Live.Balancer; b.Busy && in.Wanted.Action == model.Delete && !b.Overdue(in.Live.Now) {
		return b.BusySince.Add(hetzner.OverdueAfter)
	}
	return time.Time{}
}

func (in Input) editsResumeAt() time.Time {
	if in.Live.Now.Before(in.Holds.EditsUntil) {
		return in.Holds.EditsUntil
	}
	return time.Time{}
}
