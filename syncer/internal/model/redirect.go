package model

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/spec"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// httpsPort is where Hetzner's redirect leads, whichever listener has it.
const httpsPort = 443

// hasHTTPSPort reports whether the balancer listens on port 443, or a Service asks for that.
func hasHTTPSPort(s *spec.Spec, live *observe.State) bool {
	_, isLive := live.Balancer.Listener(httpsPort)
	return isLive || slices.ContainsFunc(s.Active, func(service *spec.Service) bool {
		return slices.ContainsFunc(service.Ports, func(p spec.Port) bool { return p.Port == httpsPort && p.Protocol == corev1.ProtocolTCP })
	})
}

// withOneRedirect gives port 80 to the redirect of one listener: that on 443, or
// else the first. If the redirect would lead to a closed port, none gets it.
func withOneRedirect(listeners []hetzner.Listener, hasHTTPSPort bool) ([]hetzner.Listener, []problem.Problem) {
	chosen := -1
	for i, l := range listeners {
		if l.HTTP.Redirect && (chosen < 0 || l.Port == httpsPort) {
			chosen = i
		}
	}
	if chosen < 0 {
		return listeners, nil
	}
	for i := range listeners {
		listeners[i].HTTP.Redirect = i == chosen && hasHTTPSPort
	}
	if hasHTTPSPort {
		return slices.DeleteFunc(listeners, func(l hetzner.Listener) bool { return l.Port == hetzner.RedirectPort }), nil
	}
	return listeners, []problem.Problem{{
		Reason: problem.SettingIgnored, Subject: "redirect",
		Message: fmt.Sprintf("there is no redirect: Hetzner always redirects to port 443, and the https listener is on port %d", listeners[chosen].Port),
		Remedy:  "serve https on port 443, or remove " + annotation.HTTPRedirectHTTP.Name(),
	}}
}
