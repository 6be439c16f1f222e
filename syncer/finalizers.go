package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/progress"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// saveRecords stores r.work.Records in the ConfigMap.
func (s *Syncer) saveRecords(ctx context.Context, r *result) error {
	if r.work.Records == nil {
		return nil
	}
	awaitsCreation := func(m ownership.Member) bool { return m.Role == ownership.Active && m.Record.AwaitsCreation() }
	if r.live.Exists() && slices.ContainsFunc(r.group.Members, awaitsCreation) {
		// Once a record names the new balancer, it is kept even if its Service has vanished. So check that first.
		if err := s.verifyCache(ctx, r.group); err != nil {
			return err
		}
	}
	if err := s.putClaim(ctx, r); err != nil {
		return err
	}
	s.states.with(r.key(), func(state *serviceState) { state.balancer.unrecorded = nil })
	for _, m := range r.group.Members {
		if m.Role == ownership.Active && r.live.Exists() && r.live.Balancer.ID != m.Record.Balancer.ID && (m.TakenOver || !m.Recorded()) {
			s.journal.Milestone(r.subject(m), problem.BalancerTakenOver, fmt.Sprintf("the Service now uses the existing balancer %q, which counts as %s", r.live.Balancer.Name, r.group.Origin))
		}
	}
	return nil
}

func (s *Syncer) putRecords(ctx context.Context, records map[string]*record.Record) error {
	before := s.records.Changes()
	err := s.records.Put(ctx, records)
	if s.records.Changes() != before {
		for key := range records {
			s.index.markChanged(key)
		}
	}
	if err != nil {
		return fmt.Errorf("%w: %w", progress.ErrRecords, err)
	}
	return nil
}

// continueWithSafeSteps keeps a live balancer in step although a record or a finalizer
// cannot be written. It returns that failure too, so that the write is tried again.
func (s *Syncer) continueWithSafeSteps(ctx context.Context, failed *result, cause error) error {
	if !failed.live.Exists() || apierrors.IsConflict(cause) || errors.Is(cause, progress.ErrCacheLags) {
		return cause
	}
	r, err := s.evaluate(ctx, failed.key(), forUnrecorded)
	if err != nil || r.live == nil {
		return cause
	}
	s.states.rememberResult(r)
	if r.live.Phase.Managed() {
		s.states.with(r.key(), func(state *serviceState) { state.balancer.unrecorded = r.wanted.Owned.Targets })
	}
	var services []*corev1.Service
	for _, m := range r.group.Members {
		services = append(services, m.Service)
	}
	_, statusErr := s.updateStatuses(ctx, r, services)
	if err := errors.Join(statusErr, s.execute(ctx, r), s.finalize(ctx, r)); err != nil {
		s.journal.Log(r.subject(r.group.Writer())).Debug("pass failed", zap.Error(err))
		if errors.Is(err, hetzner.ErrSuperseded) {
			s.enqueue(r.key(), queue.Change)
		}
	}
	s.requeueAt(r.key(), r.work.RequeueAt)
	return cause
}

// ensureFinalizers adds our finalizer to each active Service whose record was
// just saved. It returns the members' Services as they are afterwards.
func (s *Syncer) ensureFinalizers(ctx context.Context, r *result) (services []*corev1.Service, err error) {
	for _, m := range r.group.Members {
		service := m.Service
		if m.Role == ownership.Active && r.work.Records[m.Key] != nil && !slices.Contains(service.Finalizers, ownership.Finalizer(service)) {
			if service, err = s.services.SetFinalizers(ctx, service, append(slices.Clone(service.Finalizers), ownership.Finalizer(service))); err != nil {
				return nil, err
			}
		}
		services = append(services, service)
	}
	return services, nil
}

// finalize removes the finalizer of each Service in r.work.Finalize, so that Kubernetes
// can complete its deletion. The record goes next, unless certificates are still to be deleted.
func (s *Syncer) finalize(ctx context.Context, r *result) error {
	for i, m := range r.group.Members {
		finalRecord, done := r.work.Finalize[m.Key]
		if !done {
			continue
		}
		if m.Service != nil {
			// We clear the addresses only of a Service that lost access to a shared balancer.
			// In all other cases Kubernetes or the next controller does.
			if err := removeFinalizers(ctx, s.services, m.Service, m.Record.Class, m.ShutOut); err != nil {
				return err
			}
		}
		if err := s.putRecords(ctx, map[string]*record.Record{m.Key: finalRecord}); err != nil {
			return err
		}
		justLeft := m.Record.Left.IsZero()
		if justLeft {
			s.journal.Milestone(r.subject(m), problem.BalancerReleased, r.statuses[i].OnDelete)
			s.states.publisher(m.Key).Forget(m.Key)
		}
		if justLeft || finalRecord == nil {
			// A new Service may have this key by now, and the other members may need a new writer.
			for _, other := range r.group.Members {
				s.enqueue(other.Key, queue.Change)
			}
		}
	}
	return nil
}

// removeFinalizers removes our conditions and then our finalizers from a Service.
func removeFinalizers(ctx context.Context, services *kube.Services, service *corev1.Service, recordedClass string, clearAddresses bool) (err error) {
	cleaned := report.WithoutConditions(service.Status)
	if clearAddresses {
		cleaned.LoadBalancer.Ingress = nil
	}
	if !equality.Semantic.DeepEqual(cleaned, service.Status) {
		service, err = services.SetStatus(ctx, service, cleaned)
	}
	if err == nil {
		if kept := ownership.WithoutFinalizers(service, recordedClass); len(kept) != len(service.Finalizers) {
			_, err = services.SetFinalizers(ctx, service, kept)
		}
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
