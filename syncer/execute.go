package syncer

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/status"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// execute sends the steps in r.Work.Start to Hetzner, and does not wait for
// their actions. This is the only place where a reconcile writes to Hetzner.
func (s *Syncer) execute(ctx context.Context, r result) error {
	steps := r.Work.Start
	if len(steps) > 0 && steps[0].NeedsPutBack && !s.canPutAllBack() {
		s.labelServers(r, nil)
		return wait.ErrNoSpareRequests
	}
	request, inLine := ForSteps(r.StageResult, s.hetzner.Usage())
	if !inLine {
		s.gate.Withdraw(r.Key())
	} else if !s.gate.Admit(request) {
		s.labelServers(r, nil)
		return nil // the gate queues the key when it is its turn
	}
	var err error
	s.labelServers(r, steps)
	if len(steps) > 0 && !steps[0].LabelsServer() {
		err = s.send(ctx, r, steps[0])
	}
	if inLine {
		s.gate.Sent(request, err)
	}
	switch kind := hetzner.KindOf(err); {
	case hetzner.IsBalancerLimit(err):
		return nil // it is not this step's fault, so the gate holds all creates
	case kind == hetzner.Refused, kind == hetzner.Outdated, kind == hetzner.Unanswered:
		s.onStepDone(r, steps[0])(r.Live.Balancer.ID, err)
		return nil
	}
	return err // an error that is not about this step makes the whole key back off
}

// requestsForRemoval is the most that a removal and its put-back take.
const requestsForRemoval = 5

// canPutAllBack reports whether the quota covers the return of every Node that is out, or is about to be.
// A part that is removed to be replaced needs as much as one Node.
func (s *Syncer) canPutAllBack() bool {
	out := 0
	s.states.forEachBalancer(func(b *balancerState) { out += len(b.memory.TakenOut) })
	return s.hetzner.Usage().LeftForAny() >= max(out, 1)*requestsForRemoval
}

func (s *Syncer) send(ctx context.Context, r result, step diff.Step) error {
	if step.Creates() || r.Live.HasLeavingMember() {
		if err := s.Caches.Verify(ctx, r.Group); err != nil {
			return err
		}
	}
	if step.Urgent {
		ctx = hetzner.First(ctx)
	}
	ctx = hetzner.CheckBeforeWrite(ctx, func() error { return s.confirm(r, step) })
	defer s.reportOutage(r.project)
	base := r.Balancer
	if step.Related() {
		base = nil
	}
	if step.Part == hetzner.CertificatePart {
		// Several Services can plan the same upload. One sends it, and the others then see it in the listing.
		if err := s.certificateWrites.Acquire(ctx, 1); err != nil {
			return err
		}
		defer s.certificateWrites.Release(1)
		if err := s.fetch(ctx, hetzner.Needs{Certificates: hetzner.AnyTime}); err != nil {
			return err
		}
	}
	err := r.project.Start(ctx, base, step.Change, s.onStepDone(r, step))
	if step.Gap != "" && (err == nil || hetzner.KindOf(err) == hetzner.Unanswered) {
		s.announceGap(r, step)
	}
	return err
}

// confirm fails unless a fresh plan still begins with the step. The cluster may have changed while it waited for the quota.
func (s *Syncer) confirm(r result, step diff.Step) error {
	// The step has been paid for, so the quota must not hold it again.
	now := s.Caches.Decide(r.project.Snapshot(), r.Key(), time.Now(), s.remembered(r.Key(), r.Holds))
	if len(now.Plan.Steps) == 0 || now.Spec.Paused || !reflect.DeepEqual(now.Plan.Steps[0].Change, step.Change) {
		return hetzner.ErrSuperseded
	}
	return nil
}

// labelServers asks for the server labels among some steps, and cancels those that were asked for earlier.
func (s *Syncer) labelServers(r result, steps []diff.Step) {
	var requests []hetzner.LabelChange
	for _, step := range steps {
		if step.LabelsServer() {
			done := s.onStepDone(r, step)
			requests = append(requests, hetzner.LabelChange{
				Target: step.Target, Carry: step.Adds, Done: func(err error) { done(r.Live.Balancer.ID, err) },
			})
		}
	}
	r.project.Label(r.Key(), requests)
}

func (s *Syncer) announceGap(r result, step diff.Step) {
	s.Monitor.trafficGaps.Inc()
	gap := problem.TrafficGap.Warning(
		step.Gap,
		"nothing to do: if the next step is refused, the old setting comes back",
	)
	for _, m := range r.Members {
		s.journal.Warn(r.subject(m), gap)
	}
}

// onStepDone returns the function to call when a step ends, which can be long
// after the reconcile. It stores and logs the result, and queues the key again.
func (s *Syncer) onStepDone(r result, step diff.Step) func(balancerID int64, err error) {
	writer, ended, machine := r.Writer(), r.ResultOf(step), step.Target.Machine()
	fields := append(stepFields(r, step), zap.String("trigger", s.triggerOf(r, r.Memory.NodeOf[machine])))
	if removal, removesNode := r.Wanted.Removals[machine]; removesNode && step.Removes {
		fields = append(fields, zap.String("reason", string(removal.Reason)))
	}
	name, subject := r.Wanted.Balancer.Name, r.subject(writer)
	return func(balancerID int64, err error) {
		ended.Err, ended.At = err, time.Now()
		s.states.with(writer.BalancerKey(), func(state *serviceState) { state.balancer.ended = append(state.balancer.ended, ended) })
		defer s.enqueue(writer.BalancerKey(), queue.Change)
		subject.Balancer = balancerID
		if err != nil {
			s.journal.Log(subject).Debug("change failed", append(fields, zap.Error(err))...)
			return
		}
		s.journal.Log(subject).Info("changed", fields...)
		if r.Memory.Reached {
			s.announceRevert(r, step)
		}
		if step.Creates() {
			s.journal.Milestone(subject, problem.BalancerCreated, fmt.Sprintf("created balancer %q", name))
		} else if step.Deletes() {
			s.gate.BalancerDeleted()
		}
		if step.Deletes() && writer.Retired {
			s.journal.Milestone(subject, problem.BalancerReleased, fmt.Sprintf("deleted the retired balancer %q", name))
		}
	}
}

func stepFields(r result, step diff.Step) []zap.Field {
	d := step.Description
	fields := []zap.Field{zap.String("action", d.Action), zap.String("old", d.Old), zap.String("new", d.New)}
	if node := r.Memory.NodeOf[step.Target.Machine()]; node != "" {
		fields = append(fields, zap.String("node", node))
	}
	return fields
}

// logDryRun logs the problems, and each step when it first appears in the plan.
func (s *Syncer) logDryRun(r result) {
	for i, m := range r.Members {
		s.journal.Problems(m.BalancerKey(), r.subject(m), r.Statuses[i].Problems...)
	}
	for _, step := range slices.Concat(r.Plan.Steps, r.Plan.Waiting) {
		if !r.Spec.Paused && !r.Live.Memory.Planned.Has(step.Key) {
			s.journal.Log(r.subject(r.Members[0])).Info("would change", stepFields(r, step)...)
		}
	}
}

// announceRevert tells the Services concerned that a step has undone somebody else's change.
func (s *Syncer) announceRevert(r result, step diff.Step) {
	revert, isNamed := status.Reverted(step, r.Live.Balancer)
	for _, service := range r.Spec.Active {
		if _, hasPort := r.Wanted.Listeners[service.Key].On(revert.Port); isNamed && (revert.Port == 0 || hasPort) {
			s.journal.Warn(r.subject(service.Member), revert.Problem)
		}
	}
}
