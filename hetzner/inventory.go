package hetzner

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"
)

// ReadLag is how long after a write Hetzner's reads may still show the old state.
const ReadLag = 3 * time.Second

// inventory is what is known of the balancers, from reads and from our own
// writes. It sends no requests.
//
// It outlives tokens, so that a rotation keeps the changes in flight. But a new
// token may open another project, so the entries are hidden until a read with the
// current token confirms them. Only those of the last token that showed any are kept.
type inventory struct {
	mu      sync.Mutex
	token   string // its digest
	entries map[int64]*entry
	// hidden are the entries of the previous token.
	hidden   map[int64]*entry
	listedAt time.Time
	sorted   []*Balancer // nil when it and gone must be rebuilt
	gone     []int64
}

type entry struct {
	balancer *Balancer // nil if it is known to be gone
	// running is our change in flight, or nil.
	running *runningChange
	// last is our latest change that did, or may have, taken effect.
	last    Change
	wroteAt time.Time
}

type runningChange struct {
	entry  *entry
	change Change
	// readAt is the balancer's ReadAt from before the change.
	readAt time.Time
}

// rotate hides all entries, and calls publish before any caller can see that.
func (v *inventory) rotate(token string, publish func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.hidden, v.entries = lo.CoalesceMapOrEmpty(v.entries, v.hidden), map[int64]*entry{}
	v.token, v.listedAt, v.sorted = token, time.Time{}, nil
	publish()
}

// set stores a copy of b that shows the entry's running change. A nil or zero b is gone.
func (v *inventory) set(e *entry, b *Balancer) {
	e.balancer, v.sorted = nil, nil
	if b != nil && b.ID != 0 {
		e.balancer = new(*b)
		e.balancer.BusyWith = lo.FromPtr(e.running).change
	}
}

// updateAll takes in a listing that began at the given time.
func (v *inventory) updateAll(token string, balancers []*Balancer, began time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if token != v.token {
		return
	}
	listed := sets.New[int64]()
	for _, balancer := range balancers {
		listed.Insert(balancer.ID)
		v.updateLocked(balancer.ID, balancer, began)
	}
	// Listings can lag, so an absent balancer is not marked as gone. Its entry is
	// dropped, and a caller that needs to know asks for it by ID.
	maps.DeleteFunc(v.entries, func(id int64, e *entry) bool { return !listed.Has(id) && e.acceptsRead(nil, began) })
	v.listedAt, v.sorted = laterThan(v.listedAt, began), nil
}

// update takes in the read of one balancer, nil if it was not found.
func (v *inventory) update(token string, id int64, read *Balancer, began time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if token == v.token {
		v.updateLocked(id, read, began)
	}
}

func (v *inventory) updateLocked(id int64, read *Balancer, began time.Time) {
	if read != nil && v.hidden[id] != nil { // both tokens open the same project
		maps.Copy(v.entries, v.hidden)
		clear(v.hidden)
		v.sorted = nil
	}
	e := cmp.Or(v.entries[id], &entry{})
	v.entries[id] = e
	switch {
	case e.acceptsRead(read, began):
		if read != nil {
			read.ReadAt = began
		}
		v.set(e, read)
	case e.balancer != nil && !e.writtenSince(began):
		// The read lags, or somebody else has made a change too. A later read will tell.
		stale := *e.balancer
		stale.ReadAt, stale.Stale = began, true
		v.set(e, &stale)
	case e.balancer != nil && read != nil && e.balancer.Busy() && began.Sub(e.wroteAt) >= ReadLag:
		// An action that hangs must not hide that the targets have died.
		checked := *e.balancer
		checked.Health, checked.TargetHealth, checked.ReadAt = healthDuring(e.running.change, read), read.TargetHealth, began
		v.set(e, &checked)
	}
}

// writtenSince reports whether a write of ours is running or has ended since a read began.
func (e *entry) writtenSince(began time.Time) bool {
	return e.running != nil || began.Before(e.wroteAt)
}

// acceptsRead reports whether a read is at least as new as the result of our writes.
func (e *entry) acceptsRead(read *Balancer, began time.Time) bool {
	switch {
	case e.writtenSince(began):
		return false
	case began.Sub(e.wroteAt) >= ReadLag:
		return true
	case read == nil || e.balancer == nil:
		return false
	case e.last.traits().shownBy != nil:
		return shows(read, e.last)
	}
	return sameSettings(*read, e.last.Apply(*e.balancer))
}

// shows reports whether a balancer, nil if it was not found, has the effect of a change.
func shows(read *Balancer, change Change) bool {
	switch traits := change.traits(); {
	case traits.Deletes() || read == nil:
		return traits.Deletes() && read == nil
	case traits.shownBy != nil:
		return traits.shownBy(read)
	}
	return sameSettings(*read, change.Apply(*read))
}

