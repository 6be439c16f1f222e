package syncer

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// serviceIndex is the one index that all reconciles share. A change to a
// Service or a record updates only that key.
type serviceIndex struct {
	// mu is held while the stages run. They send no request.
	mu    sync.RWMutex
	index *ownership.ServiceIndex

	// Event handlers take only changedMu, so that they never wait for a reconcile.
	changedMu sync.Mutex
	changed   sets.Set[string] // nil if the whole index must be built
}

// ServiceChanged must follow every change to a key's Service or record.
func (c *Caches) ServiceChanged(key string) {
	c.index.changedMu.Lock()
	defer c.index.changedMu.Unlock()
	if c.index.changed != nil {
		c.index.changed.Insert(key)
	}
}

// swapChanged returns the keys that have changed. If next is nil, the whole index is built again.
func (c *serviceIndex) swapChanged(next sets.Set[string]) (keys sets.Set[string]) {
	c.changedMu.Lock()
	defer c.changedMu.Unlock()
	keys, c.changed = c.changed, next
	return keys
}

func (c *serviceIndex) hasChanges() bool {
	c.changedMu.Lock()
	defer c.changedMu.Unlock()
	return c.changed == nil || len(c.changed) > 0
}

// WithResolver calls use with an index that is up to date. use must not keep the resolver, or wait.
func (c *Caches) WithResolver(known hetzner.Snapshot, use func(ownership.Resolver)) {
	if c.index.hasChanges() {
		c.updateIndex()
	}
	c.index.mu.RLock()
	defer c.index.mu.RUnlock()
	use(ownership.Resolver{
		Config: c.config, ServiceIndex: c.index.index, Project: &known, Admit: settings.Admit(c.config.Tenants),
	})
}

// Orphans takes the balancers from before it reads the Services, so that it cannot miss the Service of a new balancer.
func (c *Caches) Orphans(known hetzner.Snapshot) (found ownership.Orphans) {
	c.WithResolver(known, func(resolver ownership.Resolver) { found = resolver.Orphans() })
	return found
}

// Balancers returns the balancers of a Service, or nil if it is gone.
func (c *Caches) Balancers(known hetzner.Snapshot, serviceKey string) (set *ownership.Locations) {
	c.WithResolver(known, func(resolver ownership.Resolver) { set = resolver.Balancers(serviceKey) })
	return set
}

// Service returns a Service with our own writes to it, or nil.
func (c *Caches) Service(key string) *corev1.Service {
	return c.Services.Latest(key, c.Cluster.Service(key))
}

func (c *Caches) updateIndex() {
	c.index.mu.Lock()
	defer c.index.mu.Unlock()
	// The keys are taken first, so that a change during the update marks its key again.
	keys := c.index.swapChanged(sets.New[string]())
	records := c.Records.All()
	if keys == nil {
		c.index.index, keys = ownership.NewServiceIndex(), sets.KeySet(records)
		for _, service := range c.Cluster.Services() {
			keys.Insert(ownership.Key(service))
		}
	}
	for key := range keys {
		serviceKey, _ := record.SplitKey(key)
		service := c.Service(serviceKey)
		if service != nil && !Relevant(service) && len(c.Records.LocationsOf(serviceKey)) == 0 {
			service = nil
		}
		c.index.index.Set(key, service, records[key])
	}
}

// PutRecords stores records, and removes those that are nil.
func (c *Caches) PutRecords(ctx context.Context, records map[string]*record.Record) error {
	if err := c.Records.Put(ctx, records); err != nil {
		return fmt.Errorf("%w: %w", wait.ErrRecords, err)
	}
	return nil
}

// Verify reads a group's Services from the API server, and fails if the
// cache differs. It comes before a step that cannot be undone.
func (c *Caches) Verify(ctx context.Context, group ownership.Group) error {
	for _, m := range group.Members {
		live, err := c.Services.Live(ctx, m.Key)
		if err != nil {
			return err
		}
		if !matchesCache(live, m) {
			return wait.ErrCacheLags
		}
	}
	return nil
}

func matchesCache(live *corev1.Service, cached ownership.Member) bool {
	switch {
	case cached.Service == nil:
		return live == nil || live.UID != cached.Record.UID
	case live == nil:
		return cached.IsLeaving()
	}
	return !NeedsUpdate(cached.Service, live)
}

// NeedsUpdate reports whether two versions of a Service ask for different things.
func NeedsUpdate(a, b *corev1.Service) bool {
	const ranges = corev1.AnnotationLoadBalancerSourceRangesKey
	return a.UID != b.UID || (a.DeletionTimestamp == nil) != (b.DeletionTimestamp == nil) ||
		!config.SameSettings(a.Annotations, b.Annotations) || a.Annotations[ranges] != b.Annotations[ranges] ||
		!equality.Semantic.DeepEqual(a.Spec, b.Spec)
}
