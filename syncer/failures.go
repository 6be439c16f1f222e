package syncer

import (
	"context"
	"errors"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

const (
	hetznerTopic = "hetzner"
	// maxSilentFailures is how many reconciles in a row may fail before it is reported.
	maxSilentFailures = 5
)

func outageProblem(err error) problem.Problem {
	if hetzner.KindOf(err) == hetzner.Unauthorized {
		return problem.Problem{
			Reason: problem.HetznerUnauthorized, Message: "Hetzner does not accept the token: " + err.Error(),
			Remedy: "put a read and write token of the project into HCLOUD_TOKEN or its file; balancers stay as they are",
		}
	}
	return problem.Problem{
		Reason: problem.HetznerUnreachable, Message: "the Hetzner API gives no usable answer: " + err.Error(),
		Remedy: "check HCLOUD_ENDPOINT, the way out of the cluster and Hetzner's status page; balancers stay as they are, and the daemon goes on by itself",
	}
}

// reportOutage logs once when Hetzner cannot be read, and once when it can again.
func (s *Syncer) reportOutage(project *hetzner.Project) {
	if err := project.Outage(); err != nil {
		s.journal.Problems(hetznerTopic, report.Subject{}, outageProblem(err))
	} else if s.journal.HasProblems(hetznerTopic) {
		s.journal.Problems(hetznerTopic, report.Subject{})
		s.enqueueAll(queue.Change)
	}
}

// reportReconcileResult reports on a Service that its reconciles keep failing. An
// outage is logged once for all Services, so for that it only sets the condition.
func (s *Syncer) reportReconcileResult(ctx context.Context, key string, err error, failures int) {
	subject, topic := report.Subject{Key: key}, key+" reconcile"
	if err == nil {
		if s.journal.HasProblems(topic) {
			s.journal.Problems(topic, subject)
			s.enqueue(key, queue.Periodic) // to take the failure out of the status
		}
		return
	}
	s.journal.Log(subject).Debug("pass failed", zap.Error(err))
	outage := s.hetzner.Project().Outage()
	transient := apierrors.IsConflict(err) || errors.Is(err, errCacheLags) || hetzner.KindOf(err) == hetzner.Throttled
	if s.journal.ClusterIsDown() || outage == nil && (transient || failures <= maxSilentFailures) {
		return
	}
	subject.Service = s.serviceIndex().Services[key]
	p := problem.Problem{
		Reason: problem.SyncFailed, Message: err.Error(),
		Remedy: "it is tried again by itself; if it lasts, check the daemon's rights, and what else is changing the balancer",
	}
	if outage != nil {
		p = outageProblem(outage)
	} else {
		s.journal.Problems(topic, subject, p)
	}
	if subject.Service != nil && ownership.Serves(s.config, subject.Service) && !s.config.DryRun {
		_, _ = s.states.publisher(key).Publish(ctx, subject, report.State{Problems: []problem.Problem{p}, Stalled: true}) // the reconcile is retried anyway
	}
}
