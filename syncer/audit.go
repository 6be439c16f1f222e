package syncer

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/plural"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// runAudits looks for drift each resync interval, and for the end of an outage in between.
func (s *Syncer) runAudits(ctx context.Context) {
	audits, probes := time.NewTicker(s.config.ResyncInterval), time.NewTicker(timing.OutageProbe)
	defer audits.Stop()
	defer probes.Stop()
	s.reportUnclassed()
	s.enqueueUnserved()
	spent := 0
	for {
		select {
		case <-ctx.Done():
			return
		case <-probes.C:
			if s.journal.HasProblems(hetznerTopic) {
				_ = s.fetch(ctx, hetzner.Needs{}) // it sends a request only when the backoff is over
			}
		case <-audits.C:
			s.audit(ctx)
			spent = s.logSummary(spent)
		}
	}
}

// audit lists the balancers once for all Services, and queues every Service to compare its balancer.
func (s *Syncer) audit(ctx context.Context) {
	if !s.config.DryRun {
		repairCtx, cancel := context.WithTimeout(ctx, timing.RecordRepairTimeout)
		s.journal.ClusterAnswered("records", s.records.Repair(repairCtx))
		cancel()
	}
	// Rebuild our own caches too, so that a missed event cannot leave them wrong.
	s.nodes.invalidate()
	s.index.invalidate()
	s.secrets.prune(time.Now().Add(-timing.SecretRetention))
	s.reportUnclassed()
	s.enqueueUnserved()
	now := time.Now()
	overdue := now.Sub(s.hetzner.Project().Snapshot().Balancers.At) > s.timings.MaxAuditGap
	if (overdue || !s.hetzner.Usage().Low) && s.fetch(ctx, hetzner.Needs{Balancers: now}) == nil {
		// If this fails, we only miss orphaned certificates until the next audit.
		_ = s.fetch(ctx, hetzner.Needs{Certificates: now.Add(-s.timings.ListingMaxAge)})
		orphans := s.orphans()
		s.journal.Problems("orphans", report.Subject{}, orphans.Problems...)
		s.orphanedBalancers.Store(int64(orphans.Balancers))
	}
	s.enqueueAll(queue.Periodic)
}

func (s *Syncer) fetch(ctx context.Context, needs hetzner.Needs) error {
	project := s.hetzner.Project()
	_, err := project.Fetch(ctx, needs, &hetzner.Snapshot{})
	s.reportOutage(project)
	return err
}

// orphans reads the balancers before the Services, so that it cannot miss the Service of a new balancer.
func (s *Syncer) orphans() (found ownership.Orphans) {
	s.withResolver(new(s.hetzner.Project().Snapshot()), func(resolver ownership.Resolver) { found = resolver.Orphans() })
	return found
}

func (s *Syncer) reportUnclassed() {
	var problems []problem.Problem
	if count := s.Stats().UnclassedLeftAlone; count > 0 {
		problems = append(problems, problem.Problem{
			Reason: problem.UnclassedLeftAlone, Notice: true, Message: "not served: " + plural.Count(count, "LoadBalancer Service") + " with no class",
			Remedy: "to serve them, turn HCCM's balancer controller off and then set LBSYNC_CLAIM_UNCLASSED=true",
		})
	}
	s.journal.Problems("unclassed", report.Subject{}, problems...)
}

// logSummary writes the one line that an idle daemon logs. It returns the requests spent so far.
func (s *Syncer) logSummary(spentBefore int) (spent int) {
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
			Message: "the quota of requests to Hetzner is running out, so changes are slower; while only the reserve is left, audits and changes that do not affect traffic wait",
			Remedy:  "find what else uses the project's quota, or set target-mode to label; the resync line in the log says how long the waiting changes will take",
		})
	}
	s.journal.Problems("quota", report.Subject{}, problems...)
}
