package progress

import (
	"fmt"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/model"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/schedule"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// Wait is why a group's work is not finished. It is zero if it is, or if another problem already says why not.
type Wait struct {
	// what completes the sentence "the Service waits for".
	what, remedy      string
	creates, forQuota bool
	// certificate names one that is being issued. It has a deadline of its own.
	certificate string
}

// WaitOf describes the result of the stages.
func WaitOf(live *observe.State, wanted *model.Wanted, plan diff.Plan, attempts schedule.Attempts) Wait {
	wait := balancerWait(live, wanted, plan, attempts)
	for _, m := range live.Group.Members {
		for _, p := range wanted.Problems.For(m.Key) {
			if p.Reason == problem.CertificatePending {
				wait.certificate = p.Subject
			}
		}
	}
	return wait
}

func balancerWait(live *observe.State, wanted *model.Wanted, plan diff.Plan, attempts schedule.Attempts) Wait {
	const lookAtActions = "look at the balancer's actions in Hetzner's console, and at Hetzner's status page; "
	switch b := &live.Balancer; {
	case live.Phase == observe.Refused, live.Phase == observe.Unknown && len(live.Problems) > 0:
		return Wait{}
	case live.Phase == observe.Unknown:
		return Wait{what: "a read that shows whether it has a balancer"}
	case live.Phase == observe.Stale:
		return Wait{what: "a read of the balancer that shows our last change"}
	case live.Phase == observe.Updating && b.BusyWith != nil:
		return Wait{what: "the end of the action to " + b.BusyWith.Describe(*b).Action, remedy: lookAtActions + "attaching a network can take minutes"}
	case live.Phase == observe.Provisioning:
		return Wait{what: "Hetzner to give the balancer an address", remedy: lookAtActions + "if you delete the balancer, a new one is created"}
	case live.ServerLabels.PendingExcept(wanted.Selector):
		return Wait{what: "the write of a server's labels"}
	case len(plan.Steps) > 0:
		return stepWait(plan.Steps[0], attempts[plan.Steps[0].Key])
	case slices.ContainsFunc(plan.Skipped, func(step diff.Step) bool { return step.Cosmetic && !attempts[step.Key].InBackoff(live.Now) }):
		return Wait{what: "the quota to rise above the reserve", forQuota: true}
	}
	return Wait{}
}

func stepWait(step diff.Step, attempt schedule.Attempt) Wait {
	wait := Wait{what: "the request to " + step.Description.String(), creates: step.Creates()}
	if attempt.Err != nil {
		wait.what += fmt.Sprintf(", whose last try failed: %v", attempt.Err)
	}
	return wait
}
