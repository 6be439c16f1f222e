package syncer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/schedule"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// execute sends the steps in r.work.Start to Hetzner, and does not wait for
// their actions. This is the only place where a reconcile writes to Hetzner.
func (s *Syncer) execute(ctx context.Context, r *result) error {
	s.labelServers(r)
	if len(r.work.Start) == 0 || r.work.Start[0].LabelsServer() {
		s.gate.Withdraw(r.key())
		return nil
	}
	step := r.work.Start[0]
	request := admissionRequest(r, step)
	if !s.gate.Admit(request) {
		return nil // the gate queues the key when it is its turn
	}
	done := s.onStepDone(r, step)
	err := s.send(ctx, r, step, done)
	s.gate.Sent(request, err)
	switch kind := hetzner.KindOf(err); {
	case hetzner.IsBalancerLimit(err):
		return nil // it is not this step's fault, so the gate holds all creates
	case kind == hetzner.Refused, kind == hetzner.Outdated, kind == hetzner.Unanswered:
		if step.Creates() && kind != hetzner.Refused {
			s.states.expectCreate(r.key())
		}
		done(r.live.Balancer.ID, err)
		return nil
	}
	return err // an error that is not about this step makes the whole key back off
}

func (s *Syncer) send(ctx context.Context, r *result, step diff.Step, done func(balancerID int64, err error)) error {
	if step.Creates() {
		if err := s.verifyClaim(r); err != nil {
			return err
		}
	}
	if step.Creates() || slices.ContainsFunc(r.group.Members, func(m ownership.Member) bool { return m.Role == ownership.Leaving }) {
		if err := s.verifyCache(ctx, r.group); err != nil {
			return err
		}
	}
	if step.Gap != "" {
		s.reconciles.CountTrafficGap()
		for _, m := range r.group.Members {
			s.journal.Warn(r.subject(m), problem.Problem{Reason: problem.TrafficGap, Message: step.Gap, Remedy: "nothing to do: if the next step is refused, the old setting comes back"})
		}
	}
	plannedOn := r.group.Balancer
	if step.Related {
		plannedOn = nil
	}
	defer s.reportOutage(r.project)
	switch step.Change.(type) {
	case hetzner.UploadCertificate, hetzner.DeleteCertificate:
		return s.startCertificateWrite(ctx, r.project, plannedOn, step, done)
	}
	return r.project.Start(ctx, plannedOn, step.Change, done)
}

// labelServers asks for the server labels in r.work.Start, and cancels those that were asked for earlier.
func (s *Syncer) labelServers(r *result) {
	var requests []hetzner.LabelChange
	done := map[hetzner.LabelChange]func(int64, error){}
	for _, step := range r.work.Start {
		if target, adds := step.Target(); step.LabelsServer() {
			request := hetzner.LabelChange{Target: target, Carry: adds}
			requests, done[request] = append(requests, request), s.onStepDone(r, step)
		}
	}
	balancerID := r.live.Balancer.ID
	r.project.Label(r.key(), requests, func(request hetzner.LabelChange, err error) { done[request](balancerID, err) })
}

// onStepDone returns the function to call when a step ends, which can be long
// after the reconcile. It notes and logs the result, and queues the key again.
func (s *Syncer) onStepDone(r *result, step diff.Step) func(balancerID int64, err error) {
	writer, causedGap := r.group.Writer(), diff.Replaces(step.Change, r.live.Record.Undo)
	node := s.states.nodeOf(writer.Key, step)
	trigger := s.states.trigger(writer.Key, node)
	fields := append(stepFields(step, node), zap.String("trigger", trigger))
	target, _ := step.Target()
	removal, removesNode := r.wanted.Removals[target.Machine()]
	if removesNode = removesNode && step.Removes; removesNode {
		fields = append(fields, zap.String("reason", string(removal.Reason)))
	}
	return func(balancerID int64, err error) {
		// A target that another tool keeps adding is reported as reverted, not as flapping.
		if removesNode && err == nil && trigger != triggerDrift {
			s.states.countRemoval(writer.Key, target, removal.Reason)
		}
		s.states.addResult(writer.Key, schedule.Result{Step: step, Err: err, CausedGap: causedGap, At: time.Now()})
		subject := report.Subject{Key: writer.Key, Service: writer.Service, Balancer: balancerID}
		if err != nil {
			s.journal.Log(subject).Debug("change failed", append(fields, zap.Error(err))...)
		} else {
			s.journal.Log(subject).Info("changed", fields...)
		}
		if create, ok := step.Change.(hetzner.Create); ok && err == nil {
			s.journal.Milestone(subject, problem.BalancerCreated, fmt.Sprintf("created balancer %q", create.Balancer.Name))
		}
		if _, deletes := step.Change.(hetzner.Delete); deletes && err == nil {
			s.gate.BalancerDeleted()
		}
		s.enqueue(writer.Key, queue.Change)
	}
}

func stepFields(step diff.Step, node string) []zap.Field {
	d := step.Description
	fields := []zap.Field{zap.String("action", d.Action), zap.String("old", d.Old), zap.String("new", d.New)}
	if node != "" {
		fields = append(fields, zap.String("node", node))
	}
	return fields
}

// logDryRun logs the problems, and each step when it first appears in the plan.
func (s *Syncer) logDryRun(r *result) {
	for i, m := range r.group.Members {
		s.journal.Problems(m.Key, r.subject(m), r.statuses[i].Problems...)
	}
	for _, step := range s.states.newDryRunSteps(r.key(), slices.Concat(r.plan.Steps, r.plan.Waiting)) {
		if !r.spec.Paused {
			s.journal.Log(r.subject(r.group.Members[0])).Info("would change", stepFields(step, s.states.nodeOf(r.key(), step))...)
		}
	}
}
