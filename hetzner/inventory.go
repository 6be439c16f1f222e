package hetzner

import (
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"
)

// ReadLag is how long after a write a read may still show the time before it.
const ReadLag = 3 * time.Second

const pageSize = 50

// inventory is what is known of the balancers, from reads and from our own
// writes. It sends no requests.
type inventory struct {
	mu       sync.Mutex
	entries  map[int64]*entry
	listedAt time.Time
	sorted   []*Balancer // nil when it and gone have to be made anew
	gone     []int64
}

type entry struct {
	balancer *Balancer // nil if it is known to be gone
	// last is our latest change that did, or may have, taken effect.
	last    Change
	wroteAt time.Time
}

func (v *inventory) put(id int64, balancer *Balancer) *entry {
	e := v.entries[id]
	if e == nil {
		e = &entry{}
		v.entries[id] = e
	}
	e.balancer, v.sorted = balancer, nil
	return e
}

// learnAll takes in a listing that began at the given time.
func (v *inventory) learnAll(balancers []*Balancer, began time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	absent := maps.Clone(v.entries)
	for _, balancer := range balancers {
		delete(absent, balancer.ID)
		v.learnLocked(balancer.ID, balancer, began)
	}
	// Pages shift while they are read, so a listing does not prove absence. The
	// entry is dropped, and whoever cares about it asks for it by ID.
	for id, e := range absent {
		if e.believes(nil, began) {
			delete(v.entries, id)
		}
	}
	v.listedAt, v.sorted = began, nil
}

// learn takes in the read of one balancer, nil if it was not found.
func (v *inventory) learn(id int64, read *Balancer, began time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.learnLocked(id, read, began)
}

func (v *inventory) learnLocked(id int64, read *Balancer, began time.Time) {
	switch e := v.entries[id]; {
	case e == nil || e.believes(read, began):
		if read != nil {
			read.ReadAt = began
		}
		v.put(id, read)
	case e.balancer != nil && !e.isOvertaken(began):
		// It lags, or somebody else was at work too. A later read will tell.
		doubted := *e.balancer
		doubted.ReadAt, doubted.Stale = began, true
		v.put(id, &doubted)
	}
}

// isOvertaken reports whether a write of ours has come since a read began.
func (e *entry) isOvertaken(began time.Time) bool {
	return e.balancer != nil && e.balancer.Busy || began.Before(e.wroteAt)
}

// believes reports whether a read is at least as new as what our writes taught.
func (e *entry) believes(read *Balancer, began time.Time) bool {
	switch {
	case e.isOvertaken(began):
		return false
	case began.Sub(e.wroteAt) >= ReadLag:
		return true
	case read == nil || e.balancer == nil:
		return false
	}
	// These cannot be predicted in full, and no earlier state looks like their result.
	switch change := e.last.(type) {
	case Create:
		return read.HasAddress()
	case Attach:
		return read.Attachment.Satisfies(change.To)
	case Detach:
		return read.Attachment.Network == 0
	}
	return sameSettings(*read, e.last.Apply(*e.balancer))
}

func sameSettings(a, b Balancer) bool {
	b.ReadAt, b.Stale = a.ReadAt, a.Stale
	b.Health, b.TargetHealth, b.Matches = a.Health, a.TargetHealth, a.Matches
	return reflect.DeepEqual(a, b)
}

// begin marks a balancer busy, unless it is no longer what the caller planned for.
func (v *inventory) begin(base *Balancer) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	e := v.entries[base.ID]
	if e == nil || e.balancer != base || base.Busy {
		return false
	}
	busy := *base
	busy.Busy = true
	v.put(base.ID, &busy)
	return true
}

// born adds a balancer whose creation is still running.
func (v *inventory) born(balancer Balancer) {
	v.mu.Lock()
	defer v.mu.Unlock()
	balancer.Busy = true
	v.put(balancer.ID, &balancer)
}

// end takes in the outcome of the change that made a balancer busy.
func (v *inventory) end(id int64, change Change, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	after := *v.entries[id].balancer
	after.Busy = false
	e := v.put(id, &after)
	switch kind := KindOf(err); {
	case err == nil:
		after = change.Apply(after)
		e.last, e.wroteAt = change, time.Now()
		if after.ID == 0 {
			e.balancer = nil
		}
	case kind == Unanswered || kind == Outdated:
		after.Stale = true
		e.last, e.wroteAt = change, time.Now()
	case kind == Failed || kind == Refused && !isAddTarget(change):
		after.Stale = true
	}
	if after.Stale {
		after.ReadAt = time.Time{}
	}
}

// isAddTarget singles out the refusal that is about the server, not the balancer.
func isAddTarget(change Change) bool {
	_, ok := change.(AddTarget)
	return ok
}

// wanted reports whether a balancer has to be read to be as new as notBefore,
// and whether so many do that a listing is cheaper.
func (v *inventory) wanted(id int64, notBefore time.Time) (read, list bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	e := v.entries[id]
	if e != nil && (e.balancer == nil || e.balancer.Busy || !e.balancer.ReadAt.Before(notBefore)) {
		return false, false
	}
	stale := 0
	for _, other := range v.entries {
		if other.balancer != nil && other.balancer.Stale {
			stale++
		}
	}
	return true, e != nil && e.balancer.Stale && stale > len(v.entries)/pageSize+1
}

func (v *inventory) view() (balancers Listed[[]*Balancer], gone []int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.sorted == nil {
		v.sorted, v.gone = make([]*Balancer, 0, len(v.entries)), nil
		for id, e := range v.entries {
			if e.balancer == nil {
				v.gone = append(v.gone, id)
			} else {
				v.sorted = append(v.sorted, e.balancer)
			}
		}
		slices.SortFunc(v.sorted, func(a, b *Balancer) int { return int(a.ID - b.ID) })
	}
	return Listed[[]*Balancer]{v.sorted, v.listedAt}, v.gone
}

func (v *inventory) get(id int64) *Balancer {
	v.mu.Lock()
	defer v.mu.Unlock()
	if e := v.entries[id]; e != nil {
		return e.balancer
	}
	return nil
}
