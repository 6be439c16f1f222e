package desired

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

// keep is Setting.Or for a live value that may not exist.
func keep[T any](setting config.Setting[T], live T, exists bool) T {
	if !exists {
		return setting.Value
	}
	return setting.Or(live)
}

// shape returns the listener for a port, but for its certificates. live is zero if there is none.
func shape(service *corev1.Service, port corev1.ServicePort, s config.Settings, live hetzner.Listener) hetzner.Listener {
	exists, wasHTTP := live.Port != 0, live.HTTP.CookieName != ""
	l := hetzner.Listener{
		Port:        int(port.Port),
		Destination: destination(port, s, live),
		Protocol:    keep(s.Protocol, live.Protocol, exists),
		Proxy:       keep(s.ProxyProtocol, live.Proxy, exists),
		HTTP: hetzner.ListenerHTTP{
			Sticky:         keep(s.StickySessions, live.HTTP.Sticky, wasHTTP),
			CookieName:     keep(s.CookieName, live.HTTP.CookieName, wasHTTP),
			CookieLifetime: keep(s.CookieLifetime, live.HTTP.CookieLifetime, wasHTTP),
			IdleTimeout:    keep(s.IdleTimeout, live.HTTP.IdleTimeout, wasHTTP),
			Redirect:       keep(s.Redirect, live.HTTP.Redirect, wasHTTP) && port.Port != hetzner.RedirectPort,
		},
	}
	l.Check = checkOf(service, l, s, live)
	l.Check.Interval = keep(s.CheckInterval, live.Check.Interval, exists)
	l.Check.Timeout = keep(s.CheckTimeout, live.Check.Timeout, exists)
	l.Check.Retries = keep(s.CheckRetries, live.Check.Retries, exists)
	// Hetzner refuses a timeout above the interval, and perhaps one equal to it.
	accepted := l.Check.Interval == live.Check.Interval && l.Check.Timeout == live.Check.Timeout
	if !accepted && l.Check.Timeout >= l.Check.Interval {
		l.Check.Timeout = l.Check.Interval - 1
	}
	return l.Normal()
}

func destination(port corev1.ServicePort, s config.Settings, live hetzner.Listener) int {
	return cmp.Or(s.DestinationPort.Or(live.Destination), int(port.NodePort))
}

// checkOf returns what is checked, without the times.
func checkOf(service *corev1.Service, l hetzner.Listener, s config.Settings, live hetzner.Listener) hetzner.Check {
	if live.Port != 0 && (s.CheckProtocol.Invalid || s.CheckPort.Invalid) {
		return follow(live, l.Destination).Check
	}
	// kube-proxy answers for the Node's pods there. It would not understand a
	// PROXY header, and knows nothing of a port that bypasses it.
	local := service.Spec.HealthCheckNodePort != 0 && !l.Proxy && !s.DestinationPort.Given()
	if local && !s.CheckProtocol.Given() && !s.CheckPort.Given() {
		return hetzner.Check{Protocol: "http", Port: int(service.Spec.HealthCheckNodePort), HTTP: hetzner.CheckHTTP{Path: "/healthz", StatusCodes: []string{"2??", "3??"}}}
	}
	was, wasHTTP := live.Check.HTTP, live.Check.Protocol == "http"
	check := hetzner.Check{Protocol: "tcp", Port: cmp.Or(s.CheckPort.Value, l.Destination), HTTP: hetzner.CheckHTTP{
		Domain:      keep(s.CheckDomain, was.Domain, wasHTTP),
		Path:        keep(s.CheckPath, was.Path, wasHTTP),
		StatusCodes: keep(s.CheckStatusCodes, was.StatusCodes, wasHTTP),
		TLS:         keep(s.CheckTLS, was.TLS, wasHTTP) || s.CheckProtocol.Value == "https",
		Response:    was.Response, // no annotation governs it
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

// hasCheckSetting is HCCM's condition for checking with the listener's protocol.
// An invalid setting counts if it did before.
func hasCheckSetting(s config.Settings, wasHTTP bool) bool {
	return slices.ContainsFunc([]mark{
		markOf(s.CheckPort), markOf(s.CheckInterval), markOf(s.CheckTimeout), markOf(s.CheckRetries),
		markOf(s.CheckDomain), markOf(s.CheckPath), markOf(s.CheckTLS), markOf(s.CheckStatusCodes),
	}, func(m mark) bool {
		return m.source == config.Variable || m.source == config.Annotation || m.invalid && wasHTTP
	})
}

// mark is a Setting without its value.
type mark struct {
	source  config.Source
	invalid bool
}

func markOf[T any](setting config.Setting[T]) mark { return mark{setting.Source, setting.Invalid} }

// follow keeps a live listener as it is, but for a destination that has moved.
func follow(live hetzner.Listener, destination int) hetzner.Listener {
	if live.Check.Port == live.Destination {
		live.Check.Port = destination
	}
	live.Destination = destination
	return live
}
