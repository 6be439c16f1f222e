package syncer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// serviceIndexCache shares one index between reconciles until a Service or a record changes.
type serviceIndexCache struct {
	events atomic.Int64

	mu      sync.Mutex
	index   *ownership.ServiceIndex
	version int64
}

func (c *serviceIndexCache) invalidate() { c.events.Add(1) }

func (s *Syncer) resolver(known *hetzner.Snapshot) ownership.Resolver {
	return ownership.Resolver{Config: s.config, ServiceIndex: s.serviceIndex(), Project: known}
}

func (s *Syncer) serviceIndex() *ownership.ServiceIndex {
	c := &s.index
	c.mu.Lock()
	defer c.mu.Unlock()
	// The version is read first, so that a change during the build makes the new index outdated.
	if version := c.events.Load() + s.records.Changes() + s.services.Changes(); c.index == nil || version != c.version {
		c.index, c.version = s.buildServiceIndex(), version
	}
	return c.index
}

func (s *Syncer) buildServiceIndex() *ownership.ServiceIndex {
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
	return ownership.NewServiceIndex(services, records)
}

var errCacheLags = errors.New("the cache is behind the API server")

// verifyCache reads a group's Services from the API server, and fails if the
// cache differs. It comes before a step that cannot be undone.
func (s *Syncer) verifyCache(ctx context.Context, group ownership.Group) error {
	for _, m := range group.Members {
		live, err := s.services.Live(ctx, m.Key)
		if err != nil {
			return err
		}
		if !matchesCache(live, m) {
			return errCacheLags
		}
	}
	return nil
}

func matchesCache(live *corev1.Service, cached ownership.Member) bool {
	switch {
	case cached.Service == nil:
		return live == nil || live.UID != cached.Record.UID
	case live == nil:
		return cached.Role == ownership.Leaving
	}
	return live.ResourceVersion == cached.Service.ResourceVersion && live.UID == cached.Service.UID || !needsUpdate(cached.Service, live)
}
