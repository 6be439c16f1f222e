package progress

import (
	"fmt"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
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
	switch b := &live.Balancer; {
	case live.Phase == observe.Refused, live.Phase == observe.Unknown && len(live.Problems) > 0:
		return Wait{}
	case live.Phase == observe.Unknown:
		return Wait{what: "a read that shows whether it has a balancer"}
	case live.Phase == observe.Stale:
		return Wait{what: "a read of the balancer that shows our last change"}
	case live.Phase == observe.Updating && b.BusyWith != nil:
		return changeWait(b.BusyWith.Describe(*b))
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

const lookAtActions = "look at the balancer's actions in Hetzner's console, and at Hetzner's status page; "

// changeWait covers a change from before its request until the end of its action.
func changeWait(change hetzner.Description) Wait {
	return Wait{what: "Hetzner to " + change.Action, remedy: lookAtActions + "the daemon keeps trying; attaching a network can take minutes"}
}

func stepWait(step diff.Step, attempt schedule.Attempt) Wait {
	wait := changeWait(step.Description)
	wait.creates = step.Creates()
	if attempt.Err != nil {
		wait.what += fmt.Sprintf("; the last try failed: %v", attempt.Err)
	}
	return wait
}
