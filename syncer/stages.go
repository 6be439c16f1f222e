// This file runs the stages in their order. It decides everything for one group of Services, and sends no request.

package syncer

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/firewall"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/status"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// StageInput is all that the stages read.
type StageInput struct {
	observe.Input
	Holds diff.Holds
	// Firewall is what is known of LBSYNC_FIREWALL.
	Firewall firewall.View
	// LeaderSince is when this replica began to work, or zero in a run that writes nothing.
	LeaderSince time.Time
}

// StageResult holds what each stage returned.
type StageResult struct {
	// Group is which Services share which balancer.
	ownership.Group
	// Input has the results of all stages before the last. Its Live is nil if no stage has run.
	status.Input
	// Statuses are in the order of the group's members.
	Statuses []status.Service
	// Needs is what has to be read, unless it is known already, before the result holds.
	Needs observe.Needs
	// Memory is for the next reconcile. It has the waits of all stages, and the results in Live.Ended.
	Memory observe.Memory
}

// RunStages gives each stage the results of the earlier ones, which it does not modify.
func RunStages(in StageInput) *StageResult {
	r, live := &StageResult{Group: in.Group}, observe.Build(in.Input)
	r.Live, r.Holds, r.LeaderSince = live, in.Holds, in.LeaderSince
	r.Spec = settings.Build(live)
	settings.ApplyPolicy(r.Spec, live)
	r.Wanted = desired.Build(r.Spec, live)
	r.Records = desired.BuildRecords(r.Spec, live, r.Wanted)
	r.Firewall = firewall.Observe(in.Firewall, r.Spec, live, r.Wanted, !in.LeaderSince.IsZero())
	r.Plan = diff.Build(live.Balancer, r.Firewall.Allowed(r.Wanted), diff.History{
		Record: live.Record, TakenOut: live.Memory.TakenOut, Late: diff.LateTargets(live),
		RolledBack: live.Memory.Attempts.RolledBack(live.Now),
		Skip:       func(step diff.Step) bool { return in.Holds.WaitOf(step, live).Reason != nil || r.Firewall.Holds(step) },
	})
	r.Firewall.Need.MayRollBack = live.Record.Undo.IsSet() && (r.Plan.HasUnconfirmed() || len(r.Plan.All()) > 0)
	r.Work = diff.Schedule(r.Input.Input) // the diff.Input that status.Input embeds
	if r.Firewall.KeepsFinalizers {
		r.Work.Finalize = nil
	}
	r.Statuses = status.Build(r.Input)

	r.Needs, r.Memory = live.Catalog.Needs, r.nextMemory()
	return r
}

// Key returns the queue key under which the group is reconciled.
func (r *StageResult) Key() string { return r.Writer().BalancerKey() }

// nextMemory returns what later reconciles need of a result.
func (r *StageResult) nextMemory() observe.Memory {
	live, m := r.Live, r.Live.Memory
	m.Waits, m.PodStops = live.Catalog.Waits, live.PodStops
	if r.Spec.Paused { // it is as the user wants it, so nothing is overdue
		m.Waits = slices.DeleteFunc(m.Waits, func(w wait.Wait) bool { return w.Reason.Deadline > 0 })
	}
	switch {
	case !live.Phase.AcceptsChanges(): // as for the records: a running step may yet add a target that is no longer wanted
	case r.Holds.Unrecorded:
		m.Unrecorded = r.Wanted.Owned.Targets
	default:
		m.Unrecorded = lo.Intersect(m.Unrecorded, r.Wanted.Owned.Targets)
	}
	if live.Phase == observe.Unknown || live.Phase == observe.Stale {
		return m
	}

	if fingerprint := r.fingerprint(); fingerprint != m.Fingerprint {
		m.Fingerprint, m.Generation, m.Reached = fingerprint, m.Generation+1, false
	}
	m.Reached = m.Reached || r.IsDone() && len(r.Plan.Skipped) == 0
	m.Planned, m.TakenOut = r.Plan.Keys(), r.Work.TakenOut
	m.Attempts = m.Attempts.Pruned(m.Planned, live.Now.Add(-live.Timings.AttemptMemory))

	m.NodeOf = map[hetzner.Target]string{}
	for _, target := range live.Balancer.Targets {
		machine := target.Machine()
		m.NodeOf[machine] = cmp.Or(r.Wanted.Removals[machine].Node, live.Memory.NodeOf[machine])
	}
	maps.Copy(m.NodeOf, r.Wanted.NodeOf)
	return m
}

// fingerprint changes when the Services, or the Nodes and certificates that they lead to, ask for something else.
// It leaves out the settings that follow the live balancer, so that drift does not change it.
func (r *StageResult) fingerprint() [sha256.Size]byte {
	b := r.Wanted.Balancer
	text := fmt.Append(nil, r.Wanted.Action, b.Type.Name, b.Attachment.Network, sets.New(b.Targets...), len(r.Wanted.Related))
	for _, l := range b.Listeners {
		text = fmt.Append(text, l.Port, l.HTTP.Certificates)
	}
	for _, service := range r.Spec.Active {
		text = fmt.Append(text, service.Service.Annotations, service.Service.Spec.String())
	}
	return sha256.Sum256(text)
}

// PutsBack reports whether the next step adds something that we have removed, or a Service's pods wait for such a step.
func (r *StageResult) PutsBack() bool {
	unreached := slices.ContainsFunc(r.Statuses, func(s status.Service) bool { return s.Unreached != nil })
	return len(r.Plan.Steps) > 0 && r.Plan.Steps[0].Urgent || unreached && len(r.Memory.TakenOut) > 0
}

// IsDone reports whether no step is running, due or waiting for health.
func (r *StageResult) IsDone() bool {
	settled := r.Live.Phase.AcceptsChanges() || r.Live.Phase == observe.Refused
	return settled && len(r.Plan.Steps)+len(r.Plan.Waiting) == 0
}

// ResultOf returns the result of a step, to which the caller adds how and when it ended.
func (r *StageResult) ResultOf(step diff.Step) observe.StepResult {
	result := observe.StepResult{Traits: step.Traits, RollsBack: step.RollsBack, Urgent: step.Urgent}
	if diff.Replaces(step.Change, r.Live.Record.Undo) {
		result.CausedGap, result.Added = true, observe.AddedBy(step.Change)
	} else if step.Failed != nil {
		result.Added = observe.AddedBy(step.Failed)
	}
	return result
}
