package status

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// unmetSettings explains each annotation and field that does not do what it asks for.
func unmetSettings(o outcome) problem.Problems {
	return slices.Concat(ipFamiliesEffect(o), loadBalancerIPEffect(o), plainHTTPToTLSPorts(o), foreignListenerEffect(o),
		sessionAffinityEffect(o), ignoredAnnotations(o), readOnlyAnnotations(o))
}

// readOnlyAnnotations is silent about a value that describes the balancer, as those that HCCM wrote do.
func readOnlyAnnotations(o outcome) (found problem.Problems) {
	b := &o.Live.Balancer
	for _, row := range []struct{ name, live, remedy string }{
		{config.ReadOnlyID, fmt.Sprint(b.ID), "to use an existing balancer, create the Service with its name in load-balancer.hetzner.cloud/name"},
		{config.ReadOnlyIPv4, b.IPv4.IP, "to choose the address, create the Service with a Primary IP in spec.loadBalancerIP"},
		{config.ReadOnlyIPv6, b.IPv6.IP, "remove it"},
	} {
		text := settings.NormalAddress(o.Member.Service.Annotations[row.name])
		if text != "" && text != row.live && b.HasAddress() {
			cause := noEffect{"it is read-only, and the balancer has " + config.Quote(row.live), row.remedy}
			found = append(found, ignoredNotice(row.name, cause))
		}
	}
	return found
}

func plainHTTPToTLSPorts(o outcome) (found problem.Problems) {
	for _, port := range o.Ports {
		protocol := port.Settings.Protocol.Or("tcp")
		if l, isForeign := o.foreignListener(port); isForeign {
			protocol = l.Protocol
		}
		if protocol == "tcp" || port.Settings.DestinationPort.Given() ||
			!expectsTLS(port, o.Ports) {
			continue
		}
		found = append(found, problem.ProtocolMismatch.Warning(
			fmt.Sprintf("port %d has the protocol %s, so the balancer sends plain HTTP to targetPort %s, which seems to expect TLS",
				port.Port, protocol, port.TargetPort.String()),
			"set its targetPort to the pods' plain HTTP port, "+
				"or set load-balancer.hetzner.cloud/protocol to tcp to pass TLS through; "+
				"if the targetPort does take plain HTTP, set the port's appProtocol to http",
		).About(fmt.Sprint(port.Port)))
	}
	return found
}

// expectsTLS trusts the targetPort more than appProtocol, which charts leave as it is when the user changes the targetPort.
func expectsTLS(port *settings.Port, all []*settings.Port) bool {
	isPlainHTTP := slices.Contains([]string{"http", "web", "80", "8000", "8080"}, port.TargetPort.String()) ||
		slices.ContainsFunc(all, func(other *settings.Port) bool {
			return other.Port == hetzner.RedirectPort && other.TargetPort == port.TargetPort && other.Port != port.Port
		})
	switch {
	case isPlainHTTP:
		return false
	case port.AppProtocol != nil:
		return slices.Contains([]string{"https", "kubernetes.io/wss"}, strings.ToLower(*port.AppProtocol))
	}
	if port.TargetPort.Type == intstr.String {
		return isTLSName(port.TargetPort.StrVal)
	}
	// The port's name alone proves nothing: it also fits a port whose TLS ends at the balancer.
	// Nor does a targetPort that equals the port, which is the default.
	return port.TargetPort.IntVal%1000 == 443 && (isTLSName(port.Name) || port.TargetPort.IntVal != port.Port)
}

func isTLSName(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "-"), func(word string) bool {
		return slices.Contains([]string{"https", "tls", "ssl", "secure", "websecure", "wss", "grpcs"}, word)
	})
}

// foreignListener returns the listener of another tool that serves a port of the Service.
func (o outcome) foreignListener(port *settings.Port) (hetzner.Listener, bool) {
	l, ok := o.Live.Balancer.Listener(int(port.Port))
	leadsHere := ok && o.Live.Serves(o.Member, l)
	return l, leadsHere && o.Live.Adopted() && !o.Live.OwnsListener(o.Member, l)
}

// foreignListenerEffect reports the ports on which the listener of another tool is not what the Service states.
func foreignListenerEffect(o outcome) (found problem.Problems) {
	for _, port := range o.Ports {
		l, isForeign := o.foreignListener(port)
		protocol, proxy := port.Settings.Protocol, port.Settings.ProxyProtocol
		var names []string
		if protocol.Stated() && protocol.Or(l.Protocol) != l.Protocol {
			names = append(names, config.ProtocolKey.Name())
		}
		if proxy.Stated() && proxy.Or(l.Proxy) != l.Proxy {
			names = append(names, config.UsesProxyProtocolKey.Name())
		}
		if isForeign && len(names) > 0 {
			found = append(found, problem.ProtocolMismatch.Warning(
				fmt.Sprintf("the listener on port %d is not ours, and differs from %s: it is %s", port.Port,
					problem.List(names), l),
				"change it with the tool that made it, or remove it there to get ours",
			).About(fmt.Sprint("foreign ", port.Port)))
		}
	}
	return found
}

// loadBalancerIPEffect is about an address that the balancer has. Package desired reports any other.
func loadBalancerIPEffect(o outcome) problem.Problems {
	address := o.Address()
	isPublic := address == o.Live.Balancer.IPv4.IP || address == o.Live.Balancer.IPv6.IP
	switch {
	case address != "" && isPublic && !o.Wanted.Balancer.Public:
		cause := noEffect{"the balancer is private", "remove the field"}
		return problem.Problems{ignoredNotice(settings.LoadBalancerIP, cause)}
	case o.Wanted.OnDelete.Outcome == desired.Deleted && o.Spec.WouldLose(address, &o.Live.Balancer):
		return problem.Problems{problem.AddressNotKept.Warning(
			"spec.loadBalancerIP is "+address+
				", which Hetzner chose and which is not a Primary IP, so it is lost when the Service is recreated",
			"only hcloud-lb-sync/on-delete: retain keeps it; set that, or remove the field; "+
				"state a private address in load-balancer.hetzner.cloud/private-ipv4",
		)}
	}
	return nil
}

// SessionAffinity is the subject of the notice about that field, which still serves clients inside the cluster.
const SessionAffinity = "sessionAffinity"

func sessionAffinityEffect(o outcome) problem.Problems {
	if o.Member.Service.Spec.SessionAffinity != corev1.ServiceAffinityClientIP {
		return nil
	}
	return problem.Problems{problem.SettingIgnored.Notice(
		"spec.sessionAffinity does not keep a client of the balancer on one pod: the balancer picks any Node, and the Node sees only the balancer's address",
		"use load-balancer.hetzner.cloud/http-sticky-sessions with externalTrafficPolicy Local, "+
			"or keep sessions in an ingress controller",
	).About(SessionAffinity)}
}

func ipFamiliesEffect(o outcome) problem.Problems {
	usesNodePorts := slices.ContainsFunc(o.Ports,
		func(p *settings.Port) bool { return !p.Settings.DestinationPort.Given() })
	isIPv4 := func(t hetzner.Target) bool { return !strings.Contains(t.IP, ":") }
	if o.ServesIPv4() || !usesNodePorts || !slices.ContainsFunc(o.Wanted.Balancer.Targets, isIPv4) {
		return nil
	}
	return problem.Problems{problem.ProtocolMismatch.Warning(
		"spec.ipFamilies has only IPv6, so the node ports are closed for IPv4, over which the balancer reaches its targets",
		"set spec.ipFamilyPolicy to PreferDualStack; clients can use IPv6 either way",
	).About("ipFamilies")}
}
