package model

import (
	"maps"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
)

// gracePeriods are the delays before a target that is no longer wanted is
// removed. A period runs for as long as each reconcile asks about it.
type gracePeriods struct {
	starts  map[string]time.Time
	nextEnd time.Time
}

// within starts the named period if it is not running, and reports whether it has time left.
func (g *gracePeriods) within(name string, length time.Duration, live *observe.State) bool {
	start, running := live.History.GraceStarts[name]
	if !running {
		start = live.Now
	}
	if g.starts == nil {
		g.starts = map[string]time.Time{}
	}
	g.starts[name] = start
	end := start.Add(length)
	if !live.Now.Before(end) {
		return false
	}
	g.nextEnd = timing.Earliest(g.nextEnd, end)
	return true
}

// with returns the starts of both sets of periods.
func (g gracePeriods) with(other gracePeriods) map[string]time.Time {
	starts := map[string]time.Time{}
	maps.Copy(starts, g.starts)
	maps.Copy(starts, other.starts)
	return starts
}
