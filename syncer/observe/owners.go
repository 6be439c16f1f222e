// This file answers whose a listener is, and whose a certificate is. No other stage reads records or labels for that.

package observe

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// OwnsListener reports whether a live listener belongs to a Service.
func (s *State) OwnsListener(m ownership.Member, listener hetzner.Listener) bool {
	switch {
	case slices.Contains(m.Record.Ports, listener.Port) && (m.Record.Balancer.ID == s.Balancer.ID || !s.Adopted()):
		return true
	case !m.TakenOver || s.OtherServices[listener.Port] != "":
		return false
	case ownership.LeadsTo(listener, m.Service):
		return true
	}
	// The node port can differ, in another cluster or after an edit. Then the listen port decides.
	return (s.FromOtherCluster || !s.Adopted() && len(s.Members) == 1) && hasPort(m.Service, listener.Port)
}

// ListenersFor returns the live listeners that serve a Service: its own, and those that another tool made for it.
func (s *State) ListenersFor(m ownership.Member) hetzner.Listeners {
	return lo.Filter(s.Balancer.Listeners, func(l hetzner.Listener, _ int) bool { return s.Serves(m, l) })
}

// Serves reports whether a live listener is among ListenersFor.
func (s *State) Serves(m ownership.Member, l hetzner.Listener) bool {
	return s.OwnsListener(m, l) || m.Service != nil && ownership.LeadsTo(l, m.Service)
}

func hasPort(service *corev1.Service, port int) bool {
	return slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return int(p.Port) == port })
}

// OwnListener returns a Service's live listener on a port, or the zero Listener.
func (s *State) OwnListener(m ownership.Member, port int32) hetzner.Listener {
	if listener, ok := s.Balancer.Listener(int(port)); ok && s.OwnsListener(m, listener) {
		return listener
	}
	return hetzner.Listener{}
}

// findOtherServices finds the listeners that serve a Service which names the balancer and may not share it.
// HCCM lets any Service use a balancer by its name. A recorded listener is not among them: its node port has passed on.
func findOtherServices(s *State) map[int]string {
	others := map[int]string{}
	for _, listener := range s.Balancer.Listeners {
		isOurs := func(m ownership.Member) bool {
			return slices.Contains(m.Record.Ports, listener.Port) ||
				m.Service != nil && ownership.LeadsTo(listener, m.Service)
		}
		if slices.ContainsFunc(s.Members, isOurs) {
			continue
		}
		for key, service := range s.Services {
			isUser := ownership.LeadsTo(listener, service) && ownership.BalancerName(service) == s.Balancer.Name
			if isUser && ownership.WantsBalancer(service) {
				others[listener.Port] = key
			}
		}
	}
	return others
}

// isForGroup reports whether a listener was made for one of the Services, here or in the cluster that they come from.
func (s *State) isForGroup(listener hetzner.Listener) bool {
	return !s.Adopted() || slices.ContainsFunc(s.Members, func(m ownership.Member) bool {
		leadsToNodePort := listener.Destination != listener.Port
		isRestored := !m.Recorded() && m.Service != nil && leadsToNodePort && hasPort(m.Service, listener.Port)
		return isRestored || s.OwnsListener(m, listener)
	})
}

// HasListener reports whether a Service owns any live listener.
func (s *State) HasListener(m ownership.Member) bool {
	return slices.ContainsFunc(s.Balancer.Listeners, func(l hetzner.Listener) bool { return s.OwnsListener(m, l) })
}

// IsOpen reports whether a port of the balancer leads to a Service, or did until it was removed to be replaced.
func (s *State) IsOpen(m ownership.Member, port int) bool {
	listeners := append(slices.Clip(s.Balancer.Listeners), s.Record.Undo.Listener)
	return slices.ContainsFunc(listeners, func(l hetzner.Listener) bool {
		return slices.Contains(l.Occupies(), port) && s.OwnsListener(m, l)
	})
}

// ServesOthers reports whether a live listener serves none of the group's Services.
func (s *State) ServesOthers(l hetzner.Listener) bool {
	return !slices.ContainsFunc(s.Members, func(m ownership.Member) bool { return s.Serves(m, l) })
}

// ForeignListeners returns the live listeners that are not ours to change.
func (s *State) ForeignListeners() hetzner.Listeners {
	return lo.Filter(s.Balancer.Listeners, func(l hetzner.Listener, _ int) bool {
		owner, isOwned := lo.Find(s.Members, func(m ownership.Member) bool { return s.OwnsListener(m, l) })
		if isOwned {
			return owner.IsDormant()
		}
		return s.Adopted() || s.OtherServices[l.Port] != ""
	})
}

// CertificateOwner says for whom we, or HCCM before us, made a certificate. It is zero for any other certificate.
type CertificateOwner struct {
	Namespace string
	// Service is the key of the Service that ordered it. An upload belongs to the whole namespace.
	Service string
	// InOtherCluster means that it still has the label of a cluster in LBSYNC_TAKE_OVER_FROM.
	InOtherCluster bool
}

// OwnerOf goes by the labels, because a Service can give a certificate any name.
func (s *State) OwnerOf(c hetzner.Certificate) CertificateOwner {
	cluster, uid := c.Labels[ownership.LabelCluster], types.UID(c.Labels[ownership.LabelHCCM])
	if cluster == s.Config.ClusterID || slices.Contains(s.Config.TakeOverFrom, cluster) {
		return CertificateOwner{
			c.Labels[ownership.LabelNamespace],
			ownership.KeyIn(c.Labels),
			cluster != s.Config.ClusterID,
		}
	}
	for _, m := range s.Members {
		if cluster == "" && uid != "" && (uid == m.Record.UID || m.Service != nil && uid == m.Service.UID) {
			return CertificateOwner{Namespace: m.Namespace(), Service: m.Key}
		}
	}
	return CertificateOwner{}
}

// HasOrdered reports whether a managed certificate is a Service's own. Only a served one takes that of another cluster.
func (s *State) HasOrdered(m ownership.Member, c hetzner.Certificate) bool {
	owner := s.OwnerOf(c)
	return c.Managed && owner.Service == m.Key && (!owner.InOtherCluster || m.IsActive())
}

// UploadedFor returns the namespace from whose Secret this cluster has uploaded a certificate, or "".
func (s *State) UploadedFor(c hetzner.Certificate) string {
	if owner := s.OwnerOf(c); kube.IsUpload(c) && !owner.InOtherCluster {
		return owner.Namespace
	}
	return ""
}

// IsOthersUpload reports whether a certificate comes from a Secret of another namespace, in any cluster.
func IsOthersUpload(c hetzner.Certificate, namespace string) bool {
	return kube.IsUpload(c) && c.Labels[ownership.LabelNamespace] != namespace
}
