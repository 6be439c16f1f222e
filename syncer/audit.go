package syncer

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// mostSkippedAudits keeps a quota that stays low from hiding drift for ever.
const mostSkippedAudits = 30

// auditEvery looks for drift each interval, and for the end of an outage each second.
func (s *Syncer) auditEvery(ctx context.Context, interval time.Duration) {
	audits, probes := time.NewTicker(interval), time.NewTicker(time.Second)
	defer audits.Stop()
	defer probes.Stop()
	s.reportUnclassed()
	spent := 0
	for {
		select {
		case <-ctx.Done():
			return
		case <-probes.C:
			if s.journal.Stands(hetznerTopic) {
				_ = s.read(ctx, hetzner.Needs{}) // it costs a request only when the backoff is over
			}
		case <-audits.C:
			s.audit(ctx)
			spent = s.summarise(spent)
		}
	}
}

// audit lists the balancers once for all Services, and has each compared.
func (s *Syncer) audit(ctx context.Context) {
	if !s.config.DryRun {
		repair, cancel := context.WithTimeout(ctx, time.Minute)
		s.journal.ClusterAnswered("records", s.records.Repair(repair))
		cancel()
	}
	s.nodes.refresh()
	s.roster.events.Add(1) // so that not even this depends on events
	s.reportUnclassed()
	now := time.Now()
	overdue := now.Sub(s.hetzner.Project().Snapshot().Balancers.At) > mostSkippedAudits*s.config.ResyncInterval
	if (overdue || !s.hetzner.Usage().Low) && s.read(ctx, hetzner.Needs{Balancers: now}) == nil {
		// Without certificates the search for orphans is only less complete.
		_ = s.read(ctx, hetzner.Needs{Certificates: desired.RoutineAge(s.config, now)})
		s.journal.Problems("orphans", report.Subject{}, s.orphans()...)
	}
	s.enqueueAll(queue.Periodic, "")
}

func (s *Syncer) read(ctx context.Context, needs hetzner.Needs) error {
	project := s.hetzner.Project()
	_, err := project.Fetch(ctx, needs, &hetzner.Snapshot{})
	s.noteOutage(project)
	return err
}

// orphans reads Hetzner's side first, so that a new balancer's Service cannot be missed.
func (s *Syncer) orphans() []problem.Problem {
	return s.world(new(s.hetzner.Project().Snapshot())).Orphans()
}

func (s *Syncer) reportUnclassed() {
	var problems []problem.Problem
	if count := s.Stats().UnclassedLeftAlone; count > 0 {
		problems = append(problems, problem.Problem{
			Reason: problem.UnclassedLeftAlone, Notice: true, Message: fmt.Sprintf("%d LoadBalancer Services have no class and are left alone", count),
			Remedy: "to serve them, turn HCCM's balancer controller off and then set LBSYNC_CLAIM_UNCLASSED=true",
		})
	}
	s.journal.Problems("unclassed", report.Subject{}, problems...)
}

// summarise writes the one line that an idle daemon logs. It returns the requests spent so far.
func (s *Syncer) summarise(spentBefore int) (spent int) {
	stats := s.Stats()
	s.reportQuota(stats)
	s.journal.Log(report.Subject{}).Info("resync",
		zap.Int("services", stats.Services()), zap.Int("ready", stats.Ready), zap.Int("paused", stats.Paused),
		zap.Int("unclassed", stats.UnclassedLeftAlone), zap.Int("problems", s.journal.Count()),
		zap.Int("requests", stats.Usage.Spent()-spentBefore), zap.Int("quota", stats.Usage.Left),
		zap.Int("backlog", stats.Backlog), zap.Duration("backlog_time", stats.backlogTime()))
	return stats.Usage.Spent()
}

func (s *Syncer) reportQuota(stats Stats) {
	var problems []problem.Problem
	if stats.Usage.Low || stats.backlogTime() > 0 {
		problems = append(problems, problem.Problem{
			Reason:  problem.QuotaLow,
			Message: "requests to Hetzner are running out, so changes go at the refill rate, and at the project's reserve audits and cosmetic changes wait",
			Remedy:  "the resync line says how long the backlog will take; find what else spends the project's quota, or use target-mode label",
		})
	}
	s.journal.Problems("quota", report.Subject{}, problems...)
}
