package observe_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/stagetest"
)

var (
	timings = wait.TimingsFor(time.Minute)
	target  = hetzner.Target{Server: 7}
	added   = observe.StepResult{Traits: hetzner.TraitsOf(hetzner.AddTarget{Target: target}), At: Now}
	removed = observe.StepResult{Traits: hetzner.TraitsOf(hetzner.RemoveTarget{Target: target}), At: Now}
)

func times(n int, r observe.StepResult) []observe.StepResult { return slices.Repeat(List(r), n) }

func failed(kind hetzner.Kind) observe.StepResult {
	r := added
	r.Err = &hetzner.Error{Kind: kind}
	return r
}

func after(results ...observe.StepResult) observe.Memory {
	return observe.Memory{}.After(results, timings)
}

func TestBackoffs(t *testing.T) {
	refused, locked := failed(hetzner.Refused), failed(hetzner.Locked)
	inGap, putBack, rollback := refused, refused, removed
	inGap.CausedGap, putBack.RollsBack, rollback.RollsBack = true, true, true
	rollback.Added.Target = rollback.Target
	for name, c := range map[string]struct {
		results            []observe.StepResult
		backoff            time.Duration
		skipped, outlasted bool // the plan goes on without the step; the backoff outlasts an edit
	}{
		"a success":                 {List(added), 0, false, false},
		"locked twice":              {times(2, locked), time.Second, false, false},
		"locked three times":        {times(3, locked), 2 * time.Second, true, false},
		"refused":                   {List(refused), 5 * time.Second, true, false},
		"refused again and again":   {times(20, refused), 10 * time.Minute, true, false},
		"a success resets it":       {List(refused, refused, added, refused), 5 * time.Second, true, false},
		"refused in a gap":          {List(inGap), 30 * time.Minute, true, true},
		"a part is to be put back":  {List(putBack), 500 * time.Millisecond, true, false},
		"rolled back":               {List(added, rollback), 30 * time.Minute, true, true},
		"rolled back twice":         {List(added, rollback, added, rollback), time.Hour, true, true},
		"made three times":          {times(3, added), 0, false, false},
		"reverted by another tool":  {times(4, added), 4 * time.Minute, true, false},
		"reverted one further time": {times(5, added), 8 * time.Minute, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			attempts := after(c.results...).Attempts
			a := attempts[added.Key]
			if got := max(a.RetryAt.Sub(Now), 0); got > c.backoff || got < c.backoff*4/5 {
				t.Errorf("got a backoff of %v, want up to a fifth less than %v", got, c.backoff)
			}
			Equal(t, c.skipped, a.InBackoff(Now))
			Equal(t, c.outlasted, attempts.For(added.Traits, false, Now.Add(1)).InBackoff(Now))
		})
	}
}

func TestStepIsNotRevertedIfTheWantedStateChanges(t *testing.T) {
	m := after(times(3, added)...)
	m.Generation++
	Equal(t, false, m.After(List(added), timings).Attempts[added.Key].IsReverted())
}

func TestMachineIsRefusedOnlyForItsOwnFault(t *testing.T) {
	for kind, want := range map[hetzner.Kind]bool{
		hetzner.Refused: true, hetzner.Locked: false, hetzner.Throttled: false,
		hetzner.Unauthorized: false, hetzner.Unanswered: false,
	} {
		t.Run(fmt.Sprint(kind), func(t *testing.T) {
			Equal(t, want, after(times(3, failed(kind))...).Attempts.RefusedMachines().Has(target))
		})
	}
}

func TestStepThatIsNeededAgainAndAgainBacksOff(t *testing.T) {
	renamed := observe.StepResult{Traits: hetzner.TraitsOf(hetzner.Rename{To: "a"}), At: Now}
	for name, c := range map[string]struct {
		result         observe.StepResult
		times          int
		apart, backoff time.Duration
	}{
		"a target three times":          {added, 3, time.Second, 0},
		"a target four times":           {added, 4, time.Second, 15 * time.Second},
		"a target once a minute":        {added, 6, time.Minute, time.Minute},
		"a rollout every three minutes": {removed, 30, 3 * time.Minute, 0},
		"a person who edits a Service":  {renamed, 19, time.Second, 0},
		"a program that keeps editing":  {renamed, 21, time.Second, 30 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			m, r := observe.Memory{}, c.result
			for range c.times {
				r.At = r.At.Add(c.apart)
				m.Generation++
				m = m.After(List(r), timings)
			}
			if got := max(m.Attempts[r.Key].RetryAt.Sub(r.At), 0); got > c.backoff || got < c.backoff*4/5 {
				t.Errorf("got a backoff of %v, want up to a fifth less than %v", got, c.backoff)
			}
		})
	}
}

func TestPrunedKeepsWhatMayBeNeeded(t *testing.T) {
	attempts := after(failed(hetzner.Refused)).Attempts
	Equal(t, 1, len(attempts.Pruned(nil, Now.Add(time.Second))))
	Equal(t, 1, len(attempts.Pruned(sets.New(added.Key), Now.Add(time.Hour))))
	Equal(t, 0, len(attempts.Pruned(nil, Now.Add(time.Hour))))
}

func TestMemoryIsNeverModified(t *testing.T) {
	m := after(removed, failed(hetzner.Refused))
	attempts := maps.Clone(m.Attempts)
	m.After(List(added, removed), timings)
	m.Attempts.Pruned(nil, Now.Add(time.Hour))
	Equal(t, true, reflect.DeepEqual(attempts, m.Attempts))
}
