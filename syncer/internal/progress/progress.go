// Package progress gives every wait a deadline. It does not need to know all
// ways to wait: work is unfinished from the event until a reconcile finds
// nothing to do, and unfinished work in which no step ends becomes a problem.
package progress

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

var (
	// ErrCacheLags means that a Service on the API server is newer than in the cache.
	ErrCacheLags = errors.New("the cache is behind the API server")
	// ErrWaitsForTurn means that a tenant's read waits for its share of the quota.
	ErrWaitsForTurn = errors.New("a read waits for the namespace's share of the quota")
	// ErrRecords wraps every failure to write the records.
	ErrRecords = errors.New("new balancers, and changes that need a record, have to wait")
)

// Tracker follows the work of one key. Its zero value has no unfinished work.
type Tracker struct {
	// since is when the unfinished work began, and stepAt when its last step succeeded.
	since, stepAt time.Time
	wait          Wait
	// err is the error of the last reconcile.
	err                            error
	failingSince, certificateSince time.Time
}

// Begin notes that the key was queued for a change, or is being reconciled.
func (t *Tracker) Begin(now time.Time) { t.since = cmp.Or(t.since, now) }

// Planned notes what the reconcile has found to wait for.
func (t *Tracker) Planned(wait Wait, now time.Time) {
	t.wait, t.certificateSince = wait, startOf(wait.certificate != "", t.certificateSince, now)
}

// StepSucceeded starts the deadline anew.
func (t *Tracker) StepSucceeded(now time.Time) { t.stepAt = now }

// End notes the result of a reconcile.
func (t *Tracker) End(err error, now time.Time) {
	t.err, t.failingSince = err, startOf(err != nil, t.failingSince, now)
	t.since = startOf(err != nil || t.wait.what != "", t.since, now)
}

// Failing reports whether the last reconcile failed.
func (t *Tracker) Failing() bool { return t.err != nil }

func startOf(lasts bool, start, now time.Time) time.Time {
	if !lasts {
		return time.Time{}
	}
	return cmp.Or(start, now)
}

// Project is what holds up all Services.
type Project struct {
	// Outage is why Hetzner cannot be read, or nil.
	Outage *problem.Problem
	// BalancerLimit is Hetzner's last refusal while the account is at its limit, or nil.
	BalancerLimit error
	QuotaShort    bool
}

// Overdue returns the most likely cause of a wait that is past its deadline, or nil.
func (t *Tracker) Overdue(project Project, now time.Time) *problem.Problem {
	past := func(start time.Time, deadline time.Duration) bool {
		return !start.IsZero() && now.Sub(start) >= deadline
	}
	throttled := hetzner.KindOf(t.err) == hetzner.Throttled || errors.Is(t.err, ErrWaitsForTurn)
	// The next try usually resolves these.
	transient := throttled || apierrors.IsConflict(t.err) || errors.Is(t.err, ErrCacheLags)
	switch {
	case t.err != nil && project.Outage != nil:
		return project.Outage
	case !transient && past(t.failingSince, timing.FailureDeadline):
		return failure(t.err)
	case t.wait.creates && project.BalancerLimit != nil:
		return &problem.Problem{
			Reason:  problem.BalancerLimitReached,
			Message: "the balancer is not created, because the Hetzner account has as many balancers as it may have: " + project.BalancerLimit.Error(),
			Remedy:  "ask Hetzner to raise the account's limit of Load Balancers, or delete or share a balancer; the daemon tries again",
		}
	case (project.QuotaShort || throttled || t.wait.forQuota) && past(t.since, timing.QuotaDeadline):
		return &problem.Problem{
			Reason: problem.QuotaLow, Message: "changes wait for the project's quota of requests to Hetzner",
			Remedy: "find what else uses the quota, or set target-mode to label; the changes continue as the quota refills",
		}
	case past(t.failingSince, timing.ProgressDeadline):
		return failure(t.err)
	case !t.since.IsZero() && past(timing.Latest(t.since, t.stepAt), timing.ProgressDeadline):
		return &problem.Problem{
			Reason:  problem.Overdue,
			Message: fmt.Sprintf("no progress for over %v; the Service waits for %s", timing.ProgressDeadline, cmp.Or(t.wait.what, "a free worker, or an answer from Hetzner or the API server")),
			Remedy:  cmp.Or(t.wait.remedy, "check Hetzner's status page and the API server; the daemon keeps trying"),
		}
	case past(t.certificateSince, timing.CertificateDeadline):
		return &problem.Problem{
			Reason: problem.Overdue, Message: fmt.Sprintf("certificate %q is not issued after %.0f minutes", t.wait.certificate, timing.CertificateDeadline.Minutes()),
			Remedy: "check that each of its domains is on Hetzner DNS, and look at the certificate in Hetzner's console",
		}
	}
	return nil
}

func failure(err error) *problem.Problem {
	remedy := "the daemon tries again; if it lasts, check the daemon's rights, and what else is changing the balancer"
	switch records := errors.Is(err, ErrRecords); {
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
	return &problem.Problem{Reason: problem.SyncFailed, Message: err.Error(), Remedy: remedy}
}
