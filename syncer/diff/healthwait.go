package diff

import (
	"slices"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// checkTime is how long a new target may need to pass the checks of some listeners.
// The margin covers a pod that starts slowly.
func checkTime(listeners ...hetzner.Listener) time.Duration {
	var longest time.Duration
	for _, l := range listeners {
		longest = max(longest, l.Check.Delay()+time.Duration(l.Check.Timeout)*time.Second)
	}
	return longest + wait.ProgressDeadline
}

// LateTargets returns the targets that should have passed their checks by now.
func LateTargets(live *observe.State) (late hetzner.Targets) {
	for _, w := range live.Memory.Waits {
		if w.Reason == wait.Health && !live.Now.Before(w.Until) {
			late = append(late, w.Subject.Target)
		}
	}
	return late
}

// healthWaits has one wait for each awaited target and each waiting step, so that no other can restart its time.
// overdue means that a replacement is late, or that all that is awaited is.
func (in Input) healthWaits() (waits wait.List, overdue bool) {
	live, length := in.Live, checkTime(in.Live.Balancer.Listeners...)
	allLate := true
	for _, target := range in.Plan.Awaited {
		w := live.WaitFor(wait.Health, wait.Subject{Target: target}).About(in.Wanted.Describe(target))
		allowed := length
		if !live.Balancer.Targets.Has(target) {
			w.Since = live.Now // its time begins when it is added
		} else if target == in.Plan.Unconfirmed {
			allowed = in.Plan.ConfirmWithin
			if live.Memory.Generation == 0 { // a restart must not postpone the rollback
				w.Since = wait.Earliest(w.Since, live.Record.Undo.CheckedSince)
			}
		}
		late := live.Now.Sub(w.Since) >= allowed
		waits, allLate = append(waits, w.At(w.Since.Add(allowed))), allLate && late
		overdue = overdue || late && in.Plan.NewTargets.Has(target)
	}
	for _, step := range in.Plan.Waiting {
		w := live.WaitFor(step.WaitsFor, wait.Subject{Step: step.Key}).About(step.Description.String())
		waits = append(waits, w.At(w.Since.Add(length)))
		overdue = overdue || allLate && step.WaitsFor == wait.Replacement && live.Now.Sub(w.Since) >= length
	}
	return waits, overdue
}

// pollHealth reads the balancer twice in each check interval, and less often the longer it waits.
// When the pause reaches the resync interval, the audits are enough. While requests fail and a
// quick check is about to pass, it reads twice as often.
func (in Input) pollHealth(waits wait.List) {
	live := in.Live
	b, now := &live.Balancer, live.Now
	if len(in.Plan.Awaited) == 0 || len(b.Listeners) == 0 {
		return
	}
	since := slices.MaxFunc(waits, func(a, b wait.Wait) int { return a.Since.Compare(b.Since) }).Since
	check := slices.MinFunc(b.Listeners, func(a, b hetzner.Listener) int { return a.Check.Interval - b.Check.Interval }).Check
	waited, interval := now.Sub(since), time.Duration(check.Interval)*time.Second
	if waited/3 >= live.Config.ResyncInterval {
		return
	}
	pause := max(interval/2, wait.MinPoll, waited/3)
	if in.Plan.LosesRequests && waited < check.Delay() && check.Delay() <= wait.SlowCheck {
		pause = wait.MinPoll / 2
	}
	// The first look is at fresh health, so that a drain is not delayed by an old read.
	live.Catalog.RecheckBalancer(wait.Latest(now.Add(-pause*3/4), since.Add(-wait.FreshRead)))
	live.Await(live.Wait(wait.HealthRead).At(b.ReadAt.Add(pause)))
}
