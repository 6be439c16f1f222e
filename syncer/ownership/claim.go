package ownership

import (
	"slices"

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

// firstAdmitted returns the namespace of the first newcomer whose claim is admitted, or "".
func (r Resolver) firstAdmitted(newcomers []Member, b *hetzner.Balancer) string {
	if i := slices.IndexFunc(newcomers, func(m Member) bool { return r.claimRefusal(m, b) == nil }); i >= 0 {
		return newcomers[i].Namespace()
	}
	return ""
}

// hasAtLeast counts the balancers of self's namespace, and those that its older Services are
// about to get. Without the latter, Services that are created together would all be admitted.
func (r Resolver) hasAtLeast(count int, self Member) bool {
	namespace, names := self.Namespace(), sets.New[string]()
	for _, b := range BalancersOf(namespace, r.Config.ClusterID, r.balancersWith(fieldValue{fieldOwner, namespace})) {
		names.Insert(b.Name)
	}
	if names.Len() >= count {
		return true
	}
	var claims []Member
	for _, key := range r.byNamespace[namespace] {
		if m := r.member(key); m.Role == Active && m.Record.Host == "" && r.recordRefusal(m) == nil {
			claims = append(claims, m)
		}
	}
	slices.SortFunc(claims, byClaimAge)
	for _, m := range claims {
		name := BalancerName(m.Service)
		if names.Len() >= count || name == BalancerName(self.Service) && m.Record.Balancer.ID == 0 {
			break
		}
		switch b, named := r.balancerOf(m), r.balancerNamed(name); {
		case b != nil && b.Labels[LabelCluster] == "": // our labels are not written yet, or were removed
			names.Insert(b.Name)
		case b == nil && (named == nil || named.Labels[LabelCluster] == "" && r.mayAdopt(m, named)):
			names.Insert(name)
		}
	}
	return names.Len() >= count
}

// BalancersOf returns those of the balancers that are labelled as a namespace's, retained ones included.
func BalancersOf(namespace, cluster string, all []*hetzner.Balancer) (owned []*hetzner.Balancer) {
	for _, b := range all {
		if b.Labels[LabelCluster] == cluster && ownerIn(b.Labels) == namespace {
			owned = append(owned, b)
		}
	}
	return owned
}
