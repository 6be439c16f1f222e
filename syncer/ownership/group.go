// Package ownership decides which balancer belongs to which Services. It is pure.
package ownership

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// Group is one balancer, present or to come, and the Services on it.
type Group struct {
	// Members are ordered by the age of their claim. There are none if there is nothing to do.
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

// Writer returns the member whose key does the work for all: the oldest that has passes.
func (g Group) Writer() Member {
	return g.Members[slices.IndexFunc(g.Members, func(m Member) bool { return m.Role != Dormant })]
}

// Resolve returns the group of the Service with a key.
func (w World) Resolve(key string) Group {
	me := w.member(key)
	if me.Role == 0 || me.Role == Dormant {
		return Group{}
	}
	if refusal := w.barred(me); refusal != nil {
		if me.Record.Version > record.Version {
			me.Role, me.Service = Active, w.Services[key] // so that nothing is cleaned up by guesswork
		}
		return refuse(me, refusal)
	}
	b := w.held(me)
	if missing := me.Record.Balancer.ID; b == nil && missing != 0 {
		holders := w.members(missing)
		slices.SortFunc(holders, olderClaim)
		return Group{Members: holders, Origin: record.Created, Missing: missing}
	}
	if b != nil {
		return w.around(me, b)
	}
	if me.Role == Leaving {
		return Group{Members: []Member{me}, Origin: record.Created}
	}
	name := BalancerName(me.Service)
	if i := slices.IndexFunc(w.Project.Balancers.Items, func(b *hetzner.Balancer) bool { return b.Name == name }); i >= 0 {
		return w.around(me, w.Project.Balancers.Items[i])
	}
	if refusal := w.restoredWithoutRecord(me); refusal != nil {
		return refuse(me, refusal)
	}
	return admit(me, Group{Members: w.claimants(w.members(0), name), Origin: record.Created}, name)
}

func refuse(me Member, refusal *problem.Problem) Group {
	if me.Role == Active && me.Service == nil {
		return Group{}
	}
	return Group{Members: []Member{me}, Refusal: refusal}
}

// claimants returns the Services that have no balancer and name this one, the oldest first.
func (w World) claimants(all []Member, name string) (found []Member) {
	for _, m := range all {
		if m.Role == Active && m.Record.Balancer.ID == 0 && BalancerName(m.Service) == name && w.held(m) == nil {
			found = append(found, m)
		}
	}
	slices.SortFunc(found, olderClaim)
	return found
}

// around returns the group of an existing balancer.
func (w World) around(me Member, b *hetzner.Balancer) Group {
	all := w.members(b.ID, 0)
	var holders []Member
	for _, m := range all {
		if m.holds = w.holds(m, b) && w.held(m) == b; m.holds {
			holders = append(holders, m)
		}
	}
	slices.SortFunc(holders, olderClaim)
	if i := slices.IndexFunc(holders, func(m Member) bool { return m.Key == KeyIn(b.Labels) }); i > 0 {
		holders = slices.Insert(slices.Delete(slices.Clone(holders), i, i+1), 0, holders[i])
	}
	claimants := w.claimants(all, b.Name)
	if refusal := w.refusalOf(b, me, holders); refusal != nil {
		return refuse(me, refusal)
	}
	if namespace := b.Labels[LabelNamespace]; len(holders) == 0 && namespace != "" {
		// A balancer that waits for its Service belongs to that namespace.
		claimants = slices.DeleteFunc(claimants, func(m Member) bool { return m.Namespace() != namespace })
		if me.Namespace() != namespace {
			return refuse(me, keptFor(b))
		}
	}
	group := Group{Members: append(holders, claimants...), Balancer: b}
	group.Origin = w.origin(b, group.Members)
	for i, m := range group.Members {
		group.Members[i].TakenOver = w.isTakenOver(m, b)
	}
	group.Abandoned = len(group.Members) == 1 && isAbandoned(group.Members[0], b)
	if !group.Abandoned && w.isOrphan(group) {
		return Group{}
	}
	return admit(me, group, b.Name)
}

// admit drops the members that the owner does not share with.
func admit(me Member, g Group, name string) Group {
	owner := g.Members[0]
	var guests []string
	revocable := false
	if owner.Service != nil {
		settings, _ := config.Key("share-with").Read(owner.Service.Annotations)
		guests, revocable = settings.ShareWith.Value, !settings.ShareWith.Invalid
	}
	var admitted []Member
	for _, m := range g.Members {
		guest := m.Namespace() != owner.Namespace()
		switch invited := !guest || slices.Contains(guests, m.Namespace()); {
		case invited && guest && owner.Service != nil:
			m.Record.Host = owner.Service.UID
		case invited:
		case !m.holds && m.Key == me.Key:
			return refuse(me, takenBy(owner, me, name))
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

// olderClaim puts recorded claims first, so that an old Service which newly
// names a balancer cannot push aside those that are on it.
func olderClaim(a, b Member) int {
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

func (w World) origin(b *hetzner.Balancer, members []Member) record.Origin {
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
	case first.holds && w.otherCluster(b) == "" && !b.Created.Before(first.Service.CreationTimestamp.Time):
		return record.Created
	}
	return record.Adopted
}

func (w World) isTakenOver(m Member, b *hetzner.Balancer) bool {
	switch {
	case m.Service == nil || m.Record.Balancer.ID == b.ID:
		return false
	case b.Labels[LabelCluster] == w.Config.ClusterID:
		return !m.Recorded() && HasFinalizer(m.Service) // its record was lost
	}
	// Anybody can write a finalizer, so the balancer has to bear it out.
	served := slices.ContainsFunc(b.Listeners, func(l hetzner.Listener) bool { return LeadsTo(l, m.Service) })
	return m.holds || served && HasFinalizer(m.Service) && !m.Recorded() && (fromRobotlb(m.Service) || b.Labels[LabelHCCM] != "")
}

// FromOtherCluster reports whether the group's balancer is about to be taken from another cluster.
func (w World) FromOtherCluster(g Group) bool {
	return g.Balancer != nil && w.otherCluster(g.Balancer) != ""
}
