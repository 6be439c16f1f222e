package syncer

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// newBalancerPriority is the priority of a Service that has no balancer yet, so that changes to live traffic go first.
const newBalancerPriority = queue.Periodic

// enqueue queues a key. A change is urgent if the balancer has no target, and waits if there is no balancer yet.
func (s *Syncer) enqueue(key string, priority queue.Priority) {
	if !s.running.Load() {
		return // Run queues every key
	}
	if priority == queue.Change {
		failing := false
		s.states.with(key, func(state *serviceState) {
			state.progress.Begin(time.Now())
			failing = state.progress.Failing()
		})
		switch b := s.hetzner.Known(s.records.All()[key].Balancer.ID); {
		case b == nil && !failing: // only a higher priority ends a backoff
			priority = newBalancerPriority
		case b != nil && len(b.Targets) == 0:
			priority = queue.Urgent
		}
	}
	s.queue.Add(key, priority)
}

// enqueueFor queues a change, and notes its trigger for the log.
func (s *Syncer) enqueueFor(key, trigger string) {
	s.states.with(key, func(state *serviceState) { state.causes.add(trigger) })
	s.enqueue(key, queue.Change)
}

func (s *Syncer) enqueueAll(priority queue.Priority) {
	for _, key := range s.allKeys() {
		s.enqueue(key, priority)
	}
}

// requeueAt does nothing for a zero time.
func (s *Syncer) requeueAt(key string, at time.Time) {
	if !at.IsZero() {
		s.queue.AddAfter(key, queue.Change, time.Until(at))
	}
}

// allKeys returns, sorted, the Services that we serve or may have to clean up.
func (s *Syncer) allKeys() []string {
	keys := sets.KeySet(s.records.All())
	for _, service := range s.cluster.Services() {
		if ownership.Serves(s.config, service) || ownership.HasFinalizer(service) {
			keys.Insert(ownership.Key(service))
		}
	}
	return sets.List(keys)
}

func (s *Syncer) runWorker(ctx context.Context) {
	for s.processNextItem(ctx) {
	}
}

// processNextItem reconciles one key. It returns false when the daemon stops.
func (s *Syncer) processNextItem(ctx context.Context) bool {
	key, priority, ok := s.queue.Get(ctx)
	if !ok {
		return false
	}
	reconcileCtx, cancel := context.WithTimeout(ctx, timing.ReconcileTimeout)
	defer cancel()

	began := time.Now()
	s.states.beginReconcile(key)
	err := s.reconcile(reconcileCtx, key, priority)
	if errors.Is(err, hetzner.ErrSuperseded) { // a newer read came in, so plan again at once
		s.enqueue(key, queue.Change)
		err = nil
	}
	s.states.endReconcile(key, err)
	s.reconciles.Observe(s.queue.Waited(key), time.Since(began), err)
	if err != nil {
		s.journal.Log(report.Subject{Key: key}).Debug("pass failed", zap.Error(err))
		s.queue.Failed(key)
	} else {
		s.queue.Done(key)
	}
	return true
}
