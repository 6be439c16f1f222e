package syncer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/plan"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

const (
	// freshFor is how old a read may be for a step that overwrites or destroys.
	freshFor = 2 * time.Second
	// mostRounds bounds how often one answer may lead to the next question.
	mostRounds = 12
)

// decision is everything that a pass has worked out for one group.
type decision struct {
	// key is that of the group's writer. If it is not the one asked for, nothing else is set.
	key     string
	group   ownership.Group
	project *hetzner.Project
	*desired.Result
	plan plan.Plan
	// setbacks tell of the steps that Hetzner refuses or somebody undoes.
	setbacks []problem.Problem
	attempts attempts
	// waiting means that the first step may not be taken yet.
	waiting bool
}

// decide runs the pure functions, fetches what they turn out to need, and runs
// them again until they need nothing more. It returns nil if the key is of no concern.
func (s *Syncer) decide(ctx context.Context, key string, explain bool) (*decision, error) {
	project, now := s.hetzner.Project(), time.Now()
	for range mostRounds {
		snapshot := project.Snapshot()
		world := s.world(&snapshot)
		group := world.Resolve(key)
		var d *decision
		var needs hetzner.Needs
		switch {
		case len(group.Members) == 0 && !snapshot.Balancers.At.IsZero():
			return nil, nil
		case len(group.Members) == 0:
		case group.Writer().Key != key && !explain:
			d = &decision{key: group.Writer().Key}
		default:
			d = s.decideFor(world, group, now, explain)
			d.project, needs = project, d.Needs
		}
		newer, err := project.Fetch(ctx, needs, &snapshot)
		s.noteOutage(project)
		if err != nil || !newer {
			return d, err
		}
	}
	return nil, errors.Join(errors.New("what is known of Hetzner keeps changing"), hetzner.ErrSuperseded)
}

func (s *Syncer) decideFor(world ownership.World, group ownership.Group, now time.Time, explain bool) *decision {
	d := &decision{key: group.Writer().Key, group: group}
	pods := map[string]desired.Pods{}
	for _, m := range group.Members {
		pods[m.Key] = desired.ProjectPods(s.cluster.EndpointSlices(m.Key)...)
	}
	memory, attempts := s.memory.recall(group, now)
	d.Result = desired.Build(desired.Input{World: world, Group: group, Now: now, Nodes: s.nodes.all(s.cluster), Pods: pods, Memory: memory, Explain: explain})

	low := !explain && s.hetzner.Usage().Low
	d.plan = plan.Build(d.Result, d.recordedUndo(), func(step plan.Step) bool { return low && step.Cosmetic || attempts.holds(step, now) })
	d.attempts, d.setbacks = attempts, attempts.problems(d)
	for _, step := range slices.Concat(d.plan.Steps, d.plan.Held) {
		if retryAt := attempts[step.ID()].retryAt; retryAt.After(now) {
			d.WakeAt(retryAt)
		}
	}
	if !explain && !s.config.DryRun {
		d.distrustReadsBefore(s.startedAt.Add(hetzner.ReadLag), now)
		d.awaitReadiness(memory.ChangedAt, now)
	}
	return d
}

// distrustReadsBefore lets nothing be removed or forgotten on the word of our
// first reads, which may not show the last leader's last writes.
func (d *decision) distrustReadsBefore(trusted, now time.Time) {
	if d.Have.ID == 0 || !d.Have.ReadAt.Before(trusted) {
		return
	}
	step, ok := d.next()
	forgets := func(m *desired.Member) bool { return m.Role == ownership.Leaving || m.Next.Forgets(m.Record) }
	if (!ok || !step.TakesAway()) && !slices.ContainsFunc(d.Members, forgets) {
		return
	}
	d.Have.Stale = true
	if now.Before(trusted) {
		d.WakeAt(trusted)
	} else {
		d.Needs.Balancer = latest(d.Needs.Balancer, trusted)
	}
}

// awaitReadiness holds the first step back until its backoff is over and the read that it rests on is fresh.
func (d *decision) awaitReadiness(changedAt, now time.Time) {
	step, ok := d.next()
	if !ok {
		return
	}
	var readAfter time.Time
	if step.Fresh {
		readAfter = latest(now.Add(-freshFor), changedAt)
	}
	if readyAt := latest(readAfter, d.attempts[step.ID()].retryAt); readyAt.After(now) {
		d.waiting = true
		d.WakeAt(readyAt)
	} else {
		d.Needs.Balancer = latest(d.Needs.Balancer, readAfter)
	}
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// settled reports whether the live balancer is at rest and known.
func (d *decision) settled() bool {
	return !d.Have.Busy && !d.Have.Stale && (d.Have.ID == 0 || !d.Have.Unborn() || d.Have.Stillborn)
}

// next returns the step to take now, if any.
func (d *decision) next() (plan.Step, bool) {
	if !d.settled() || d.Paused || d.waiting || len(d.plan.Steps) == 0 {
		return plan.Step{}, false
	}
	return d.plan.Steps[0], true
}

// isDone reports whether nothing of the leaving members is left at Hetzner. A
// target that Hetzner will not remove does not hold a Service up for ever.
func (d *decision) isDone() bool {
	return d.settled() && !d.Paused && !d.Undecided && len(d.plan.Steps) == 0 && !slices.ContainsFunc(d.plan.Held, func(step plan.Step) bool {
		switch change := step.Change.(type) {
		case hetzner.Delete, hetzner.RemoveListener, hetzner.DeleteCertificate, hetzner.KeepPrimaryIP:
			return true
		case hetzner.SetLabels, hetzner.SetProtection, hetzner.SetReverseDNS:
			return d.Fate != desired.Serve
		case hetzner.RemoveTarget:
			return d.Fate != desired.Serve && (change.Target.Via != "" || d.attempts[step.ID()].failures < patience)
		}
		return false
	})
}

func (d *decision) recordedUndo() record.Undo { return d.Members[0].Next.Balancer.Undo }

// undo returns what the record has to say about the part that makes, or has made, way.
func (d *decision) undo() record.Undo {
	if step, ok := d.next(); ok && step.Undo.For != "" {
		return step.Undo
	}
	recorded := d.recordedUndo()
	if slices.ContainsFunc(slices.Concat(d.plan.Steps, d.plan.Held), func(step plan.Step) bool { return step.ID() == recorded.For }) {
		return recorded
	}
	return record.Undo{}
}

func (d *decision) about(m *desired.Member) report.Subject {
	return report.Subject{Key: m.Key, Service: m.Service, Balancer: d.Have.ID}
}
