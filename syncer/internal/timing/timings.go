// Package timing names every duration of the reconcile, and says why it has its value.
package timing

import (
	"slices"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
)

// Durations that never change.
const (
	// ReconcileTimeout is long because a reconcile may wait for the request budget.
	ReconcileTimeout = 10 * time.Minute
	// StuckAfter fails the liveness probe. Only a reconcile that ignores its timeout gets this far.
	StuckAfter = 2 * ReconcileTimeout
	// APIRequestTimeout ends a request to the API server that hangs, so that it can be repeated.
	APIRequestTimeout = 30 * time.Second
	// RecordRepairTimeout keeps a slow API server from delaying the audit for long.
	RecordRepairTimeout = time.Minute
	// OutageProbe is how often we check whether the backoff of a Hetzner outage is over. The check itself is free.
	OutageProbe = time.Second

	// FreshRead is the greatest age of a read before a step that overwrites or deletes.
	// Hetzner has no conditional write, so this bounds the time in which another tool's change can be lost.
	FreshRead = 2 * time.Second
	// StaleReread is the least time between two reads of a balancer whose reads lag behind our write.
	StaleReread = time.Second
	// StaleRequeue gives such a balancer two reads within Hetzner's read lag.
	StaleRequeue = hetzner.ReadLag / 2
	// ShortRequeue is for waits that cost no request and have no event at their end.
	ShortRequeue = time.Second
	// MinPoll is the least time between two reads for a balancer or certificate that Hetzner is still creating.
	MinPoll = 2 * time.Second

	// SecretRetention is how long a Secret stays in memory after its last read. It outlasts any reconcile that uses it.
	SecretRetention = ReconcileTimeout

	// MinHealthPoll is the shortest usual time between two reads for a target's health. It is half of the shortest check interval.
	MinHealthPoll = 1500 * time.Millisecond
	// UrgentHealthPoll replaces it for a few seconds while requests fail. A shorter one would cost over 10 reads for a moved pod.
	UrgentHealthPoll = 750 * time.Millisecond
	// HealthWaitMargin is added to the time that a new target needs for its checks, before the wait is reported.
	// It covers a pod that starts slowly and an action that takes long.
	HealthWaitMargin = 30 * time.Second
	// PreStop is how long a pod must keep serving after it is told to stop. In this time a new target passes
	// its checks (6 s), we read that (2 s), and Hetzner removes the old target (1 to 7 s).
	PreStop = 15 * time.Second
	// KubeProxySync is kube-proxy's default least time between two updates of its rules.
	KubeProxySync = time.Second
	// EarlyStop is the time below which a pod has stopped too early. It is under PreStop, because we see the start of a termination late.
	EarlyStop = 10 * time.Second
	// SlowCheck is the longest interval times retries with which a new target is healthy well before PreStop ends.
	SlowCheck = 10 * time.Second
	// FlapHalfLife is how fast a target's past removals lose weight. It is long enough to catch a Node that flaps once a minute.
	FlapHalfLife = 5 * time.Minute
	// MinFlapDelay and MaxFlapDelay bound how long a flapping target waits before it is added back.
	MinFlapDelay, MaxFlapDelay = 15 * time.Second, 10 * time.Minute

	// LeavingNodeGrace is how long a Node that is marked to leave stays a target for its pods, if draining is off.
	// It is the time that the cluster autoscaler gives pods to stop.
	LeavingNodeGrace = 10 * time.Minute
	// UnhealthyGrace is how long a Node may fail a check that others pass before it is reported.
	// It covers a reboot, and a new Node on which kube-proxy and the pod network are still starting.
	UnhealthyGrace = 3 * time.Minute
	// NodeReplacedWithin is how long after its deletion a Node of the same name is logged as its replacement.
	NodeReplacedWithin = 15 * time.Minute

	// ClockSkew is how far Hetzner's clock may be behind the API server's. It is short, because a
	// balancer that another tool made within this time before its Service counts as created, and is deleted with it.
	ClockSkew = 10 * time.Second
)

// Backoffs that never change.
var (
	// RollbackBackoff is for putting back a part that was removed. It stays short, because traffic is waiting.
	RollbackBackoff = queue.Backoff{Base: 500 * time.Millisecond, Max: 10 * time.Second}
	// StartupBackoff is for the requests without which the daemon cannot start.
	StartupBackoff = queue.Backoff{Base: 500 * time.Millisecond, Max: 15 * time.Second}
)

