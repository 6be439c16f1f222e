package status

import (
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// Project is what holds up all Services.
type Project struct {
	// Outage is why Hetzner cannot be read, or nil.
	Outage *problem.Problem
	// BalancerLimit is Hetzner's last refusal while the account is at its limit, or nil.
	BalancerLimit error
	QuotaShort    bool
}

// Overdue returns the most likely cause of the waits that are past their deadline, or nil.
// stepAt is when a step last succeeded.
func Overdue(l wait.List, project Project, stepAt, now time.Time) *problem.Problem {
	retry, failing := l.Find(wait.Retry), l.Has(wait.Retry)
	throttled := hetzner.KindOf(retry.Err) == hetzner.Throttled || errors.Is(retry.Err, wait.ErrWaitsForTurn) || errors.Is(retry.Err, wait.ErrNoSpareRequests)
	// The next try usually resolves these.
	transient := throttled || apierrors.IsConflict(retry.Err) || errors.Is(retry.Err, wait.ErrCacheLags)
	lasts := slices.ContainsFunc(l, func(w wait.Wait) bool { return mayLackQuota(w) && now.Sub(w.Since) >= wait.RetryDeadline })
	lacksQuota := lasts && (project.QuotaShort || throttled || l.Has(wait.Reserve))
	switch {
	case failing && project.Outage != nil:
		return project.Outage
	case failing && !transient && now.Sub(retry.Since) >= wait.RetryDeadline:
		return failure(retry.Err)
	case l.Has(wait.Create) && project.BalancerLimit != nil:
		return new(problem.BalancerLimitReached.Warning(
			"the balancer is not created, because the Hetzner account has as many balancers as it may have: "+project.BalancerLimit.Error(),
			"ask Hetzner to raise the account's limit of Load Balancers, or delete or share a balancer; the daemon tries again",
		))
	case failing && !lacksQuota && now.Sub(retry.Since) >= wait.Retry.Deadline:
		return failure(retry.Err)
	}
	// A wait's own cause comes before the quota, which slows everything down.
	for _, w := range l.Running() {
		if w.Reason.Unfinished {
			w.Since = wait.Latest(w.Since, stepAt)
		}
		deadline, isForQuota := w.Reason.Deadline, lacksQuota && mayLackQuota(w)
		if deadline > 0 && now.Sub(w.Since) >= deadline && !isForQuota {
			message := fmt.Sprintf("no progress for over %v; the Service waits for %s", deadline, w)
			return new(problem.Overdue.Warning(message, w.Reason.Remedy))
		}
	}
	if lacksQuota {
		return new(problem.QuotaLow.Warning(
			"changes wait for the project's quota of requests to Hetzner",
			"find what else uses the quota, or set target-mode to label; the changes continue as the quota refills",
		))
	}
	return nil
}

// mayLackQuota reports whether more quota could end the wait.
func mayLackQuota(w wait.Wait) bool { return w.Reason.Unfinished && w.Reason != wait.Address }

func failure(err error) *problem.Problem {
	remedy := "the daemon tries again; if it lasts, check the daemon's rights, and what else is changing the balancer"
	switch records := errors.Is(err, wait.ErrRecords); {
	case errors.Is(err, record.ErrFull):
		remedy = "a ConfigMap holds 1 MiB: remove entries from it that the daemon did not write, or delete Services that are not needed"
	case records && apierrors.IsForbidden(err):
		remedy = "let the daemon patch the ConfigMap hcloud-lb-sync: check its Role, and admission policies and quotas in its namespace"
	case records:
		remedy = "check the API server, and webhooks for ConfigMaps; the daemon tries again"
	case apierrors.IsForbidden(err):
		remedy = "let the daemon patch Services and their status: check its ClusterRole, and admission policies"
	case hetzner.KindOf(err) == hetzner.Locked:
		remedy = "another action is running on the balancer: look at its actions in Hetzner's console; the daemon tries again"
	}
	return new(problem.SyncFailed.Warning(err.Error(), remedy))
}
