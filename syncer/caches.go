package syncer

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// Cluster is the cached view of Kubernetes.
type Cluster interface {
	Service(key string) *corev1.Service
	// Services returns those that are Relevant.
	Services() []*corev1.Service
	Nodes() []*corev1.Node
	EndpointSlices(serviceKey string) []*discoveryv1.EndpointSlice
}

// Relevant reports whether more than a Service's name is worth keeping in memory.
func Relevant(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer || ownership.HasFinalizer(service) ||
		report.HasConditions(service) || config.OwnAnnotations(service.Annotations) != nil ||
		ownership.Key(service) == ClusterDNS
}

// Caches hold what all reconciles share of Kubernetes. They lie on top of the informers, and include our own writes.
type Caches struct {
	Cluster  Cluster
	Services *kube.Services
	Records  *record.Store

	config  *config.Config
	nodes   nodeCache
	index   serviceIndex
	secrets secretCache
}

// NewCaches sends no request.
func NewCaches(c *config.Config, cluster Cluster, clients *kube.Clients) *Caches {
	all := &Caches{
		Cluster: cluster, Services: kube.NewServices(clients.Core), Records: record.NewStore(clients.Core, c.Namespace),
		config: c, secrets: secretCache{client: clients.Core},
		nodes: nodeCache{nodes: kube.NewNodes(nil), deleted: map[string]deletedNode{}},
	}
	all.Services.OnWrite, all.Records.OnChange = all.ServiceChanged, all.ServiceChanged
	return all
}

// Rebuild keeps a missed event from leaving the caches wrong.
func (c *Caches) Rebuild() {
	c.nodes.invalidate()
	c.index.swapChanged(nil)
	c.secrets.prune(time.Now().Add(-wait.ReconcileTimeout)) // no reconcile can still use an older read
}

// Keys returns, sorted, the Services that we serve or may have to clean up.
func (c *Caches) Keys() []string {
	keys := sets.KeySet(c.Records.All())
	for _, service := range c.Cluster.Services() {
		if ownership.Serves(c.config, service) || ownership.HasFinalizer(service) {
			keys.Insert(c.KeysOf(ownership.Key(service))...)
		}
	}
	return sets.List(keys)
}

// KeysOf returns a Service's key, and one for each location that it lists or has a record for. It takes no
// lock of the index.
func (c *Caches) KeysOf(serviceKey string) []string {
	var listed []string
	if service := c.Cluster.Service(serviceKey); service != nil {
		listed, _ = ownership.ReadLocations(service)
	}
	locations := lo.Uniq(slices.Concat([]string{""}, listed, c.Records.LocationsOf(serviceKey)))
	slices.Sort(locations)
	return lo.Map(locations, func(name string, _ int) string { return record.BalancerKey(serviceKey, name) })
}

// Served returns the Services that we serve.
func (c *Caches) Served() []*corev1.Service {
	return lo.Filter(c.Cluster.Services(), func(s *corev1.Service, _ int) bool { return ownership.Serves(c.config, s) })
}

// input returns what the stages read of Kubernetes for a group.
func (c *Caches) input(resolver ownership.Resolver, group ownership.Group) observe.Input {
	in := observe.Input{
		Resolver: resolver, Group: group, Nodes: c.nodes.get(c.Cluster), Secrets: c.secrets.all(),
		Pods: map[string]kube.Pods{}, EndpointsWithoutNode: sets.New[string](),
	}
	for _, m := range group.Members {
		endpoints := c.Cluster.EndpointSlices(m.Key)
		in.Pods[m.Key] = kube.NewPods(endpoints...)
		if kube.OnlyEndpointsWithoutNode(endpoints) {
			in.EndpointsWithoutNode.Insert(m.Key)
		}
	}
	return in
}

// Decide resolves the key's group and runs the stages once, on what is known.
// input adds what the caller remembers, and reports whether the stages are to run.
func (c *Caches) Decide(known hetzner.Snapshot, key string, now time.Time, input func(*StageInput) bool) *StageResult {
	r := &StageResult{}
	c.WithResolver(known, func(resolver ownership.Resolver) {
		r.Group = resolver.Resolve(key)
		if len(r.Members) == 0 {
			return
		}
		in := StageInput{Input: c.input(resolver, r.Group)}
		in.Now = now
		if input(&in) {
			r = RunStages(in)
		}
	})
	return r
}
