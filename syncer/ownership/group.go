// Package ownership is the resolve stage: it decides which Services share which
// balancer, and whether it is ours. It sends no requests.
package ownership

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// Group is one balancer, which may not exist yet, and the Services on it.
type Group struct {
	// Members are in the order in which they got the balancer. There are none if there is nothing to do.
	Members  []Member
	Balancer *hetzner.Balancer
	Origin   record.Origin
	// Missing is the ID of a recorded balancer that the snapshot lacks.
	Missing int64
	// Abandoned means that the only Service vanished while the balancer was being created for it.
	Abandoned bool
	// Refusal is why the only member has no balancer of ours.
	Refusal *problem.Problem
}

// Writer returns the oldest member that is not dormant. Only its key is
// reconciled, so that no two workers change one balancer.
func (g Group) Writer() Member {
	return g.Members[slices.IndexFunc(g.Members, func(m Member) bool { return m.Role != Dormant })]
}

// Resolve returns the group of the Service with a key.
func (r Resolver) Resolve(key string) Group {
	self := r.member(key)
	if self.Role == 0 || self.Role == Dormant {
		return Group{}
	}
	if refusal := r.recordRefusal(self); refusal != nil {
		if self.Record.Version > record.Version {
			self.Role, self.Service = Active, r.Services[key] // we cannot read the record, so we must not clean up
		}
		return refuse(self, refusal)
	}
	b := r.balancerOf(self)
	if missing := self.Record.Balancer.ID; b == nil && missing != 0 {
		holders := r.members(missing)
		slices.SortFunc(holders, byClaimAge)
		return Group{Members: holders, Origin: record.Created, Missing: missing}
	}
	if b != nil {
		return r.groupOf(self, b)
	}
	if self.Role == Leaving {
		return Group{Members: []Member{self}, Origin: record.Created}
	}
	name := BalancerName(self.Service)
	if i := slices.IndexFunc(r.Project.Balancers.Items, func(b *hetzner.Balancer) bool { return b.Name == name }); i >= 0 {
		return r.groupOf(self, r.Project.Balancers.Items[i])
	}
	if refusal := r.restoredWithoutRecord(self); refusal != nil {
		return refuse(self, refusal)
	}
	return applyShareWith(self, Group{Members: r.newcomers(r.membersWithKeys(r.byName[name]), name), Origin: record.Created}, name)
}

func refuse(self Member, refusal *problem.Problem) Group {
	if self.Role == Active && self.Service == nil {
		return Group{}
	}
	return Group{Members: []Member{self}, Refusal: refusal}
}

// newcomers returns the Services that have no balancer and name this one, the oldest first.
func (r Resolver) newcomers(all []Member, name string) (found []Member) {
	for _, m := range all {
		if m.Role == Active && m.Record.Balancer.ID == 0 && BalancerName(m.Service) == name && r.balancerOf(m) == nil {
			found = append(found, m)
		}
	}
	slices.SortFunc(found, byClaimAge)
	return found
}

// groupOf returns the group of an existing balancer.
func (r Resolver) groupOf(self Member, b *hetzner.Balancer) Group {
	all := r.candidatesFor(b)
	var holders []Member
	for _, m := range all {
		if m.holds = r.holds(m, b) && r.balancerOf(m) == b; m.holds {
			holders = append(holders, m)
		}
	}
	slices.SortFunc(holders, byClaimAge)
	if i := slices.IndexFunc(holders, func(m Member) bool { return m.Key == KeyIn(b.Labels) }); i > 0 {
		holders = slices.Insert(slices.Delete(slices.Clone(holders), i, i+1), 0, holders[i])
	}
	newcomers := r.newcomers(all, b.Name)
	if refusal := r.balancerRefusal(b, self, holders); refusal != nil {
		return refuse(self, refusal)
	}
	if namespace := b.Labels[LabelNamespace]; len(holders) == 0 && namespace != "" {
		// A retained or orphaned balancer still belongs to its Service's namespace.
		newcomers = slices.DeleteFunc(newcomers, func(m Member) bool { return m.Namespace() != namespace })
		if self.Namespace() != namespace {
			return refuse(self, keptFor(b))
		}
	}
	group := Group{Members: append(holders, newcomers...), Balancer: b}
	group.Origin = r.origin(b, group.Members)
	for i, m := range group.Members {
		group.Members[i].TakenOver = r.isTakenOver(m, b)
	}
	group.Abandoned = len(group.Members) == 1 && isAbandoned(group.Members[0], b)
	if !group.Abandoned && r.isOrphan(group) {
		return Group{}
	}
	return applyShareWith(self, group, b.Name)
}

