package hetzner

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/samber/lo"
	"golang.org/x/time/rate"
)

// budget pays for each request from two buckets: the daemon's own allowance, and the estimate of
// the quota that Hetzner takes it from. A project has one quota, or a second one for action paths.
type budget struct {
	lowAt float64

	mu           sync.Mutex
	own          *rate.Limiter
	main, second *quota
	limits       limits
	// line has the callers that wait, in their order. None of them takes tokens
	// ahead of time, so a correction or a pause also reaches those that already wait.
	line []*waiter
	// timer serves the line when the next caller's wait is over.
	timer *time.Timer
}

func newBudget(perHour int, lowAt float64) *budget {
	return &budget{
		lowAt: lowAt, own: hourly(perHour),
		main: newQuota(projectQuota), second: newQuota(actionQuota), limits: limits{mainPath: projectQuota},
	}
}

func (b *budget) quotaOf(path pathKind) *quota {
	if limit := b.limits[path]; limit != 0 && limit != b.limits[mainPath] {
		return b.second
	}
	return b.main
}

// finish ends a request. Its response is nil if there was none.
func (b *budget) finish(paid *quota, path pathKind, response *http.Response) {
	b.mu.Lock()
	defer b.serveAndUnlock()
	paid.inFlight--
	if response == nil {
		return
	}
	now := time.Now()
	limit, _ := strconv.Atoi(response.Header.Get("RateLimit-Limit"))
	if remaining, err := strconv.Atoi(response.Header.Get("RateLimit-Remaining")); err == nil && limit > 0 {
		b.limits = b.limits.with(path, limit)
		q := b.quotaOf(path)
		q.correct(limit, remaining, response.StatusCode, now)
		if q != paid { // Hetzner took the request from the other quota, so this one gets its token back
			paid.ReserveN(now, -1)
		}
	}
	b.quotaOf(path).notePause(response.StatusCode, now)
}

// waiter is a caller that wants to send one request.
type waiter struct {
	path pathKind
	// place is 0 for the requests that go first.
	place   int
	granted chan *quota
}

// acquire waits until one request may be sent, and returns the quota that has paid. finish must follow.
// A write goes ahead of the reads, so that the read on which it was planned does not get old.
func (b *budget) acquire(ctx context.Context, path pathKind, kind RequestKind) (*quota, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	w := &waiter{path: path, granted: make(chan *quota, 1)}
	switch {
	case kind == Write:
	case isFirst(ctx):
		w.place = 1
	default:
		w.place = 2
	}
	b.mu.Lock()
	b.line = append(b.line, w)
	slices.SortStableFunc(b.line, func(x, y *waiter) int { return x.place - y.place })
	b.serveAndUnlock()
	select {
	case q := <-w.granted:
		return q, nil
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.serveAndUnlock()
	if len(w.granted) > 0 { // it was served meanwhile
		return <-w.granted, nil
	}
	b.line = lo.Without(b.line, w)
	return nil, ctx.Err()
}

// serveAndUnlock follows every change. It gives a token to each caller that can have one now, in the order of the line.
func (b *budget) serveAndUnlock() {
	defer b.mu.Unlock()
	now := time.Now()
	var waits []time.Duration
	b.line = slices.DeleteFunc(b.line, func(w *waiter) (served bool) {
		q := b.quotaOf(w.path)
		if wait := max(q.untilAllows(now), untilToken(b.own, now)); wait > 0 {
			waits = append(waits, wait)
			return false
		}
		b.own.ReserveN(now, 1)
		q.spend(now)
		w.granted <- q
		return true
	})
	if b.timer != nil {
		b.timer.Stop()
	}
	if len(waits) > 0 {
		b.timer = time.AfterFunc(slices.Min(waits), func() {
			b.mu.Lock()
			b.serveAndUnlock()
		})
	}
}

// Usage is what is left of the budget. Left, Refill and Low describe the main quota.
type Usage struct {
	// Left is how many requests could be sent at once, after those that wait already.
	Left int
	// Refill is how many come back each second.
	Refill float64
	// Low means that the project is down to its reserve.
	Low bool
	// ActionsLeft is Left for writes such as adding a target. It differs only if a second quota pays for those.
	ActionsLeft int
}

// LeftForAny is how many requests of any kind could be sent at once.
func (u Usage) LeftForAny() int { return min(u.Left, u.ActionsLeft) }

// Usage does not wait for the quota.
func (c *Connection) Usage() Usage {
	b := c.transport.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	return Usage{
		Left:        b.leftOf(b.main, now),
		Refill:      float64(min(b.main.Limit(), b.own.Limit())),
		Low:         b.main.TokensAt(now) <= b.lowAt*float64(b.main.Burst()),
		ActionsLeft: b.leftOf(b.quotaOf(actionPath), now),
	}
}

func (b *budget) leftOf(q *quota, now time.Time) int {
	if q.isPaused(now) {
		return 0
	}
	waiting := lo.CountBy(b.line, func(w *waiter) bool { return b.quotaOf(w.path) == q })
	return max(int(min(q.TokensAt(now), b.own.TokensAt(now)))-waiting, 0)
}
