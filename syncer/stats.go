package syncer

import (
	"errors"
	"slices"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// standing is how a Service stood after its last pass.
type standing int

const (
	notServed standing = iota
	ready
	degraded
	notReady
	paused
)

func standingOf(d *decision, m *desired.Member) standing {
	switch {
	case d.Paused:
		return paused
	case m.Role != ownership.Active:
		return notServed
	case !m.Serving:
		return notReady
	case report.State{Problems: slices.Concat(m.Problems, d.setbacks)}.Degraded():
		return degraded
	}
	return ready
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

// Stats counts Services only while Run is at work.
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
	s.memory.mu.Lock()
	defer s.memory.mu.Unlock()
	var counts [paused + 1]int
	for _, r := range s.memory.keys {
		counts[r.standing]++
		stats.Backlog += r.backlog
	}
	stats.Ready, stats.Degraded, stats.NotReady, stats.Paused = counts[ready], counts[degraded], counts[notReady], counts[paused]
	return stats
}

// Healthy fails if a pass has outlived its timeout, which only a restart can cure.
func (s *Syncer) Healthy() error {
	s.memory.mu.Lock()
	defer s.memory.mu.Unlock()
	for key, r := range s.memory.keys {
		if !r.passBegan.IsZero() && time.Since(r.passBegan) > 2*passTimeout {
			return errors.New("the pass for " + key + " is stuck")
		}
	}
	return nil
}