// Timings are the durations that get shorter with a resync interval below the
// default of one minute. A longer interval does not make them longer.
type Timings struct {
	// TargetGrace is how long a target stays after its last pod is gone, or
	// after all Nodes are gone. A replacement usually appears within this time.
	TargetGrace time.Duration
	// CertificateGrace is how long a deleted Service's certificates wait for its
	// return. Let's Encrypt issues only a few for the same domains in a week.
	CertificateGrace time.Duration
	// SecretMaxAge is the time between two reads of a TLS Secret. The rest of the interval is for the upload and the switch.
	SecretMaxAge time.Duration
	// SecretIssueTime is how long a missing Secret is only a notice. A DNS challenge can take several minutes.
	SecretIssueTime time.Duration

	// ListingMaxAge is how old a listing may be that has what we look for. Networks and certificates rarely change.
	ListingMaxAge time.Duration
	// MinRecheck and MaxRecheck bound the age of a listing that shows a problem.
	// The longer the Service has not been edited, the older the listing may be.
	MinRecheck, MaxRecheck time.Duration
	// MaxPoll is the longest time between two reads for something that Hetzner is still creating.
	MaxPoll time.Duration
	// MaxAuditGap is how long audits are skipped while the quota is low. After that, finding drift is worth a request.
	MaxAuditGap time.Duration

	// ReconcileBackoff starts low because most failures are conflicts, which the next try resolves.
	ReconcileBackoff queue.Backoff
	// TransientBackoff is for a step that failed in a way that usually ends soon.
	TransientBackoff queue.Backoff
	// RefusedBackoff is for a step that Hetzner refused. Somebody has to fix the cause first.
	RefusedBackoff queue.Backoff
	// RolledBackBackoff is for a refused step that needs a traffic gap, because each try interrupts traffic again.
	RolledBackBackoff queue.Backoff
	// CertificateRetryBackoff is long because Let's Encrypt limits failed attempts.
	CertificateRetryBackoff queue.Backoff
	// RevertedBackoff is for a step that another tool keeps reverting. It keeps the two from spending the quota.
	RevertedBackoff queue.Backoff
	// AttemptMemory is how long the attempts of a step are kept after it has left the plan, in case it comes back.
	AttemptMemory time.Duration
	// BalancerLimitBackoff is the pause between two creates of the whole project while the account is at its limit.
	BalancerLimitBackoff queue.Backoff
	// EditInterval is how often edits take effect for a Service that is edited too often.
	EditInterval time.Duration
}

// For returns the timings for a resync interval.
func For(resyncInterval time.Duration) Timings {
	minute := min(resyncInterval, time.Minute)
	longestRetry := max(10*minute, 10*time.Second)
	return Timings{
		TargetGrace:      max(minute/2, 3*time.Second),
		CertificateGrace: 5 * minute,
		SecretMaxAge:     minute * 3 / 4,
		SecretIssueTime:  10 * minute,

		ListingMaxAge: 60 * minute,
		MinRecheck:    minute,
		MaxRecheck:    10 * minute,
		MaxPoll:       max(minute, MinPoll),
		MaxAuditGap:   30 * minute,

		ReconcileBackoff:        queue.Backoff{Base: 200 * time.Millisecond, Max: max(minute, 10*time.Second)},
		TransientBackoff:        queue.Backoff{Base: 500 * time.Millisecond, Max: longestRetry},
		RefusedBackoff:          queue.Backoff{Base: 5 * time.Second, Max: longestRetry},
		RolledBackBackoff:       queue.Backoff{Base: 30 * minute, Max: 24 * 60 * minute},
		CertificateRetryBackoff: queue.Backoff{Base: 10 * minute, Max: 6 * 60 * minute},
		RevertedBackoff:         queue.Backoff{Base: 4 * minute, Max: 30 * minute},
		BalancerLimitBackoff:    queue.Backoff{Base: 5 * time.Second, Max: max(minute, 5*time.Second)},
		EditInterval:            max(minute/2, 3*time.Second),
		AttemptMemory:           10 * minute,
	}
}

// Earliest returns the earliest of the times that are not zero, or zero if there is none.
func Earliest(times ...time.Time) (earliest time.Time) {
	for _, t := range times {
		if !t.IsZero() && (earliest.IsZero() || t.Before(earliest)) {
			earliest = t
		}
	}
	return earliest
}

// Latest returns the latest of one or more times.
func Latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
