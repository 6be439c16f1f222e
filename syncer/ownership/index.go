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
	// byName lists the Services without a recorded balancer by the name that they ask for.
	byName map[string][]string
	byUID  map[types.UID]string
}

// NewServiceIndex returns an index of the given Services and records.
func NewServiceIndex(services map[string]*corev1.Service, records map[string]record.Record) *ServiceIndex {
	index := &ServiceIndex{
		Services: map[string]*corev1.Service{}, Records: map[string]record.Record{},
		byBalancer: map[int64][]string{}, byName: map[string][]string{}, byUID: map[types.UID]string{},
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
		removeKey(x.byBalancer, x.Records[key].Balancer.ID, key)
	}
	if old := x.Services[key]; old != nil {
		removeKey(x.byName, BalancerName(old), key)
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
	if name := BalancerName(service); id == 0 {
		x.byName[name] = append(x.byName[name], key)
	}
}

func removeKey[K comparable](lists map[K][]string, under K, key string) {
	if i := slices.Index(lists[under], key); i >= 0 {
		lists[under] = slices.Delete(lists[under], i, i+1)
	}
	if len(lists[under]) == 0 {
		delete(lists, under)
	}
}

// candidatesFor returns the members that may hold or join a balancer.
func (r Resolver) candidatesFor(b *hetzner.Balancer) []Member {
	if r.mayTakeOver(b) {
		return r.members(b.ID, 0) // another cluster's balancer is also recognized by its address and ports
	}
	keys := slices.Clone(r.byName[b.Name])
	for _, key := range []string{KeyIn(b.Labels), r.byUID[types.UID(b.Labels[LabelHCCM])]} {
		if r.Records[key].Balancer.ID == 0 && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return r.membersWithKeys(append(keys, r.byBalancer[b.ID]...))
}

func (r Resolver) membersWithKeys(keys []string) (found []Member) {
	for _, key := range keys {
		if m := r.member(key); m.Role != 0 && r.recordRefusal(m) == nil {
			found = append(found, m)
		}
	}
	return found
}
