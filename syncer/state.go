package syncer

import (
	"cmp"
	"context"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/semaphore"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/firewall"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/status"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// serviceState is what the runtime knows between reconciles about one key: a Service on one of its balancers.
type serviceState struct {
	events lastEvents
	// queuedAt is when a change was queued that no reconcile has finished. runningSince is zero unless one runs.
	queuedAt, runningSince time.Time
	// failure is zero unless the last reconcile failed.
	failure wait.Wait

	// status is this balancer's share of the Service's status. It is nil until the balancer has been read.
	status *status.Service
	// shown is what the metrics need besides.
	shown balancerMetrics
	// unreached is kept up to date even while Hetzner cannot be read.
	unreached *problem.Problem
	// overdue is the problem of the waits, or nil. It was last published at overdueAt.
	overdue   *problem.Problem
	overdueAt time.Time

	// balancer is shared by the Services on one balancer, so it stays when one of them goes.
	balancer *balancerState
}

// balancerState stores what the stages remember about one balancer.
type balancerState struct {
	// id is 0 while there is no balancer. writer is the key under which it was last reconciled.
	id     int64
	writer string
	memory observe.Memory
	// ended are the results of steps that memory does not have yet.
	ended []observe.StepResult
	// backlog is the number of steps that are due.
	backlog int
	// need is what the balancer asks of LBSYNC_FIREWALL.
	need firewall.Need
}

// stateStore holds the state of every key.
type stateStore struct {
	mu    sync.Mutex
	byKey map[string]*serviceState
	locks [1024]*semaphore.Weighted
}

// lock admits one caller at a time for a Service's key, or for a namespace. A caller holds one lock at most.
func (s *stateStore) lock(ctx context.Context, name string) (unlock func(), err error) {
	i := crc32.ChecksumIEEE([]byte(name)) % uint32(len(s.locks))
	s.mu.Lock()
	lock := cmp.Or(s.locks[i], semaphore.NewWeighted(1))
	s.locks[i] = lock
	s.mu.Unlock()
	return func() { lock.Release(1) }, lock.Acquire(ctx, 1)
}

func (s *stateStore) with(key string, use func(*serviceState)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use(s.getLocked(key))
}

func (s *stateStore) getLocked(key string) *serviceState {
	if s.byKey[key] == nil {
		s.byKey[key] = &serviceState{balancer: &balancerState{}}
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

func (s *stateStore) forEachBalancer(visit func(*balancerState)) {
	s.forEach(func(key string, state *serviceState) {
		if state.balancer.writer == key {
			visit(state.balancer)
		}
	})
}

// backlog counts the changes that are known to be due.
func (s *stateStore) backlog() (steps int) {
	s.forEachBalancer(func(b *balancerState) { steps += b.backlog })
	return steps
}

func (s *stateStore) remove(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byKey, key)
}

// end notes how a reconcile has ended.
func (s *stateStore) end(key string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch state := s.byKey[key]; {
	case state == nil:
	case err == nil:
		state.runningSince, state.queuedAt, state.failure = time.Time{}, time.Time{}, wait.Wait{}
	default:
		state.runningSince = time.Time{}
		state.failure = wait.Wait{Reason: wait.Retry, Since: cmp.Or(state.failure.Since, time.Now()), Err: err}
	}
}

// balancerLocked finds the state of a group's balancer through its members, and gives it to all of them.
func (s *stateStore) balancerLocked(group ownership.Group) *balancerState {
	id, found := lo.FromPtr(group.Balancer).ID, &balancerState{}
	for _, m := range slices.Backward(group.Members) {
		b := s.getLocked(m.BalancerKey()).balancer
		if b.id == id && id != 0 {
			found = b
			break
		}
		if b.writer == m.BalancerKey() && (b.id == 0 || id == 0) { // around a creation and a deletion, one ID is 0
			found = b
		}
	}
	found.id, found.writer = id, group.Writer().BalancerKey()
	for _, m := range group.Members {
		s.getLocked(m.BalancerKey()).balancer = found
	}
	return found
}

// load gives the stages what is remembered about their group.
func (s *stateStore) load(in *StageInput) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.balancerLocked(in.Group)
	in.Memory, in.Ended = b.memory, b.ended
	for _, m := range in.Members {
		in.EditedAt = wait.Latest(in.EditedAt, s.getLocked(m.BalancerKey()).events.editedAt)
	}
	if in.EditedAt.After(in.Now) {
		in.EditedAt = in.Now // the edit has queued the key again
	}
}

// store keeps the memory that the stages have returned, and what the log and the metrics need.
func (s *stateStore) store(r *StageResult) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.balancerLocked(r.Group)
	b.memory, b.ended, b.backlog = r.Memory, b.ended[min(len(r.Live.Ended), len(b.ended)):], len(r.Plan.Steps)
	b.need = r.Firewall.Need
	if r.Spec.Paused {
		b.backlog = 0
	}
	for i, m := range r.Members {
		state, own := s.getLocked(m.BalancerKey()), r.Statuses[i]
		state.shown, state.unreached = metricsOf(r, m), own.Unreached
		if !knowsNothingNew(r, own.Problems) {
			state.status = &own
		}
		if r.IsDone() && state.events.triggeredAt.Before(r.Live.Now) { // a later event still has work to cause
			state.events.trigger = ""
		}
	}
}

// noteUnreached takes from a result whose reads have failed what it can still say. It reports whether a
// Service is unreached.
func (s *stateStore) noteUnreached(r *StageResult) (found bool) {
	for i, status := range r.Statuses {
		s.with(r.Members[i].BalancerKey(), func(state *serviceState) { state.unreached = status.Unreached })
		found = found || status.Unreached != nil
	}
	return found
}
