package ownership

import (
	"cmp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// Resolver finds the group of a Service.
type Resolver struct {
	Config *config.Config
	*ServiceIndex
	Project *hetzner.Snapshot
	// Admit returns why the policy refuses a claim, or nil. Without it, every claim is admitted.
	Admit func(Claim) *problem.Problem
}

// Role is what a Service wants from its balancer.
type Role int

// The roles.
const (
	// Active Services are served.
	Active Role = iota + 1
	// Leaving Services are deleted, or no longer ask for a balancer. Their parts are removed.
	Leaving
	// Dormant Services ask for a balancer, but their class is not one that we serve. Their parts are left alone.
	Dormant
)

// Member is a Service, or the record of one, in its relation to a balancer.
type Member struct {
	Key  string
	Role Role
	// Location is set for a balancer that the Service got through the annotation "locations".
	Location string
	// Retired means that it is Leaving only this balancer.
	Retired bool
	// Service is nil if it vanished without cleanup.
	Service *corev1.Service
	// Record is zero if there is none.
	Record record.Record
	// TakenOver means that the balancer served the Service before we had a record of it.
	TakenOver bool
	// ShutOut means that it is Leaving because the owner no longer shares with it.
	ShutOut bool
	// Contradicted is the ID of the balancer that its stored record wrongly names, or 0.
	Contradicted int64
	// RenameRefusal is why the balancer may not get the name that the Service asks for, or nil.
	RenameRefusal *problem.Problem

	// Locations is nil unless the Service lists locations, or still has more than one balancer.
	Locations *Locations
	// balancer is the one that it has by its record or by labels. It is nil for a Service that only asks to join one.
	balancer *hetzner.Balancer
}

// IsActive reports whether the member's Role is Active.
func (m Member) IsActive() bool { return m.Role == Active }

// IsLeaving reports whether the member's Role is Leaving.
func (m Member) IsLeaving() bool { return m.Role == Leaving }

// IsDormant reports whether the member's Role is Dormant.
func (m Member) IsDormant() bool { return m.Role == Dormant }

// IsLocal reports whether a Node sends the Service's traffic only to its own pods.
func (m Member) IsLocal() bool { return m.Service != nil && IsLocal(m.Service) }

// IsLocal reports whether the Service has externalTrafficPolicy Local.
func IsLocal(service *corev1.Service) bool {
	return service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// ServesIPv4 is false for a Service that has only IPv6, because kube-proxy opens its node ports only there.
func (m Member) ServesIPv4() bool {
	return m.Service == nil || !slices.Equal(m.Service.Spec.IPFamilies, []corev1.IPFamily{corev1.IPv6Protocol})
}

// BalancerKey returns the key of the member's record, and of its place in the queue.
func (m Member) BalancerKey() string { return record.BalancerKey(m.Key, m.Location) }

// BalancerName returns the name that the member's balancer has or would get.
func (m Member) BalancerName() string {
	if m.UsesLocations() {
		return NameInLocation(BalancerName(m.Service), m.Location)
	}
	return BalancerName(m.Service)
}

func (m Member) place() place { return placeOf(m.BalancerKey(), m.Service, m.Record.Since) }

// Recorded reports whether the member has a record.
func (m Member) Recorded() bool { return m.Record.Version != 0 }

// HasRobotlbDefaults reports whether the Service has, or has had, robotlb's class or finalizer.
func (m Member) HasRobotlbDefaults() bool {
	return m.Service != nil && (fromRobotlb(m.Service) || m.Record.Robotlb && m.Record.UID == m.Service.UID)
}

// Namespace returns the Service's namespace.
func (m Member) Namespace() string { return namespaceOf(m.Key) }

func namespaceOf(key string) string {
	namespace, _, _ := strings.Cut(key, "/")
	return namespace
}

// newMember gives one key of a Service its Role and its balancer. A Service that is not ours has no Role.
func (r Resolver) newMember(serviceKey, location string) Member {
	service := r.Services[serviceKey]
	m := Member{Key: serviceKey, Location: location, Service: service}
	m.Record = r.Records[m.BalancerKey()]
	switch {
	case service != nil && Serves(r.Config, service):
		m.Role = Active
		if m.Recorded() && m.Record.UID != service.UID && !r.continuesRecord(m) {
			m.Role, m.Service = Leaving, nil
		}
	case m.Recorded() && (service == nil || service.UID != m.Record.UID):
		m.Role, m.Service = Leaving, nil
	case service == nil:
	case WantsBalancer(service) && (!m.Recorded() || m.Record.Class == Class(service)):
		m.Role = Dormant
	case m.Recorded() || r.ownsFinalizer(m):
		m.Role = Leaving
	}
	m = r.checkRecord(m)
	m.balancer = r.balancerOf(m)
	return m
}

// ownsFinalizer reports whether a Service without a record waits for this installation. All use the same finalizers.
func (r Resolver) ownsFinalizer(m Member) bool {
	if Class(m.Service) != "" || !HasOwnFinalizer(m.Service) {
		return HasFinalizer(m.Service) && classIsOurs(r.Config, m.Service)
	}
	// The class went when the type changed, so only a balancer shows who served the Service.
	return slices.ContainsFunc(r.balancersWith(term{byService, m.Key}, term{byName, BalancerName(m.Service)}), r.HasClusterLabel)
}

// continuesRecord reports whether a recreated Service takes over the record of the earlier one with its name.
func (r Resolver) continuesRecord(m Member) bool {
	b := r.Project.Balancer(m.Record.Balancer.ID)
	return b == nil || r.isRestored(m) || b.Name == BalancerName(m.Service) ||
		m.Record.Balancer.Origin == record.Created && KeyIn(b.Labels) == m.Key
}

func (r Resolver) isRestored(m Member) bool {
	return m.Recorded() && m.Record.Cluster != r.Config.ClusterID
}

// checkRecord takes the balancer out of a member's record if the record is wrong or outdated.
func (r Resolver) checkRecord(m Member) Member {
	recorded := m.Record.Balancer
	switch b := r.Project.Balancer(recorded.ID); {
	case recorded.ID == 0:
		return m
	case m.Location != "" && r.Records[m.Key].Balancer.ID == recorded.ID:
		m.Record.Balancer = record.Balancer{} // an earlier release has moved the balancer to the Service's own key
		return m
	case b != nil && r.contradicts(b, m):
		m.Contradicted = b.ID
	case b != nil || !r.stopsWaiting(m):
		return m
	}
	// The servers may still carry the labels, so their keys stay in the record.
	m.Record.Ports = nil
	m.Record.Balancer = record.Balancer{ServerLabel: recorded.ServerLabel, FormerLabels: recorded.FormerLabels}
	return m
}

// stopsWaiting reports whether an adopted balancer was deleted, and either one
// with its name is back or the Service now asks for another name.
func (r Resolver) stopsWaiting(m Member) bool {
	recorded := m.Record.Balancer
	if !m.IsActive() || recorded.Origin != record.Adopted || !slices.Contains(r.Project.Gone, recorded.ID) {
		return false
	}
	name := BalancerName(m.Service)
	b := r.balancerNamed(name)
	return m.Record.Named != "" && m.Record.Named != name || b != nil && !r.isOfOtherNamespace(b, m)
}

// isOfOtherNamespace reports whether b belongs to neither the member's namespace nor the one that invited it.
func (r Resolver) isOfOtherNamespace(b *hetzner.Balancer, m Member) bool {
	owner, host := OwnerIn(b.Labels), lo.FirstOrEmpty(r.servicesWith(term{byUID, string(m.Record.Host)}))
	return r.HasClusterLabel(b) && !slices.Contains([]string{"", m.Namespace(), namespaceOf(host.key)}, owner)
}

// HasClusterLabel reports whether a balancer is labelled for this cluster.
func (r Resolver) HasClusterLabel(b *hetzner.Balancer) bool {
	return ClusterOf(b) == r.Config.ClusterID
}

// labelledFor returns this cluster's balancers that are labelled for a Service.
func (r Resolver) labelledFor(serviceKey string) []*hetzner.Balancer {
	return lo.Filter(r.balancersWith(term{byService, serviceKey}), func(b *hetzner.Balancer, _ int) bool {
		return r.HasClusterLabel(b)
	})
}

func (r Resolver) balancerNamed(name string) *hetzner.Balancer {
	return lo.FirstOrEmpty(r.balancersWith(term{byName, name}))
}

// UsesLocations reports whether the Service lists locations, or still has more than one balancer.
func (m Member) UsesLocations() bool { return m.Locations != nil }

// Site returns the member's entry in its Locations, or the zero Site.
func (m Member) Site() Site { return m.Locations.Site(m.BalancerKey()) }

// ShownLocation returns the location for logs, Events and plan. It is empty for a Service with one balancer.
func (m Member) ShownLocation() string { return cmp.Or(m.Location, m.Site().Location) }

// Retires reports whether the member has a balancer that its Service no longer wants.
func (m Member) Retires() bool { return m.Site().Balancer != nil && !m.Site().Wanted }

// Published returns the addresses in the Service's status.
func (m Member) Published() []corev1.LoadBalancerIngress {
	return m.Service.Status.LoadBalancer.Ingress
}
