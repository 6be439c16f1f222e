package hetzner

import (
	"time"

	"github.com/samber/lo"
)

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
