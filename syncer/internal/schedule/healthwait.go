package schedule

import (
	"fmt"
	"slices"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
)

// HealthWait is the time that a plan has been waiting for the same health checks.
type HealthWait struct {
	// Overdue means that the checks should have passed by now.
	Overdue bool
	// ToRollBack is the plan's Unconfirmed target once the wait is overdue.
	ToRollBack hetzner.Target

	since   time.Time
	subject string
}

// healthWait starts again whenever the plan waits for something else.
func (in Input) healthWait() HealthWait {
	if len(in.Plan.Waiting)+len(in.Plan.Awaited) == 0 {
		return HealthWait{}
	}
	wait := HealthWait{since: in.Live.Now, subject: fmt.Sprint(in.Plan.Awaited)}
	for _, step := range in.Plan.Waiting {
		wait.subject += fmt.Sprint(step.Key)
	}
	if wait.subject == in.HealthWait.subject {
		wait.since = in.HealthWait.since
	}
	if wait.Overdue = !in.Live.Now.Before(in.healthDeadline(wait)); wait.Overdue {
		wait.ToRollBack = in.Plan.Unconfirmed
	}
	return wait
}

func (in Input) healthDeadline(wait HealthWait) time.Time {
	var longest int
	for _, listener := range in.Live.Balancer.Listeners {
		longest = max(longest, listener.Check.Interval*listener.Check.Retries+listener.Check.Timeout)
	}
	return wait.since.Add(time.Duration(longest)*time.Second + timing.HealthWaitMargin)
}

// withHealthPoll reads the balancer twice in each check interval, and less often the longer it waits.
// When the pause reaches the resync interval, the audits are enough. While requests fail and a
// quick check is about to pass, it reads twice as often.
func (in Input) withHealthPoll(work Work) Work {
	wait, now := work.HealthWait, in.Live.Now
	switch {
	case wait.ToRollBack != hetzner.Target{}:
		return work.until(now.Add(timing.ShortRequeue)) // the next plan has the rollback
	case !wait.since.IsZero() && !wait.Overdue:
		work = work.until(in.healthDeadline(wait))
	}
	if len(in.Plan.Awaited) == 0 || len(in.Live.Balancer.Listeners) == 0 {
		return work
	}
	quickest := slices.MinFunc(in.Live.Balancer.Listeners, func(a, b hetzner.Listener) int { return a.Check.Interval - b.Check.Interval })
	waited := now.Sub(wait.since)
	pause := max(time.Duration(quickest.Check.Interval)*time.Second/2, timing.MinHealthPoll, waited/3)
	if passesIn := time.Duration(quickest.Check.Interval*quickest.Check.Retries) * time.Second; in.Plan.LosesRequests && waited < passesIn && passesIn <= timing.SlowCheck {
		pause = timing.UrgentHealthPoll
	}
	if waited/3 >= in.Live.Config.ResyncInterval {
		return work
	}
	// The first look is at fresh health, so that a drain is not delayed by an old read.
	work.ReadAfter = timing.Latest(work.ReadAfter, now.Add(-pause*3/4), wait.since.Add(-timing.FreshRead))
	return work.until(in.Live.Balancer.ReadAt.Add(pause))
}
