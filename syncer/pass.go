package syncer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// pass brings one Service's balancer a step closer to what it should be.
func (s *Syncer) pass(ctx context.Context, key string, priority queue.Priority) error {
	d, err := s.decide(ctx, key, false)
	switch {
	case err != nil:
		return err
	case d == nil:
		s.forget(key)
		return nil
	case d.key != key:
		// A balancer has one writer: the key of the oldest Service on it.
		s.enqueue(d.key, priority, s.memory.handOver(key))
		return nil
	}
	s.memory.remember(d)
	if s.config.DryRun {
		s.rehearse(d)
		return nil
	}
	if err := s.claim(ctx, d); err != nil {
		return err
	}
	defer s.wakeLater(d)
	return errors.Join(s.publish(ctx, d), s.apply(ctx, d), s.release(ctx, d))
}

// publish tells each Service how it stands.
func (s *Syncer) publish(ctx context.Context, d *decision) (err error) {
	for _, m := range d.Members {
		state := report.State{Ingress: m.Ingress, Serving: m.Serving, Problems: slices.Concat(m.Problems, d.setbacks)}
		switch {
		case m.Role == ownership.Dormant || m.Role == ownership.Leaving && d.isDone():
		case m.Service == nil || m.Role == ownership.Leaving && !state.Degraded():
			s.journal.Problems(m.Key, d.about(m), state.Problems...)
		case d.Have.Stale || d.Undecided && !state.Degraded(): // nothing is known that the status does not say
		default:
			again, failure := s.publisher.Publish(ctx, d.about(m), state)
			d.WakeAt(again)
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (s *Syncer) wakeLater(d *decision) {
	if !d.Wake.IsZero() {
		s.queue.AddAfter(d.key, queue.Change, time.Until(d.Wake))
	}
}

func (s *Syncer) forget(key string) {
	s.memory.forget(key)
	s.publisher.Forget(key)
}
