package syncer

import (
	"context"
	"time"

	"github.com/samber/lo"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/status"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// runAudits looks for drift each resync interval, and for the end of an outage in between.
func (s *Syncer) runAudits(ctx context.Context) {
	audits, probes := time.NewTicker(s.config.ResyncInterval), time.NewTicker(wait.Tick)
	defer audits.Stop()
	defer probes.Stop()
	s.reportUnserved()
	spent, early := 0, s.earlyAudit()
	for {
		select {
		case <-ctx.Done():
			return
		case <-probes.C:
			if s.journal.HasProblems(outageTopic) {
				_ = s.fetch(ctx, hetzner.Needs{}) // it sends a request only when the backoff is over
			}
		case <-early:
			s.audit(ctx)
		case <-audits.C:
			s.audit(ctx)
			spent = s.logSummary(spent)
		}
	}
}

// earlyAudit is for a removal of the previous leader that may still be running. Our first read does not show its result.
func (s *Syncer) earlyAudit() <-chan time.Time {
	for _, known := range s.Caches.Records.All() {
		if known.Balancer.Undo.IsSet() || len(known.Balancer.TakenOut) > 0 {
			return time.After(wait.UsualAction)
		}
	}
	return nil
}

// audit lists the balancers once for all Services, and queues every Service to compare its balancer.
func (s *Syncer) audit(ctx context.Context) {
	if !s.config.DryRun {
		repairCtx, cancel := context.WithTimeout(ctx, wait.APIRequestTimeout)
		s.journal.ClusterAnswered("records", s.Caches.Records.Repair(repairCtx))
		cancel()
	}
	s.Caches.Rebuild()
	s.reportUnserved()
	now := time.Now()
	overdue := now.Sub(s.hetzner.Project().Snapshot().Balancers.At) > s.timings.MaxAuditGap
	if (overdue || !s.hetzner.Usage().Low) && s.fetch(ctx, hetzner.Needs{Balancers: now}) == nil {
		// If this fails, we only miss orphaned certificates until the next audit.
		_ = s.fetch(ctx, hetzner.Needs{Certificates: now.Add(-s.timings.ListingMaxAge)})
		orphans := s.Caches.Orphans(s.hetzner.Project().Snapshot())
		s.journal.Problems("orphans", report.Subject{}, orphans.Problems...)
		s.orphanedBalancers.Store(int64(orphans.Balancers))
	}
	for _, key := range s.Caches.Keys() {
		s.queue.Add(key, queue.Change) // also a key that keeps failing has to report the new health
	}
}

func (s *Syncer) fetch(ctx context.Context, needs hetzner.Needs) error {
	project := s.hetzner.Project()
	defer s.reportOutage(project)
	return project.Fetch(ctx, needs)
}

// outageTopic has a problem for as long as Hetzner cannot be read.
const outageTopic = "hetzner"

// reportOutage logs once when Hetzner cannot be read, and once when it can again.
func (s *Syncer) reportOutage(project *hetzner.Project) {
	if err := project.Outage(); err != nil && s.running.Load() {
		s.journal.Problems(outageTopic, report.Subject{}, problem.Outage(err))
	} else if s.journal.HasProblems(outageTopic) {
		s.journal.Problems(outageTopic, report.Subject{})
		for _, key := range s.Caches.Keys() {
			s.enqueue(key, queue.Change)
		}
	}
}

// logSummary writes the one line that an idle daemon logs. It returns the requests spent so far.
func (s *Syncer) logSummary(spentBefore int) (spent int) {
	usage, backlog, services := s.hetzner.Usage(), s.states.backlog(), s.statuses()
	// Polls are left out of the time that the backlog has to wait for the budget.
	backlogTime := time.Duration(float64(max(backlog-usage.Left, 0))/usage.Refill) * time.Second
	s.journal.ProblemIf(usage.Low || backlogTime > 0, "quota", problem.QuotaLow.Warning(
		"the quota of requests to Hetzner is running out, so changes are slower; while only the reserve is left, audits and changes that do not affect traffic wait",
		"find what else uses the project's quota, or set target-mode to label; the resync line in the log says how long the waiting changes will take",
	))
	spent, byState := lo.Sum(lo.Values(s.hetzner.Requests())), lo.CountValuesBy(services, serviceStatus.state)
	s.journal.Log(report.Subject{}).Info("resync",
		zap.Int("services", len(services)), zap.Int("ready", byState["ready"]), zap.Int("paused", byState["paused"]),
		zap.Int("unclassed", s.countUnclassed()), zap.Int("problems", s.journal.Count()),
		zap.Int("requests", spent-spentBefore), zap.Int("quota", usage.Left),
		zap.Int("backlog", backlog), zap.Duration("backlog_time", backlogTime))
	return spent
}

// countUnclassed counts the Services that are not served because they have no class.
func (s *Syncer) countUnclassed() int {
	return lo.CountBy(s.Caches.Cluster.Services(), func(service *corev1.Service) bool {
		return ownership.WantsBalancer(service) && ownership.Class(service) == "" && !s.config.ClaimUnclassed
	})
}

// warnAboutIgnoredAnnotations logs, and writes an Event, if a Service that we do not serve has
// our annotations. Its status belongs to another controller, and is left alone.
func (s *Syncer) warnAboutIgnoredAnnotations(key string) {
	service := s.Caches.Cluster.Service(key)
	s.journal.Problems(key+" unserved", report.Subject{Key: key, Service: service}, status.Unserved(s.config, service)...)
}

// reportUnserved counts the Services with no class that are left alone. It also queues
// Services for warnAboutIgnoredAnnotations, which the audit does not queue otherwise.
func (s *Syncer) reportUnserved() {
	count := s.countUnclassed()
	s.journal.ProblemIf(count > 0, "unclassed", problem.UnclassedLeftAlone.Notice(
		"not served: "+problem.Count(count, "LoadBalancer Service")+" with no class",
		"to serve them, turn HCCM's balancer controller off and then set LBSYNC_CLAIM_UNCLASSED=true",
	))
	for _, service := range s.Caches.Cluster.Services() {
		if !ownership.Serves(s.config, service) && config.OwnAnnotations(service.Annotations) != nil {
			s.enqueue(ownership.Key(service), queue.Periodic)
		}
	}
}
