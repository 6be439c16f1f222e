// Package syncer keeps each Service's balancer in step with it. Events only
// queue keys; a pass, in pass.go, reads the state, decides, and starts at most
// one change, whose end queues the key again.
package syncer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/spread"
)

// passTimeout is generous because a pass may have to wait for the budget.
const passTimeout = 10 * time.Minute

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
	config    *config.Config
	cluster   Cluster
	hetzner   *hetzner.Connection
	services  *kube.Services
	records   *record.Store
	journal   *report.Journal
	publisher *report.Publisher

	queue     *queue.Queue[string]
	nodes     nodeCache
	roster    rosterCache
	memory    memory
	running   atomic.Bool
	startedAt time.Time
}

// New returns a syncer that ignores events until Run.
func New(c *config.Config, cluster Cluster, clients *kube.Clients, connection *hetzner.Connection, journal *report.Journal) *Syncer {
	services := kube.NewServices(clients.Core)
	return &Syncer{
		config: c, cluster: cluster, hetzner: connection, services: services, journal: journal,
		records:   record.NewStore(clients.Core, c.Namespace),
		publisher: report.NewPublisher(services, journal),
		queue:     queue.New[string](queue.Backoff{Base: 200 * time.Millisecond, Max: time.Minute}, rate.NewLimiter(20, 100)),
		memory:    memory{interval: c.ResyncInterval, keys: map[string]*recollection{}},
	}
}

// Run syncs until ctx ends, and returns once every worker has stopped. The
// cluster's caches must be complete: an empty one would read as "no Nodes".
func (s *Syncer) Run(ctx context.Context) {
	if !Persist(ctx, s.journal, "records", s.records.Load) {
		return
	}
	for key := range s.records.All() {
		s.memory.doubtCreation(key) // the last leader may have sent it a moment ago
	}
	s.startedAt = time.Now()
	s.running.Store(true)
	defer s.running.Store(false)
	// With the balancers known, those that have no target are queued first.
	_ = s.read(ctx, hetzner.Needs{}) // a failure is told by read, and met again by every pass
	s.enqueueAll(queue.Change, "start")

	var workers sync.WaitGroup
	for range s.config.Workers {
		workers.Go(func() { s.work(ctx) })
	}
	s.auditEvery(ctx, s.config.ResyncInterval)
	s.queue.Shutdown()
	workers.Wait()
}

// Persist repeats a request to the API server until it succeeds. It reports false if ctx ended first.
func Persist(ctx context.Context, journal *report.Journal, task string, request func(context.Context) error) bool {
	for failures := 1; ; failures++ {
		attempt, cancel := context.WithTimeout(ctx, 30*time.Second)
		err := request(attempt)
		cancel()
		if journal.ClusterAnswered(task, err); err == nil {
			return true
		}
		select {
		case <-time.After(queue.Backoff{Base: 500 * time.Millisecond, Max: 15 * time.Second}.After(failures)):
		case <-ctx.Done():
			return false
		}
	}
}

func (s *Syncer) work(ctx context.Context) {
	for {
		key, priority, ok := s.queue.Get(ctx)
		if !ok {
			return
		}
		if s.attempt(ctx, key, priority) {
			s.queue.Done(key)
		} else {
			s.queue.Failed(key)
		}
	}
}

func (s *Syncer) attempt(ctx context.Context, key string, priority queue.Priority) (succeeded bool) {
	s.memory.beginPass(key)
	defer s.memory.endPass(key)
	pass, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	err := s.pass(pass, key, priority)
	if errors.Is(err, hetzner.ErrSuperseded) {
		s.enqueue(key, queue.Change, "")
		return true
	}
	if ctx.Err() == nil {
		s.noteOutcome(pass, key, err)
	}
	return err == nil
}
