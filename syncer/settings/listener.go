package settings

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// ValueOrLive returns a setting's value. If the setting is invalid and there is a live value, it returns that.
func ValueOrLive[T any](setting config.Setting[T], live T, hasLive bool) T {
	if !hasLive {
		return setting.Value
	}
	return setting.Or(live)
}

// Listener returns the listener that the port's settings ask for, without certificates.
func (p Port) Listener(service *corev1.Service) hetzner.Listener {
	live := p.Live
	s, exists, wasHTTP := p.Settings, live.Port != 0, live.HTTP.CookieName != ""
	if ownership.IsLocal(service) {
		s = withQuickChecks(s)
	}
	l := hetzner.Listener{
		Port:        int(p.Port),
		Destination: p.Destination(),
		Protocol:    ValueOrLive(s.Protocol, live.Protocol, exists),
		Proxy:       ValueOrLive(s.ProxyProtocol, live.Proxy, exists),
		HTTP: hetzner.ListenerHTTP{
			Sticky:         ValueOrLive(s.StickySessions, live.HTTP.Sticky, wasHTTP),
			CookieName:     ValueOrLive(s.CookieName, live.HTTP.CookieName, wasHTTP),
			CookieLifetime: ValueOrLive(s.CookieLifetime, live.HTTP.CookieLifetime, wasHTTP),
			IdleTimeout:    ValueOrLive(s.IdleTimeout, live.HTTP.IdleTimeout, wasHTTP),
			Redirect:       ValueOrLive(s.Redirect, live.HTTP.Redirect, wasHTTP) && p.Port != hetzner.RedirectPort,
		},
	}
	l.Check = healthCheck(service, l, s, live)
	l.Check.Interval = ValueOrLive(s.CheckInterval, live.Check.Interval, exists)
	l.Check.Timeout = ValueOrLive(s.CheckTimeout, live.Check.Timeout, exists)
	l.Check.Retries = ValueOrLive(s.CheckRetries, live.Check.Retries, exists)
	// Hetzner refuses a timeout above the interval. One that equals it is sent only if somebody asked for it.
	asked := s.CheckTimeout.Given() || l.Check.Interval == live.Check.Interval && l.Check.Timeout == live.Check.Timeout
	if l.Check.Timeout > l.Check.Interval || l.Check.Timeout == l.Check.Interval && !asked {
		l.Check.Timeout = l.Check.Interval - 1
	}
	return l.Normal()
}

// Destination returns the port on the Nodes, or 0 if there is none.
func (p Port) Destination() int {
	return cmp.Or(p.Settings.DestinationPort.Or(p.Live.Destination), int(p.NodePort))
}

// WithDestination changes a listener's destination port, and its check if that used the same port.
func WithDestination(l hetzner.Listener, destination int) hetzner.Listener {
	if l.Check.Port == l.Destination {
		l.Check.Port = destination
	}
	l.Destination = destination
	return l
}

// healthCheck returns what is checked, without interval, timeout and retries.
func healthCheck(service *corev1.Service, l hetzner.Listener, s config.Settings, live hetzner.Listener) hetzner.Check {
	if live.Port != 0 && (s.CheckProtocol.KeepLive || s.CheckPort.KeepLive) {
		return WithDestination(live, l.Destination).Check
	}
	// kube-proxy reports on healthCheckNodePort whether the Node has a ready pod. It
	// cannot read a PROXY header, and knows nothing about a destination-port.
	asksKubeProxy := service.Spec.HealthCheckNodePort != 0 && !l.Proxy && !s.DestinationPort.Given()
	if asksKubeProxy && !s.CheckProtocol.Given() && !s.CheckPort.Given() {
		return hetzner.Check{
			Protocol: "http",
			Port:     int(service.Spec.HealthCheckNodePort),
			HTTP:     hetzner.CheckHTTP{Path: "/healthz", StatusCodes: []string{"2??", "3??"}},
		}
	}
	was, wasHTTP := live.Check.HTTP, live.Check.Protocol == "http"
	check := hetzner.Check{Protocol: "tcp", Port: cmp.Or(s.CheckPort.Value, l.Destination), HTTP: hetzner.CheckHTTP{
		Domain:      ValueOrLive(s.CheckDomain, was.Domain, wasHTTP),
		Path:        ValueOrLive(s.CheckPath, was.Path, wasHTTP),
		StatusCodes: ValueOrLive(s.CheckStatusCodes, was.StatusCodes, wasHTTP),
		TLS:         ValueOrLive(s.CheckTLS, was.TLS, wasHTTP) || s.CheckProtocol.Value == "https",
		Response:    was.Response, // no annotation sets it
	}}
	protocol := s.CheckProtocol.Value
	if protocol == "" && hasCheckSetting(s, wasHTTP) {
		protocol = l.Protocol
	}
	if protocol == "http" || protocol == "https" {
		check.Protocol = "http"
	}
	return check
}

// hasCheckSetting is the condition under which HCCM checks with the listener's protocol.
func hasCheckSetting(s config.Settings, wasHTTP bool) bool {
	return isSet(s.CheckPort, wasHTTP) || isSet(s.CheckInterval, wasHTTP) || isSet(s.CheckTimeout, wasHTTP) || isSet(s.CheckRetries, wasHTTP) ||
		isSet(s.CheckDomain, wasHTTP) || isSet(s.CheckPath, wasHTTP) || isSet(s.CheckTLS, wasHTTP) ||
		isSet(s.CheckStatusCodes, wasHTTP)
}

// isSet reports whether a variable or an annotation sets the value. For an invalid one it returns ifInvalid.
func isSet[T any](setting config.Setting[T], ifInvalid bool) bool {
	return setting.Source == config.Variable || setting.Source == config.Annotation || setting.KeepLive && ifInvalid
}

// The default health check under policy Local. There the check is
// what tells the balancer which Nodes have pods, so it has to be quick. Under
// Cluster a quick check does harm: healthy Nodes forward some checks to a dead pod.
const (
	QuickInterval = 3
	QuickTimeout  = 2
	QuickRetries  = 2
)

// withQuickChecks replaces only defaults.
func withQuickChecks(s config.Settings) config.Settings {
	// A short interval would cut a longer timeout that somebody asked for.
	if !s.CheckInterval.Given() && (!s.CheckTimeout.Given() || s.CheckTimeout.Value <= QuickInterval) {
		s.CheckInterval.Value = QuickInterval
	}
	if !s.CheckTimeout.Given() {
		s.CheckTimeout.Value = QuickTimeout
	}
	if !s.CheckRetries.Given() {
		s.CheckRetries.Value = QuickRetries
	}
	return s
}
