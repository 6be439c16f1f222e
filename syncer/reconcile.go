package syncer

import (
	"context"
	"errors"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/model"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/policy"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/schedule"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/spec"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/status"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// reconcile brings the balancer of one Service one step closer to what it should
// be. A worker calls it for each key that events.go queues. A step is one write to
// Hetzner. reconcile does not wait for its action: when that ends, the key is queued again.
func (s *Syncer) reconcile(ctx context.Context, key string, priority queue.Priority) error {
	s.warnAboutIgnoredAnnotations(key)
	r, err := s.evaluate(ctx, key, forReconcile) // finds the key's group and calls runStages, below
	switch {
	case err != nil:
		return err
	case len(r.group.Members) == 0: // the Service is not ours, or it is gone and cleaned up
		s.states.remove(key)
		return nil
	case r.key() != key: // Services that share a balancer are reconciled together, under one key
		s.states.moveLogTriggers(key, r.key())
		s.enqueue(r.key(), priority)
		return nil
	}
	s.states.rememberResult(r)
	s.states.noteWaitReason(r, s.config.DryRun)
	if s.config.DryRun {
		s.logDryRun(r)
		return nil
	}

	// Records list what we own at Hetzner. They and the finalizers are saved before any change.
	if err := s.saveRecords(ctx, r); err != nil {
		return s.continueWithSafeSteps(ctx, r, err)
	}
	services, err := s.ensureFinalizers(ctx, r)
	if err != nil {
		return s.continueWithSafeSteps(ctx, r, err)
	}
	statusRetryAt, statusErr := s.updateStatuses(ctx, r, services)
	executeErr := s.execute(ctx, r)
	finalizeErr := s.finalize(ctx, r) // a deleted Service is finalized in a later reconcile, when the plan is empty
	if err := errors.Join(statusErr, executeErr, finalizeErr); err != nil {
		return err // the queue's backoff decides when to try again
	}
	s.requeueAt(key, timing.Earliest(r.work.RequeueAt, statusRetryAt))
	return nil
}

// runStages decides everything for one group of Services, and sends no request.
// Each stage takes the results of earlier ones and does not modify them. Only
// live.Catalog changes: it notes the lookups for which evaluate has to read Hetzner.
func runStages(in stageInput) *result {
	live := observe.Build(in.observe)
	allowed := policy.Apply(spec.Build(live), live, live.Config.Tenants)
	wanted := model.Build(allowed, live, in.explain)
	records := model.BuildRecords(allowed, live, wanted)
	plan := diff.Build(live.Balancer, wanted, diff.History{
		Undo: live.Record.Undo, NewTargets: live.Record.NewTargets, ToRollBack: in.healthWait.ToRollBack, Skip: in.holds.SkipFunc(live, in.attempts),
	})
	work := schedule.Build(schedule.Input{
		Spec: allowed, Live: live, Wanted: wanted, Records: records, Plan: plan, Attempts: in.attempts, Holds: in.holds, HealthWait: in.healthWait, LeaderSince: in.leaderSince,
	})
	statuses := status.Build(status.Input{
		Spec: allowed, Live: live, Wanted: wanted, Plan: plan, Attempts: in.attempts, HealthWait: work.HealthWait, StoresRecords: work.Records != nil || in.explain,
	})
	return &result{group: live.Group, live: live, spec: allowed, wanted: wanted, plan: plan, work: work, attempts: in.attempts, statuses: statuses}
}

// result holds what each stage returned.
type result struct {
	// group is which Services share which balancer. If it is empty, or is reconciled under another key, no other stage has run.
	group ownership.Group
	// live is what exists: the balancer and its phase, the Nodes and the pods.
	live *observe.State
	// spec is what the Services ask for, as far as the policy allows it.
	spec *spec.Spec
	// wanted is what the balancer should look like.
	wanted *model.Wanted
	// plan lists all steps from live to wanted.
	plan diff.Plan
	// work lists the writes that happen now.
	work schedule.Work
	// statuses are in the order of the group's members.
	statuses []status.Service

	// attempts are the results of earlier steps, as the stages saw them.
	attempts schedule.Attempts
	// project is the Hetzner project that live was read from. It changes with the token.
	project *hetzner.Project
}

// key returns the queue key under which the group is reconciled.
func (r *result) key() string { return r.group.Writer().Key }

// subject returns what a log line or an Event about a member refers to.
func (r *result) subject(m ownership.Member) report.Subject {
	return report.Subject{Key: m.Key, Service: m.Service, Balancer: r.live.Balancer.ID}
}
