package syncer

import (
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// rosterCache shares one roster between passes until something in it changes.
type rosterCache struct {
	events atomic.Int64

	mu      sync.Mutex
	roster  *ownership.Roster
	changes int64
}

// world gathers what ownership is decided from.
func (s *Syncer) world(snapshot *hetzner.Snapshot) ownership.World {
	return ownership.World{Config: s.config, Roster: s.currentRoster(), Project: snapshot}
}

func (s *Syncer) currentRoster() *ownership.Roster {
	c := &s.roster
	c.mu.Lock()
	defer c.mu.Unlock()
	// Counted first: a change made while the roster is put together then outdates it.
	if changes := c.events.Load() + s.records.Changes() + s.services.Changes(); c.roster == nil || changes != c.changes {
		c.roster, c.changes = s.newRoster(), changes
	}
	return c.roster
}

func (s *Syncer) newRoster() *ownership.Roster {
	relevant, records := s.cluster.Services(), s.records.All()
	services := make(map[string]*corev1.Service, len(relevant))
	for _, service := range relevant {
		services[ownership.Key(service)] = service
	}
	for key := range records {
		if services[key] != nil {
			continue
		}
		if service := s.cluster.Service(key); service != nil {
			services[key] = service
		}
	}
	s.services.Overlay(services)
	return ownership.NewRoster(services, records)
}
