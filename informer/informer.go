// Package informer keeps trimmed copies of Services, Nodes and EndpointSlices,
// and checks them against real listings, because a watch can stop delivering
// events without any error.
package informer

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// EventHandler is called for each change. before is nil for an addition and after
// for a deletion. The caches show the change by the time it is called.
type EventHandler interface {
	ServiceChanged(before, after *corev1.Service)
	NodeChanged(before, after *corev1.Node)
	EndpointSliceChanged(before, after *discoveryv1.EndpointSlice)
}

// Cache is the daemon's view of the cluster. Its objects are shared and must
// not be modified, nor sent back in an update.
type Cache struct {
	services *resource[*corev1.Service]
	nodes    *resource[*corev1.Node]
	slices   *resource[*discoveryv1.EndpointSlice]
	running  sync.WaitGroup
	burstEnd *time.Timer
}

const (
	relevantIndex = "relevant"
	serviceIndex  = "service"

	// burstGap is the time without Node changes that ends a burst. An autoscaler
	// adds or removes Nodes at shorter intervals.
	burstGap = 3 * time.Second
)

// New prepares the informers. Services that are not relevant are kept by name only.
func New(core, discovery rest.Interface, lister metadata.Interface, relevant func(*corev1.Service) bool) *Cache {
	c := &Cache{burstEnd: time.NewTimer(burstGap)}
	c.burstEnd.Stop()
	c.services = &resource[*corev1.Service]{
		kind: "Service", example: &corev1.Service{}, running: &c.running,
		source: cache.NewListWatchFromClient(core, "services", "", everything),
		lister: lister.Resource(corev1.SchemeGroupVersion.WithResource("services")),
		trim:   func(s *corev1.Service) *corev1.Service { return trimService(s, relevant(s)) },
		indexers: indexBy(relevantIndex, func(s *corev1.Service) (string, bool) {
			return relevantIndex, relevant(s)
		}),
	}
	c.nodes = &resource[*corev1.Node]{
		kind: "Node", example: &corev1.Node{}, running: &c.running,
		source: cache.NewListWatchFromClient(core, "nodes", "", everything),
		lister: lister.Resource(corev1.SchemeGroupVersion.WithResource("nodes")),
		trim:   trimNode,
	}
	c.slices = &resource[*discoveryv1.EndpointSlice]{
		kind: "EndpointSlice", example: &discoveryv1.EndpointSlice{}, running: &c.running,
		source: cache.NewListWatchFromClient(discovery, "endpointslices", "", everything),
		lister: lister.Resource(discoveryv1.SchemeGroupVersion.WithResource("endpointslices")),
		trim:   trimSlice,
		indexers: indexBy(serviceIndex, func(s *discoveryv1.EndpointSlice) (string, bool) {
			name := s.Labels[discoveryv1.LabelServiceName]
			return s.Namespace + "/" + name, name != ""
		}),
	}
	return c
}

// Start fills the caches, which are then kept current until ctx ends. It reports
// false if ctx ended first. The handler is called for changes from then on,
// not for the objects that were there.
func (c *Cache) Start(ctx context.Context, handler EventHandler) bool {
	c.services.changed, c.slices.changed = handler.ServiceChanged, handler.EndpointSliceChanged
	c.nodes.changed = func(before, after *corev1.Node) {
		if !isHeartbeat(before, after) {
			c.burstEnd.Reset(burstGap)
			handler.NodeChanged(before, after)
		}
	}
	var syncing errgroup.Group
	for _, r := range c.all() {
		syncing.Go(func() error { return r.start(ctx) })
	}
	return syncing.Wait() == nil
}

// Wait returns once the informers have stopped.
func (c *Cache) Wait() { c.running.Wait() }

// anyResource is a resource of any type.
type anyResource interface {
	start(ctx context.Context) error
	relist(ctx context.Context) (Missed, error)
}

func (c *Cache) all() []anyResource { return []anyResource{c.nodes, c.services, c.slices} }

// RunRelist relists every interval, and once more when a burst of Node changes
// has ended, until ctx ends. A cache that has missed events is refilled, and
// the handler is called for the differences. report gets the result of each relist.
func (c *Cache) RunRelist(ctx context.Context, interval time.Duration, report func([]Missed, error)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-c.burstEnd.C:
		case <-ctx.Done():
			return
		}
		if missed, err := c.relist(ctx); ctx.Err() == nil {
			report(missed, err)
		}
	}
}

func (c *Cache) relist(ctx context.Context) ([]Missed, error) {
	missed := make([]Missed, len(c.all()))
	var listing errgroup.Group
	for i, r := range c.all() {
		listing.Go(func() (err error) {
			missed[i], err = r.relist(ctx)
			return err
		})
	}
	err := listing.Wait()
	return slices.DeleteFunc(missed, func(m Missed) bool { return len(m.Keys) == 0 }), err
}

// Service returns the Service with a key, "namespace/name", or nil.
func (c *Cache) Service(key string) *corev1.Service { return c.services.get(key) }

// Services returns the relevant Services.
func (c *Cache) Services() []*corev1.Service { return c.services.byIndex(relevantIndex, relevantIndex) }

// Nodes returns all Nodes.
func (c *Cache) Nodes() []*corev1.Node { return typed[*corev1.Node](c.nodes.store().List()) }

// EndpointSlices returns the slices of the Service with a key.
func (c *Cache) EndpointSlices(key string) []*discoveryv1.EndpointSlice {
	return c.slices.byIndex(serviceIndex, key)
}
