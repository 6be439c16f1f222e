package spec

import (
	"fmt"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/problems"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// merge lays each Service's annotations over its inherited values and the defaults.
func merge(live *observe.State, annotations []config.Layer, inherited []map[string]string) *Spec {
	s := &Spec{}
	for i, m := range live.Group.Members {
		service := &Service{Member: m, Stated: annotations[i], Inherited: inherited[i]}
		var mistakes []config.Mistake
		service.Settings, mistakes = defaultsFor(service, 0, live.Config).With(service.Stated, config.Annotation)
		s.Problems.Add(m.Key, asProblems(problem.InvalidAnnotation, mistakes)...)
		if s.Services = append(s.Services, service); m.Role == ownership.Active {
			service.Ports = mergePorts(service, live)
			s.Active = append(s.Active, service)
		}
	}
	// When the last Services leave, their annotations still decide whether the balancer is deleted.
	deciding := s.Active
	if len(deciding) == 0 {
		deciding = s.Services
	}
	stated, conflicts := balancerAnnotations(deciding)
	s.Balancer, _ = defaultsFor(s.Services[0], 0, live.Config).With(stated, config.Annotation)
	s.Problems = append(s.Problems, conflicts...)
	return s
}

func mergePorts(service *Service, live *observe.State) (ports []Port) {
	for _, servicePort := range service.Service.Spec.Ports {
		port := Port{ServicePort: servicePort, QuickChecks: usesQuickChecks(service.Member, servicePort, live)}
		port.stated = slices.DeleteFunc(slices.Clone(service.Stated), func(e config.Entry) bool { return e.Key.Scope() != config.ListenerScope })
		for _, entry := range service.Settings.Ports.Value {
			if entry.Matches(port.Port, port.Name) {
				layer, unknown := entry.Layer()
				port.stated, port.Problems = append(port.stated, layer...), append(port.Problems, asProblems(problem.UnknownAnnotation, unknown)...)
			}
		}
		var mistakes []config.Mistake
		port.Settings, mistakes = defaultsFor(service, port.Port, live.Config).With(port.stated, config.Annotation)
		port.Problems = append(port.Problems, asProblems(problem.InvalidAnnotation, mistakes)...)
		ports = append(ports, port)
	}
	return ports
}

// balancerAnnotations takes each balancer-wide setting from the oldest Service that states it.
func balancerAnnotations(services []*Service) (merged config.Layer, conflicts problems.List) {
	winners := map[config.Key]*Service{}
	for _, service := range services {
		for _, entry := range service.Stated {
			if entry.Key.Scope() != config.BalancerScope {
				continue
			}
			if winner := winners[entry.Key]; winner == nil || winner == service {
				winners[entry.Key], merged = service, append(merged, entry)
			} else if won, _ := winner.Stated.Find(entry.Key); !won.Agrees(entry) {
				conflicts.Add(service.Key, problem.Problem{
					Reason: problem.SettingConflict, Subject: entry.Name,
					Message: fmt.Sprintf("%s: %s has no effect, because Service %s shares the balancer and asked for %s first", entry.Name, config.Quote(entry.Text), winner.Key, config.Quote(won.Text)),
					Remedy:  "state the same value in both, or in one only",
				})
			}
		}
	}
	return merged, conflicts
}

// defaultsFor returns the defaults with the values inherited for a Service and, unless it is 0, for a port.
func defaultsFor(service *Service, port int32, c *config.Config) config.Settings {
	settings := c.Defaults.Standard
	if service.HasRobotlbDefaults() {
		settings = c.Defaults.Robotlb
	}
	var ofService, ofPort config.Layer
	for name, text := range service.Inherited {
		switch at, key := splitInherited(name); {
		case !key.Known():
		case at == 0:
			ofService = append(ofService, config.Entry{Key: key, Text: text})
		case at == port:
			ofPort = append(ofPort, config.Entry{Key: key, Text: text})
		}
	}
	settings, _ = settings.With(append(ofService, ofPort...), config.Inherited)
	return settings
}
