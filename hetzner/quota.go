package hetzner

import (
	"net/http"
	"time"

	"golang.org/x/time/rate"
)

const (
	// projectQuota is Hetzner's default number of requests per hour.
	projectQuota = 3600
	// actionQuota is the size of the second quota, which was seen on paths with /actions.
	actionQuota = 7200
	// estimateLifetime is the age after which the estimate may have missed another tool's requests.
	estimateLifetime = time.Second
	// minPause follows the first 429. Hetzner refills one request a second, so two are free by then.
	minPause = 2 * time.Second
	// maxPause bounds how long free quota goes unnoticed after many 429s.
	maxPause = 16 * time.Second
	// maxEstimatedWait bounds the wait that a wrong estimate can cause. Only a reply can correct it.
	maxEstimatedWait = time.Minute
)

func hourly(size int) *rate.Limiter { return rate.NewLimiter(rate.Limit(float64(size)/3600), size) }

// untilToken is how long it takes until a bucket has a token.
func untilToken(bucket *rate.Limiter, now time.Time) time.Duration {
	return time.Duration((1 - bucket.TokensAt(now)) / float64(bucket.Limit()) * float64(time.Second))
}

// quota is the estimate of one of the project's quotas, which other tools use too.
type quota struct {
	*rate.Limiter
	inFlight    int
	overlapping int // requests sent since none was in flight
	sentAt      time.Time
	probedAt    time.Time
	correctedAt time.Time
	lastLimit   int // RateLimit-Limit of the previous reply
	pause       time.Duration
	pausedUntil time.Time
}

func newQuota(size int) *quota { return &quota{Limiter: hourly(size)} }

func (q *quota) isPaused(now time.Time) bool { return now.Before(q.pausedUntil) }

// untilAllows is how long the next request must wait. After a quiet time, one request finds out the quota
// before the others follow.
func (q *quota) untilAllows(now time.Time) time.Duration {
	wait := min(untilToken(q.Limiter, now), q.sentAt.Add(maxEstimatedWait).Sub(now))
	if q.inFlight > 0 && now.Sub(q.correctedAt) > estimateLifetime {
		wait = max(wait, q.probedAt.Add(estimateLifetime).Sub(now))
	}
	return max(wait, q.pausedUntil.Sub(now))
}

func (q *quota) spend(now time.Time) {
	q.ReserveN(now, 1)
	if q.inFlight == 0 {
		q.overlapping, q.probedAt = 0, now
	}
	q.inFlight++
	q.overlapping++
	q.sentAt = now
}

// notePause starts a pause after a 429. It doubles with each 429 in a row.
func (q *quota) notePause(status int, now time.Time) {
	switch {
	case q.isPaused(now): // the request was under way when the pause began
	case status == http.StatusTooManyRequests:
		// RateLimit-Reset is no help: it is when the bucket is full, up to an hour away.
		q.pause = min(max(2*q.pause, minPause), maxPause)
		q.pausedUntil = now.Add(q.pause)
	default:
		q.pause = 0
	}
}

// correct sets the estimate from a reply.
func (q *quota) correct(limit, remaining, status int, now time.Time) {
	// A proxy may send limits of its own, and a small limit means a slow refill.
	// So a smaller limit counts only when a reply from the API itself repeats it.
	size := q.Burst()
	fromAPI := status != http.StatusTooManyRequests && status < http.StatusInternalServerError
	if limit > size || limit == q.lastLimit && fromAPI {
		size = limit
	}
	q.correctedAt, q.lastLimit = now, limit
	// Replies can arrive out of order, so this count may leave out the requests that overlapped with it.
	atMost, atLeast := remaining-q.inFlight, remaining-(q.overlapping-1)
	estimate := int(q.TokensAt(now))
	left := max(min(max(estimate, atLeast), atMost, size), 0)
	if left != estimate || size != q.Burst() {
		q.Limiter = hourly(size)
		q.ReserveN(now, size-left)
	}
}

// limits has the last RateLimit-Limit of each kind of path, or 0. The quotas differ in size, so the limit tells
// which of them pays for a path. Until a path has had a reply, it counts against the main quota.
type limits [pollPath + 1]int

func (l limits) with(path pathKind, limit int) limits {
	if path == mainPath && limit != l[mainPath] { // the other paths may have changed with it
		l = limits{}
	}
	l[path] = limit
	return l
}