// applyShareWith drops the members from other namespaces that the owner's share-with does not list.
func applyShareWith(self Member, g Group, name string) Group {
	owner := g.Members[0]
	var guests []string
	revocable := false
	if owner.Service != nil {
		settings, _ := annotation.ShareWith.Read(owner.Service.Annotations)
		guests, revocable = settings.ShareWith.Value, !settings.ShareWith.Invalid
	}
	var admitted []Member
	for _, m := range g.Members {
		guest := m.Namespace() != owner.Namespace()
		switch invited := !guest || slices.Contains(guests, m.Namespace()); {
		case invited && guest && owner.Service != nil:
			m.Record.Host = owner.Service.UID
		case invited:
		case !m.holds && m.Key == self.Key:
			return refuse(self, takenBy(owner, self, name))
		case !m.holds:
			continue
		case revocable && m.Record.Host == owner.Service.UID:
			m.Role, m.ShutOut = Leaving, true
		}
		admitted = append(admitted, m)
	}
	g.Members = admitted
	return g
}

// byClaimAge puts members with a record first. An old Service that newly names
// a balancer must not rank above those that already use it.
func byClaimAge(a, b Member) int {
	rank := func(m Member) (unclaimed int, at int64) {
		if !m.Record.Since.IsZero() {
			return 0, m.Record.Since.UnixNano()
		}
		if m.Service == nil {
			return 2, 0
		}
		return 1, m.Service.CreationTimestamp.Unix()
	}
	classA, timeA := rank(a)
	classB, timeB := rank(b)
	return cmp.Or(cmp.Compare(classA, classB), cmp.Compare(timeA, timeB), strings.Compare(a.Key, b.Key))
}

func (r Resolver) origin(b *hetzner.Balancer, members []Member) record.Origin {
	for _, m := range members {
		if m.Record.Balancer.ID == b.ID {
			return m.Record.Balancer.Origin
		}
	}
	first := members[0]
	switch uid := types.UID(b.Labels[LabelHCCM]); {
	case b.Labels[LabelCluster] != "":
		if b.Labels[LabelOrigin] == string(record.Created) {
			return record.Created
		}
	case uid != "" && b.Name == defaultName(uid):
		return record.Created
	case first.holds && r.otherCluster(b) == "" && !b.Created.Before(first.Service.CreationTimestamp.Time):
		return record.Created
	}
	return record.Adopted
}

func (r Resolver) isTakenOver(m Member, b *hetzner.Balancer) bool {
	switch {
	case m.Service == nil || m.Record.Balancer.ID == b.ID:
		return false
	case b.Labels[LabelCluster] == r.Config.ClusterID:
		return !m.Recorded() && HasFinalizer(m.Service) // its record was lost
	}
	// A finalizer does not prove ownership. Also require a listener that points at this Service's node port.
	served := slices.ContainsFunc(b.Listeners, func(l hetzner.Listener) bool { return LeadsTo(l, m.Service) })
	return m.holds || served && HasFinalizer(m.Service) && !m.Recorded() && (fromRobotlb(m.Service) || b.Labels[LabelHCCM] != "")
}

// FromOtherCluster reports whether the group's balancer is about to be taken from another cluster.
func (r Resolver) FromOtherCluster(g Group) bool {
	return g.Balancer != nil && r.otherCluster(g.Balancer) != ""
}
