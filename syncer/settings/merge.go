package settings

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// merge lays each Service's annotations over its inherited values and the defaults.
func (s *Spec) merge(live *observe.State) {
	s.Problems = nil
	for _, service := range s.Services {
		defaults := live.Config.Defaults.Standard
		if service.HasRobotlbDefaults() {
			defaults = live.Config.Defaults.Robotlb
		}
		defaults, _ = defaults.With(service.keptLayer(live.Config), config.Variable)
		s.Problems.Add(service.Key, service.mergeWith(defaults)...)
		if service.IsActive() {
			s.Problems.Add(service.Key, service.mergePorts(live.Balancer.Listeners)...)
		}
		for _, port := range service.Ports {
			port.Live = live.OwnListener(service.Member, port.Port)
		}
	}
	// When the last Services leave, their annotations still decide whether the balancer is deleted.
	stated := s.balancerAnnotations(lo.CoalesceSliceOrEmpty(s.Active, s.Services), live)
	s.Balancer, _ = s.Services[0].inheritedSettings(0).With(stated, config.Annotation)
	s.limitClusterDefaults(live.Adopted())
}

func (s *Service) mergeWith(defaults config.Settings) problem.Problems {
	var mistakes []config.Mistake
	s.Defaults, s.Ports, s.OtherPorts = defaults, nil, nil
	s.Settings, mistakes = s.inheritedSettings(0).With(s.Stated, config.Annotation)
	return problem.OfMistakes(problem.InvalidAnnotation, mistakes)
}

// maxPorts is well above what any type takes. A Service can list thousands of ports, and each costs time and memory.
const maxPorts = 100

// mergePorts fills Ports. It takes the first maxPorts ports of each protocol, and those that have a listener.
func (s *Service) mergePorts(listeners hetzner.Listeners) problem.Problems {
	counts, skipped := map[corev1.Protocol]int{}, 0
	for _, port := range s.Service.Spec.Ports {
		isOn := func(l hetzner.Listener) bool { return l.Port == int(port.Port) }
		isNamed := func(text string) bool { return config.NamesPort(text, port) }
		counts[port.Protocol]++
		switch {
		case counts[port.Protocol] > maxPorts && !slices.ContainsFunc(listeners, isOn) && !slices.Contains(s.Record.Ports, int(port.Port)):
			skipped++
		case slices.ContainsFunc(s.Settings.IgnorePorts.Value, isNamed):
		case port.Protocol == corev1.ProtocolTCP:
			s.Ports = append(s.Ports, mergePort(s, port))
		default:
			s.OtherPorts = append(s.OtherPorts, port)
		}
	}
	if len(s.Ports)+len(s.OtherPorts) == 0 && s.Settings.IgnorePorts.Stated() {
		return problem.Problems{problem.SettingConflict.Warning(
			"hcloud-lb-sync/ignore-ports names every port of the Service, so nothing is served",
			"remove a port from it; a number names the port in every protocol, and 443/udp in only one",
		).About(config.IgnorePortsKey.Name())}
	}
	if skipped == 0 {
		return nil
	}
	return problem.Problems{problem.TooManyPorts.Warning(
		fmt.Sprintf("%d ports are not served or checked: no balancer takes so many", skipped),
		"use fewer ports",
	)}
}

// UnknownPorts reports the entries of an annotation that name no port of the Service.
func (s *Service) UnknownPorts(key config.Key, entries []string) problem.Problems {
	unknown := lo.FilterMap(entries, func(text string, _ int) (string, bool) {
		isNamed := func(port corev1.ServicePort) bool { return config.NamesPort(text, port) }
		return config.Quote(text), !slices.ContainsFunc(s.Service.Spec.Ports, isNamed)
	})
	if len(unknown) == 0 {
		return nil
	}
	return problem.Problems{problem.UnknownPort.Warning(
		fmt.Sprintf("%s names %s, and the Service has no such port", key.Name(), problem.List(unknown)),
		"use the number or name of a port in spec.ports",
	).About(key.Name())}
}

// alone reads a Service's settings without regard to its group.
func alone(m ownership.Member, defaults config.Settings) *Service {
	s := newService(m)
	s.mergeWith(defaults)
	s.mergePorts(nil)
	return s
}

