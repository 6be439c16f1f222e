// Package ownership is the stage that decides which Services share which
// balancer, and whether it is ours. It sends no requests. Start with whose.go.
package ownership

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// Group is one balancer, which may not exist yet, and the Services on it.
type Group struct {
	// Members are in the order in which they got the balancer. There are none if there is nothing to do.
	Members  []Member
	Balancer *hetzner.Balancer
	Origin   record.Origin
	// FromOtherCluster means that the balancer is about to be taken over from another cluster.
	FromOtherCluster bool
	// Missing is the ID of a recorded balancer that the snapshot lacks.
	Missing int64
	// Abandoned means that the only Service vanished while the balancer was being created for it.
	Abandoned bool
	// OrphanedPorts are set if all Services vanished. Their listeners are all that is removed.
	OrphanedPorts []int
	// Refusal is why the only member has no balancer of ours.
	Refusal *problem.Problem

	owner string
}

// Writer returns the oldest member that is not dormant. Only its key is
// reconciled, so that no two workers change one balancer.
func (g Group) Writer() Member {
	return g.Members[slices.IndexFunc(g.Members, func(m Member) bool { return !m.IsDormant() })]
}

// Owner returns the namespace that the balancer belongs to. It stays the owner while only guests use the balancer.
func (g Group) Owner() string {
	if g.owner != "" {
		return g.owner
	}
	// Without a label, it is the namespace of the oldest member that was not invited.
	return lo.FindOrElse(g.Members, g.Members[0], func(m Member) bool { return m.Record.Host == "" }).Namespace()
}

// IsGuest reports whether a member is from another namespace than the owner.
func (g Group) IsGuest(m Member) bool { return m.Namespace() != g.Owner() }

// Resolve returns the group of the member with a key.
func (r Resolver) Resolve(key string) Group {
	self := r.member(key)
	if self.Role == 0 || self.IsDormant() {
		return Group{}
	}
	if refusal := r.recordRefusal(self); refusal != nil {
		if self.Record.Version > record.Version {
			self.Role, self.Service = Active, r.Services[self.Key] // we cannot read the record, so we must not clean up
		}
		return refuse(self, refusal)
	}
	switch id := self.Record.Balancer.ID; {
	case self.balancer != nil:
		return r.groupOf(self, self.balancer)
	case id != 0:
		holders := r.membersWith(func(m Member) bool { return m.Record.Balancer.ID == id }, idTerm(id))
		return Group{Members: holders, Origin: cmp.Or(holders[0].Record.Balancer.Origin, record.Created), Missing: id}
	case self.IsLeaving():
		return Group{Members: []Member{self}, Origin: record.Created}
	case self.UsesLocations() || self.Location != "":
		return r.groupOfNewLocation(self)
	}
	if b := r.balancerToJoin(self); b != nil {
		return r.groupOf(self, b)
	}
	return r.groupOfNew(self)
}

func refuse(self Member, refusal *problem.Problem) Group {
	if self.IsActive() && self.Service == nil {
		return Group{}
	}
	return Group{Members: []Member{self}, Refusal: refusal}
}

// membersWith returns the members that count among those of the Services with one of the terms, the oldest first.
func (r Resolver) membersWith(counts func(Member) bool, terms ...term) (found []Member) {
	for _, p := range r.servicesWith(terms...) {
		found = append(found, lo.Filter(r.usableMembers(p.key), func(m Member, _ int) bool { return counts(m) })...)
	}
	return found
}

// asksFor reports whether a member has no balancer, and asks for b. A nil b stands for a new balancer.
func (r Resolver) asksFor(m Member, b *hetzner.Balancer) bool {
	isNew := m.IsActive() && m.Record.Balancer.ID == 0 && m.balancer == nil && !m.UsesLocations() && m.Location == ""
	return isNew && r.balancerToJoin(m) == b
}

// groupOfNew returns the group of a balancer that has to be created.
func (r Resolver) groupOfNew(self Member) Group {
	name := BalancerName(self.Service)
	asking := r.servicesWith(term{byName, name})
	first, ofPolicy := r.firstAdmitted(asking, nil)
	if ofPolicy != nil { // its own refusal names its own namespace
		ofPolicy = cmp.Or(r.claimRefusal(self, nil), ofPolicy)
	}
	if refusal := cmp.Or(r.restoredWithoutRecord(self), r.awaitedByOther(name, ""), ofPolicy); refusal != nil {
		return refuse(self, refusal)
	}
	if first.UsesLocations() {
		return refuse(self, cannotShare(name, first))
	}
	return r.share(self, Group{Origin: record.Created, owner: first.Namespace()}, asking)
}

