package hetzner

import (
	"context"
	"sync"
	"time"
)

const (
	firstRetry = time.Second
	lastRetry  = 30 * time.Second
)

// breaker remembers a failed read, so that one caller probes and the others get
// the error for free.
type breaker struct {
	mu      sync.Mutex
	err     error
	delay   time.Duration
	retryAt time.Time
}

// state returns the last error, and whether it is too early to try again.
func (b *breaker) state() (waiting bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err != nil && time.Now().Before(b.retryAt), b.err
}

// note takes in a read's result, and returns it classified.
func (b *breaker) note(err error) error {
	err = classify(err)
	b.mu.Lock()
	defer b.mu.Unlock()
	if kind := KindOf(err); err == nil {
		b.err, b.delay = nil, 0
	} else if kind != 0 && kind != Throttled {
		b.delay = min(max(2*b.delay, firstRetry), lastRetry)
		b.err, b.retryAt = err, time.Now().Add(b.delay)
	}
	return err
}

// listing is a read whose result all callers share until one needs a newer one.
type listing[T any] struct {
	read    func(context.Context) (T, error)
	reading sync.Mutex
	breaker breaker

	mu        sync.Mutex
	current   Listed[T]
	expiredAt time.Time
}

func (l *listing[T]) get() Listed[T] {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current
}

func (l *listing[T]) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expiredAt = time.Now()
}

func (l *listing[T]) amend(change func(T) T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current.Items = change(l.current.Items)
}

func (l *listing[T]) olderThan(notBefore time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current.At.Before(notBefore) || l.current.At.Before(l.expiredAt)
}

// refresh makes the listing as new as notBefore. A zero time asks for nothing.
func (l *listing[T]) refresh(ctx context.Context, notBefore time.Time) error {
	if notBefore.IsZero() || !l.olderThan(notBefore) {
		return nil
	}
	l.reading.Lock()
	defer l.reading.Unlock()
	return l.refreshLocked(ctx, notBefore)
}

func (l *listing[T]) refreshLocked(ctx context.Context, notBefore time.Time) error {
	if !l.olderThan(notBefore) {
		return nil
	}
	if waiting, err := l.breaker.state(); waiting {
		return err
	}
	began := time.Now()
	items, err := l.read(ctx)
	if err := l.breaker.note(err); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current = Listed[T]{items, began}
	return nil
}

// refreshOrKeep is refresh for a listing that is better old than missing.
func (l *listing[T]) refreshOrKeep(ctx context.Context, notBefore time.Time) error {
	if err := l.refresh(ctx, notBefore); err != nil && (KindOf(err) != Unanswered || l.get().At.IsZero()) {
		return err
	}
	return nil
}
