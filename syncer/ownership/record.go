package ownership

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// checkRecord takes the balancer out of a member's record if the record is wrong
// or outdated. The member then finds its balancer by labels or by name.
func (r Resolver) checkRecord(m Member) Member {
	recorded := m.Record.Balancer
	if recorded.ID == 0 {
		return m
	}
	switch b := r.Project.Balancer(recorded.ID); {
	case b != nil && r.contradicts(b, m):
		m.Contradicted = b.ID
	case b == nil && r.stopsWaiting(m):
	default:
		return m
	}
	// The servers may still carry the labels, so their keys stay in the record.
	m.Record.Ports, m.Record.Balancer = nil, record.Balancer{ServerLabel: recorded.ServerLabel, FormerLabels: recorded.FormerLabels}
	return m
}

// contradicts reports whether b shows no sign of belonging to a member, although its record says so. Missing
// labels alone do not show that: tools such as Terraform remove labels that they do not know.
func (r Resolver) contradicts(b *hetzner.Balancer, m Member) bool {
	named := b.Name == m.Record.Named || m.Service != nil && b.Name == BalancerName(m.Service)
	switch uid := b.Labels[LabelHCCM]; {
	case KeyIn(b.Labels) == m.Key || uid != "" && uid == string(m.Record.UID):
		return false
	case m.Service != nil && (hasListenerFor(b, m.Service) || isPublishedBy(b, m.Service)):
		return false
	case slices.ContainsFunc(r.balancersWith(fieldValue{fieldServiceKey, m.Key}), func(other *hetzner.Balancer) bool { return r.isLabelledFor(other, m) }):
		return true
	case b.Labels[LabelCluster] != "": // it is labelled for another Service, which may share it
		return !named && m.Record.Host == "" && ownerIn(b.Labels) != m.Namespace()
	case m.Record.Balancer.Origin == record.Adopted:
		return !named
	}
	return !named || m.Service == nil || isOlderThan(b, m.Service)
}

func (r Resolver) isLabelledFor(b *hetzner.Balancer, m Member) bool {
	return b.Labels[LabelCluster] == r.Config.ClusterID && b.Labels[LabelService] != "" && b.Labels[LabelRetained] == "" && KeyIn(b.Labels) == m.Key
}

// stopsWaiting reports whether an adopted balancer was deleted, and either one
// with its name is back or the Service now asks for another name.
func (r Resolver) stopsWaiting(m Member) bool {
	if m.Role != Active || m.Record.Balancer.Origin != record.Adopted || !slices.Contains(r.Project.Gone, m.Record.Balancer.ID) {
		return false
	}
	name := BalancerName(m.Service)
	b := r.balancerNamed(name)
	return m.Record.Named != "" && m.Record.Named != name || b != nil && !r.isOfOtherNamespace(b, m)
}

// isOfOtherNamespace reports whether b belongs to neither the member's namespace nor the one that invited it.
func (r Resolver) isOfOtherNamespace(b *hetzner.Balancer, m Member) bool {
	owner, host := ownerIn(b.Labels), Member{Key: r.byUID[m.Record.Host]}
	return b.Labels[LabelCluster] == r.Config.ClusterID && owner != "" && owner != m.Namespace() && (m.Record.Host == "" || owner != host.Namespace())
}

func isOlderThan(b *hetzner.Balancer, service *corev1.Service) bool {
	return b.Created.Add(timing.ClockSkew).Before(service.CreationTimestamp.Time)
}

func hasListenerFor(b *hetzner.Balancer, service *corev1.Service) bool {
	return slices.ContainsFunc(b.Listeners, func(l hetzner.Listener) bool { return LeadsTo(l, service) })
}

// isPublishedBy reports whether the Service's status has b's public address. Only controllers write the status.
func isPublishedBy(b *hetzner.Balancer, service *corev1.Service) bool {
	return slices.ContainsFunc(service.Status.LoadBalancer.Ingress, func(i corev1.LoadBalancerIngress) bool { return i.IP != "" && i.IP == b.IPv4.IP })
}
