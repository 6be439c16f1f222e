// This file has what the daemon remembers about one balancer between reconciles.

package observe

import (
	"crypto/sha256"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// Memory is a value: the stages take one and return the next, and nothing modifies it.
// A restart loses it, which costs only a request or a wait. What must last is in the records.
type Memory struct {
	// Waits are those of the last reconcile.
	Waits    wait.List
	Attempts Attempts
	// PodStops is keyed by Service.
	PodStops map[string]PodStops
	// TakenOut are the machines that are out of the balancer for now, and have to be put back.
	TakenOut hetzner.TargetSet
	// Unrecorded are our targets according to a record that could not be written.
	Unrecorded hetzner.Targets
	// CreateVisibleAt is when a listing will show the result of a create whose outcome is unknown.
	CreateVisibleAt time.Time
	// StepAt is when a step last succeeded.
	StepAt time.Time

	// Generation counts how often the wanted state, and so its Fingerprint, has changed.
	Fingerprint [sha256.Size]byte
	Generation  int
	// Reached means that the balancer has matched this generation. Any later difference is drift.
	Reached bool

	// NodeOf names the Node of each wanted or live machine, also after the Node is gone.
	NodeOf map[hetzner.Target]string
	// Planned has the steps of the last plan.
	Planned sets.Set[hetzner.Key]
}

// PodStops follows how long a Service's pods keep serving after they are told to stop.
type PodStops struct {
	// Early means that the last pod that left a Node stopped serving too soon, while the Node was still a target.
	Early bool
	// Serving holds the Nodes with a serving pod. The time is when their last ready pod began to terminate, or zero.
	Serving map[string]time.Time
	// JustGone holds the Nodes whose pods stopped so quickly that the health check
	// may not have noticed yet. The time is when it certainly has.
	JustGone map[string]time.Time
	// Replacement is the last time that only terminating pods served.
	Replacement Replacement
}

// Replacement says when the last ready pod began to terminate, when it stopped, and when a new one was ready. A time is zero until it has come.
type Replacement struct{ Terminating, Stopped, Ready time.Time }

// StepResult is how one try of a step ended. It is an input of the next reconcile.
type StepResult struct {
	hetzner.Traits
	Err error
	At  time.Time
	// CausedGap means that a working part was removed for the step.
	CausedGap bool
	// Urgent means that traffic may be waiting for the step.
	Urgent bool
	// Added has the part that the step adds if it has CausedGap, or the one that a rollback removes.
	Added record.Part
	// RollsBack means that the step belongs to a rollback. If it removes a target, that one never passed its check.
	RollsBack bool
}

// withRecorded returns the memory with what a restart has lost, and the record has kept.
func (m Memory) withRecorded(recorded record.Balancer) Memory {
	m.Attempts = m.Attempts.WithRecorded(recorded.Backoffs)
	if m.Generation == 0 {
		m.TakenOut = sets.New(recorded.TakenOut...)
	}
	return m
}

// After returns the memory with the results of some steps in it.
func (m Memory) After(results []StepResult, timings wait.Timings) Memory {
	for _, r := range results {
		m.Attempts = m.Attempts.after(r, m.Generation, timings)
		switch kind := hetzner.KindOf(r.Err); {
		case r.Err == nil:
			m.StepAt = r.At
		case r.Creates() && (kind == hetzner.Outdated || kind == hetzner.Unanswered):
			m.CreateVisibleAt = r.At.Add(hetzner.ReadLag)
		}
	}
	return m
}
