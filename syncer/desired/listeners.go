package desired

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// listeners are the wanted listeners of all Services, before the type's limit is applied.
type listeners struct {
	Findings
	all          []ownedListener
	certificates *certificates
	excess       excess
}

type ownedListener struct {
	hetzner.Listener
	// owner is nil for a listener that is not ours to change.
	owner *settings.Service
}

func chooseListeners(s *settings.Spec, live *observe.State, network network) listeners {
	result := listeners{certificates: newCertificates(), excess: findExcess(s, live)}
	for _, listener := range live.ForeignListeners() {
		result.all = append(result.all, ownedListener{Listener: listener})
	}
	var requested []ownedListener
	hasHTTPS := hasHTTPSPort(s, live)
	for _, service := range s.Active {
		withRedirect, unmet := withOneRedirect(result.askedBy(service, live, network.public), hasHTTPS)
		result.Problems.Add(service.Key, unmet...)
		for _, listener := range withRedirect {
			requested = append(requested, ownedListener{listener, service})
		}
	}
	holders := assignPorts(result.all, requested, live)
	for _, l := range requested {
		if holder := holders[l.Port]; holder != l.owner {
			// A foreign listener that leads to the Service serves it as well as ours would.
			current, ok := live.Balancer.Listener(l.Port)
			if !ok || holder != nil || !live.Serves(l.owner.Member, current) {
				why := "it is held by " + describeHolder(holder, live.OtherServices[l.Port])
				result.skipListener(l.owner, l.Port, problem.PortConflict, why, "use another port, or free this one")
			}
			continue
		}
		if holder := holders[hetzner.RedirectPort]; l.HTTP.Redirect && holder != l.owner {
			l.HTTP.Redirect = false
			result.Problems.Add(l.owner.Key, problem.PortConflict.Warning(
				"there is no redirect: port 80 is held by "+describeHolder(holder,
					live.OtherServices[hetzner.RedirectPort]),
				"free port 80, or remove load-balancer.hetzner.cloud/http-redirect-http",
			).About("redirect"))
		}
		result.all = append(result.all, l)
	}
	return result
}

// assignPorts gives each port to whoever has it now, or else to the oldest Service that asks for it.
func assignPorts(foreign, requested []ownedListener, live *observe.State) map[int]*settings.Service {
	holders := map[int]*settings.Service{}
	assign := func(all []ownedListener, qualifies func(*settings.Service, int) bool) {
		for _, l := range all {
			for _, port := range l.Occupies() {
				if _, taken := holders[port]; !taken && qualifies(l.owner, port) {
					holders[port] = l.owner
				}
			}
		}
	}
	anybody := func(*settings.Service, int) bool { return true }
	assign(foreign, anybody)
	assign(requested, func(service *settings.Service, port int) bool {
		return slices.Contains(service.Record.Ports, port) || live.IsOpen(service.Member, port)
	})
	assign(requested, anybody)
	return holders
}

// describeHolder takes the key of the Service outside the group that the port leads to, or "".
func describeHolder(holder *settings.Service, other string) string {
	switch {
	case holder != nil:
		return "Service " + holder.Key
	case other != "":
		return "a listener that serves Service " + other
	}
	return "a listener that is not ours"
}

// unrelatedPorts returns the ports of the foreign listeners that lead to no Service that we know.
func unrelatedPorts(live *observe.State) []string {
	return lo.FilterMap(live.ForeignListeners(), func(l hetzner.Listener, _ int) (string, bool) {
		return strconv.Itoa(l.Port), live.OtherServices[l.Port] == "" && live.ServesOthers(l)
	})
}

// fittingListeners are the listeners that the type has room for.
type fittingListeners struct {
	Findings
	all       hetzner.Listeners
	byService map[string]hetzner.Listeners
}

// fitListeners keeps every live listener, and adds new ones while there is room.
func fitListeners(wanted listeners, size size, live *observe.State) fittingListeners {
	result, t := fittingListeners{byService: map[string]hetzner.Listeners{}}, size.chosen
	wanted.all, result.Findings = awaitRoom(wanted.all, size, live)
	for _, liveOnes := range []bool{true, false} {
		for _, l := range wanted.all {
			switch isLive := live.Balancer.HasPort(l.Port); {
			case isLive != liveOnes:
			case isLive || len(result.all) < t.MaxListeners:
				result.all = append(result.all, l.Listener)
				if l.owner != nil {
					result.byService[l.owner.Key] = append(result.byService[l.owner.Key], l.Listener)
				}
			default:
				result.skipListener(l.owner, l.Port, problem.TooManyPorts,
					fmt.Sprintf("an %s takes %d ports", t.Name, t.MaxListeners),
					size.growthRemedy(demand{listeners: len(wanted.all)})+"use fewer ports")
			}
		}
	}
	slices.SortFunc(result.all, hetzner.CompareListeners)
	return result
}

// httpsPort is where Hetzner's redirect leads, whichever listener has it.
const httpsPort = 443

// hasHTTPSPort reports whether the balancer listens on port 443, or a Service asks for that.
func hasHTTPSPort(s *settings.Spec, live *observe.State) bool {
	return live.Balancer.HasPort(httpsPort) || slices.ContainsFunc(s.Active, func(service *settings.Service) bool {
		return service.TCPPort(httpsPort).Port != 0
	})
}

// withOneRedirect gives port 80 to the redirect of one listener: that on 443, or
// else the first. If the redirect would lead to a closed port, none gets it.
func withOneRedirect(listeners hetzner.Listeners, hasHTTPSPort bool) (hetzner.Listeners, problem.Problems) {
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
		return slices.DeleteFunc(listeners,
			func(l hetzner.Listener) bool { return l.Port == hetzner.RedirectPort }), nil
	}
	return listeners, problem.Problems{problem.SettingIgnored.Warning(
		fmt.Sprintf(
			"there is no redirect: Hetzner always redirects to port 443, and the https listener is on port %d",
			listeners[chosen].Port),
		"serve https on port 443, or remove load-balancer.hetzner.cloud/http-redirect-http",
	).About("redirect")}
}
