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
	// quietFailures is how many passes in a row may fail before anybody is told.
	quietFailures = 5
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

// noteOutage tells once that Hetzner cannot be read, and once that it can again.
func (s *Syncer) noteOutage(project *hetzner.Project) {
	if err := project.Outage(); err != nil {
		s.journal.Problems(hetznerTopic, report.Subject{}, outageProblem(err))
	} else if s.journal.Stands(hetznerTopic) {
		s.journal.Problems(hetznerTopic, report.Subject{})
		s.enqueueAll(queue.Change, "")
	}
}

// noteOutcome tells a Service that its passes fail. An outage is logged once for
// all, so of that it only gets the condition.
func (s *Syncer) noteOutcome(ctx context.Context, key string, err error) {
	about, topic := report.Subject{Key: key}, key+" pass"
	failures := s.memory.countFailures(key, err != nil)
	if err == nil {
		if s.journal.Stands(topic) {
			s.journal.Problems(topic, about)
			s.enqueue(key, queue.Periodic, "") // to take the failure out of the status
		}
		return
	}
	s.journal.Log(about).Debug("pass failed", zap.Error(err))
	outage := s.hetzner.Project().Outage()
	passing := apierrors.IsConflict(err) || errors.Is(err, errCacheLags) || hetzner.KindOf(err) == hetzner.Throttled
	if s.journal.ClusterIsDown() || outage == nil && (passing || failures <= quietFailures) {
		return
	}
	about.Service = s.currentRoster().Services[key]
	p := problem.Problem{
		Reason: problem.SyncFailed, Message: err.Error(),
		Remedy: "it is tried again by itself; if it lasts, check the daemon's rights, and what else is changing the balancer",
	}
	if outage != nil {
		p = outageProblem(outage)
	} else {
		s.journal.Problems(topic, about, p)
	}
	if about.Service != nil && ownership.Serves(s.config, about.Service) && !s.config.DryRun {
		_, _ = s.publisher.Publish(ctx, about, report.State{Problems: []problem.Problem{p}, Stalled: true}) // the pass is retried anyway
	}
}
