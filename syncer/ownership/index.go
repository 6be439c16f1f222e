package ownership

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// ServiceIndex holds the Services and their records. It is indexed, so that
// resolving one Service does not get slower with the number of the others.
type ServiceIndex struct {
	// Services holds, by key, those that are relevant or have a record.
	Services map[string]*corev1.Service
	Records  map[string]record.Record

	// byBalancer lists the keys by the ID of their recorded balancer, 0 for none.
	byBalancer map[int64][]string
	// byName lists the Services by the balancer name that they ask for.
	byName      map[string][]string
	byNamespace map[string][]string
	byUID       map[types.UID]string

	// balancers is kept here because a Resolver lives for one reconcile only. If it is nil, each lookup builds its own.
	balancers *balancerIndex
}

// NewServiceIndex returns an index of the given Services and records. The
// balancers that a Resolver has used with it must not be modified afterwards.
func NewServiceIndex(services map[string]*corev1.Service, records map[string]record.Record) *ServiceIndex {
	index := &ServiceIndex{
		Services: map[string]*corev1.Service{}, Records: map[string]record.Record{},
		byBalancer: map[int64][]string{}, byName: map[string][]string{}, byNamespace: map[string][]string{}, byUID: map[types.UID]string{},
		balancers: &balancerIndex{},
	}
	for key, service := range services {
		index.Set(key, service, records[key])
	}
	for key, known := range records {
		index.Set(key, services[key], known)
	}
	return index
}

// Set replaces what the index has for a key. A nil Service and a zero record
// stand for none. No Resolver may use the index meanwhile.
func (x *ServiceIndex) Set(key string, service *corev1.Service, known record.Record) {
	if _, recorded := x.Records[key]; recorded || x.Services[key] != nil {
		removeFrom(x.byBalancer, x.Records[key].Balancer.ID, key)
	}
	if old := x.Services[key]; old != nil {
		removeFrom(x.byName, BalancerName(old), key)
		removeFrom(x.byNamespace, old.Namespace, key)
		delete(x.byUID, old.UID)
	}
	delete(x.Services, key)
	delete(x.Records, key)

	id := known.Balancer.ID
	recorded := known.Version != 0 || id != 0
	if recorded {
		x.Records[key] = known
	}
	if recorded || service != nil {
		x.byBalancer[id] = append(x.byBalancer[id], key)
	}
	if service == nil {
		return
	}
	x.Services[key], x.byUID[service.UID] = service, key
	name := BalancerName(service)
	x.byName[name], x.byNamespace[service.Namespace] = append(x.byName[name], key), append(x.byNamespace[service.Namespace], key)
}

func removeFrom[K, V comparable](lists map[K][]V, under K, value V) {
	if i := slices.Index(lists[under], value); i >= 0 {
		lists[under] = slices.Delete(lists[under], i, i+1)
	}
	if len(lists[under]) == 0 {
		delete(lists, under)
	}
}

// candidatesFor returns the members that may hold or join a balancer. They
// include some whose record names another balancer, because that may be wrong.
func (r Resolver) candidatesFor(b *hetzner.Balancer, self Member) []Member {
	keys := []string{self.Key, KeyIn(b.Labels), r.byUID[types.UID(b.Labels[LabelHCCM])]}
	if r.mayTakeOver(b) {
		keys = append(keys, r.byBalancer[0]...) // another cluster's balancer is also recognized by its address and ports
	}
	return r.members(keys, r.byName[b.Name], r.byBalancer[b.ID])
}
