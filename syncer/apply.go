package syncer

import (
	"context"
	"fmt"
	"slices"

	"go.uber.org/zap"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/plan"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// apply starts the plan's first step. Its end queues the key again.
func (s *Syncer) apply(ctx context.Context, d *decision) error {
	step, ok := d.next()
	if s.label(d); !ok || isLabelling(step) {
		return nil
	}
	_, creates := step.Change.(hetzner.Create)
	if creates || slices.ContainsFunc(d.Members, func(m *desired.Member) bool { return m.Role == ownership.Leaving }) {
		if err := s.confirm(ctx, d); err != nil {
			return err
		}
	}
	if step.Gap != "" {
		for _, m := range d.Members {
			s.journal.Warn(d.about(m), problem.Problem{Reason: problem.TrafficGap, Message: step.Gap, Remedy: "nothing to do: if the next step is refused, the old setting comes back"})
		}
	}
	base, finish := d.group.Balancer, s.finisher(d)
	if step.Beside {
		base = nil
	}
	err := d.project.Start(ctx, base, step.Change, func(id int64, err error) { finish(step, id, err) })
	s.noteOutage(d.project)
	switch kind := hetzner.KindOf(err); kind {
	case hetzner.Refused, hetzner.Outdated, hetzner.Unanswered:
		if creates && kind != hetzner.Refused {
			s.memory.doubtCreation(d.key)
		}
		finish(step, d.Have.ID, err)
		return nil
	default:
		return err // it says nothing about this step, so the queue backs the whole key off
	}
}

func isLabelling(step plan.Step) bool {
	target, _ := step.Target()
	return target.Via != ""
}

// label asks for the server labels at the head of the plan, all at once, and
// withdraws those asked for earlier. Additions and removals do not mix: one may
// be the condition of the other.
func (s *Syncer) label(d *decision) {
	steps := map[hetzner.LabelWish]plan.Step{}
	var wishes []hetzner.LabelWish
	if _, ok := d.next(); ok {
		for _, step := range d.plan.Steps {
			target, adds := step.Target()
			if target.Via == "" || len(wishes) > 0 && wishes[0].Carry != adds {
				break
			}
			wish := hetzner.LabelWish{Target: target, Carry: adds}
			wishes, steps[wish] = append(wishes, wish), step
		}
	}
	finish := s.finisher(d)
	d.project.Label(d.key, wishes, func(wish hetzner.LabelWish, err error) { finish(steps[wish], d.Have.ID, err) })
}

// finisher returns what to do when a step of d has ended, perhaps long after the pass.
func (s *Syncer) finisher(d *decision) func(step plan.Step, balancer int64, err error) {
	key, service, undo := d.key, d.group.Writer().Service, d.recordedUndo()
	trigger := s.memory.trigger(key)
	return func(step plan.Step, balancer int64, err error) {
		about := report.Subject{Key: key, Service: service, Balancer: balancer}
		fields := append(s.describe(key, step), zap.String("trigger", trigger))
		s.memory.noteAttempt(key, step, err, undo.For == step.ID())
		if err != nil {
			s.journal.Log(about).Debug("change failed", append(fields, zap.Error(err))...)
		} else {
			s.journal.Log(about).Info("changed", fields...)
		}
		if create, ok := step.Change.(hetzner.Create); ok && err == nil {
			s.journal.Milestone(about, problem.BalancerCreated, fmt.Sprintf("created balancer %q", create.Balancer.Name))
		}
		s.enqueue(key, queue.Change, "")
	}
}

func (s *Syncer) describe(key string, step plan.Step) []zap.Field {
	fields := []zap.Field{zap.String("action", step.Action), zap.String("old", step.Old), zap.String("new", step.New)}
	if node := s.memory.nodeBehind(key, step); node != "" {
		fields = append(fields, zap.String("node", node))
	}
	return fields
}

// rehearse is the dry run: it logs the plan whenever that has changed.
func (s *Syncer) rehearse(d *decision) {
	for _, m := range d.Members {
		s.journal.Problems(m.Key, d.about(m), m.Problems...)
	}
	for _, step := range s.memory.notYetRehearsed(d) {
		s.journal.Log(d.about(d.Members[0])).Info("would change", s.describe(d.key, step)...)
	}
}
