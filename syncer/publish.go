package syncer

import (
	"context"
	"errors"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/status"
)

// serviceStatus joins what the last reconcile of each of a Service's balancers has found.
// The Service's status and its metrics are both made from it.
type serviceStatus struct {
	report.State
	subject report.Subject
	// incomplete means that the first reconcile of a balancer is still to come.
	incomplete bool
	balancers  []balancerMetrics
	// servingIn is by location, and empty for a Service with one balancer.
	servingIn map[string]bool
}

// isReady follows the status if a balancer cannot be read, as after a restart during an outage.
func (s serviceStatus) isReady() bool {
	return s.Serving || s.Stalled && !s.Unreached && report.IsReady(s.subject.Service)
}

// state is the label of lbsync_services.
func (s serviceStatus) state() string {
	switch {
	case lo.EveryBy(s.balancers, func(b balancerMetrics) bool { return b.paused }):
		return "paused"
	case !s.isReady():
		return "not_ready"
	case s.Degraded():
		return "degraded"
	}
	return "ready"
}

// statusOf reports false if the Service is gone.
func (s *Syncer) statusOf(serviceKey string) (joined serviceStatus, found bool) {
	set := s.balancersOf(serviceKey)
	if set == nil {
		return joined, false
	}
	joined.subject = report.Subject{Key: serviceKey, Service: set.Service}
	s.states.mu.Lock()
	defer s.states.mu.Unlock()
	parts := map[string]status.Service{}
	joined.servingIn = map[string]bool{}
	for _, site := range set.Sites {
		state := lo.FromPtr(s.states.byKey[site.Key])
		part := lo.FromPtr(state.status)
		part.Serving = part.Serving && state.unreached == nil
		if state.status != nil {
			parts[site.Key] = part
		} else if state.failure.Err == nil && state.overdue == nil {
			joined.incomplete = true
		}
		where := ""
		if !set.Several {
			joined.subject.Balancer = state.shown.id
		} else if site.Location != "" {
			where, joined.servingIn[site.Location] = site.Location, part.Serving && !part.Down
		}
		if state.overdue != nil {
			joined.Overdue.Add(problem.InLocation(*state.overdue, where))
		}
		joined.Unreached = joined.Unreached || state.unreached != nil
		joined.balancers = append(joined.balancers, state.shown)
	}
	all := status.Join(set, parts)
	joined.Ingress, joined.Serving, joined.Problems = all.Ingress, all.Serving, all.Problems
	joined.Stalled = len(parts) < len(set.Sites) && !all.Serving
	return joined, true
}

// statuses returns those of the Services that are served, paused or overdue, sorted by key.
func (s *Syncer) statuses() []serviceStatus {
	keys := sets.New[string]()
	s.states.forEach(func(key string, state *serviceState) {
		if state.shown.active || state.shown.paused || state.overdue != nil {
			keys.Insert(subjectOf(key).Key)
		}
	})
	return lo.FilterMap(sets.List(keys), func(key string, _ int) (serviceStatus, bool) { return s.statusOf(key) })
}

// publish writes a Service's conditions and logs its problems. It returns when to be called again, or zero.
// Only a reconcile may write the addresses, because it has saved the record first.
func (s *Syncer) publish(ctx context.Context, service *corev1.Service, withAddresses bool) (time.Time, error) {
	key := ownership.Key(service)
	unlock, err := s.states.lock(ctx, key)
	if err != nil {
		return time.Time{}, err
	}
	defer unlock()
	joined, found := s.statusOf(key)
	if !found || joined.incomplete || joined.subject.Service.UID != service.UID {
		return time.Time{}, nil
	}
	isServed := ownership.Serves(s.config, joined.subject.Service)
	if !isServed && !joined.Degraded() {
		s.journal.Problems(key, joined.subject, joined.Problems...)
		return time.Time{}, nil
	}
	if !isServed || !withAddresses {
		joined.Ingress = nil
	}
	return s.publisher.Publish(ctx, joined.subject, joined.State)
}

// updateStatuses publishes the Services of a result.
func (s *Syncer) updateStatuses(ctx context.Context, r result) (err error) {
	for i, m := range r.Members {
		_, finalized := r.Work.Finalize[m.BalancerKey()]
		switch found := r.Statuses[i].Problems; {
		case m.IsDormant(), finalized, knowsNothingNew(r.StageResult, found):
		case m.Service == nil:
			s.journal.Problems(m.BalancerKey(), r.subject(m), found...)
		default:
			again, failure := s.publish(ctx, m.Service, true)
			s.requeueAt(r.Key(), again)
			err = errors.Join(err, failure)
		}
	}
	return err
}

// knowsNothingNew reports whether a result says no more about a Service than its status does.
func knowsNothingNew(r *StageResult, found problem.Problems) bool {
	return r.Live.Phase == observe.Stale || r.Live.Phase == observe.Unknown && !found.HasWarning()
}
