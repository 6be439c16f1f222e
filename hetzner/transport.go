package hetzner

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

const (
	requestTimeout = 15 * time.Second
	maxReplySize   = 64 << 20
)

var (
	errReadOnly      = errors.New("this run may not write to Hetzner")
	errReplyTooLarge = errors.New("the reply is larger than 64 MiB")
)

// transport is the one door to Hetzner: whatever passes is paid for, permitted
// and bounded in time and size.
type transport struct {
	budget   *budget
	readOnly bool
	permit   func() error
	next     http.RoundTripper
}

func (t *transport) RoundTrip(request *http.Request) (response *http.Response, err error) {
	if t.readOnly && request.Method != http.MethodGet {
		return nil, withheld{errReadOnly}
	}
	if err := t.budget.acquire(request.Context()); err != nil {
		return nil, withheld{err}
	}
	poll := request.URL.Query().Has("id")
	defer func() { t.budget.settle(response, poll) }()
	// Asked after the wait for the budget, which can outlast a Lease.
	if err := t.permit(); err != nil {
		return nil, withheld{err}
	}
	t.budget.count(request.Method, poll)

	ctx, cancel := context.WithTimeout(request.Context(), requestTimeout)
	defer cancel()
	if response, err = t.next.RoundTrip(request.WithContext(ctx)); err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplySize+1))
	if err != nil {
		return nil, err
	}
	if len(body) > maxReplySize {
		return nil, errReplyTooLarge
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}
