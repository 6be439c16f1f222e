package status

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// ingress returns the addresses to publish, or nil to keep the published ones.
func ingress(o outcome) []corev1.LoadBalancerIngress {
	s, b, published := &o.Settings, &o.Live.Balancer, o.Published()
	mayHide := s.HideIPv6.Invalid && b.Public || s.HidePrivateIP.Invalid && b.Attachment.IP != ""
	hasPrivate := slices.ContainsFunc(published,
		func(i corev1.LoadBalancerIngress) bool { return isPrivate(i, o.Live) })
	movesNetwork := hasPrivate && b.Attachment.IP == "" && o.Wanted.Balancer.Attachment.Network != 0
	if len(published) > 0 && (s.Hostname.Invalid || (mayHide || movesNetwork) && s.Hostname.Value == "") {
		return nil
	}
	ports := portStatuses(o)
	if s.Hostname.Value != "" {
		return []corev1.LoadBalancerIngress{{Hostname: s.Hostname.Value, Ports: ports}}
	}
	entries := []corev1.LoadBalancerIngress{}
	add := func(ip string, mode corev1.LoadBalancerIPMode, shown bool) {
		if shown && ip != "" {
			entries = append(entries, corev1.LoadBalancerIngress{IP: ip, IPMode: &mode, Ports: ports})
		}
	}
	mode := publicIPMode(o.Input)
	add(b.IPv4.IP, mode, b.Public)
	add(b.IPv6.IP, mode, b.Public && !s.HideIPv6.Value)
	// external-dns would put a private address into public DNS, so a public balancer does not add one by default.
	showsPrivate := !s.HidePrivateIP.Value && (s.HidePrivateIP.Given() || !b.Public || hasPrivate)
	add(b.Attachment.IP, corev1.LoadBalancerIPModeProxy, showsPrivate)
	return entries
}

// isPrivate reports whether a published address is a balancer's private one. k3s publishes those of the Nodes.
func isPrivate(published corev1.LoadBalancerIngress, live *observe.State) bool {
	ip, err := netip.ParseAddr(published.IP)
	isOfNode := func(node *kube.Node) bool { return node.PrivateIP == ip }
	return err == nil && ip.IsPrivate() && !slices.ContainsFunc(live.Nodes.All, isOfNode)
}

// publicIPMode is the same for all Services on the balancer, because kube-proxy acts on the address.
//
// With VIP, kube-proxy sends traffic from pods straight to the backend, without the PROXY header or still encrypted.
// In IPVS mode it also binds the address on every Node, and the Nodes then drop what the balancer sends from there.
func publicIPMode(in Input) corev1.LoadBalancerIPMode {
	b, published := &in.Live.Balancer, sets.New[corev1.LoadBalancerIPMode]()
	for _, service := range in.Spec.Active {
		changesTraffic := func(l hetzner.Listener) bool { return l.Proxy || l.Protocol == "https" }
		if slices.ContainsFunc(in.Live.ListenersFor(service.Member), changesTraffic) {
			return corev1.LoadBalancerIPModeProxy
		}
		for _, entry := range service.Published() {
			if entry.IP == b.IPv4.IP {
				published.Insert(ptr.Deref(entry.IPMode, corev1.LoadBalancerIPModeVIP))
			}
		}
	}
	targets := slices.Concat(b.Targets, in.Wanted.Balancer.Targets)
	allPrivate := len(targets) > 0 &&
		!slices.ContainsFunc(targets, func(t hetzner.Target) bool { return !t.NeedsNetwork() })
	if published.Has(corev1.LoadBalancerIPModeVIP) || len(published) == 0 && allPrivate {
		return corev1.LoadBalancerIPModeVIP
	}
	return corev1.LoadBalancerIPModeProxy
}

// portStatuses is nil while every port is served, as it is under HCCM.
func portStatuses(o outcome) (statuses []corev1.PortStatus) {
	reasons := map[corev1.ServicePort]problem.Reason{}
	for _, e := range o.Wanted.PortErrors {
		if e.ServiceKey == o.Key {
			reasons[e.Port] = e.Reason
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	for _, port := range o.Member.Service.Spec.Ports {
		entry := corev1.PortStatus{Port: port.Port, Protocol: port.Protocol}
		if reason, failed := reasons[port]; failed {
			entry.Error = new(ownership.LabelPrefix + string(reason))
		}
		statuses = append(statuses, entry)
	}
	return statuses
}

// addressProblems reports why clients cannot find or reach the balancer. usable is false if most of them cannot.
func addressProblems(o outcome) (found problem.Problems, usable bool) {
	s, b := &o.Settings, &o.Live.Balancer
	if !b.Public && !o.Wanted.Balancer.Public && s.HidePrivateIP.Or(false) && s.Hostname.Value == "" &&
		!s.Hostname.Invalid {
		return problem.Problems{problem.AddressHidden.Warning(
			fmt.Sprintf("the status has no address: the balancer has no public interface "+
				"(load-balancer.hetzner.cloud/disable-public-network), and %s hides the private address %s",
				settings.Origin(config.DisablePrivateIngressKey, s.HidePrivateIP.Source, o.Stated), b.Attachment.IP),
			"set load-balancer.hetzner.cloud/disable-private-ingress to false on this Service, "+
				"or set load-balancer.hetzner.cloud/hostname",
		)}, false
	}
	blocked := func(address string) problem.Problem {
		return problem.AddressBlocked.Warning(
			"Hetzner has blocked the balancer's address "+address+", and drops its traffic",
			"answer Hetzner's abuse report, and ask its support to unblock the address",
		).About(address)
	}
	ipv4Blocked := b.Public && b.IPv4.Blocked
	if ipv4Blocked {
		found = append(found, blocked(b.IPv4.IP))
	}
	if b.Public && b.IPv6.Blocked && !s.HideIPv6.Value {
		found = append(found, blocked(b.IPv6.IP))
	}
	return found, !ipv4Blocked
}

// deprecatedType is a notice while the balancer could still be created again.
func deprecatedType(o outcome) problem.Problems {
	t := o.Live.Balancer.Type
	if !t.Deprecated || t.Name != o.Wanted.Balancer.Type.Name {
		return nil
	}
	p := problem.Problem{
		Reason: problem.TypeDeprecated, Notice: !t.IsWithdrawn(o.Live.Now),
		Message: "Hetzner has deprecated the type " + t.Name,
		Remedy:  "set load-balancer.hetzner.cloud/type to another type from: hcloud load-balancer-type list",
	}
	if !t.UnavailableAfter.IsZero() {
		p.Message += ", and creates no balancer of it after " + t.UnavailableAfter.UTC().Format(time.DateOnly)
	}
	return problem.Problems{p}
}
