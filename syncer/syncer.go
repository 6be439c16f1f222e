// Package syncer keeps each Service's balancer in step with it.
//
// Start reading at reconcile.go. The handlers in events.go queue keys, and the
// workers in worker.go call reconcile for each. A reconcile starts at most one
// change of the balancer. When that change ends, the key is queued again.
package syncer

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/admission"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/metrics"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/spread"
)

// Cluster is the cached view of Kubernetes.
type Cluster interface {
	Service(key string) *corev1.Service
	// Services returns those that are Relevant.
	Services() []*corev1.Service
	Nodes() []*corev1.Node
	EndpointSlices(serviceKey string) []*discoveryv1.EndpointSlice
}

// Relevant reports whether more than a Service's name is worth keeping in memory.
func Relevant(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer || ownership.HasFinalizer(service) || report.HasConditions(service) ||
		config.HasOwnAnnotation(service.Annotations) || ownership.Key(service) == spread.ClusterDNS
}

// Syncer is the controller.
type Syncer struct {
	config   *config.Config
	timings  timing.Timings
	cluster  Cluster
	hetzner  *hetzner.Connection
	services *kube.Services
	records  *record.Store
	journal  *report.Journal

	queue   *queue.Queue[string]
	gate    *admission.Gate
	states  stateStore
	nodes   nodeCache
	index   serviceIndexCache
	secrets secretCache
	claims  namespaceLocks
	// certificateWrites holds the running writes that several Services can plan.
	certificateWrites singleflight.Group

	freshReads freshReads

	reconciles        metrics.Reconciles
	orphanedBalancers atomic.Int64

	running     atomic.Bool
	leaderSince time.Time
}

// The overall rate of retries, so that many failing keys cannot overload the API server.
const retriesPerSecond, retryBurst = 20, 100

// New returns a syncer that ignores events until Run.
func New(c *config.Config, cluster Cluster, clients *kube.Clients, connection *hetzner.Connection, journal *report.Journal) *Syncer {
	services, timings := kube.NewServices(clients.Core), timing.For(c.ResyncInterval)
	s := &Syncer{
		config: c, timings: timings, cluster: cluster, hetzner: connection, services: services, journal: journal,
		secrets: secretCache{client: clients.Core}, reconciles: metrics.NewReconciles(),
		claims:  namespaceLocks{held: map[string]chan struct{}{}},
		records: record.NewStore(clients.Core, c.Namespace),
		queue:   queue.New[string](timings.ReconcileBackoff, rate.NewLimiter(retriesPerSecond, retryBurst)),
		states: stateStore{
			timings: timings, byKey: map[string]*serviceState{},
			newPublisher: func() *report.Publisher { return report.NewPublisher(services, journal) },
		},
	}
	services.OnWrite = s.index.markChanged
	s.gate = admission.New(connection.Usage, func(key string) { s.queue.Add(key, queue.Urgent) }, timings.BalancerLimitBackoff)
	return s
}

// Run syncs until ctx ends, and returns once every worker has stopped. The
// cluster's caches must be synced: an empty one would read as "no Nodes".
func (s *Syncer) Run(ctx context.Context) {
	if !RetryUntilSuccess(ctx, s.journal, "records", s.records.Load) {
		return
	}
	for key := range s.records.All() {
		s.states.expectCreate(key) // the previous leader may have sent a create a moment ago
	}
	s.leaderSince = time.Now()
	s.running.Store(true)
	defer s.running.Store(false)
	// List the balancers first, so that those without a target are queued ahead of the others.
	_ = s.fetch(ctx, hetzner.Needs{}) // fetch reports a failure, and every reconcile tries again
	for _, key := range s.allKeys() {
		s.enqueueFor(key, triggerStart)
	}

	var workers sync.WaitGroup
	for range s.config.Workers {
		workers.Go(func() { s.runWorker(ctx) })
	}
	workers.Go(func() { s.runAdmission(ctx) })
	workers.Go(func() { s.runDeadlines(ctx) })
	s.runAudits(ctx)
	s.queue.Shutdown()
	workers.Wait()
}

// RetryUntilSuccess repeats a request to the API server until it succeeds. It returns false if ctx ends first.
func RetryUntilSuccess(ctx context.Context, journal *report.Journal, task string, request func(context.Context) error) bool {
	for failures := 1; ; failures++ {
		requestCtx, cancel := context.WithTimeout(ctx, timing.APIRequestTimeout)
		err := request(requestCtx)
		cancel()
		if journal.ClusterAnswered(task, err); err == nil {
			return true
		}
		select {
		case <-time.After(timing.StartupBackoff.After(failures)):
		case <-ctx.Done():
			return false
		}
	}
}
