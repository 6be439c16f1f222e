package desired

import (
	"cmp"
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// askedBy returns the listeners that one Service asks for, before conflicts with other Services are resolved.
func (p *listeners) askedBy(service *settings.Service, live *observe.State, public bool) (asked hetzner.Listeners) {
	named := lo.Map(service.Settings.Ports.Value, func(entry config.PortLayer, _ int) string { return entry.Port })
	p.Problems.Add(service.Key, service.UnknownPorts(config.PortsKey, named)...)
	var closed []string
	for _, port := range service.OtherPorts {
		p.skipOtherProtocol(service, port)
	}
	for _, port := range service.Ports {
		p.Problems.Add(service.Key, port.Problems...)
		if public && !service.MayPortBePublic(int(port.Port), live) {
			closed = append(closed, fmt.Sprint(port.Port))
			p.failPort(service, port.ServicePort, service.NotOpened(nil).Reason)
			p.certificates.uncertain.Insert(service.Key)
			continue
		}
		listener, ok := p.buildListener(service, port, live)
		// A redirect comes with an update, which does not wait until the balancer is private.
		isPublicNow := public || live.Exists() && live.Balancer.Public
		if listener.HTTP.Redirect && isPublicNow && !service.MayPortBePublic(hetzner.RedirectPort, live) {
			listener.HTTP.Redirect, closed = false, append(closed, fmt.Sprint(hetzner.RedirectPort))
		}
		if ok {
			asked = append(asked, listener)
		}
	}
	if !live.Exists() && service.Settings.DisablePublic.Stated() && service.Settings.DisablePublic.Value {
		closed = nil // there is no public balancer to report; the cause is that a private one cannot be created
	}
	p.Problems.Add(service.Key, service.ExplainClosedPorts(closed, public, len(asked) > 0)...)
	return asked
}

// buildListener reports false if the port gets no listener.
func (p *listeners) buildListener(
	service *settings.Service, port *settings.Port, live *observe.State,
) (hetzner.Listener, bool) {
	s, current := &port.Settings, port.Live
	p.Problems.Add(service.Key, p.certificates.checkLive(service, current, live)...)
	exists, portsInvalid := current.Port != 0, service.Settings.Ports.KeepLive
	if portsInvalid || s.Protocol.KeepLive || !exists && (s.ProxyProtocol.KeepLive || s.DestinationPort.KeepLive) {
		// A guess could expose the port in the wrong way. Keep the live listener, and open no new one.
		p.certificates.uncertain.Insert(service.Key)
		wasGivenUp := service.GaveUp(current.Destination)
		if !exists || wasGivenUp && port.NodePort == 0 {
			p.failPort(service, port.ServicePort, problem.InvalidAnnotation)
			return current, false
		}
		if port.NodePort != 0 && (!portsInvalid || wasGivenUp) { // "ports" may have stated the destination
			current = settings.WithDestination(current, port.Destination())
		}
		return current, true
	}
	l := port.Listener(withUsableHealthPort(service, current, live))
	if l.Destination == 0 {
		p.skipListener(service, l.Port, problem.NoNodePort, "it has no node port",
			"set allocateLoadBalancerNodePorts to true, or give it a nodePort or a destination-port in hcloud-lb-sync/ports")
		return l, false
	}
	p.Problems.Add(service.Key, shortenedTimeout(s.CheckTimeout, l.Check)...)
	if l.Protocol != "https" {
		return l, true
	}
	var choice certificateChoice
	switch {
	case !p.excess.ports.Has(port):
		choice = chooseCertificates(service, port, live)
	case exists:
		choice = renewalsOnly(service, port, live)
		p.Problems.Add(service.Key, keepsCertificates(l.Port, p.excess.why, p.excess.remedy))
	default:
		p.certificates.uncertain.Insert(service.Key)
		p.skipListener(service, l.Port, problem.TooManyCertificates, p.excess.why, p.excess.remedy)
		return l, false
	}
	p.Problems.Add(service.Key, choice.problems...)
	p.certificates.add(service.Key, choice)
	switch {
	case choice.usable:
		l.HTTP.Certificates = choice.ids
		return l.Normal(), true
	case current.Protocol == "https":
		l.HTTP.Certificates = current.HTTP.Certificates
		return l, true
	case !exists:
		p.failPort(service, port.ServicePort, problem.CertificateMissing)
	}
	return settings.WithDestination(current, l.Destination), exists
}

// skipOtherProtocol reports a port that is not TCP. UDP beside the same TCP
// port is only a notice: it is how HTTP/3 is offered, and clients fall back to TCP.
func (p *listeners) skipOtherProtocol(service *settings.Service, port corev1.ServicePort) {
	besideTCP := service.TCPPort(int(port.Port)).Port != 0
	p.skipPort(service, port, problem.Problem{
		Reason: problem.UnsupportedProtocol, Notice: port.Protocol == corev1.ProtocolUDP && besideTCP,
		Message: "Hetzner's balancers carry TCP only",
		Remedy: fmt.Sprintf("serve it in another way, such as a host port; to end this message, add %s to hcloud-lb-sync/ignore-ports",
			cmp.Or(port.Name, fmt.Sprint(port.Port))),
	})
}

// withUsableHealthPort returns the Service without its healthCheckNodePort if that
// port can report no endpoint, because none has a Node. Cilium's Ingress Service is
// like that. Some versions of Cilium answer anyway, so a live check stays until it fails.
func withUsableHealthPort(service *settings.Service, current hetzner.Listener, live *observe.State) *corev1.Service {
	health := live.Balancer.Health[current.Port]
	mayWork := current.Port != 0 && current.Check.Port == int(service.Service.Spec.HealthCheckNodePort) &&
		(health.Unhealthy == 0 || health.Healthy > 0)
	if mayWork || len(service.Service.Spec.Selector) > 0 || !live.EndpointsWithoutNode.Has(service.Key) {
		return service.Service
	}
	without := *service.Service
	without.Spec.HealthCheckNodePort = 0
	return &without
}

func shortenedTimeout(timeout config.Setting[int], check hetzner.Check) problem.Problems {
	if !timeout.Stated() || timeout.Value <= check.Interval || timeout.Value == check.Timeout {
		return nil
	}
	name := config.HealthCheckTimeoutKey.Name()
	return problem.Problems{problem.InvalidAnnotation.Warning(
		fmt.Sprintf("%s: %d seconds is longer than the interval, and was cut to fit", name, timeout.Value),
		fmt.Sprintf("use less than %d seconds, or a longer interval", check.Interval),
	).About(name)}
}
