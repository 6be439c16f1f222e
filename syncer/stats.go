package syncer

import (
	"errors"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/status"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// readiness is the state of a Service after its last reconcile.
type readiness int

const (
	notServed readiness = iota
	ready
	degraded
	notReady
	paused
)

func readinessOf(m ownership.Member, s status.Service, isPaused bool) readiness {
	switch {
	case isPaused:
		return paused
	case m.Role != ownership.Active:
		return notServed
	case !s.Serving:
		return notReady
	case report.State{Problems: s.Problems}.Degraded():
		return degraded
	}
	return ready
}

// currentReadiness also counts a wait that is overdue, such as that of a new Service while the token is refused.
func (s *serviceState) currentReadiness() readiness {
	switch {
	case len(s.overdue) == 0:
	case s.readiness == ready, s.readiness == notServed && s.shown.Serving:
		return degraded
	case s.readiness == notServed:
		return notReady
	}
	return s.readiness
}

// Stats is the daemon's state in numbers.
type Stats struct {
	Ready, Degraded, NotReady, Paused int
	UnclassedLeftAlone                int
	// Queued keys wait for a worker. Backlog counts the changes known to be due.
	Queued, Backlog int
	Usage           hetzner.Usage
}

// Services is the number of Services that are served.
func (s Stats) Services() int { return s.Ready + s.Degraded + s.NotReady + s.Paused }

// backlogTime is how long the backlog has to wait for the budget, polls aside.
func (s Stats) backlogTime() time.Duration {
	return time.Duration(float64(max(s.Backlog-s.Usage.Left, 0))/s.Usage.Refill) * time.Second
}

// Stats counts Services only while Run is running.
func (s *Syncer) Stats() Stats {
	stats := Stats{Queued: s.queue.Len(), Usage: s.hetzner.Usage()}
	if !s.running.Load() {
		return stats
	}
	for _, service := range s.cluster.Services() {
		if ownership.WantsBalancer(service) && ownership.Class(service) == "" && !s.config.ClaimUnclassed {
			stats.UnclassedLeftAlone++
		}
	}
	var counts [paused + 1]int
	s.states.forEach(func(_ string, state *serviceState) {
		counts[state.currentReadiness()]++
		stats.Backlog += state.balancer.backlog
	})
	stats.Ready, stats.Degraded, stats.NotReady, stats.Paused = counts[ready], counts[degraded], counts[notReady], counts[paused]
	return stats
}

// Healthy fails if a reconcile runs far beyond its timeout. Only a restart helps then.
func (s *Syncer) Healthy() (err error) {
	s.states.forEach(func(key string, state *serviceState) {
		if !state.runningSince.IsZero() && time.Since(state.runningSince) > timing.StuckAfter {
			err = errors.New("the reconcile of " + key + " is stuck")
		}
	})
	return err
}
