// Package queue is a deduplicating, rate-limited workqueue.
//
// It keeps these invariants, each of which has a test:
//
//  1. A key is pending at most once and held by at most one worker. Any number
//     of adds during work give exactly one more run.
//  2. Adding never blocks and never drops.
//  3. Keys go in the order in which they became due.
//  4. Failures back off per key, capped and jittered, under one overall rate. A
//     change cuts the backoff short, a Periodic add does not, and a success
//     resets it.
//  5. The end of its context wakes a waiting worker, and gives it no new work.
//
// The queue owns no goroutine: workers pull, and wait on their own timers.
package queue

import (
	"context"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Priority says whether an add ends the backoff of a failing key.
type Priority int

// The priorities, lowest first.
const (
	// Periodic is a routine check. It leaves a failing key in its backoff.
	Periodic Priority = iota
	// Change means that something the key depends on is different now.
	Change
)

// Backoff is a delay that doubles from Base to Max.
type Backoff struct{ Base, Max time.Duration }

// After returns the delay that follows the given number of failures, less a
// jitter of up to a fifth, so that keys which failed together do not retry together.
func (b Backoff) After(failures int) time.Duration {
	delay := b.Base
	for i := 1; i < failures && delay < b.Max; i++ {
		delay *= 2
	}
	delay = min(delay, b.Max)
	return delay - rand.N(delay/5+1)
}

// item is all that the queue knows about one key.
type item[K comparable] struct {
	key      K
	failures int

	pending  bool
	priority Priority
	due      time.Time
	held     bool
}

// Work is a key that a worker holds.
type Work[K comparable] struct {
	Key      K
	Priority Priority
	// Waited is how long the key has been due. A delay or a backoff does not count.
	Waited time.Duration
}

// Queue hands each key to one worker at a time.
type Queue[K comparable] struct {
	backoff Backoff
	retries *rate.Limiter

	mu    sync.Mutex
	items map[K]*item[K]
	line  []*item[K]    // what is pending and not held, the earliest first
	wake  chan struct{} // closed and replaced when waiters should look again
}

// New returns a queue whose failed keys wait for both backoff and retries.
func New[K comparable](backoff Backoff, retries *rate.Limiter) *Queue[K] {
	return &Queue[K]{backoff: backoff, retries: retries, items: map[K]*item[K]{}, wake: make(chan struct{})}
}

// Add makes key pending now.
func (q *Queue[K]) Add(key K, priority Priority) { q.AddAfter(key, priority, 0) }

// AddAfter makes key pending after a delay. If it is pending already, the
// earlier time and the higher priority count.
func (q *Queue[K]) AddAfter(key K, priority Priority, delay time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	it := q.items[key]
	if it == nil {
		it = &item[K]{key: key}
		q.items[key] = it
	}
	if priority == Periodic && it.failures > 0 && it.pending {
		return
	}
	q.schedule(it, priority, time.Now().Add(delay))
}

// Get waits for a key and holds it until Done or Failed. It reports false once ctx has ended.
func (q *Queue[K]) Get(ctx context.Context) (work Work[K], ok bool) {
	for ctx.Err() == nil {
		q.mu.Lock()
		var due <-chan time.Time
		if q.countDue(time.Now()) > 0 {
			defer q.mu.Unlock()
			it := q.line[0]
			// Cleared before the worker reads any state, so no later add is lost.
			q.line, it.pending, it.held = q.line[1:], false, true
			return Work[K]{it.key, it.priority, time.Since(it.due)}, true
		} else if len(q.line) > 0 {
			due = time.After(time.Until(q.line[0].due))
		}
		wake := q.wake
		q.mu.Unlock()
		select {
		case <-wake:
		case <-due:
		case <-ctx.Done():
		}
	}
	return work, false
}

// Done releases a key whose work succeeded, and forgets its failures.
func (q *Queue[K]) Done(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	it := q.items[key]
	it.held, it.failures = false, 0
	if !it.pending {
		delete(q.items, key)
		return
	}
	q.push(it)
}

// Failed releases a key whose work failed, and schedules the retry.
func (q *Queue[K]) Failed(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	it := q.items[key]
	it.failures++
	// A change that came during the work is not delayed by the backoff.
	it.pending = it.pending && it.priority == Change
	delay := max(q.backoff.After(it.failures), q.retries.Reserve().Delay())
	q.schedule(it, Change, time.Now().Add(delay))
	it.held = false
	q.push(it)
}

// Len returns the number of keys that are due and wait for a worker.
func (q *Queue[K]) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.countDue(time.Now())
}

// countDue returns how many items of the line are due at a time.
func (q *Queue[K]) countDue(at time.Time) int {
	return sort.Search(len(q.line), func(i int) bool { return q.line[i].due.After(at) })
}

func (q *Queue[K]) schedule(it *item[K], priority Priority, due time.Time) {
	if it.pending {
		priority = max(priority, it.priority)
	}
	if !it.pending || due.Before(it.due) {
		it.due = due
		q.push(it)
	}
	it.pending, it.priority = true, priority
}

// push puts an item at its place in the line, unless a worker holds it.
func (q *Queue[K]) push(it *item[K]) {
	if it.held {
		return
	}
	q.line = slices.DeleteFunc(q.line, func(other *item[K]) bool { return other == it })
	q.line = slices.Insert(q.line, q.countDue(it.due), it)
	close(q.wake)
	q.wake = make(chan struct{})
}
