package syncer

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// updateStatuses writes each Service's addresses and conditions, and logs its
// problems. It returns when a status has to be looked at again, or zero.
func (s *Syncer) updateStatuses(ctx context.Context, r *result, services []*corev1.Service) (retryAt time.Time, err error) {
	for i, m := range r.group.Members {
		m.Service = services[i]
		state := report.State{Ingress: r.statuses[i].Ingress, Serving: r.statuses[i].Serving, Problems: r.statuses[i].Problems}
		_, finalized := r.work.Finalize[m.Key]
		switch {
		case m.Role == ownership.Dormant || finalized:
		case m.Service == nil || m.Role == ownership.Leaving && !state.Degraded():
			s.journal.Problems(m.Key, r.subject(m), state.Problems...)
		case r.live.Phase == observe.Stale || r.live.Phase == observe.Unknown && !state.Degraded(): // we know no more than the status says
		default:
			s.states.with(m.Key, func(known *serviceState) { state.Overdue = known.overdue })
			at, failure := s.states.publisher(m.Key).Publish(ctx, r.subject(m), state)
			retryAt, err = timing.Earliest(retryAt, at), errors.Join(err, failure)
		}
	}
	return retryAt, err
}
