package syncer

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/metrics"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/progress"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/schedule"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// serviceState is all that the daemon remembers about one Service between
// reconciles. A restart loses it, which costs only a request or a wait.
type serviceState struct {
	edits edits
	// createVisibleAt is when a listing will show the result of a create whose outcome is unknown.
	createVisibleAt time.Time
	causes          causes

	// runningSince is zero unless the key is being reconciled.
	runningSince time.Time
	progress     progress.Tracker
	// writer is the key under which the Service was last reconciled.
	writer string
	// problems are those of the last reconcile, and overdue those of the waits.
	problems, overdue []problem.Problem
	readiness         readiness
	shown             metrics.Service
	// publisher remembers our last write to the Service's status.
	publisher *report.Publisher

	// balancer is used only by the Service under whose key the group is reconciled.
	balancer balancerState
}

type balancerState struct {
	attempts    schedule.Attempts
	graceStarts map[string]time.Time
	// unrecorded are our targets according to a record that could not be written.
	unrecorded []hetzner.Target
	flaps      schedule.Flaps
	healthWait schedule.HealthWait
	podStops   map[string]observe.PodStops
	// nodeOf names the Node of each wanted or live target, for the log.
	nodeOf map[hetzner.Target]string

	// generation counts how often the wanted state, and so its fingerprint, has changed.
	fingerprint [sha256.Size]byte
	generation  int
	// reached means that the balancer has matched this generation. Any later difference is drift.
	reached bool

	// backlog is the number of steps in the last plan.
	backlog     int
	dryRunSteps sets.Set[diff.Key]
}

// stateStore holds the state of every Service by its key.
type stateStore struct {
	timings      timing.Timings
	newPublisher func() *report.Publisher

	mu    sync.Mutex
	byKey map[string]*serviceState
}

func (s *stateStore) with(key string, use func(*serviceState)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use(s.getLocked(key))
}

func (s *stateStore) getLocked(key string) *serviceState {
	if s.byKey[key] == nil {
		s.byKey[key] = &serviceState{publisher: s.newPublisher(), balancer: balancerState{attempts: schedule.Attempts{}, flaps: schedule.Flaps{}}}
	}
	return s.byKey[key]
}

func (s *stateStore) forEach(visit func(key string, state *serviceState)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, state := range s.byKey {
		visit(key, state)
	}
}

// remove forgets a Service, and ends its problems in the log.
func (s *stateStore) remove(key string) {
	s.publisher(key).Forget(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byKey, key)
}

func (s *stateStore) publisher(key string) (publisher *report.Publisher) {
	s.with(key, func(state *serviceState) { publisher = state.publisher })
	return publisher
}

func (s *stateStore) beginReconcile(key string) {
	s.with(key, func(state *serviceState) {
		state.runningSince, state.causes.unseen = time.Now(), false
		state.progress.Begin(state.runningSince)
	})
}

func (s *stateStore) endReconcile(key string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state := s.byKey[key]; state != nil {
		state.runningSince = time.Time{}
		state.progress.End(err, time.Now())
	}
}

func (s *stateStore) markEdited(key string) {
	s.with(key, func(state *serviceState) { state.edits.add(time.Now(), s.timings.EditInterval) })
}

// expectCreate makes the key wait for a listing that would show a balancer created just now.
func (s *stateStore) expectCreate(key string) {
	s.with(key, func(state *serviceState) { state.createVisibleAt = time.Now().Add(hetzner.ReadLag) })
}

// history returns copies of what the stages need from earlier reconciles.
func (s *stateStore) history(group ownership.Group, now time.Time) (observe.History, schedule.Attempts) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := &s.getLocked(group.Writer().Key).balancer
	history := observe.History{GraceStarts: b.graceStarts, Unrecorded: b.unrecorded, Refused: b.attempts.RefusedMachines(), HeldBack: b.flaps.HeldBack(now), PodStops: b.podStops}
	history.RefusedUploads = b.attempts.RefusedUploads()
	for _, m := range group.Members {
		state := s.getLocked(m.Key)
		history.EditedAt = timing.Latest(history.EditedAt, state.edits.lastApplied(now))
		history.CreateVisibleAt = timing.Latest(history.CreateVisibleAt, state.createVisibleAt)
	}
	if history.EditedAt.After(now) {
		history.EditedAt = now // the edit has queued the key again
	}
	return history, b.attempts.AfterEdit(history.EditedAt)
}

func (s *stateStore) healthWait(key string) (wait schedule.HealthWait) {
	s.with(key, func(state *serviceState) { wait = state.balancer.healthWait })
	return wait
}

// countRemoval notes that a Node's target was removed, to find Nodes that flap.
func (s *stateStore) countRemoval(key string, target hetzner.Target, reason problem.Reason) {
	s.with(key, func(state *serviceState) { state.balancer.flaps.Add(target.Machine(), reason, time.Now()) })
}

// rememberResult keeps what later reconciles, the log and the metrics need of a result.
func (s *stateStore) rememberResult(r *result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, m := range r.group.Members {
		member := s.getLocked(m.Key)
		member.readiness, member.shown = readinessOf(m, r.statuses[i], r.spec.Paused), metricsOf(r, i)
	}
	state := s.getLocked(r.key())
	b := &state.balancer
	b.graceStarts, b.backlog = r.wanted.GraceStarts, len(r.plan.Steps)
	b.healthWait, b.podStops = r.work.HealthWait, r.live.PodStops
	if r.spec.Paused {
		b.backlog = 0
	}
	if r.live.Phase == observe.Unknown || r.live.Phase == observe.Stale {
		return
	}
	if fingerprint := r.wanted.Fingerprint(); fingerprint != b.fingerprint {
		b.fingerprint, b.generation, b.reached = fingerprint, b.generation+1, false
	}
	if len(r.plan.Steps)+len(r.plan.Waiting) == 0 && r.live.Phase != observe.Updating && r.live.Phase != observe.Provisioning {
		b.reached = b.reached || len(r.plan.Skipped) == 0
		state.causes.clear()
	}
	// Names of live targets are kept, so that a removal can name a Node that is gone.
	names := map[hetzner.Target]string{}
	for _, target := range r.live.Balancer.Targets {
		names[target.Machine()] = b.nodeOf[target.Machine()]
	}
	for machine, removal := range r.wanted.Removals {
		names[machine] = cmp.Or(removal.Node, names[machine])
	}
	maps.Copy(names, r.wanted.NodeOf)
	b.nodeOf = names
	b.attempts.Prune(r.plan, r.live.Now.Add(-s.timings.AttemptMemory))
}

func (s *stateStore) addResult(key string, result schedule.Result) {
	s.with(key, func(state *serviceState) {
		b := &state.balancer
		result.Generation = b.generation
		if result.Err == nil {
			state.progress.StepSucceeded(result.At)
		}
		b.attempts.Add(result, s.timings)
	})
}

// nodeOf names the Node whose target a step adds or removes, or returns "".
func (s *stateStore) nodeOf(key string, step diff.Step) (node string) {
	target, _ := step.Target()
	s.with(key, func(state *serviceState) { node = state.balancer.nodeOf[target.Machine()] })
	return node
}

// newDryRunSteps returns the steps that the last call did not have.
func (s *stateStore) newDryRunSteps(key string, steps []diff.Step) (added []diff.Step) {
	s.with(key, func(state *serviceState) {
		keys := sets.New[diff.Key]()
		for _, step := range steps {
			if keys.Insert(step.Key); !state.balancer.dryRunSteps.Has(step.Key) {
				added = append(added, step)
			}
		}
		state.balancer.dryRunSteps = keys
	})
	return added
}
