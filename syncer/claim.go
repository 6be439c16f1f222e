package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// claim writes records and finalizers, ahead of the change that they account for.
func (s *Syncer) claim(ctx context.Context, d *decision) error {
	if !d.settled() || d.Paused || d.group.Refusal != nil || d.Fate == desired.Wait && len(d.plan.Steps) == 0 {
		return nil
	}
	if d.Have.ID != 0 && slices.ContainsFunc(d.Members, func(m *desired.Member) bool { return m.Role == ownership.Active && m.Record.AwaitsCreation() }) {
		// Once it is recorded, a new balancer outlives a Service that has vanished.
		if err := s.confirm(ctx, d); err != nil {
			return err
		}
	}
	records, undo := map[string]*record.Record{}, d.undo()
	for _, m := range d.Members {
		if m.Role != ownership.Leaving || !d.isDone() {
			m.Next.Balancer.Undo = undo
			records[m.Key] = &m.Next
		}
	}
	if err := s.records.Put(ctx, records); err != nil {
		return err
	}
	for _, m := range d.Members {
		if m.Role != ownership.Active {
			continue
		}
		if id := d.Have.ID; id != m.Record.Balancer.ID && id != 0 && (m.TakenOver || !m.Recorded()) {
			s.journal.Milestone(d.about(m), problem.BalancerTakenOver, fmt.Sprintf("the Service now uses the existing balancer %q, which counts as %s", d.Have.Name, d.group.Origin))
		}
		if finalizer := ownership.Finalizer(m.Service); !slices.Contains(m.Service.Finalizers, finalizer) {
			written, err := s.services.SetFinalizers(ctx, m.Service, append(slices.Clone(m.Service.Finalizers), finalizer))
			if err != nil {
				return err
			}
			m.Service = written
		}
	}
	return nil
}

// release lets go of the Services that have nothing left at Hetzner.
func (s *Syncer) release(ctx context.Context, d *decision) error {
	for _, m := range d.Members {
		if m.Role != ownership.Leaving || !d.isDone() {
			continue
		}
		if m.Service != nil {
			// Unless it was shut out, the address is Kubernetes' or another controller's to clear.
			if err := letGo(ctx, s.services, m.Service, m.Record.Class, m.ShutOut); err != nil {
				return err
			}
		}
		if err := s.records.Put(ctx, map[string]*record.Record{m.Key: m.Final}); err != nil {
			return err
		}
		if m.Record.Left.IsZero() {
			s.journal.Milestone(d.about(m), problem.BalancerReleased, m.OnDelete)
			s.publisher.Forget(m.Key)
		}
		if m.Final == nil || m.Record.Left.IsZero() {
			// The key may stand for a new Service by now, and the others need a new writer.
			for _, other := range d.Members {
				s.enqueue(other.Key, queue.Change, "")
			}
		}
	}
	return nil
}

// confirm reads the Services past the cache before a step that cannot be taken back.
func (s *Syncer) confirm(ctx context.Context, d *decision) error {
	for _, m := range d.Members {
		live, err := s.services.Live(ctx, m.Key)
		if err != nil {
			return err
		}
		if !isAsCached(live, m) {
			return errCacheLags
		}
	}
	return nil
}

var errCacheLags = errors.New("the cache is behind the API server")

func isAsCached(live *corev1.Service, m *desired.Member) bool {
	if m.Service == nil {
		return live == nil || live.UID != m.Record.UID
	}
	if live == nil {
		return m.Role == ownership.Leaving
	}
	return live.UID == m.Service.UID && (live.ResourceVersion == m.Service.ResourceVersion || asksTheSame(m.Service, live))
}
