package syncer

import (
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

const hetznerTopic = "hetzner"

func outageProblem(err error) problem.Problem {
	if hetzner.KindOf(err) == hetzner.Unauthorized {
		return problem.Problem{
			Reason: problem.HetznerUnauthorized, Message: "Hetzner does not accept the token: " + err.Error(),
			Remedy: "put a read and write token of the project into HCLOUD_TOKEN or its file; balancers stay as they are",
		}
	}
	return problem.Problem{
		Reason: problem.HetznerUnreachable, Message: "the Hetzner API gives no usable answer: " + err.Error(),
		Remedy: "check HCLOUD_ENDPOINT, the pod's access to the internet and Hetzner's status page; balancers stay as they are, and the daemon keeps trying",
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
