// Package syncer keeps each Service's balancer in step with it.
//
// Start reading at reconcile.go. The handlers in events.go queue keys, and the
// workers in this file call reconcile for each. A reconcile starts at most one
// change of the balancer. When that change ends, the key is queued again.
package syncer

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	k8swait "k8s.io/apimachinery/pkg/util/wait"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// Syncer is the controller.
type Syncer struct {
	Caches  *Caches
	Monitor *Monitor
	config  *config.Config
	timings wait.Timings
	hetzner *hetzner.Connection
	journal *report.Journal

	queue     *queue.Queue[string]
	gate      *Gate
	states    stateStore
	publisher *report.Publisher
	firewall  *firewallKeeper
	spread    *spreadWatcher
	// certificateWrites lets one certificate be written at a time.
	certificateWrites *semaphore.Weighted

	orphanedBalancers atomic.Int64

	running atomic.Bool
	// leaderSince is zero in a dry run.
	leaderSince time.Time
}

// The overall rate of retries, so that many failing keys cannot overload the API server.
const retriesPerSecond, retryBurst = 20, 100

// New returns a syncer that ignores events until Run.
func New(c *config.Config, cluster Cluster, clients *kube.Clients, connection *hetzner.Connection, journal *report.Journal) *Syncer {
	s := &Syncer{
		config: c, timings: wait.TimingsFor(c.ResyncInterval), Caches: NewCaches(c, cluster, clients), hetzner: connection, journal: journal,
		certificateWrites: semaphore.NewWeighted(1),
		spread:            &spreadWatcher{Config: c, Cluster: cluster, Client: clients.Core, Journal: journal},
		states:            stateStore{byKey: map[string]*serviceState{}},
	}
	s.publisher = report.NewPublisher(s.Caches.Services, journal)
	s.queue = queue.New[string](s.timings.ReconcileBackoff, rate.NewLimiter(retriesPerSecond, retryBurst))
	s.gate = NewGate(connection.Usage, func(key string) { s.queue.Add(key, queue.Change) }, s.timings.BalancerLimitPause)
	s.firewall, s.Monitor = newFirewallKeeper(s), newMonitor(s.collect)
	return s
}

// Run syncs until ctx ends, and returns once every worker has stopped. The
// cluster's caches must be synced: an empty one would read as "no Nodes".
func (s *Syncer) Run(ctx context.Context) {
	if !RetryUntilSuccess(ctx, s.journal, "records", s.Caches.Records.Load) {
		return
	}
	for key := range s.Caches.Records.All() {
		// The previous leader may have sent a create a moment ago.
		unknown := observe.Memory{CreateVisibleAt: time.Now().Add(hetzner.ReadLag)}
		s.states.with(key, func(state *serviceState) { state.balancer = &balancerState{writer: key, memory: unknown} })
	}
	if !s.config.DryRun {
		s.leaderSince = time.Now()
	}
	s.running.Store(true)
	defer s.running.Store(false)
	_ = s.fetch(ctx, hetzner.Needs{}) // one listing for all keys; fetch reports a failure, and every reconcile tries again
	for _, key := range s.Caches.Keys() {
		s.enqueueFor(key, triggerStart)
	}

	var workers sync.WaitGroup
	for range s.config.Workers {
		workers.Go(func() {
			for s.processNextItem(ctx) {
			}
		})
	}
	workers.Go(func() { k8swait.Until(s.gate.Tick, wait.Tick, ctx.Done()) })
	workers.Go(func() { s.firewall.run(ctx) })
	workers.Go(func() { s.spread.Run(ctx) })
	deadlines := &deadlineReporter{Syncer: s}
	workers.Go(func() { k8swait.UntilWithContext(ctx, deadlines.check, wait.Tick) })
	s.runAudits(ctx)
	workers.Wait()
}

// RetryUntilSuccess repeats a request to the API server until it succeeds. It returns false if ctx ends first.
func RetryUntilSuccess(ctx context.Context, journal *report.Journal, task string, request func(context.Context) error) bool {
	for failures := 1; ; failures++ {
		requestCtx, cancel := context.WithTimeout(ctx, wait.APIRequestTimeout)
		err := request(requestCtx)
		cancel()
		journal.ClusterAnswered(task, err)
		if err == nil {
			return true
		}
		if wait.Sleep(ctx, wait.QuickBackoff.After(failures)) != nil {
			return false
		}
	}
}

func (s *Syncer) enqueue(key string, priority queue.Priority) {
	if !s.running.Load() {
		return // Run queues every key
	}
	if priority == queue.Change {
		s.states.with(key, func(state *serviceState) { state.queuedAt = cmp.Or(state.queuedAt, time.Now()) })
	}
	s.queue.Add(key, priority)
}

// enqueueFor queues a change, and notes its trigger for the log.
func (s *Syncer) enqueueFor(key, cause string) {
	s.states.with(key, func(state *serviceState) { state.events.trigger, state.events.triggeredAt = cause, time.Now() })
	s.enqueue(key, queue.Change)
}

// processNextItem reconciles one key. It returns false when the daemon stops.
func (s *Syncer) processNextItem(ctx context.Context) bool {
	work, ok := s.queue.Get(ctx)
	if !ok {
		return false
	}
	reconcileCtx, cancel := context.WithTimeout(ctx, wait.ReconcileTimeout)
	defer cancel()

	key, began := work.Key, time.Now()
	s.states.with(key, func(state *serviceState) { state.runningSince, state.queuedAt = began, cmp.Or(state.queuedAt, began) })
	err := s.reconcile(reconcileCtx, key, work.Priority)
	s.states.end(key, err)
	s.firewall.wake()
	s.Monitor.queueLatency.Observe(work.Waited.Seconds())
	s.Monitor.duration.Observe(time.Since(began).Seconds())
	if err != nil {
		s.Monitor.errors.Inc()
		s.journal.Log(subjectOf(key)).Debug("pass failed", zap.Error(err))
		s.queue.Failed(key)
	} else {
		s.queue.Done(key)
	}
	return true
}
