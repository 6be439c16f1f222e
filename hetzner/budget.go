package hetzner

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
)

const (
	// projectQuota is Hetzner's default number of requests per hour.
	projectQuota = 3600
	// estimateLifetime is the age after which the estimate may have missed another tool's requests.
	estimateLifetime = time.Second
	// minPause follows the first 429. Hetzner refills one request a second, so two are free by then.
	minPause = 2 * time.Second
	// maxPause bounds how long free quota goes unnoticed after many 429s.
	maxPause = 16 * time.Second
	// maxEstimatedWait bounds the wait that a wrong estimate can cause. Only a reply can correct it.
	maxEstimatedWait = time.Minute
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
	// Wait is about how long a new request would wait for the quota, behind those
	// that wait already. It is zero if there is quota for all of them.
	Wait time.Duration
}

// Spent is the number of requests sent.
func (u Usage) Spent() int { return u.Reads + u.Writes + u.Polls }

// budget pays for each request from two buckets: the daemon's own allowance,
// and an estimate of the project's quota, which other tools use too.
type budget struct {
	lowAt float64
	// line lets callers wait one by one. None of them takes tokens ahead of time,
	// so a correction or a pause also reaches those that already wait.
	line *semaphore.Weighted
	// changed wakes the first caller in line.
	changed chan struct{}

	mu          sync.Mutex
	own         *rate.Limiter
	project     *rate.Limiter
	waiting     int // tokens that the callers in line need
	reserved    int // tokens that stay in the buckets for reservations
	inFlight    int
	overlapping int // requests sent since none was in flight
	sentAt      time.Time
	probedAt    time.Time
	correctedAt time.Time
	lastLimit   int // RateLimit-Limit of the previous reply
	pause       time.Duration
	pausedUntil time.Time
}

func hourly(size int) *rate.Limiter { return rate.NewLimiter(rate.Limit(float64(size)/3600), size) }

func newBudget(perHour int, lowAt float64) *budget {
	return &budget{
		lowAt: lowAt, own: hourly(perHour), project: hourly(projectQuota),
		line: semaphore.NewWeighted(1), changed: make(chan struct{}, 1),
	}
}

// reservation is tokens that are kept for one caller's next requests.
type reservation struct{ tokens int }

type reservationKey struct{}

// reserve waits until there are tokens for some requests, and keeps them for the
// returned context. The last one is only for a write, which then never waits.
// This keeps the time between a read and the write that is based on it short.
func (b *budget) reserve(ctx context.Context, tokens int) (_ context.Context, release func(), err error) {
	err = b.waitInLine(ctx, tokens, func(now time.Time) time.Duration {
		wait := b.untilTokens(tokens, now)
		if wait <= 0 {
			b.reserved += tokens
		}
		return wait
	})
	if err != nil {
		return ctx, func() {}, err
	}
	r := &reservation{tokens}
	return context.WithValue(ctx, reservationKey{}, r), func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.reserved, r.tokens = b.reserved-r.tokens, 0
		b.signal()
	}, nil
}

// acquire waits until one request may be sent. finish must follow.
func (b *budget) acquire(ctx context.Context, kind RequestKind) error {
	if r, ok := ctx.Value(reservationKey{}).(*reservation); ok {
		if used, err := b.useReserved(r, kind); used {
			return err
		}
	}
	return b.waitInLine(ctx, 1, func(now time.Time) time.Duration {
		wait := b.untilTokens(1, now)
		// After a quiet time, one request finds out the quota before the others follow.
		outdated := now.Sub(b.correctedAt) > estimateLifetime
		if outdated && b.inFlight > 0 {
			wait = max(wait, b.probedAt.Add(estimateLifetime).Sub(now))
		}
		if wait <= 0 {
			if outdated && b.inFlight == 0 {
				b.probedAt = now
			}
			b.spend(now)
		}
		return wait
	})
}

func (b *budget) useReserved(r *reservation, kind RequestKind) (used bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	switch {
	case r.tokens == 0 || r.tokens == 1 && kind != Write:
		return false, nil
	case now.Before(b.pausedUntil): // after the pause, the read would be too old
		return true, errPaused
	}
	r.tokens--
	b.reserved--
	b.spend(now)
	return true, nil
}

