package syncer

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// save stores r.Work.Records, and then adds our finalizer to each active Service.
func (s *Syncer) save(ctx context.Context, r result) (err error) {
	if r.Work.Records == nil {
		return nil
	}
	awaitsCreation := func(m ownership.Member) bool { return m.IsActive() && m.Record.AwaitsCreation() }
	if r.Live.Exists() && slices.ContainsFunc(r.Members, awaitsCreation) {
		// Once a record names the new balancer, it is kept even if its Service has vanished. So check that first.
		if err := s.Caches.Verify(ctx, r.Group); err != nil {
			return err
		}
	}
	before := s.Caches.Records.All()[r.Key()]
	if err := s.putClaim(ctx, r); err != nil {
		return err
	}
	after := s.Caches.Records.All()[r.Key()]
	if r.Writer().UsesLocations() && (after.Balancer.ID != before.Balancer.ID || after.Retired != before.Retired) {
		s.enqueueService(r.Writer().Key, triggerService) // their roles depend on these fields
	}
	for i, m := range r.Members {
		if !m.IsActive() {
			continue
		}
		if b := &r.Live.Balancer; r.Live.Exists() && b.ID != m.Record.Balancer.ID && (m.TakenOver || !m.Recorded()) {
			detail := fmt.Sprintf("the Service now uses the existing balancer %q; if the Service is deleted, %s",
				b.Name, r.Statuses[i].OnDelete)
			s.journal.Milestone(r.subject(m), problem.BalancerTakenOver, detail)
		}
		finalizer := ownership.Finalizer(m.Service)
		if !slices.Contains(m.Service.Finalizers, finalizer) && err == nil {
			_, err = s.Caches.Services.SetFinalizers(ctx, m.Service,
				append(slices.Clone(m.Service.Finalizers), finalizer))
		}
	}
	return err
}

// putClaim stores a group's records. A tenant's new claims are checked and stored
// one at a time. Otherwise two Services that are decided together would not see
// each other's record, and both could get the namespace's last balancer.
func (s *Syncer) putClaim(ctx context.Context, r result) error {
	writer, namespace := r.Writer(), r.Owner()
	isNew := writer.IsActive() && writer.Record.Since.IsZero() && r.Refusal == nil
	if !isNew || !s.config.Tenants.IsTenant(namespace) {
		return s.Caches.PutRecords(ctx, r.Work.Records)
	}
	unlock, err := s.states.lock(ctx, namespace)
	if err != nil {
		return err
	}
	defer unlock()
	// A record may have been stored although its write seemed to fail.
	if err := s.Caches.Records.Load(ctx); err != nil {
		return fmt.Errorf("%w: %w", wait.ErrRecords, err)
	}
	if s.Caches.Decide(r.project.Snapshot(), r.Key(), time.Now(), func(*StageInput) bool { return false }).Refusal != nil {
		return wait.ErrCacheLags // the tenant may no longer have the balancer
	}
	return s.Caches.PutRecords(ctx, r.Work.Records)
}

// finalize removes the finalizer of each Service in r.Work.Finalize, so that Kubernetes
// can complete its deletion. The record goes next, unless certificates are still to be deleted.
func (s *Syncer) finalize(ctx context.Context, r result) error {
	for i, m := range r.Members {
		finalRecord, done := r.Work.Finalize[m.BalancerKey()]
		if !done {
			continue
		}
		if err := s.leave(ctx, m, finalRecord, r.Live.IsCopy); err != nil {
			return err
		}
		justLeft := m.Record.Left.IsZero()
		if justLeft && (!m.Retired || r.Live.Exists()) {
			s.journal.Milestone(r.subject(m), problem.BalancerReleased, r.Statuses[i].OnDelete)
		}
		if (justLeft || finalRecord == nil) && m.Recorded() {
			// A new Service may have this key by now, and the other members may need a new writer.
			// Without a record, the Service's event does this.
			s.enqueue(m.BalancerKey(), queue.Change)
			for _, other := range r.Members {
				s.enqueueService(other.Key, triggerService)
			}
		}
	}
	return nil
}

// leave releases the Service if this was its last balancer, and stores the record that the member leaves behind.
func (s *Syncer) leave(ctx context.Context, m ownership.Member, finalRecord *record.Record, isCopy bool) error {
	unlock, err := s.states.lock(ctx, m.Key)
	if err != nil {
		return err
	}
	defer unlock()
	// In a restored copy the balancers stay with their labels, so only the records count.
	isOther := func(site ownership.Site) bool {
		_, recorded := s.Caches.Records.All()[site.Key]
		return site.Key != m.BalancerKey() && (recorded || !isCopy)
	}
	if m.Service != nil && !m.Retired && !slices.ContainsFunc(s.balancersOf(m.Key).All(), isOther) {
		s.publisher.Forget(m.Key)
		// We clear the addresses only of a Service that lost access to a shared balancer.
		// In all other cases Kubernetes or the next controller does.
		if err := ReleaseService(ctx, s.Caches.Services, m.Service, m.Record.Class, m.ShutOut); err != nil {
			return err
		}
	}
	return s.Caches.PutRecords(ctx, map[string]*record.Record{m.BalancerKey(): finalRecord})
}

// ReleaseService removes our conditions and then our finalizers from a Service.
func ReleaseService(
	ctx context.Context, services *kube.Services, service *corev1.Service, recordedClass string, clearAddresses bool,
) (err error) {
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
