// This file decides whether a port may be public. The answer is MayPortBePublic. keepClosedOnTypos and keepPrivate
// prepare it from typos and from the Service's past. Package desired plans no other listener, and the guard in package
// diff checks that again for each new listener. Whether the balancer itself is public is in publicinterface.go.

package settings

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// MayPortBePublic reports whether a port of the Service may have a listener on a public balancer.
// A port that is open stays open, because to close it would cut traffic.
func (s *Service) MayPortBePublic(port int, live *observe.State) bool {
	return s.AllowsPublic() || live.IsOpen(s.Member, port)
}

// AllowsPublic reports whether the Service's own settings and the defaults let a port of it become reachable from
// the internet. An inherited value can only forbid that. Ports that are reachable already are not its concern.
func (s *Service) AllowsPublic() bool {
	disable := s.Settings.DisablePublic
	asked := !disable.Or(true) && (disable.Stated() || !s.Defaults.DisablePublic.Or(true))
	return s.IsActive() && asked && !s.RestrictsSources()
}

// RestrictsSources reports whether the Service asks for a filter by source address, which Hetzner does not have.
func (s *Service) RestrictsSources() bool {
	if s.Service == nil || s.Settings.IgnoreSourceRanges.Or(false) {
		return false
	}
	ranges := s.Service.Spec.LoadBalancerSourceRanges
	text := strings.TrimSpace(s.Service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey])
	if len(ranges) == 0 && text != "" {
		ranges = strings.Split(text, ",")
	}
	allowsEverybody := func(text string) bool {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		return err == nil && prefix.Bits() == 0 && prefix.Addr().Is4()
	}
	return len(ranges) > 0 && !slices.ContainsFunc(ranges, allowsEverybody)
}

// keepClosedOnTypos keeps new ports closed if a name or a value may be a misspelt restriction. It also reports
// the unknown names.
func (s *Service) keepClosedOnTypos(c *config.Config) (found problem.Problems) {
	restricts := func(m config.Mistake) bool { return m.Restricts }
	disable, ignored, unknown := &s.Settings.DisablePublic, s.Settings.IgnorePorts, s.unknown
	for _, port := range s.Settings.Ports.Value {
		unknown = slices.Concat(unknown, port.Unknown)
	}
	found = s.UnknownPorts(config.IgnorePortsKey, ignored.Value)
	inDoubt := slices.ContainsFunc(unknown, restricts) || ignored.Invalid || found != nil
	statesPrivate := disable.Stated() && disable.Value
	if inDoubt && !statesPrivate {
		disable.KeepLive = true
	}
	if variable, ok := lo.Find(c.Unknown, restricts); ok && !disable.Stated() {
		found = append(found, problem.OfMistakes(problem.UnknownVariable, []config.Mistake{variable})...)
	}
	return append(problem.OfMistakes(problem.UnknownAnnotation, s.unknown), found...)
}

// keepPrivate keeps a Service private that was, or may have been, until it states disable-public-network.
func (s *Service) keepPrivate(live *observe.State) problem.Problems {
	disable, name := &s.Settings.DisablePublic, config.DisablePublicNetworkKey.Name()
	if disable.Stated() {
		s.Private = disable.Value
		return nil
	}
	address := foreignPrivateAddress(s, live)
	if address != "" && !s.Record.Private {
		disable.KeepLive, s.AwaitsChoice = true, true
		return problem.Problems{problem.SettingConflict.Warning(
			"the Service has the private address "+address+" from another controller, so no port is opened and the address stays",
			fmt.Sprintf("set %s to false for a public balancer, or to true for a private one; to stay with that controller, give the Service its class",
				name),
		).About("public")}
	}
	wasPrivate := s.Record.Private || !live.Balancer.Public
	for _, site := range s.Locations.All() {
		wasPrivate = wasPrivate || site.Balancer != nil && !site.Balancer.Public
	}
	// A default that turns private takes effect only with the balancer. It does not bind a Service that still serves in public.
	servesInPublic := live.Balancer.Public && live.HasListener(s.Member)
	s.Private = wasPrivate || disable.Value && !servesInPublic
	if !wasPrivate || disable.Value || live.Adopted() && !live.Balancer.Public {
		return nil
	}
	*disable = config.Setting[bool]{Value: true, Source: config.Inherited, KeepLive: disable.KeepLive}
	return problem.Problems{problem.SettingsInherited.Notice(
		"the Service stays private, although no setting asks for that any more",
		fmt.Sprintf("set %s to true to keep it private, or to false to open its ports to the internet", name),
	).About(name)}
}

