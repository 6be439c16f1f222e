package desired

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// describe says what the live balancer does for a member.
func (b *builder) describe(m *Member) {
	if m.Role == ownership.Leaving || b.Explain {
		m.OnDelete = b.onDelete(m)
	}
	if m.Role != ownership.Active {
		return
	}
	if !reachesSomething(&b.Want) && !m.hasNodeProblem() {
		m.report(b.noTargets(m))
	}
	if !b.exists && b.Group.Missing != 0 {
		m.Ingress = []corev1.LoadBalancerIngress{} // the address is no longer ours
	}
	// An address is published only once the record names its balancer.
	if !b.exists || b.Have.Unborn() || m.Record.AwaitsCreation() && (b.Have.Busy || b.Paused) {
		return
	}
	var live []hetzner.Listener
	for _, listener := range b.Have.Listeners {
		if b.wasOurs(m, listener) || ownership.LeadsTo(listener, m.Service) {
			live = append(live, listener)
		}
	}
	if len(live) > 0 || len(m.Service.Status.LoadBalancer.Ingress) > 0 {
		m.Ingress = b.ingress(m, live)
	}
	m.Serving = len(live) > 0 && reachesSomething(&b.Have)
	b.checkHealth(m, live)
}

// reachesSomething goes by the labelled servers for our own selectors, whose matches may be outdated.
func reachesSomething(balancer *hetzner.Balancer) bool {
	return slices.ContainsFunc(balancer.Targets, func(t hetzner.Target) bool {
		if t.Selector != "" {
			return !isOurSelector(t) && len(balancer.Matches[t.Selector]) > 0
		}
		return balancer.Reaches(t)
	})
}

func (m *Member) hasNodeProblem() bool {
	return slices.ContainsFunc(m.Problems, func(p problem.Problem) bool { return p.Node != "" })
}

func (b *builder) noTargets(m *Member) problem.Problem {
	p := problem.Problem{Reason: problem.NoTargets, Message: "the balancer has no target", Remedy: "add a Node that the Service selects"}
	if m.settings.Targets.Value == config.TargetNone {
		p.Remedy = "add targets with the tool that manages them, or remove " + config.Key("targets").Name()
	}
	return p
}

func (b *builder) onDelete(m *Member) string {
	var others []string
	for _, other := range b.Members {
		if other != m && other.Role != ownership.Leaving {
			others = append(others, other.Key)
		}
	}
	_, outcome := b.ending()
	switch {
	case b.Paused:
		return "it waits until the balancer is no longer paused"
	case len(others) > 0:
		return "its ports are closed, and the balancer stays for " + problem.List(others)
	case !b.exists && m.Role == ownership.Leaving:
		return "no balancer is left"
	}
	return "the balancer is " + outcome
}

func (b *builder) ingress(m *Member, live []hetzner.Listener) []corev1.LoadBalancerIngress {
	s, have := m.settings, b.Have
	if s.Hostname.Invalid || s.HideIPv6.Invalid || s.HidePrivateIP.Invalid {
		if published := m.Service.Status.LoadBalancer.Ingress; len(published) > 0 {
			return nil
		}
	}
	ports := m.portStatus()
	if s.Hostname.Value != "" {
		return []corev1.LoadBalancerIngress{{Hostname: s.Hostname.Value, Ports: ports}}
	}
	// With VIP, kube-proxy would take pods' traffic past the PROXY header or the TLS that the backend relies on.
	mode := corev1.LoadBalancerIPModeVIP
	if slices.ContainsFunc(live, func(l hetzner.Listener) bool { return l.Proxy || l.Protocol == "https" }) {
		mode = corev1.LoadBalancerIPModeProxy
	}
	ingress := []corev1.LoadBalancerIngress{}
	add := func(ip string, shown bool) {
		if shown && ip != "" {
			ingress = append(ingress, corev1.LoadBalancerIngress{IP: ip, IPMode: &mode, Ports: ports})
		}
	}
	add(have.IPv4.IP, have.Public)
	add(have.IPv6.IP, have.Public && !s.HideIPv6.Value)
	add(have.Attachment.IP, !s.HidePrivateIP.Value)
	return ingress
}

// portStatus is nil while every port is served, as it is under HCCM.
func (m *Member) portStatus() (statuses []corev1.PortStatus) {
	if len(m.portErrors) == 0 {
		return nil
	}
	for _, port := range m.Service.Spec.Ports {
		status := corev1.PortStatus{Port: port.Port, Protocol: port.Protocol}
		if reason, failed := m.portErrors[port]; failed {
			status.Error = new(ownership.LabelPrefix + string(reason))
		}
		statuses = append(statuses, status)
	}
	return statuses
}

// checkHealth passes on what the last read said of the targets.
func (b *builder) checkHealth(m *Member, live []hetzner.Listener) {
	for _, listener := range live {
		health := b.Have.Health[listener.Port]
		if health.Unhealthy == 0 || health.Healthy+health.Unknown > 0 {
			continue
		}
		remedy := fmt.Sprintf("check that a pod is ready, that no firewall blocks port %d on the Nodes, and that the backend agrees about PROXY, TLS and the check's path", listener.Check.Port)
		if len(m.pods) == 0 {
			remedy = "the Service has no endpoint on any Node: start its pods, or correct its selector"
		}
		m.Serving = false
		m.report(problem.Problem{
			Reason: problem.NoHealthyTarget, Subject: fmt.Sprint(listener.Port), Remedy: remedy,
			Message: fmt.Sprintf("no target passes the health check of port %d; Hetzner says %s", listener.Port, strings.Join(health.Diagnoses, ", ")),
		})
	}
}
