package hetzner

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// minReadBackoff follows the first failed read. It is short because most faults are.
	minReadBackoff = time.Second
	// maxReadBackoff bounds how long the end of an outage goes unnoticed.
	maxReadBackoff = 30 * time.Second
)

// breaker remembers a failed read. Until its backoff is over, callers get that
// error without a request.
type breaker struct {
	mu       sync.Mutex
	err      error
	delay    time.Duration
	failedAt time.Time
}

// state returns the last error, and whether it is too early to try again.
func (b *breaker) state(ctx context.Context) (waiting bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delay := b.delay
	if isFirst(ctx) { // traffic waits for it
		delay = minReadBackoff
	}
	return b.err != nil && time.Since(b.failedAt) < delay, b.err
}

// record takes in a read's result, and returns it classified.
func (b *breaker) record(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return ctx.Err() // one caller's deadline says nothing about Hetzner
	}
	err = classify(err)
	b.mu.Lock()
	defer b.mu.Unlock()
	if kind := KindOf(err); err == nil {
		b.err, b.delay = nil, 0
	} else if kind != 0 && kind != Throttled {
		b.delay = min(max(2*b.delay, minReadBackoff), maxReadBackoff)
		b.err, b.failedAt = err, time.Now()
	}
	return err
}

// laterThan returns t, or the instant after previous if t is not later. Fetch
// tells two reads apart by their times, also when the clock has not moved.
func laterThan(previous, t time.Time) time.Time {
	if t.After(previous) {
		return t
	}
	return previous.Add(time.Nanosecond)
}

// listing is a read whose result all callers share until one needs a newer one.
type listing[T any] struct {
	read func(context.Context) (T, error)
	// reading admits one reader. Those who wait for it often need no request of their own.
	reading *semaphore.Weighted
	breaker breaker

	mu      sync.Mutex
	current Listed[T]
	// The listing is expired while these two differ.
	expiries, expiriesRead int
	// edits were made during the running read, which may not show them.
	edits     []func(T) T
	isReading bool
}

func newListing[T any](read func(context.Context) (T, error)) *listing[T] {
	return &listing[T]{read: read, reading: semaphore.NewWeighted(1)}
}

func (l *listing[T]) get() Listed[T] {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current
}

// expire makes the next caller that needs the listing read it again.
func (l *listing[T]) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expiries++
}

// edit applies what a single read or a write has shown. change must not modify its argument.
func (l *listing[T]) edit(change func(T) T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current.Items = change(l.current.Items)
	if l.isReading {
		l.edits = append(l.edits, change)
	}
}

func (l *listing[T]) olderThan(notBefore time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current.At.Before(notBefore) || l.expiries != l.expiriesRead
}

// refresh makes the listing as new as notBefore. A zero time asks for nothing.
func (l *listing[T]) refresh(ctx context.Context, notBefore time.Time) error {
	if notBefore.IsZero() || !l.olderThan(notBefore) {
		return nil
	}
	if err := l.reading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.reading.Release(1)
	if !l.olderThan(notBefore) {
		return nil
	}
	if waiting, err := l.breaker.state(ctx); waiting {
		return err
	}
	l.mu.Lock()
	began, expiries := time.Now(), l.expiries
	l.isReading = true
	l.mu.Unlock()

	items, err := l.read(ctx)

	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		for _, change := range l.edits {
			items = change(items)
		}
		l.current, l.expiriesRead = Listed[T]{items, laterThan(l.current.At, began)}, expiries
	}
	l.isReading, l.edits = false, nil
	return l.breaker.record(ctx, err)
}

// refreshOrKeep is refresh, but it keeps an old listing if Hetzner does not answer.
func (l *listing[T]) refreshOrKeep(ctx context.Context, notBefore time.Time) error {
	if err := l.refresh(ctx, notBefore); KindOf(err) != Unanswered || l.get().At.IsZero() {
		return err
	}
	return nil
}

// startingWith gives a listing built-in items. A need of AnyTime then reads it only after it has expired.
func (l *listing[T]) startingWith(estimate T) *listing[T] {
	l.current = Listed[T]{estimate, AnyTime}
	return l
}
