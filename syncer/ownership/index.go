package ownership

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// A term is a value that a Service and a balancer can have in common. Both are indexed by their terms,
// so that resolving one Service does not get slower with the number of the others.
type term struct {
	field field
	value string
}

type field int

const (
	byName field = iota
	byService
	byUID
	byAddress
	byNodePort
	byID
	byNamespace
	byAdoptedName
)

func idTerm(id int64) term { return term{byID, strconv.FormatInt(id, 10)} }

func addressTerms(service *corev1.Service) (terms []term) {
	for _, entry := range service.Status.LoadBalancer.Ingress {
		terms = append(terms, term{byAddress, entry.IP})
	}
	return terms
}

// termsOfService returns what can tie a Service to a balancer.
func termsOfService(service *corev1.Service) []term {
	terms := append(addressTerms(service), term{byName, BalancerName(service)}, term{byUID, string(service.UID)})
	for _, port := range service.Spec.Ports {
		terms = append(terms, term{byNodePort, strconv.Itoa(int(port.NodePort))})
	}
	return terms
}

// termsOfBalancer returns what can tie a balancer to a Service, except its name and its addresses.
func termsOfBalancer(b *hetzner.Balancer) []term {
	terms := []term{idTerm(b.ID), {byService, KeyIn(b.Labels)}, {byUID, uidIn(b)}}
	for _, listener := range b.Listeners {
		terms = append(terms, term{byNodePort, strconv.Itoa(listener.Destination)})
	}
	return terms
}

// publicTerms returns those by which a Service that does not hold a balancer can ask for it.
func publicTerms(b *hetzner.Balancer) []term {
	return []term{{byName, b.Name}, {byAddress, b.IPv4.IP}, {byAddress, b.IPv6.IP}, {byAddress, b.Attachment.IP}}
}

// A place orders the Services that want the same thing.
type place struct {
	// waiting is 0 once the Service has a balancer, 1 before, and 2 if it has vanished before. An old Service
	// that newly names a balancer must not rank above those that already use it.
	waiting int
	since   time.Time
	key     string
}

func placeOf(key string, service *corev1.Service, gotBalancer time.Time) place {
	switch {
	case !gotBalancer.IsZero():
		return place{0, gotBalancer, key}
	case service != nil:
		return place{1, service.CreationTimestamp.Time, key}
	}
	return place{waiting: 2, key: key}
}

func (p place) compare(other place) int {
	return cmp.Or(p.waiting-other.waiting, p.since.Compare(other.since), strings.Compare(p.key, other.key))
}

// ServiceIndex holds the Services and their records.
type ServiceIndex struct {
	// Services holds, by key, those that are relevant or have a record.
	Services map[string]*corev1.Service
	Records  map[string]record.Record

	// places has the Services of each term, in order.
	places map[term][]place
	// recordKeys has the keys of each Service's records.
	recordKeys map[string][]string
	// balancers is kept here because a Resolver lives for one reconcile only.
	balancers balancerIndex
}

// NewServiceIndex returns an empty index. The balancers that a Resolver has used with it must not be modified afterwards.
func NewServiceIndex() *ServiceIndex {
	return &ServiceIndex{
		Services: map[string]*corev1.Service{}, Records: map[string]record.Record{},
		places: map[term][]place{}, recordKeys: map[string][]string{},
		balancers: balancerIndex{byTerm: map[term][]*hetzner.Balancer{}},
	}
}

// Set replaces the record under a key, and its Service. A nil Service and a zero
// record stand for none. No Resolver may use the index meanwhile.
func (x *ServiceIndex) Set(key string, service *corev1.Service, known record.Record) {
	serviceKey, _ := record.SplitKey(key)
	at, terms := x.entry(serviceKey)
	for _, t := range terms {
		removeFrom(x.places, t, at)
	}
	removeFrom(x.recordKeys, serviceKey, key)
	delete(x.Services, serviceKey)
	delete(x.Records, key)

	if service != nil {
		x.Services[serviceKey] = service
	}
	if known.Version != 0 {
		x.Records[key] = known
		x.recordKeys[serviceKey] = append(x.recordKeys[serviceKey], key)
	}
	at, terms = x.entry(serviceKey)
	for _, t := range terms {
		i, _ := slices.BinarySearchFunc(x.places[t], at, place.compare)
		x.places[t] = slices.Insert(x.places[t], i, at)
	}
}

// entry returns how a Service is indexed.
func (x *ServiceIndex) entry(serviceKey string) (at place, terms []term) {
	var since time.Time
	for _, key := range x.recordKeys[serviceKey] {
		known := x.Records[key]
		terms = append(terms, term{byService, serviceKey}, idTerm(known.Balancer.ID), term{byAdoptedName, known.Named})
		since = wait.Earliest(since, known.Since)
	}
	service := x.Services[serviceKey]
	if service != nil {
		terms = append(terms, term{byService, serviceKey}, term{byNamespace, service.Namespace})
		terms = append(terms, termsOfService(service)...)
	}
	return placeOf(serviceKey, service, since), withValues(terms)
}

func withValues(terms []term) []term {
	return slices.DeleteFunc(terms, func(t term) bool { return t.value == "" })
}

func removeFrom[K, V comparable](lists map[K][]V, under K, value V) {
	if i := slices.Index(lists[under], value); i >= 0 {
		lists[under] = slices.Delete(lists[under], i, i+1)
	}
	if len(lists[under]) == 0 {
		delete(lists, under)
	}
}

// servicesWith returns the Services that have one of the terms, in order.
func (x *ServiceIndex) servicesWith(terms ...term) (found []place) {
	for _, t := range terms {
		found = append(found, x.places[t]...)
	}
	slices.SortFunc(found, place.compare)
	return slices.Compact(found)
}

// balancerIndex relies on how snapshots are made: a changed balancer is a new copy, in a new list.
type balancerIndex struct {
	mu      sync.Mutex
	indexed []*hetzner.Balancer
	byTerm  map[term][]*hetzner.Balancer
}

// balancersWith returns the project's balancers that have one of the terms, sorted by ID.
func (r Resolver) balancersWith(terms ...term) (found []*hetzner.Balancer) {
	r.balancers.mu.Lock()
	defer r.balancers.mu.Unlock()
	r.balancers.update(r.Project.Balancers.Items) // workers hold snapshots of different ages
	for _, t := range terms {
		found = append(found, r.balancers.byTerm[t]...)
	}
	slices.SortFunc(found, func(a, b *hetzner.Balancer) int { return cmp.Compare(a.ID, b.ID) })
	return slices.Compact(found)
}

func allTerms(b *hetzner.Balancer) []term {
	return withValues(slices.Concat(termsOfBalancer(b), publicTerms(b), []term{{byNamespace, OwnerIn(b.Labels)}}))
}

// update indexes only what differs from the last list.
func (x *balancerIndex) update(all []*hetzner.Balancer) {
	if len(all) == len(x.indexed) && (len(all) == 0 || &all[0] == &x.indexed[0]) {
		return // it is the same list
	}
	removed, added := lo.Difference(x.indexed, all)
	for _, b := range removed {
		for _, t := range allTerms(b) {
			removeFrom(x.byTerm, t, b)
		}
	}
	for _, b := range added {
		for _, t := range allTerms(b) {
			x.byTerm[t] = append(x.byTerm[t], b)
		}
	}
	x.indexed = all
}
