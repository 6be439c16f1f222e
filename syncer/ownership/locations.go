package ownership

import (
	"cmp"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// A Service is a member once for each of its balancers. Each has a key, a record and a memory of its own, and is
// reconciled by itself. A balancer from the annotation "locations" has its location in its key, and keeps that key
// when the annotation is removed. Any other balancer has the Service's own key.

func (r Resolver) member(key string) Member {
	serviceKey, location := record.SplitKey(key)
	members, _ := r.membersOf(serviceKey)
	m, _ := lo.Find(members, func(m Member) bool { return m.Location == location })
	return m
}

// usableMembers returns the members of a Service that can have a balancer.
func (r Resolver) usableMembers(serviceKey string) []Member {
	members, _ := r.membersOf(serviceKey)
	return slices.DeleteFunc(members, func(m Member) bool { return m.Role == 0 || r.recordRefusal(m) != nil })
}

// Balancers returns the balancers that a Service has or is to get. It is nil if the Service is gone.
func (r Resolver) Balancers(serviceKey string) *Locations {
	_, set := r.membersOf(serviceKey)
	return set
}

// heldLocations returns the locations for which a Service has a record, or a balancer in use.
func (r Resolver) heldLocations(serviceKey string) (held []string) {
	for _, key := range r.recordKeys[serviceKey] {
		_, location := record.SplitKey(key)
		held = append(held, location)
	}
	for _, b := range r.balancersWith(term{byService, serviceKey}) {
		if isInUse(b) && (r.HasClusterLabel(b) || r.mayTakeOver(b)) {
			held = append(held, b.Labels[LabelLocation])
		}
	}
	return lo.Compact(lo.Uniq(held))
}

// membersOf returns the members of a Service, that of its own key first, and its balancers.
func (r Resolver) membersOf(serviceKey string) ([]Member, *Locations) {
	members := []Member{r.newMember(serviceKey, "")}
	for _, location := range r.heldLocations(serviceKey) {
		members = append(members, r.newMember(serviceKey, location))
	}
	service := r.Services[serviceKey]
	if service == nil {
		return members, nil
	}
	set := r.readList(members)
	for _, location := range set.Listed {
		isHeld := func(m Member) bool { return m.Location == location || m.isSite() && m.site().Location == location }
		if !slices.ContainsFunc(members, isHeld) {
			members = append(members, r.newMember(serviceKey, location))
		}
	}
	set.Sites = r.chooseSites(members, set)
	set.Several = HasLocations(service.Annotations) || set.Refusal != nil || len(set.Sites) > 1
	for i, m := range members {
		site := set.Site(m.BalancerKey())
		isSite := site.Key != ""
		if set.Several {
			members[i].Locations = set
		}
		switch {
		case m.IsDormant() || m.Service == nil || r.recordRefusal(m) != nil:
		case !isSite && !m.Recorded():
			members[i].Role = 0
		case !m.IsActive() || site.Wanted:
		case !isSite, m.balancer == nil && set.Refusal == nil, m.Record.Retired && set.Replaces(site):
			members[i].Role, members[i].Retired = Leaving, true
		}
	}
	return members, set
}

// isSite reports whether the member has a balancer, or a record that waits for one.
func (m Member) isSite() bool {
	isOurs := m.Service != nil && (m.IsActive() || m.IsLeaving())
	return isOurs && (m.balancer != nil || m.Recorded() && m.Record.Left.IsZero())
}

func (m Member) site() Site {
	location := cmp.Or(m.Location, lo.FromPtr(m.balancer).Location)
	return Site{Key: m.BalancerKey(), Location: location, Balancer: m.balancer}
}

// readList returns a Service's Locations without the Sites.
func (r Resolver) readList(members []Member) *Locations {
	first := members[0]
	service := r.Services[first.Key]
	set := &Locations{Service: service, Published: service.Status.LoadBalancer.Ingress}
	set.Incomplete = first.isSite() && (first.balancer == nil || r.Records[first.Key].Balancer.ID != first.balancer.ID)
	if !HasLocations(service.Annotations) {
		if len(members) > 1 {
			set.Refusal = MisspeltLocations(service.Annotations)
		}
		return set
	}
	isShared := func(m Member) bool {
		isOther := func(p place) bool { return p.key != m.Key }
		return m.balancer != nil && slices.ContainsFunc(r.places[idTerm(m.balancer.ID)], isOther)
	}
	var joined *hetzner.Balancer
	if len(members) == 1 && first.Service != nil && first.balancer == nil {
		joined = r.balancerToJoin(first)
	}
	isAdopted := first.Service != nil && first.Record.Balancer.Origin == record.Adopted
	switch listed, refusal := ReadLocations(service); {
	case refusal != nil:
		set.Refusal = refusal
	case isAdopted, slices.ContainsFunc(members, isShared):
		set.Refusal = RefuseLocations("the balancer is adopted, or other Services share the balancer",
			"use a Service without load-balancer.hetzner.cloud/name")
	case joined != nil && KeyIn(joined.Labels) != first.Key:
		set.Refusal = wouldShare(joined.Name)
	default:
		set.Listed = listed
	}
	return set
}

// chooseSites decides which of a Service's balancers are wanted.
func (r Resolver) chooseSites(members []Member, set *Locations) (sites []Site) {
	first := members[0]
	held := lo.Filter(members, func(m Member, _ int) bool { return m.isSite() })
	// Without a list, one balancer stays.
	best := lo.MaxBy(held, func(a, b Member) bool { return r.preference(a, a.balancer) > r.preference(b, b.balancer) })
	for _, m := range members {
		site := m.site()
		switch {
		case set.Refusal != nil:
			site.Wanted = m.Record.Retiring.IsZero()
		case len(set.Listed) == 0:
			site.Wanted = m.Location == best.Location
		default:
			isSecond := m.Location != "" && first.isSite() && first.site().Location == m.Location
			site.Wanted = slices.Contains(set.Listed, site.Location) && !isSecond
		}
		isNew := m.IsActive() && site.Wanted && len(set.Listed) > 0 && !set.Incomplete
		if m.isSite() || isNew {
			sites = append(sites, site)
		}
	}
	if len(sites) == 0 { // somebody has to report the refusal, create the balancer or remove the finalizer
		return []Site{{Key: first.Key, Wanted: true}}
	}
	slices.SortStableFunc(sites, func(a, b Site) int { return strings.Compare(a.Location, b.Location) })
	return sites
}

// groupOfNewLocation returns the group of a member that has no balancer, and never adopts or shares one.
func (r Resolver) groupOfNewLocation(self Member) Group {
	set := r.Balancers(self.Key)
	if refusal := cmp.Or(set.Refusal, r.nameRefusal(self), r.claimRefusal(self, nil)); refusal != nil {
		return refuse(self, refusal)
	}
	// Inherited values shape the listeners, which must be the same everywhere.
	for _, site := range set.Sites {
		if other := r.Records[site.Key]; !self.Recorded() && (other.Defaults != nil || len(other.Inherited) > 0) {
			self.Record = self.Record.WithSettingsOf(other)
		}
	}
	return Group{Members: []Member{self}, Origin: record.Created, owner: self.Namespace()}
}

// nameRefusal returns why a member with a location may not create a balancer under its name, or nil.
func (r Resolver) nameRefusal(self Member) *problem.Problem {
	name, first := BalancerName(self.Service), self
	if isNew := len(r.recordKeys[self.Key])+len(r.labelledFor(self.Key)) == 0; isNew {
		if refusal := r.restoredWithoutRecord(self); refusal != nil {
			return refusal
		}
		first, _ = r.firstAdmitted(r.places[term{byName, name}], nil)
	}
	switch isLater := first.Role != 0 && first.Key != self.Key; {
	case isLater && !first.UsesLocations():
		return wouldShare(name)
	case isLater, r.balancerNamed(self.BalancerName()) != nil:
		return taken("the name %s is taken, and locations neither adopts nor shares", config.Quote(self.BalancerName()))
	}
	return nil
}

func wouldShare(name string) *problem.Problem {
	because := "the Service would adopt or share balancer " + config.Quote(name)
	return RefuseLocations(because, "choose another load-balancer.hetzner.cloud/name")
}
