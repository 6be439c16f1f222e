package hetzner

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// requestTimeout is the same as in Hetzner's cloud controller manager.
	requestTimeout = 15 * time.Second
	maxReplySize   = 64 << 20
)

var errReadOnly = errors.New("this run may not write to Hetzner")

// transport sends every request to Hetzner. It pays for it from the budget, asks
// for permission, and limits its time and the size of its reply.
type transport struct {
	budget   *budget
	readOnly bool
	permit   func() error
	next     http.RoundTripper

	mu     sync.Mutex
	counts map[RequestClass]int
}

func (t *transport) RoundTrip(request *http.Request) (response *http.Response, err error) {
	kind, path := kindsOf(request)
	if t.readOnly && kind == Write {
		return nil, withheld{errReadOnly}
	}
	paid, err := t.budget.acquire(request.Context(), path, kind)
	if err != nil {
		return nil, withheld{err}
	}
	defer func() { t.budget.finish(paid, path, response) }()
	// Asked after the wait for the budget, which can outlast a Lease.
	if err = t.permit(); err == nil && kind == Write {
		err = checkWrite(request.Context())
	}
	if err != nil {
		return nil, withheld{err}
	}
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.counts[RequestClass{kind, resultOf(response)}]++
	}()

	ctx, cancel := context.WithTimeout(request.Context(), requestTimeout)
	defer cancel()
	if response, err = t.next.RoundTrip(request.WithContext(ctx)); err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplySize+1))
	if len(body) > maxReplySize {
		err = errors.New("the reply is larger than 64 MiB")
	}
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

type checkKey struct{}

// CheckBeforeWrite returns a context whose writes are sent only if check, and every earlier check, returns nil.
// They are called after any wait for the quota, and their error is returned as it is.
func CheckBeforeWrite(ctx context.Context, check func() error) context.Context {
	return context.WithValue(ctx, checkKey{}, func() error {
		if err := checkWrite(ctx); err != nil {
			return err
		}
		return check()
	})
}

func checkWrite(ctx context.Context) error {
	if check, ok := ctx.Value(checkKey{}).(func() error); ok {
		return check()
	}
	return nil
}

// maxReadAge is the greatest age of the read behind a write that overwrites something, at the time of sending.
// Hetzner has no conditional write, so this bounds the time in which another tool's change can be lost.
const maxReadAge = 3500 * time.Millisecond

// whileFresh returns a context whose writes fail with ErrSuperseded once a read is too old.
func whileFresh(ctx context.Context, readAt time.Time) context.Context {
	return CheckBeforeWrite(ctx, func() error {
		if time.Since(readAt) > maxReadAge {
			return ErrSuperseded
		}
		return nil
	})
}

type firstKey struct{}

// First returns a context whose reads go ahead of the others that wait for the quota.
func First(ctx context.Context) context.Context { return context.WithValue(ctx, firstKey{}, true) }

func isFirst(ctx context.Context) bool { return ctx.Value(firstKey{}) != nil }
