package syncer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/samber/lo"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// The life of a Service, over several reconciles:
//   - Created: once a listing that is newer than the Service shows no balancer, the record is saved, the finalizer
//     is added, and one create is sent with the listeners and targets.
//   - The action ends: the balancer is read, its ID is saved, and the addresses and conditions are written.
//   - A Node is excluded: the guard keeps the removal in Plan.Waiting until a fresh read shows another healthy target.
//   - Deleted: desired/deletion.go chooses to delete the balancer, retain it, or remove only our parts. When the plan
//     is empty, finalize removes the finalizer, and the record once no certificate is left to delete.

// result is what the stages have decided, and the Hetzner project that it is for. That changes with the token.
type result struct {
	*StageResult
	project *hetzner.Project
}

// reconcile brings the balancer of one Service one step closer to what it should
// be. A worker calls it for each key that events.go queues. A step is one write to
// Hetzner. reconcile does not wait for its action: when that ends, the key is queued again.
func (s *Syncer) reconcile(ctx context.Context, key string, priority queue.Priority) error {
	if _, name := record.SplitKey(key); name == "" {
		s.warnAboutIgnoredAnnotations(key)
		defer s.enqueueUnrecorded(key)
	}
	remembered := func(in *StageInput) bool { // each read can show that the quota is low
		return s.remembered(key, diff.Holds{QuotaLow: s.hetzner.Usage().Low})(in)
	}
	r, err := s.evaluate(ctx, key, remembered)
	switch {
	case err != nil:
		unread := s.Caches.Decide(r.project.Snapshot(), key, time.Now(), remembered)
		if s.states.noteUnreached(unread) {
			// The key's backoff must not keep the Service down.
			s.queue.AddAfter(key, queue.Change, wait.QuickBackoff.Max)
		}
		return s.planAgainIfSuperseded(key, err)
	case len(r.Members) == 0: // the Service is not ours, or it is gone and cleaned up
		s.forget(key)
		return nil
	case r.Key() != key: // Services that share a balancer are reconciled together, under one key
		s.enqueue(r.Key(), priority)
		return nil
	}
	s.states.store(r.StageResult)
	if s.config.DryRun {
		s.logDryRun(r)
		return nil
	}

	r, err = s.write(ctx, r)
	waits := r.Memory.Waits
	if err != nil { // the queue's backoff alone could be too late for the others
		waits = lo.Reject(waits, func(w wait.Wait, _ int) bool { return w.Reason.Routine })
	}
	s.requeueAt(key, waits.RequeueAt(r.Live.Now))
	return err
}

// write makes the writes of a result, and returns the result that it has followed.
func (s *Syncer) write(ctx context.Context, r result) (result, error) {
	// Records list what we own at Hetzner. They and the finalizers are saved before any change.
	saveErr := s.save(ctx, r)
	if saveErr != nil {
		if !r.Live.Exists() || apierrors.IsConflict(saveErr) || errors.Is(saveErr, wait.ErrCacheLags) {
			return r, saveErr
		}
		// Keep a live balancer in step, with the steps that need no record.
		safe, err := s.evaluate(ctx, r.Key(), s.remembered(r.Key(), diff.Holds{QuotaLow: r.Holds.QuotaLow, Unrecorded: true}))
		if err != nil || safe.Live == nil {
			return r, saveErr
		}
		r = safe
		s.states.store(r.StageResult)
	}
	statusErr := s.updateStatuses(ctx, r)
	executeErr := s.planAgainIfSuperseded(r.Key(), s.execute(ctx, r))
	finalizeErr := s.finalize(ctx, r) // a deleted Service is finalized in a later reconcile, when the plan is empty
	return r, cmp.Or(saveErr, errors.Join(statusErr, executeErr, finalizeErr))
}

// maxRounds limits how often the stages run for one result. Each read can show that one more is needed.
const maxRounds = 12

// evaluate runs the stages on what is known. If they needed something newer, it reads that and runs them again.
// input adds what the caller remembers, and reports whether the stages are to run.
func (s *Syncer) evaluate(ctx context.Context, key string, input func(*StageInput) bool) (result, error) {
	r, now := result{project: s.hetzner.Project()}, time.Now()
	for range maxRounds {
		known := r.project.Snapshot()
		r.StageResult = s.Caches.Decide(known, key, now, input)
		if len(r.Members) == 0 && !known.Balancers.At.IsZero() {
			return r, nil
		}
		err := s.fetchNeeds(ctx, r, &known)
		if err != nil || !r.project.Snapshot().DiffersFrom(&known, r.Needs.Needs) && len(r.Needs.Secrets) == 0 {
			return r, err
		}
		s.readSecrets(ctx, r.Needs.Secrets, now)
	}
	return r, errors.New("the balancer or its listings changed at every read, so this reconcile made no plan")
}

// Preview decides about a key as a reconcile would, and writes nothing. It is for a Syncer that does not run.
// edit adds to the input of the stages.
func (s *Syncer) Preview(ctx context.Context, key string, edit func(*StageInput)) (*StageResult, error) {
	r, err := s.evaluate(ctx, key, func(in *StageInput) bool { edit(in); return true })
	return r.StageResult, err
}

// fetchNeeds reads what a result needs from Hetzner, when it is the turn of its namespace.
func (s *Syncer) fetchNeeds(ctx context.Context, r result, known *hetzner.Snapshot) error {
	defer s.reportOutage(r.project)
	if r.PutsBack() {
		ctx = hetzner.First(ctx)
	} else if request, limited := ForLookup(r.StageResult, known, s.config.Tenants); limited && s.running.Load() {
		if !s.gate.Admit(request) {
			return wait.ErrWaitsForTurn
		}
		defer s.gate.Sent(request, nil)
	}
	return r.project.Fetch(ctx, r.Needs.Needs)
}

// remembered gives the stages what the runtime knows. They run only for the key under which the group is reconciled.
func (s *Syncer) remembered(key string, holds diff.Holds) func(*StageInput) bool {
	return func(in *StageInput) bool {
		s.states.load(in)
		in.Firewall, in.LeaderSince, in.Holds = *s.firewall.shared.Load(), s.leaderSince, holds
		return in.Writer().BalancerKey() == key
	}
}

// planAgainIfSuperseded treats a newer read as no failure.
func (s *Syncer) planAgainIfSuperseded(key string, err error) error {
	if errors.Is(err, hetzner.ErrSuperseded) {
		s.enqueue(key, queue.Change)
		return nil
	}
	return err
}

// requeueAt does nothing for a zero time.
func (s *Syncer) requeueAt(key string, at time.Time) {
	if !at.IsZero() {
		s.queue.AddAfter(key, queue.Change, time.Until(at))
	}
}

// subject returns what a log line or an Event about a member refers to.
func (r result) subject(m ownership.Member) report.Subject {
	return report.Subject{Key: m.Key, Service: m.Service, Balancer: r.Live.Balancer.ID, Location: m.ShownLocation()}
}
