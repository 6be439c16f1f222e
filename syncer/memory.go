package syncer

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/plan"
)

// memory is what passes hand on to each other. A restart loses it, which costs
// a request or a wait, never correctness.
type memory struct {
	interval time.Duration

	mu   sync.Mutex
	keys map[string]*recollection
}

type recollection struct {
	// changedAt is when the Service was last edited while we were watching.
	changedAt time.Time
	cause     string
	passBegan time.Time
	standing  standing

	// The rest is kept under the key of a group's writer.
	unsureUntil time.Time
	lingering   map[string]time.Time
	attempts    attempts
	nodeOf      map[hetzner.Target]string
	fingerprint [sha256.Size]byte
	// generation counts changes of the fingerprint, and inStep says whether this one has been reached.
	generation int
	inStep     bool
	backlog    int
	rehearsed  []string
	failures   int
}

// with runs a function on a key's recollection.
func (m *memory) with(key string, use func(*recollection)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	use(m.of(key))
}

func (m *memory) of(key string) *recollection {
	if m.keys[key] == nil {
		m.keys[key] = &recollection{attempts: attempts{}}
	}
	return m.keys[key]
}

func (m *memory) forget(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.keys, key)
}

func (m *memory) beginPass(key string) {
	m.with(key, func(r *recollection) { r.passBegan = time.Now() })
}

func (m *memory) endPass(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r := m.keys[key]; r != nil {
		r.passBegan = time.Time{}
	}
}

func (m *memory) edited(key string) {
	m.with(key, func(r *recollection) { r.changedAt = time.Now() })
}

func (m *memory) caused(key, cause string) { m.with(key, func(r *recollection) { r.cause = cause }) }

// handOver returns the cause of a pass that another key will make.
func (m *memory) handOver(key string) (cause string) {
	m.with(key, func(r *recollection) { cause, r.cause, r.backlog = r.cause, "", 0 })
	return cause
}

// trigger says why a change is made. If the fingerprint is one that has been
// reached before, the difference is on Hetzner's side.
func (m *memory) trigger(key string) (trigger string) {
	m.with(key, func(r *recollection) {
		if trigger = cmp.Or(r.cause, "audit"); r.inStep {
			trigger = "drift"
		}
	})
	return trigger
}

// doubtCreation makes the key wait for a listing that would show a balancer created just now.
func (m *memory) doubtCreation(key string) {
	m.with(key, func(r *recollection) { r.unsureUntil = time.Now().Add(hetzner.ReadLag) })
}

// recall returns copies of what a group's next decision builds on.
func (m *memory) recall(group ownership.Group, now time.Time) (desired.Memory, attempts) {
	m.mu.Lock()
	defer m.mu.Unlock()
	lead := m.of(group.Writer().Key)
	recalled := desired.Memory{Lingering: lead.lingering, Refused: map[hetzner.Target]bool{}}
	for _, member := range group.Members {
		r := m.of(member.Key)
		recalled.ChangedAt = latest(recalled.ChangedAt, r.changedAt)
		recalled.UnsureUntil = latest(recalled.UnsureUntil, r.unsureUntil)
	}
	// An edit made during this pass is the next one's business.
	recalled.ChangedAt = slices.MinFunc([]time.Time{recalled.ChangedAt, now}, time.Time.Compare)
	tried := maps.Clone(lead.attempts)
	for id, a := range tried {
		if a.stands() && a.target != (hetzner.Target{}) {
			recalled.Refused[a.target] = true
		}
		if !a.afterGap && a.usedAt.Before(recalled.ChangedAt) {
			a.retryAt = time.Time{} // an edit cuts the backoff short
			tried[id] = a
		}
	}
	return recalled, tried
}

// remember keeps what the next decision and the statistics need of this one.
func (m *memory) remember(d *decision) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, member := range d.Members {
		m.of(member.Key).standing = standingOf(d, member)
	}
	r := m.of(d.key)
	r.lingering, r.backlog = d.Lingering, len(d.plan.Steps)
	if d.Paused {
		r.backlog = 0
	}
	if d.Undecided || d.Have.Stale {
		return
	}
	if fingerprint := d.Fingerprint(); fingerprint != r.fingerprint {
		r.fingerprint, r.generation, r.inStep = fingerprint, r.generation+1, false
	}
	if len(d.plan.Steps) == 0 && d.settled() {
		r.inStep, r.cause = r.inStep || len(d.plan.Held) == 0, ""
	}
	// A Node is named in the removal of its target, when it is no longer wanted.
	names := maps.Clone(d.NodeOf)
	for _, target := range d.Have.Targets {
		if machine := target.Machine(); names[machine] == "" {
			names[machine] = r.nodeOf[machine]
		}
	}
	r.nodeOf = names
	planned := map[string]bool{}
	for _, step := range slices.Concat(d.plan.Steps, d.plan.Held) {
		planned[step.ID()] = true
	}
	maps.DeleteFunc(r.attempts, func(id string, a attempt) bool {
		return !planned[id] && time.Since(a.retryAt) > 10*m.interval && time.Since(a.usedAt) > 10*m.interval
	})
}

func (m *memory) noteAttempt(key string, step plan.Step, err error, afterGap bool) {
	m.with(key, func(r *recollection) {
		a := r.attempts[step.ID()]
		a.afterGap = afterGap
		r.attempts[step.ID()] = a.after(step, err, r.generation, m.interval, time.Now())
	})
}

func (m *memory) nodeBehind(key string, step plan.Step) (node string) {
	target, _ := step.Target()
	m.with(key, func(r *recollection) { node = r.nodeOf[target.Machine()] })
	return node
}

func (m *memory) notYetRehearsed(d *decision) (steps []plan.Step) {
	m.with(d.key, func(r *recollection) {
		before := r.rehearsed
		r.rehearsed = nil
		for _, step := range d.plan.Steps {
			if r.rehearsed = append(r.rehearsed, step.ID()); !d.Paused && !slices.Contains(before, step.ID()) {
				steps = append(steps, step)
			}
		}
	})
	return steps
}

// countFailures returns how many of the key's passes in a row have failed.
func (m *memory) countFailures(key string, failed bool) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.keys[key]
	if r == nil {
		return 0
	}
	if r.failures++; !failed {
		r.failures = 0
	}
	return r.failures
}
