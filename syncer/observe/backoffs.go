package observe

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// A step that interrupts traffic must not be tried again just because the daemon has restarted. So its backoff is recorded.

// Backoffs returns those to record: of the additions that were rolled back, and are planned or not due yet.
func (all Attempts) Backoffs(planned sets.Set[hetzner.Key], now time.Time) (backoffs []record.Backoff) {
	for key, a := range all {
		if !a.isRolledBack() || !planned.Has(key) && a.RetryAt.Before(now) {
			continue
		}
		b := record.Backoff{Part: a.Added, Tries: a.gaps, Until: a.RetryAt.UTC()}
		if refusal := hetzner.ErrorOf(a.Err); refusal != ErrRolledBack {
			b.Code, b.Message = refusal.Code, refusal.Message
		}
		backoffs = append(backoffs, b)
	}
	slices.SortFunc(backoffs, func(a, b record.Backoff) int { return a.Until.Compare(b.Until) })
	return slices.CompactFunc(backoffs, func(a, b record.Backoff) bool { return reflect.DeepEqual(a, b) })
}

// WithRecorded returns the attempts with the recorded backoffs that they lack.
func (all Attempts) WithRecorded(backoffs []record.Backoff) Attempts {
	next := Attempts{}
	for _, b := range backoffs {
		refusal := ErrRolledBack
		if b.Message != "" {
			refusal = &hetzner.Error{Kind: hetzner.Refused, Code: b.Code, Message: b.Message}
		}
		changes := []hetzner.Change{b.Addition()}
		if b.Listener.Port != 0 {
			changes = append(changes, hetzner.UpdateListener{Listener: b.Listener})
		}
		for _, change := range changes {
			result := StepResult{Traits: hetzner.TraitsOf(change), Err: refusal, CausedGap: true, Added: b.Part}
			next[result.Key] = Attempt{StepResult: result, RetryAt: b.Until, failures: b.Tries, gaps: b.Tries}
		}
	}
	maps.Copy(next, all)
	return next
}

// AddedBy returns the part that a change adds.
func AddedBy(change hetzner.Change) record.Part {
	traits := hetzner.TraitsOf(change)
	return record.Part{Attachment: change.Apply(hetzner.Balancer{}).Attachment, Target: traits.Target, Listener: traits.Listener}
}
