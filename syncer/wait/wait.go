// Package wait has the one way to say "not now". The stages note their waits, and the
// requeue time, the conditions, the metrics and plan all come from them.
package wait

import (
	"fmt"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

// Wait is something that has to happen, or time that has to pass, before work goes on.
type Wait struct {
	Reason  *Reason
	Subject Subject
	// Since is when the wait began. It lasts for as long as each reconcile notes it.
	Since time.Time
	// Until is when to reconcile again. It is zero if an event ends the wait.
	Until time.Time
	// Over means that a wait of fixed length has ended. It is still noted, so that it does not begin again.
	Over bool
	// Detail is for people, and follows Reason.For. Err is the last failure, if any.
	Detail string
	Err    error
}

// Subject tells the waits with the same Reason apart. Any field may be zero.
type Subject struct {
	Service string
	Node    types.UID
	Target  hetzner.Target
	Port    int
	Step    hetzner.Key
}

// At returns the wait with the time at which to reconcile again.
func (w Wait) At(until time.Time) Wait {
	w.Until = until
	return w
}

// Lasting returns the wait with a fixed length.
func (w Wait) Lasting(length time.Duration, now time.Time) Wait {
	w.Until = w.Since.Add(length)
	w.Over = !now.Before(w.Until)
	return w
}

// About returns the wait with a detail for people.
func (w Wait) About(detail string) Wait {
	w.Detail = detail
	return w
}

// String completes the sentence "the Service waits for".
func (w Wait) String() string {
	text := strings.TrimSpace(w.Reason.For + " " + w.Detail)
	if w.Err != nil {
		text += fmt.Sprintf("; the last try failed: %v", w.Err)
	}
	return text
}

// List holds the waits of one balancer.
type List []Wait

// Continue returns a wait that began with the same one in the list, or else now.
// Unfinished work passes from one reason to the next without beginning again.
func (l List) Continue(reason *Reason, subject Subject, now time.Time) Wait {
	for _, w := range l {
		if w.Reason.Name == reason.Name && w.Subject == subject || w.Reason.Unfinished && reason.Unfinished {
			return Wait{Reason: reason, Subject: subject, Since: w.Since}
		}
	}
	return Wait{Reason: reason, Subject: subject, Since: now}
}

// Find returns the first wait with a reason, or the zero Wait.
func (l List) Find(reason *Reason) Wait {
	return lo.FindOrElse(l, Wait{}, func(w Wait) bool { return w.Reason == reason })
}

// Has reports whether any wait has a reason.
func (l List) Has(reason *Reason) bool { return l.Find(reason).Reason != nil }

// Running returns the waits that are not over.
func (l List) Running() List {
	return lo.Reject(l, func(w Wait, _ int) bool { return w.Over })
}

// RequeueAt returns when there may be more work without any event, or zero.
func (l List) RequeueAt(now time.Time) (at time.Time) {
	for _, w := range l {
		if w.Until.After(now) {
			at = Earliest(at, w.Until)
		}
	}
	return at
}
