package model

import (
	"fmt"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/spec"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// listeners are the wanted listeners of all Services, before the type's limit is applied.
type listeners struct {
	Findings
	all          []ownedListener
	certificates certificateUse
}

type ownedListener struct {
	hetzner.Listener
	// owner is nil for a listener that is not ours to change.
	owner *spec.Service
}

func chooseListeners(s *spec.Spec, live *observe.State, network network) listeners {
	result := listeners{certificates: newCertificateUse()}
	for _, listener := range foreignListeners(s, live) {
		result.all = append(result.all, ownedListener{Listener: listener})
	}
	var requested []ownedListener
	for _, service := range s.Active {
		ports := buildServicePorts(service, live, network.public)
		result.add(ports.Findings)
		result.certificates.merge(ports.certificates)
		withRedirect, unmet := withOneRedirect(ports.listeners, hasHTTPSPort(s, live))
		result.Problems.Add(service.Key, unmet...)
		for _, listener := range withRedirect {
			requested = append(requested, ownedListener{listener, service})
		}
	}
	holders := assignPorts(result.all, requested, live)
	for _, l := range requested {
		if holder := holders[l.Port]; holder != l.owner {
			// A foreign listener that leads to the Service serves it as well as ours would.
			if current, ok := live.Balancer.Listener(l.Port); !ok || holder != nil || !ownership.LeadsTo(current, l.owner.Service) {
				result.skipListener(l.owner, l.Port, problem.PortConflict, "it is held by "+describeHolder(holder), "use another port, or free this one")
			}
			continue
		}
		if holder := holders[hetzner.RedirectPort]; l.HTTP.Redirect && holder != l.owner {
			l.HTTP.Redirect = false
			result.Problems.Add(l.owner.Key, problem.Problem{
				Reason: problem.PortConflict, Subject: "redirect", Remedy: "free port 80, or remove " + annotation.HTTPRedirectHTTP.Name(),
				Message: "there is no redirect: port 80 is held by " + describeHolder(holder),
			})
		}
		result.all = append(result.all, l)
	}
	return result
}

// foreignListeners returns the live listeners that are not ours to change.
func foreignListeners(s *spec.Spec, live *observe.State) (foreign []hetzner.Listener) {
	for _, listener := range live.Balancer.Listeners {
		i := slices.IndexFunc(s.Services, func(service *spec.Service) bool { return live.OwnsListener(service.Member, listener) })
		if i < 0 && live.Adopted() || i >= 0 && s.Services[i].Role == ownership.Dormant {
			foreign = append(foreign, listener)
		}
	}
	return foreign
}

// assignPorts gives each port to whoever has it now, or else to the oldest Service that asks for it.
func assignPorts(foreign, requested []ownedListener, live *observe.State) map[int]*spec.Service {
	holders := map[int]*spec.Service{}
	assign := func(all []ownedListener, qualifies func(*spec.Service, int) bool) {
		for _, l := range all {
			for _, port := range l.Occupies() {
				if _, taken := holders[port]; !taken && qualifies(l.owner, port) {
					holders[port] = l.owner
				}
			}
		}
	}
	anybody := func(*spec.Service, int) bool { return true }
	assign(foreign, anybody)
	assign(requested, func(service *spec.Service, port int) bool { return holdsPort(service, port, live) })
	assign(requested, anybody)
	return holders
}

func holdsPort(service *spec.Service, port int, live *observe.State) bool {
	return slices.Contains(service.Record.Ports, port) || slices.ContainsFunc(live.Balancer.Listeners, func(l hetzner.Listener) bool {
		return slices.Contains(l.Occupies(), port) && live.OwnsListener(service.Member, l)
	})
}

func describeHolder(holder *spec.Service) string {
	if holder == nil {
		return "a listener that is not ours"
	}
	return "Service " + holder.Key
}

// fittingListeners are the listeners that the type has room for.
type fittingListeners struct {
	Findings
	all       []hetzner.Listener
	byService map[string][]hetzner.Listener
}

// fitListeners keeps every live listener, and adds new ones while there is room.
func fitListeners(wanted listeners, size size, live *observe.State) fittingListeners {
	result, t := fittingListeners{byService: map[string][]hetzner.Listener{}}, size.balancerType
	wanted.all, result.Findings = fitCertificates(wanted.all, size, live)
	for _, liveOnes := range []bool{true, false} {
		for _, l := range wanted.all {
			switch _, isLive := live.Balancer.Listener(l.Port); {
			case isLive != liveOnes:
			case isLive || len(result.all) < t.MaxListeners:
				if result.all = append(result.all, l.Listener); l.owner != nil {
					result.byService[l.owner.Key] = append(result.byService[l.owner.Key], l.Listener)
				}
			default:
				result.skipListener(l.owner, l.Port, problem.TooManyPorts, fmt.Sprintf("an %s takes %d ports", t.Name, t.MaxListeners), size.growthRemedy(demand{listeners: len(wanted.all)})+"use fewer ports")
			}
		}
	}
	slices.SortFunc(result.all, func(a, b hetzner.Listener) int { return a.Port - b.Port })
	return result
}
