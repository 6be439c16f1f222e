package ownership

import (
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// Claim is a namespace's request for a balancer that belongs to no namespace yet.
type Claim struct {
	Namespace string
	// Balancer is the one to adopt, or nil for a new one.
	Balancer *hetzner.Balancer
	// HasAtLeast reports whether the namespace has so many balancers, or older claims for them.
	HasAtLeast func(count int) bool
}

// claimRefusal returns why m may not adopt b, or create a balancer if b is nil.
func (r Resolver) claimRefusal(m Member, b *hetzner.Balancer) *problem.Problem {
	if r.Admit == nil {
		return nil
	}
	return r.Admit(Claim{m.Namespace(), b, func(count int) bool { return r.hasAtLeast(count, m) }})
}

// mayAdopt is claimRefusal without the number of balancers.
func (r Resolver) mayAdopt(m Member, b *hetzner.Balancer) bool {
	return r.Admit == nil || r.Admit(Claim{m.Namespace(), b, func(int) bool { return false }}) == nil
}

// claimsOf returns the members of a Service that have a balancer, or want one.
func (r Resolver) claimsOf(serviceKey string) []Member {
	return lo.Filter(r.usableMembers(serviceKey), func(m Member, _ int) bool {
		onlyReportsRefusal := m.UsesLocations() && m.Location == "" && !m.Recorded()
		return m.IsActive() && !onlyReportsRefusal
	})
}

// firstAdmitted returns the oldest member that asks for b and may have it, or else the last refusal. A nil b stands
// for a new balancer. Then a Service with "locations" counts too: it cannot share its name, so the older one gets it.
func (r Resolver) firstAdmitted(asking []place, b *hetzner.Balancer) (first Member, refusal *problem.Problem) {
	refused := sets.New[string]()
	for _, p := range asking {
		if refused.Has(namespaceOf(p.key)) {
			continue
		}
		m, found := lo.Find(r.claimsOf(p.key), func(m Member) bool { return m.UsesLocations() && b == nil || r.asksFor(m, b) })
		if !found {
			continue
		}
		refusal = r.claimRefusal(m, b)
		if refusal == nil || m.balancer != nil {
			return m, nil
		}
		refused.Insert(m.Namespace())
	}
	return Member{}, refusal
}

// hasAtLeast counts the balancers of self's namespace, and those that its older Services are
// about to get. Without the latter, Services that are created together would all be admitted.
func (r Resolver) hasAtLeast(count int, self Member) bool {
	namespace, names := term{byNamespace, self.Namespace()}, sets.New[string]()
	for _, b := range BalancersOf(self.Namespace(), r.Config.ClusterID, r.balancersWith(namespace)) {
		names.Insert(b.Name)
	}
	// Most namespaces are far below their limit, and a bound shows that quickly. A list is longer than its
	// number of items.
	most := names.Len() + lo.SumBy(r.places[namespace], func(p place) int {
		return 1 + len(r.recordKeys[p.key]) + len(r.Services[p.key].Annotations[annotationName])
	})
	for _, p := range r.places[namespace] {
		if names.Len() >= count || most <= count || p.waiting > 0 && p.compare(self.place()) > 0 {
			break
		}
		for _, m := range r.claimsOf(p.key) {
			name := m.BalancerName()
			switch named := r.balancerNamed(name); {
			case m.Record.Host != "", m.place().compare(self.place()) >= 0:
			case m.balancer != nil: // our labels may not be written yet
				names.Insert(m.balancer.Name)
			case name == self.BalancerName() && m.Record.Balancer.ID == 0: // sharing is one claim
			case named == nil || ClusterOf(named) == "" && r.mayAdopt(m, named):
				names.Insert(name)
			}
		}
	}
	return names.Len() >= count
}

// BalancersOf returns those of the balancers that are labelled as a namespace's, retained ones included.
func BalancersOf(namespace, cluster string, all []*hetzner.Balancer) []*hetzner.Balancer {
	return lo.Filter(all, func(b *hetzner.Balancer, _ int) bool {
		return ClusterOf(b) == cluster && OwnerIn(b.Labels) == namespace
	})
}