func mergePort(service *Service, servicePort corev1.ServicePort) *Port {
	port := &Port{ServicePort: servicePort}
	port.Stated = lo.Filter(service.Stated,
		func(e config.Entry, _ int) bool { return e.Key.Scope() == config.ListenerScope })
	for _, entry := range service.Settings.Ports.Value {
		if config.NamesPort(entry.Port, servicePort) {
			port.Stated = append(port.Stated, entry.Layer...)
			port.Problems = append(port.Problems, problem.OfMistakes(problem.UnknownAnnotation, entry.Unknown)...)
		}
	}
	var mistakes []config.Mistake
	port.Settings, mistakes = service.inheritedSettings(port.Port).With(port.Stated, config.Annotation)
	port.Problems = append(port.Problems, problem.OfMistakes(problem.InvalidAnnotation, mistakes)...)
	return port
}

// isDecidedByOldest is true of the balancer-wide settings, except the one on which all Services have to agree.
func isDecidedByOldest(key config.Key) bool {
	return key.Known() && key.Scope() == config.BalancerScope && key != config.DisablePublicNetworkKey
}

// balancerAnnotations takes each balancer-wide setting from the oldest Service of the owner's namespace that states it.
func (s *Spec) balancerAnnotations(services []*Service, live *observe.State) (merged config.Layer) {
	guests, owners := lo.FilterReject(services, func(s *Service, _ int) bool { return live.IsGuest(s.Member) })
	winners := map[config.Key]*Service{}
	for i, service := range slices.Concat(owners, guests) {
		for _, entry := range service.Stated {
			isGuest, winner := i >= len(owners), winners[entry.Key]
			switch {
			case !isDecidedByOldest(entry.Key):
			case winner != nil && winner != service:
				if won, _ := winner.Stated.Find(entry.Key); !won.Agrees(entry) {
					s.Problems.Add(service.Key, settingConflict(entry, won, winner))
				}
			case isGuest && !statesLiveValue(entry, live):
				s.Problems.Add(service.Key, ignoredForGuest(entry, live.Owner()))
			default:
				winners[entry.Key], merged = service, append(merged, entry)
			}
		}
	}
	return merged
}

func settingConflict(lost, won config.Entry, winner *Service) problem.Problem {
	return problem.SettingConflict.Warning(
		fmt.Sprintf("%s has no effect, because Service %s shares the balancer and asked for %s first",
			lost, winner.Key, config.Quote(won.Text)),
		"state the same value in both, or in one only",
	).About(lost.Name)
}

// inheritedSettings returns the defaults with the values inherited for the Service and, unless it is 0, for a port.
func (s *Service) inheritedSettings(port int32) config.Settings {
	var ofService, ofPort config.Layer
	for name, text := range s.Inherited {
		switch at, key := splitInherited(name); {
		case !key.Known():
		case at == 0:
			ofService = append(ofService, config.EntryOf(key, text))
		case at == port:
			ofPort = append(ofPort, config.EntryOf(key, text))
		}
	}
	settings, _ := s.Defaults.With(append(ofService, ofPort...), config.Inherited)
	return settings
}

// statesLiveValue reports whether a balancer-wide annotation asks for what the balancer has already.
// Such an annotation counts also from a guest, so that an upgrade does not undo what a guest once set.
func statesLiveValue(entry config.Entry, live *observe.State) bool {
	s, mistakes := entry.Alone()
	if len(mistakes) > 0 || !live.Exists() {
		return false
	}
	b := &live.Balancer
	switch privateIP, _ := netip.ParseAddr(b.Attachment.IP); entry.Key {
	case config.PrivateSubnetIPRangeKey:
		return s.PrivateRange.Value.Contains(privateIP)
	case config.UsePrivateIPKey:
		private, known := live.UsesPrivateTargets()
		return known && s.PrivateTargets.Value == private
	case config.NetworkKey:
		return isLiveNetwork(s.Network.Value, live)
	}
	text := record.Values{
		config.NameKey: b.Name, config.TypeKey: b.Type.Name, config.LocationKey: b.Location, config.NetworkZoneKey: b.Zone,
		config.AlgorithmTypeKey: b.Algorithm, config.IPv4RDNSKey: b.IPv4.ReverseDNS, config.IPv6RDNSKey: b.IPv6.ReverseDNS,
		config.PrivateIPv4Key: b.Attachment.IP,
	}[entry.Key]
	return text != "" && entry.Agrees(config.EntryOf(entry.Key, text))
}

func ignoredForGuest(entry config.Entry, owner string) problem.Problem {
	return problem.SettingConflict.Warning(
		fmt.Sprintf("%s has no effect, because the balancer belongs to namespace %s, and only the owner sets what applies to all its Services",
			entry, owner),
		fmt.Sprintf("remove it, or have a Service in namespace %s state it", owner),
	).About(entry.Name)
}
