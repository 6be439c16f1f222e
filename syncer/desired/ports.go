package desired

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// listenersFor returns the listeners that a member asks for, whatever others do.
func (b *builder) listenersFor(m *Member) (listeners []hetzner.Listener) {
	m.portErrors = map[corev1.ServicePort]problem.Reason{}
	m.reportUnknownPorts()
	if !b.mayExpose(m) {
		return nil
	}
	for _, port := range m.Service.Spec.Ports {
		if listener, ok := b.listenerFor(m, port); ok {
			listeners = append(listeners, listener)
		}
	}
	if len(listeners) > 0 && !slices.ContainsFunc(listeners, func(l hetzner.Listener) bool { return l.Protocol != "tcp" }) {
		m.reportIgnoredHTTPSettings()
	}
	return withOneRedirect(listeners)
}

func (b *builder) listenerFor(m *Member, port corev1.ServicePort) (_ hetzner.Listener, ok bool) {
	if port.Protocol != corev1.ProtocolTCP {
		m.failPort(port, problem.UnsupportedProtocol, "Hetzner's balancers carry TCP only", "serve it by other means, such as a NodePort Service")
		return hetzner.Listener{}, false
	}
	s := b.portSettings(m, port)
	live, exists := b.Have.Listener(int(port.Port))
	if exists = exists && b.wasOurs(m, live); !exists {
		live = hetzner.Listener{}
	}
	unreadable := m.settings.Ports.Invalid || s.Protocol.Invalid
	if unreadable && exists {
		m.certificatesKnown = false
		if port.NodePort == 0 || m.settings.Ports.Invalid { // "ports" may have stated the destination
			return live, true
		}
		return follow(live, destination(port, s, live)), true
	}
	if !exists && (unreadable || s.ProxyProtocol.Invalid || s.DestinationPort.Invalid) {
		m.certificatesKnown, m.portErrors[port] = false, problem.InvalidAnnotation
		return hetzner.Listener{}, false
	}
	l := shape(m.Service, port, s, live)
	if l.Destination == 0 {
		m.failPort(port, problem.NoNodePort, "it has no node port", "set allocateLoadBalancerNodePorts to true, or give it a nodePort or a destination-port in "+config.Key("ports").Name())
		return l, false
	}
	if s.CheckTimeout.Stated() && s.CheckTimeout.Value > l.Check.Interval && l.Check.Timeout != s.CheckTimeout.Value {
		name := config.Key("health-check-timeout").Name()
		m.report(problem.Problem{
			Reason: problem.InvalidAnnotation, Subject: name, Remedy: fmt.Sprintf("use less than %d seconds, or a longer interval", l.Check.Interval),
			Message: fmt.Sprintf("%s: %d seconds is longer than the interval, and was cut to fit", name, s.CheckTimeout.Value),
		})
	}
	if l.Protocol != "https" {
		return l, true
	}
	if l.HTTP.Certificates, ok = b.certificatesFor(m, s, live); ok {
		return l.Normal(), true
	}
	if live.Protocol == "https" {
		l.HTTP.Certificates = live.HTTP.Certificates
		return l, true
	}
	if !exists {
		m.portErrors[port] = problem.CertificateMissing
	}
	return follow(live, l.Destination), exists
}

// withOneRedirect gives port 80 to the redirect of one listener: that on 443, or else the first.
func withOneRedirect(listeners []hetzner.Listener) []hetzner.Listener {
	chosen := -1
	for i, l := range listeners {
		if l.HTTP.Redirect && (chosen < 0 || l.Port == 443) {
			chosen = i
		}
	}
	if chosen < 0 {
		return listeners
	}
	for i := range listeners {
		listeners[i].HTTP.Redirect = i == chosen
	}
	return slices.DeleteFunc(listeners, func(l hetzner.Listener) bool { return l.Port == hetzner.RedirectPort })
}

func (m *Member) failPort(port corev1.ServicePort, reason problem.Reason, why, remedy string) {
	subject := fmt.Sprintf("port %d/%s", port.Port, port.Protocol)
	m.portErrors[port] = reason
	m.report(problem.Problem{Reason: reason, Subject: subject, Message: subject + " is not served: " + why, Remedy: remedy})
}

// failListener is failPort for the Service port behind a listen port.
func (m *Member) failListener(number int, reason problem.Reason, why, remedy string) {
	for _, port := range m.Service.Spec.Ports {
		if int(port.Port) == number && port.Protocol == corev1.ProtocolTCP {
			m.failPort(port, reason, why, remedy)
		}
	}
}

func (m *Member) reportUnknownPorts() {
	var unknown []string
	for _, entry := range m.settings.Ports.Value {
		if !slices.ContainsFunc(m.Service.Spec.Ports, func(p corev1.ServicePort) bool { return entry.Matches(p.Port, p.Name) }) {
			unknown = append(unknown, config.Quote(entry.Port))
		}
	}
	if len(unknown) > 0 {
		m.report(problem.Problem{
			Reason:  problem.UnknownPort,
			Message: fmt.Sprintf("%s has settings for %s, and the Service has no such port", config.Key("ports").Name(), problem.List(unknown)),
			Remedy:  "use the number or name of a port in spec.ports",
		})
	}
}

func (m *Member) reportIgnoredHTTPSettings() {
	var names []string
	for _, entry := range m.stated {
		if key := string(entry.Key); strings.HasPrefix(key, "http-") && key != "http-status-codes" {
			names = append(names, entry.Name)
		}
	}
	if len(names) > 0 && m.settings.Protocol.Or("") == "tcp" {
		m.report(problem.Problem{
			Reason: problem.SettingIgnored, Subject: "http", Notice: true,
			Message: "no effect on TCP listeners: " + problem.List(names),
			Remedy:  "set " + config.Key("protocol").Name() + " to http or https, or remove them",
		})
	}
}
