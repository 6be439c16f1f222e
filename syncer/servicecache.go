package syncer

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/policy"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/progress"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// serviceIndexCache is the one index that all reconciles share. A change to a
// Service or a record updates only that key.
type serviceIndexCache struct {
	// mu is held while the stages run. They send no request.
	mu    sync.RWMutex
	index *ownership.ServiceIndex

	// Event handlers take only changedMu, so that they never wait for a reconcile.
	changedMu sync.Mutex
	changed   sets.Set[string] // nil if the whole index must be built
}

// invalidate has the whole index built again.
func (c *serviceIndexCache) invalidate() {
	c.changedMu.Lock()
	defer c.changedMu.Unlock()
	c.changed = nil
}

// markChanged must follow every change to a key's Service or record.
func (c *serviceIndexCache) markChanged(key string) {
	c.changedMu.Lock()
	defer c.changedMu.Unlock()
	if c.changed != nil {
		c.changed.Insert(key)
	}
}

func (c *serviceIndexCache) takeChanged() (keys sets.Set[string]) {
	c.changedMu.Lock()
	defer c.changedMu.Unlock()
	keys, c.changed = c.changed, sets.New[string]()
	return keys
}

// withResolver calls use with an index that is up to date. use must not keep the resolver, or wait.
func (s *Syncer) withResolver(known *hetzner.Snapshot, use func(ownership.Resolver)) {
	s.updateServiceIndex()
	s.index.mu.RLock()
	defer s.index.mu.RUnlock()
	use(ownership.Resolver{Config: s.config, ServiceIndex: s.index.index, Project: known, Admit: policy.Admit(s.config.Tenants)})
}

// service returns a Service with our own writes to it, or nil.
func (s *Syncer) service(key string) *corev1.Service {
	return s.services.Latest(key, s.cluster.Service(key))
}

func (s *Syncer) updateServiceIndex() {
	c := &s.index
	c.mu.Lock()
	defer c.mu.Unlock()
	// The keys are taken first, so that a change during the update marks its key again.
	keys := c.takeChanged()
	records := s.records.All()
	if keys == nil {
		c.index, keys = ownership.NewServiceIndex(nil, nil), sets.KeySet(records)
		for _, service := range s.cluster.Services() {
			keys.Insert(ownership.Key(service))
		}
	}
	for key := range keys {
		service := s.service(key)
		known, recorded := records[key]
		if service != nil && !recorded && !Relevant(service) {
			service = nil
		}
		c.index.Set(key, service, known)
	}
}

// verifyCache reads a group's Services from the API server, and fails if the
// cache differs. It comes before a step that cannot be undone.
func (s *Syncer) verifyCache(ctx context.Context, group ownership.Group) error {
	for _, m := range group.Members {
		live, err := s.services.Live(ctx, m.Key)
		if err != nil {
			return err
		}
		if !matchesCache(live, m) {
			return progress.ErrCacheLags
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
