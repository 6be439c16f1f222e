package syncer

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// GateRequest is a key's next step.
type GateRequest struct {
	Key, Namespace string
	// CanWait means that no live traffic depends on the step, or that it is expected to fail again.
	CanWait bool
	// Creates means that the step counts against the account's limit of balancers.
	Creates bool
}

type waiter struct {
	GateRequest
	since time.Time
	// grantedAt is zero until it is the waiter's turn.
	grantedAt time.Time
}

// Gate decides which step goes next when not all can: the quota is used up, or the account may have no more
// balancers. Namespaces take turns. A step that has to wait holds no worker: its key is queued when its turn comes.
type Gate struct {
	usage      func() hetzner.Usage
	enqueue    func(key string)
	limitPause time.Duration

	mu      sync.Mutex
	waiting map[string]*waiter
	// sending counts the admitted steps whose request has not been answered.
	sending int
	// lastTurn is by namespace.
	lastTurn              map[string]time.Time
	grantedAt, answeredAt time.Time
	// limit is Hetzner's refusal of a new balancer. While it is set, one create is tried at nextCreate.
	limit      error
	nextCreate time.Time
}

// NewGate returns a gate that calls enqueue when it is a key's turn.
func NewGate(usage func() hetzner.Usage, enqueue func(key string), limitPause time.Duration) *Gate {
	return &Gate{
		usage: usage, enqueue: enqueue, limitPause: limitPause,
		waiting: map[string]*waiter{}, lastTurn: map[string]time.Time{},
	}
}

// Admit reports whether the step may be sent now. If so, Sent must follow.
func (g *Gate) Admit(r GateRequest) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	w := cmp.Or(g.waiting[r.Key], &waiter{since: time.Now()})
	w.GateRequest, g.waiting[r.Key] = r, w
	g.grant(r.Key)
	if w.grantedAt.IsZero() || g.isAtLimit(w) {
		w.grantedAt = time.Time{}
		return false
	}
	if r.Creates {
		g.nextCreate = time.Now().Add(g.limitPause)
	}
	delete(g.waiting, r.Key)
	g.sending++
	return true
}

func (g *Gate) isAtLimit(w *waiter) bool {
	return w.Creates && g.limit != nil && time.Now().Before(g.nextCreate)
}

// Sent takes the answer to an admitted step's request.
func (g *Gate) Sent(r GateRequest, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sending, g.answeredAt = g.sending-1, time.Now()
	switch {
	case hetzner.IsBalancerLimit(err):
		g.limit, g.waiting[r.Key] = err, &waiter{GateRequest: r, since: time.Now()}
	case r.Creates && err == nil:
		g.limit = nil
	}
	g.grant("")
}

// Withdraw forgets a key that has no step to send.
func (g *Gate) Withdraw(key string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.waiting, key)
}

// BalancerDeleted lets a create use the room.
func (g *Gate) BalancerDeleted() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.nextCreate = time.Time{}
}

// Tick must be called every wait.Tick.
func (g *Gate) Tick() {
	g.mu.Lock()
	defer g.mu.Unlock()
	// A key whose turn has expired is still in the queue, and asks again.
	maps.DeleteFunc(g.waiting, func(_ string, w *waiter) bool {
		return !w.grantedAt.IsZero() && time.Since(w.grantedAt) > wait.TurnLength
	})
	if len(g.waiting) == 0 {
		clear(g.lastTurn)
	}
	g.grant("")
}

// BalancerLimit returns Hetzner's refusal while creates are held, or nil.
func (g *Gate) BalancerLimit() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.limit
}

// grant gives out as many turns as there is quota for. The caller holds mu, and its own key is not queued.
func (g *Gate) grant(caller string) {
	granted, others := lo.FilterReject(lo.Values(g.waiting), func(w *waiter, _ int) bool { return !w.grantedAt.IsZero() })
	// Another tool may have used the quota since the last answer. Creates must not fill the line before that is known.
	awaitsAnswer := g.sending > 0 && time.Since(g.answeredAt) > wait.Tick
	candidates := slices.DeleteFunc(others, func(w *waiter) bool { return g.isAtLimit(w) || awaitsAnswer && w.CanWait })
	free := g.usage().Left - g.sending - len(granted)
	if g.sending == 0 && time.Since(g.grantedAt) >= wait.MaxAdmissionGap {
		free = max(free, 1)
	}
	for range min(free, len(candidates)) {
		w := slices.MinFunc(candidates, g.compare)
		candidates = lo.Without(candidates, w)
		now := time.Now()
		w.grantedAt, g.grantedAt, g.lastTurn[w.Namespace] = now, now, now
		if w.Key != caller {
			g.enqueue(w.Key)
		}
	}
}

// compare puts the namespace first whose last turn is longest ago. Within it, live traffic goes first.
func (g *Gate) compare(a, b *waiter) int {
	turns := g.lastTurn[a.Namespace].Compare(g.lastTurn[b.Namespace])
	return cmp.Or(turns, oneIf(a.CanWait)-oneIf(b.CanWait), a.since.Compare(b.since))
}

// ForSteps charges the next step to the namespace that owns the balancer.
// It reports false if the step need not stand in line.
func ForSteps(r *StageResult, usage hetzner.Usage) (request GateRequest, inLine bool) {
	if len(r.Work.Start) == 0 {
		return request, false
	}
	step := r.Work.Start[0]
	request = GateRequest{
		Key: r.Key(), Namespace: r.Owner(), Creates: step.Creates(),
		CanWait: step.Cosmetic || !r.Live.Exists() || r.Memory.Attempts[step.Key].KeepsFailing(),
	}
	switch {
	case step.Urgent, r.Live.Exists() && len(r.Live.Balancer.Targets) == 0 && step.Part == hetzner.TargetPart:
		// A put-back never waits for a turn, and neither does the first target of a balancer.
		return request, false
	case step.LabelsServer(): // it waits for the quota later, with other Services' labels, unless its read would get old
		return request, step.NeedsFreshRead
	}
	hasOwnQuota := step.IsAction() && usage.ActionsLeft > usage.Left
	return request, !hasOwnQuota
}

// ForLookup reports whether the reads for a result have to be admitted. A tenant's annotations
// can cause many lookups, so they count against its share of the quota, as its writes do.
func ForLookup(r *StageResult, known *hetzner.Snapshot, limits config.TenantLimits) (request GateRequest, limited bool) {
	tenant, found := lo.Find(r.Members, func(m ownership.Member) bool { return limits.IsTenant(m.Namespace()) })
	if !found || !known.NeedsLookup(r.Needs.Needs) {
		return request, false
	}
	return GateRequest{Key: r.Key(), Namespace: tenant.Namespace(), CanWait: true}, true
}
