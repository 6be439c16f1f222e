package hetzner

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	projectQuota = 3600
	// An estimate older than this may have missed another tool's spending.
	estimateLife = time.Second
	firstPause   = 2 * time.Second
	longestPause = 16 * time.Second
)

// Usage is what has been spent and what is left.
type Usage struct {
	Reads, Writes, Polls int
	// Left is how many requests could be sent at once.
	Left int
	// Refill is how many come back each second.
	Refill float64
	// Low means that the project is down to its reserve.
	Low bool
}

// Spent is the number of requests sent.
func (u Usage) Spent() int { return u.Reads + u.Writes + u.Polls }

// budget pays for each request from two buckets: the daemon's own allowance,
// and a mirror of the project's, which other tools drain too.
type budget struct {
	reserve float64
	// Requests pass one by one and reserve nothing ahead, so that a correction
	// or a pause also reaches those that already wait.
	turnstile chan struct{}

	mu          sync.Mutex
	own         *rate.Limiter
	project     *rate.Limiter
	inFlight    int
	crowd       int // requests sent since none was in flight
	correctedAt time.Time
	scoutedAt   time.Time
	pause       time.Duration
	pausedUntil time.Time
	answered    chan struct{}
	usage       Usage
}

func hourly(size int) *rate.Limiter { return rate.NewLimiter(rate.Limit(float64(size)/3600), size) }

func newBudget(perHour int, reserve float64) *budget {
	return &budget{
		reserve: reserve, own: hourly(perHour), project: hourly(projectQuota),
		turnstile: make(chan struct{}, 1), answered: make(chan struct{}, 1),
	}
}

// acquire waits until one request may be sent. settle must follow.
func (b *budget) acquire(ctx context.Context) error {
	select {
	case b.turnstile <- struct{}{}:
		defer func() { <-b.turnstile }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for wait := b.take(); wait > 0; wait = b.take() {
		select {
		case <-time.After(wait):
		case <-b.answered:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// take spends a token, or says how long to wait before trying again.
func (b *budget) take() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	wait := max(b.pausedUntil.Sub(now), untilToken(b.own, now), untilToken(b.project, now))
	// After a quiet time one request scouts the quota before a crowd follows.
	uninformed := now.Sub(b.correctedAt) > estimateLife
	if uninformed && b.inFlight > 0 {
		wait = max(wait, b.scoutedAt.Add(estimateLife).Sub(now))
	}
	if wait > 0 {
		return wait
	}
	if uninformed && b.inFlight == 0 {
		b.scoutedAt = now
	}
	b.own.ReserveN(now, 1)
	b.project.ReserveN(now, 1)
	if b.inFlight == 0 {
		b.crowd = 0
	}
	b.inFlight++
	b.crowd++
	return 0
}

func untilToken(bucket *rate.Limiter, now time.Time) time.Duration {
	return time.Duration((1 - bucket.TokensAt(now)) / float64(bucket.Limit()) * float64(time.Second))
}

// settle ends a request. Its response is nil if there was none.
func (b *budget) settle(response *http.Response, poll bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inFlight--
	select {
	case b.answered <- struct{}{}:
	default:
	}
	if response == nil {
		return
	}
	now := time.Now()
	switch {
	case now.Before(b.pausedUntil): // it was under way when the pause began
	case response.StatusCode == http.StatusTooManyRequests:
		// RateLimit-Reset is when the bucket is full, up to an hour away.
		b.pause = min(max(2*b.pause, firstPause), longestPause)
		b.pausedUntil = now.Add(b.pause)
	default:
		b.pause = 0
	}
	// Polls may have a quota of their own, so their headers say nothing of ours.
	if !poll {
		b.correct(response.Header, now)
	}
}

func (b *budget) correct(header http.Header, now time.Time) {
	size, sizeErr := strconv.Atoi(header.Get("RateLimit-Limit"))
	remaining, remainingErr := strconv.Atoi(header.Get("RateLimit-Remaining"))
	if sizeErr != nil || remainingErr != nil || size < 1 {
		return
	}
	b.correctedAt = now
	// Replies overtake each other, so this one may be older than all that flew with it.
	atMost, atLeast := min(max(remaining-b.inFlight, 0), size), min(remaining-(b.crowd-1), size)
	estimate := int(b.project.TokensAt(now))
	if left := min(max(estimate, atLeast), atMost); left != estimate || size != b.project.Burst() {
		b.project = hourly(size)
		b.project.ReserveN(now, size-left)
	}
}

func (b *budget) count(method string, poll bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case poll:
		b.usage.Polls++
	case method == http.MethodGet:
		b.usage.Reads++
	default:
		b.usage.Writes++
	}
}

func (b *budget) report() Usage {
	b.mu.Lock()
	defer b.mu.Unlock()
	usage, project := b.usage, b.project.Tokens()
	usage.Left = int(max(min(project, b.own.Tokens()), 0))
	usage.Refill = float64(min(b.project.Limit(), b.own.Limit()))
	usage.Low = project <= b.reserve*float64(b.project.Burst())
	return usage
}