// groupOf returns the group of an existing balancer.
func (r Resolver) groupOf(self Member, b *hetzner.Balancer) Group {
	terms, asking := termsOfBalancer(b), r.servicesWith(publicTerms(b)...)
	if r.mayTakeOver(b) { // then the name or the address is enough to hold it
		terms = append(terms, publicTerms(b)...)
	}
	holders := r.membersWith(func(m Member) bool { return m.balancer == b }, terms...)
	// The Service in the label comes first.
	labelled, others := lo.FilterReject(holders, func(m Member, _ int) bool { return m.Key == KeyIn(b.Labels) })
	g := Group{Members: append(labelled, others...), Balancer: b, owner: OwnerIn(b.Labels)}
	if refusal := r.balancerRefusal(b, self, holders); refusal != nil {
		return refuse(self, refusal)
	}
	if slices.ContainsFunc(holders, Member.UsesLocations) {
		asking = nil
	}
	if len(holders) == 0 && g.owner == "" {
		first, refusal := r.firstAdmitted(asking, b)
		if refusal != nil {
			return refuse(self, cmp.Or(r.claimRefusal(self, b), refusal))
		}
		g.owner = first.Namespace()
	}
	g = r.share(self, g, asking)
	if g.Refusal != nil {
		return g
	}
	g.Origin, g.FromOtherCluster = r.origin(b, g.Members), r.otherCluster(b) != ""
	for i, m := range g.Members {
		g.Members[i] = r.withRetainedSettings(m, b)
		g.Members[i].TakenOver, g.Members[i].RenameRefusal = r.isTakenOver(m, b), r.renameRefusal(m, b)
	}
	g.Abandoned = len(g.Members) == 1 && isAbandoned(g.Members[0], b)
	if !g.Abandoned && r.isOrphan(g) {
		g.OrphanedPorts = recordedPorts(g)
		if len(g.OrphanedPorts) == 0 {
			return Group{}
		}
	}
	return g
}

// share adds to a group the Services that ask for its balancer, from the owner's namespace and from those in the
// share-with of the owner's oldest Service, the host. Guests that the host no longer lists have to leave.
func (r Resolver) share(self Member, g Group, asking []place) Group {
	g.owner = g.Owner()
	host, hasHost := lo.Find(g.Members, func(m Member) bool { return !g.IsGuest(m) })
	if !hasHost {
		first, _ := lo.Find(asking, func(p place) bool {
			return namespaceOf(p.key) == g.owner && r.asksFor(r.member(p.key), g.Balancer)
		})
		host = r.member(first.key)
	}
	// If no Service of the owner is left, the current guests keep their access.
	invited := config.Setting[[]string]{Value: lo.Map(g.Members, func(m Member, _ int) string { return m.Namespace() })}
	if host.Service != nil {
		settings, _ := config.ShareWithKey.Read(host.Service.Annotations)
		invited = settings.ShareWith
	}
	mayJoin := func(key string) bool {
		return namespaceOf(key) == g.owner || slices.Contains(invited.Value, namespaceOf(key))
	}
	switch {
	case self.balancer != nil || mayJoin(self.Key):
	case host.Role == 0: // a retained or orphaned balancer still belongs to its namespace
		return refuse(self, keptFor(g.Balancer))
	default:
		return refuse(self, takenBy(host, self))
	}
	for _, p := range asking {
		if !mayJoin(p.key) {
			continue
		}
		if m := r.member(p.key); r.asksFor(m, g.Balancer) && r.recordRefusal(m) == nil {
			g.Members = append(g.Members, m)
		}
	}
	for i, m := range g.Members {
		switch {
		case !g.IsGuest(m) || host.Service == nil:
		case mayJoin(m.Key):
			g.Members[i].Record.Host = host.Service.UID
		case !invited.Invalid && m.Record.Host == host.Service.UID:
			g.Members[i].Role, g.Members[i].ShutOut = Leaving, true
		}
	}
	return g
}
