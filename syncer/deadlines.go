package syncer

import (
	"context"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/progress"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// deadlineReporter reports every wait that is past its deadline. It runs beside
// the workers, because they may be the ones that wait.
type deadlineReporter struct {
	*Syncer
	reported     map[string]overdueReport
	quotaShortAt time.Time
}

type overdueReport struct {
	reason problem.Reason
	at     time.Time
}

func (s *Syncer) runDeadlines(ctx context.Context) {
	d := &deadlineReporter{Syncer: s, reported: map[string]overdueReport{}}
	every(ctx, timing.DeadlineCheck, func() { d.check(ctx) })
}

func overdueTopic(key string) string { return key + " overdue" }

func (d *deadlineReporter) check(ctx context.Context) {
	if d.journal.ClusterIsDown() {
		return // that is logged once, and no status can be written
	}
	d.journal.RepeatEvents()
	now := time.Now()
	project := d.project(now)
	overdue := d.states.overdue(project, now)
	for key := range d.reported {
		if overdue[key] == nil {
			delete(d.reported, key)
			d.journal.Problems(overdueTopic(key), report.Subject{Key: key})
			d.states.setOverdue(key, nil, false)
			d.enqueue(key, queue.Periodic) // to take it out of the status
		}
	}
	for key, p := range overdue {
		if last := d.reported[key]; last.reason != p.Reason || now.Sub(last.at) >= timing.OverdueRefresh {
			d.reported[key] = overdueReport{p.Reason, now}
			d.publish(ctx, key, *p, p == project.Outage)
		}
	}
}

func (d *deadlineReporter) project(now time.Time) progress.Project {
	// At the refill rate, the quota is free for a moment before each request.
	if usage := d.hetzner.Usage(); usage.Wait > 0 || usage.Left <= 1 {
		d.quotaShortAt = now
	}
	project := progress.Project{BalancerLimit: d.gate.BalancerLimit(), QuotaShort: now.Sub(d.quotaShortAt) < timing.QuotaDeadline}
	if d.journal.HasProblems(hetznerTopic) {
		if err := d.hetzner.Project().Outage(); err != nil {
			project.Outage = new(outageProblem(err))
		}
	}
	return project
}

// publish logs the problem and adds it to the status. An outage is logged only once for all Services.
func (d *deadlineReporter) publish(ctx context.Context, key string, p problem.Problem, outage bool) {
	subject := report.Subject{Key: key, Service: d.service(key)}
	if outage {
		d.journal.ProblemsWithoutLog(overdueTopic(key), subject, p)
	} else {
		d.journal.Problems(overdueTopic(key), subject, p)
	}
	service := subject.Service
	state, publisher := d.states.setOverdue(key, []problem.Problem{p}, service != nil && report.IsReady(service))
	if publisher == nil || service == nil || d.config.DryRun || !ownership.Serves(d.config, service) && !report.HasConditions(service) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timing.APIRequestTimeout)
	defer cancel()
	_, _ = publisher.Publish(ctx, subject, state) // it is repeated after timing.OverdueRefresh
}

// overdue returns the problem of each Service that waits too long. Services that share a balancer wait together.
func (s *stateStore) overdue(project progress.Project, now time.Time) map[string]*problem.Problem {
	found := map[string]*problem.Problem{}
	s.forEach(func(key string, state *serviceState) {
		p := state.progress.Overdue(project, now)
		if writer := s.byKey[state.writer]; p == nil && writer != nil {
			p = writer.progress.Overdue(project, now)
		}
		if p == nil && state.readiness != notServed && state.edits.tooFrequent(now) {
			p = editedTooOften(s.timings.EditInterval)
		}
		if p != nil {
			found[key] = p
		}
	})
	return found
}

// setOverdue returns the status to write. The publisher is nil if the Service is gone.
func (s *stateStore) setOverdue(key string, overdue []problem.Problem, readyInStatus bool) (report.State, *report.Publisher) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.byKey[key]
	if state == nil {
		return report.State{}, nil
	}
	state.overdue = overdue
	if state.readiness == notServed {
		// After a restart during an outage, only the status knows whether the Service works.
		state.shown.Serving = readyInStatus
	}
	return report.State{Problems: state.problems, Overdue: overdue, Stalled: true}, state.publisher
}

// noteWaitReason notes what a result waits for. A paused balancer waits for nothing.
func (s *stateStore) noteWaitReason(r *result, dryRun bool) {
	var wait progress.Wait
	if !dryRun && !r.spec.Paused {
		wait = progress.WaitOf(r.live, r.wanted, r.plan, r.attempts)
	}
	for i, m := range r.group.Members {
		s.with(m.Key, func(state *serviceState) {
			if state.writer, state.problems = r.key(), r.statuses[i].Problems; m.Key == r.key() {
				state.progress.Planned(wait, r.live.Now)
			} else {
				state.progress = progress.Tracker{}
			}
		})
	}
}
