package syncer

import (
	"context"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/status"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// deadlineReporter reports every wait that is past its deadline. It runs beside
// the workers, because they may be the ones that wait.
type deadlineReporter struct {
	*Syncer
	quotaShortAt time.Time
}

func overdueTopic(key string) string { return key + " overdue" }

func (d *deadlineReporter) check(ctx context.Context) {
	if d.journal.ClusterIsDown() {
		return // that is logged once, and no status can be written
	}
	d.journal.RepeatEvents()
	now := time.Now()
	project := d.project(now)
	for key, p := range d.updateOverdue(project, now) {
		if p != nil {
			d.report(ctx, key, *p, p == project.Outage)
		} else {
			d.journal.Problems(overdueTopic(key), subjectOf(key))
			d.enqueue(key, queue.Periodic) // to take it out of the status
		}
	}
}

func (d *deadlineReporter) project(now time.Time) status.Project {
	// At the refill rate, the quota is free for a moment before each request.
	if d.hetzner.Usage().LeftForAny() <= 1 {
		d.quotaShortAt = now
	}
	project := status.Project{
		BalancerLimit: d.gate.BalancerLimit(),
		QuotaShort:    now.Sub(d.quotaShortAt) < wait.RetryDeadline,
	}
	if err := d.hetzner.Project().Outage(); err != nil {
		project.Outage = new(problem.Outage(err))
	}
	return project
}

// report logs the problem and adds it to the status. An outage is logged only once for all Services.
func (d *deadlineReporter) report(ctx context.Context, key string, p problem.Problem, outage bool) {
	subject := subjectOf(key)
	subject.Service = d.Caches.Service(subject.Key)
	set := d.balancersOf(subject.Key)
	if site := set.Site(key); site.Key != "" && set.Several && !outage {
		subject.Location, p = site.Location, problem.InLocation(p, site.Location)
	}
	if outage {
		d.journal.ProblemsWithoutLog(overdueTopic(key), subject, p)
	} else {
		d.journal.Problems(overdueTopic(key), subject, p)
	}
	service := subject.Service
	if service == nil || d.config.DryRun || !ownership.Serves(d.config, service) && !report.HasConditions(service) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, wait.APIRequestTimeout)
	defer cancel()
	_, _ = d.publish(ctx, service, false) // a write that fails is repeated after wait.OverdueRefresh
}

func subjectOf(key string) report.Subject {
	serviceKey, name := record.SplitKey(key)
	return report.Subject{Key: serviceKey, Location: name}
}

// updateOverdue returns the keys whose overdue problem is new, has ended, or is to be published again.
// Services that share a balancer wait together.
func (d *deadlineReporter) updateOverdue(project status.Project, now time.Time) map[string]*problem.Problem {
	due := map[string]*problem.Problem{}
	d.states.forEach(func(key string, state *serviceState) {
		b, waits := state.balancer, state.ownWaits()
		if !d.config.DryRun { // there, no step is going to end
			waits = slices.Concat(b.memory.Waits, waits, d.states.byKey[b.writer].ownWaits())
		}
		p := status.Overdue(waits, project, b.memory.StepAt, now)
		if cause := state.unreached; p != nil && cause != nil {
			p = new(cause.Reason.Warning(cause.Message+": "+p.Message, p.Remedy))
		}
		isNew := lo.FromPtr(p).Reason != lo.FromPtr(state.overdue).Reason
		if isNew || p != nil && now.Sub(state.overdueAt) >= wait.OverdueRefresh {
			due[key], state.overdue, state.overdueAt = p, p, now
		}
	})
	return due
}

// ownWaits are the waits that no stage can know of. A Service that is gone has none.
func (s *serviceState) ownWaits() (waits wait.List) {
	if s != nil && s.failure.Err != nil {
		waits = append(waits, s.failure)
	}
	if s != nil && !s.queuedAt.IsZero() {
		waits = append(waits, wait.Wait{Reason: wait.Worker, Since: s.queuedAt})
	}
	return waits
}