// foreignPrivateAddress returns the address of a Service that another controller, such as MetalLB, serves in private.
// The address of a Node does not count: k3s publishes those for every Service.
func foreignPrivateAddress(service *Service, live *observe.State) (address string) {
	if live.HasListener(service.Member) || service.Record.Balancer.ID != 0 && len(service.Record.Ports) > 0 {
		return ""
	}
	for _, ingress := range service.Published() {
		ip, err := netip.ParseAddr(ingress.IP)
		isOfNode := func(node *kube.Node) bool { return node.InternalIP == ip || node.PrivateIP == ip }
		isOfBalancer := func(b *hetzner.Balancer) bool { return b.Attachment.IP == ingress.IP }
		switch {
		case err != nil:
		case kube.IsPublic(ip),
			slices.ContainsFunc(live.Nodes.All, isOfNode),
			slices.ContainsFunc(live.Catalog.Balancers(), isOfBalancer):
			return ""
		default:
			address = ingress.IP
		}
	}
	return address
}

// ExplainClosedPorts reports the ports that may not be public, and source ranges that have no effect. isPublic is what
// the balancer is going to be, and hasListeners means that other ports of the Service stay open.
func (s *Service) ExplainClosedPorts(closed []string, isPublic, hasListeners bool) problem.Problems {
	if !s.RestrictsSources() {
		if len(closed) == 0 || s.AwaitsChoice {
			return nil
		}
		return problem.Problems{s.NotOpened(closed)}
	}
	p := s.NotOpened(closed)
	switch {
	case !isPublic && s.Settings.DisablePublic.Or(true):
		p.Message, p.Notice = rangesUnenforced+"everybody in the private network can connect", true
		p.Remedy = "if that is intended, set hcloud-lb-sync/ignore-source-ranges to true"
	case isPublic && hasListeners:
		p.Message = rangesUnenforced + "its ports stay open to everybody"
		if len(closed) > 0 {
			p.Message += ", and the new port " + problem.List(closed) + " is not opened"
		}
	}
	return problem.Problems{p}
}

const rangesUnenforced = "Hetzner's balancers cannot enforce the Service's loadBalancerSourceRanges, so "

// NotOpened says why ports get no listener on a public balancer.
func (s *Service) NotOpened(ports []string) problem.Problem {
	p := problem.SettingConflict.Warning(
		"port "+problem.List(ports)+" is not opened: the balancer is public, and the Service ",
		"to open it to the internet, set load-balancer.hetzner.cloud/disable-public-network to false; "+
			"otherwise use a private balancer",
	).About("public")
	switch disable := s.Settings.DisablePublic; {
	case s.RestrictsSources():
		return problem.SourceRangesUnenforced.Warning(
			rangesUnenforced+"its ports are not opened to the internet",
			"filter clients in the application or the ingress controller and set "+
				"hcloud-lb-sync/ignore-source-ranges to true, or make the balancer private",
		)
	case disable.KeepLive:
		p.Reason, p.Remedy = problem.InvalidAnnotation, "correct the value or the name that is reported with this"
		p.Message += "may be meant to be private"
	case disable.Stated():
		p.Message += "asks to be private"
	default:
		p.Message += "is private unless it states otherwise"
	}
	return p
}