func sameSettings(a, b Balancer) bool { return reflect.DeepEqual(a.settings(), b.settings()) }

// begin marks a balancer busy. It returns nil if the balancer is no longer what
// the caller planned for, or is busy already.
func (v *inventory) begin(token string, base *Balancer, change Change) *runningChange {
	v.mu.Lock()
	defer v.mu.Unlock()
	e := v.entries[base.ID]
	if token != v.token || e == nil || e.balancer != base || base.Busy() {
		return nil
	}
	e.running = &runningChange{e, change, base.ReadAt}
	v.set(e, base)
	e.balancer.Health = healthDuring(change, base)
	return e.running
}

// healthDuring leaves out the ports that a running change closes. They may be closed, even if we never hear of that.
func healthDuring(change Change, b *Balancer) map[int]PortHealth {
	if change.traits().Removes {
		return change.Apply(*b).Health
	}
	return b.Health
}

// beginCreated adds a balancer whose create action is still running.
func (v *inventory) beginCreated(token string, balancer *Balancer, change Create) *runningChange {
	v.mu.Lock()
	defer v.mu.Unlock()
	entries := v.entries
	if token != v.token {
		entries = v.hidden
	}
	e := cmp.Or(entries[balancer.ID], &entry{})
	entries[balancer.ID], e.running = e, &runningChange{e, change, balancer.ReadAt}
	v.set(e, balancer)
	return e.running
}

// end takes in the outcome of a change.
func (v *inventory) end(running *runningChange, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	e, change := running.entry, running.change
	if e.running != running {
		return // a listing showed the balancer before its create was answered, and another change has begun
	}
	after := *e.balancer
	e.running, after.ReadAt = nil, running.readAt // of the later reads, only the health was taken
	// The refusal of a new target is about the server, so the balancer need not be read again.
	addsTarget := change.traits().Part == TargetPart && change.traits().Adds
	switch kind := KindOf(err); {
	case err == nil:
		after = change.Apply(after)
		e.last, e.wroteAt = change, time.Now()
	case kind == Unanswered || kind == Outdated:
		after.Stale = true
		e.last, e.wroteAt = change, time.Now()
	case kind == Failed || kind == Refused && !addsTarget:
		after.Stale = true
	}
	if after.Stale {
		after.ReadAt = time.Time{}
	}
	v.set(e, &after)
}

// needsRead reports whether a balancer must be read to be as new as notBefore, and whether a listing is cheaper.
func (v *inventory) needsRead(id int64, notBefore time.Time) (read, list bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	e := v.entries[id]
	if e == nil || e.balancer == nil || e.balancer.Busy() || !e.balancer.ReadAt.Before(notBefore) {
		return e == nil, false
	}
	stale, justRead := 0, 0
	for _, other := range v.entries {
		if b := other.balancer; b != nil && b.Stale {
			stale++
		} else if b != nil && b.ReadAt.After(v.listedAt) && time.Since(b.ReadAt) < maxReadAge {
			justRead++
		}
	}
	if e.balancer.Stale || !e.balancer.HasAddress() {
		return true, e.balancer.Stale && stale > pagesFor(len(v.entries))
	}
	// When a Node leaves, every balancer needs a read at the same time. List once these have cost as much.
	return true, (justRead+1)*pageSize >= len(v.entries)
}

// view returns the balancers that were read with a token. For a replaced token it returns nothing.
func (v *inventory) view(token string) (balancers Listed[[]*Balancer], gone []int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if token != v.token {
		return balancers, nil
	}
	if v.sorted == nil {
		v.sorted, v.gone = make([]*Balancer, 0, len(v.entries)), nil
		for id, e := range v.entries {
			if e.balancer == nil {
				v.gone = append(v.gone, id)
			} else {
				v.sorted = append(v.sorted, e.balancer)
			}
		}
		slices.SortFunc(v.sorted, func(a, b *Balancer) int { return cmp.Compare(a.ID, b.ID) })
	}
	return Listed[[]*Balancer]{v.sorted, v.listedAt}, v.gone
}

func (v *inventory) get(id int64) *Balancer {
	v.mu.Lock()
	defer v.mu.Unlock()
	return lo.FromPtr(v.entries[id]).balancer
}

// forgetLabelHealth forgets a server's health behind the selectors whose label it gets or loses.
func (v *inventory) forgetLabelHealth(before, after *Server) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, e := range v.entries {
		if e.balancer == nil || len(e.balancer.Matches) == 0 {
			continue
		}
		b := e.balancer.withoutTargetHealth(func(t Target) bool {
			return t.Server == after.ID && t.Via != "" && before.Carries(t.Via) != after.Carries(t.Via)
		})
		if len(b.TargetHealth) != len(e.balancer.TargetHealth) {
			v.set(e, &b)
		}
	}
}