// waitInLine calls try under the lock until it returns no time to wait.
func (b *budget) waitInLine(ctx context.Context, tokens int, try func(now time.Time) time.Duration) error {
	count := func(tokens int) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.waiting += tokens
	}
	count(tokens)
	defer count(-tokens)
	if err := b.line.Acquire(ctx, 1); err != nil {
		return err
	}
	defer b.line.Release(1)
	for {
		b.mu.Lock()
		wait := try(time.Now())
		b.mu.Unlock()
		if wait <= 0 {
			return nil
		}
		select {
		case <-time.After(wait):
		case <-b.changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// untilTokens returns how long it takes until some tokens are free.
func (b *budget) untilTokens(tokens int, now time.Time) time.Duration {
	until := func(bucket *rate.Limiter) time.Duration {
		return untilHolds(bucket, min(tokens+b.reserved, bucket.Burst()), now)
	}
	return max(b.pausedUntil.Sub(now), until(b.own), min(until(b.project), b.sentAt.Add(maxEstimatedWait).Sub(now)))
}

func untilHolds(bucket *rate.Limiter, tokens int, now time.Time) time.Duration {
	return time.Duration((float64(tokens) - bucket.TokensAt(now)) / float64(bucket.Limit()) * float64(time.Second))
}

func (b *budget) spend(now time.Time) {
	b.own.ReserveN(now, 1)
	b.project.ReserveN(now, 1)
	if b.inFlight == 0 {
		b.overlapping = 0
	}
	b.inFlight++
	b.overlapping++
	b.sentAt = now
}

func (b *budget) signal() {
	select {
	case b.changed <- struct{}{}:
	default:
	}
}

// finish ends a request. Its response is nil if there was none.
func (b *budget) finish(response *http.Response, kind RequestKind) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inFlight--
	b.signal()
	if response == nil {
		return
	}
	now := time.Now()
	switch {
	case now.Before(b.pausedUntil): // it was under way when the pause began
	case response.StatusCode == http.StatusTooManyRequests:
		// RateLimit-Reset is no help: it is when the bucket is full, up to an hour away.
		b.pause = min(max(2*b.pause, minPause), maxPause)
		b.pausedUntil = now.Add(b.pause)
	default:
		b.pause = 0
	}
	// Polls may have a quota of their own, so their headers say nothing of ours.
	if kind != Poll {
		b.correct(response, now)
	}
}

// correct sets the estimate from a reply's headers.
func (b *budget) correct(response *http.Response, now time.Time) {
	limit, limitErr := strconv.Atoi(response.Header.Get("RateLimit-Limit"))
	remaining, remainingErr := strconv.Atoi(response.Header.Get("RateLimit-Remaining"))
	if limitErr != nil || remainingErr != nil || limit < 1 {
		return
	}
	// A proxy may send limits of its own, and a small limit means a slow refill.
	// So a smaller limit counts only when a reply from the API itself repeats it.
	size := b.project.Burst()
	fromAPI := response.StatusCode != http.StatusTooManyRequests && response.StatusCode < http.StatusInternalServerError
	if limit > size || limit == b.lastLimit && fromAPI {
		size = limit
	}
	b.correctedAt, b.lastLimit = now, limit
	// Replies can arrive out of order, so this count may leave out the requests that overlapped with it.
	atMost, atLeast := min(max(remaining-b.inFlight, 0), size), min(remaining-(b.overlapping-1), size)
	estimate := int(b.project.TokensAt(now))
	if left := min(max(estimate, atLeast), atMost); left != estimate || size != b.project.Burst() {
		b.project = hourly(size)
		b.project.ReserveN(now, size-left)
	}
}

// usage fills in what is left.
func (b *budget) usage() Usage {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, needed := time.Now(), b.waiting+b.reserved+1
	project := b.project.TokensAt(now)
	return Usage{
		Left:   int(max(min(project, b.own.TokensAt(now)), 0)),
		Refill: float64(min(b.project.Limit(), b.own.Limit())),
		Low:    project <= b.lowAt*float64(b.project.Burst()),
		Wait:   max(0, b.pausedUntil.Sub(now), untilHolds(b.own, needed, now), untilHolds(b.project, needed, now)),
	}
}
