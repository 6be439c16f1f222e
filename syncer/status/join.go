package status

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// LocationHealth is what the reads of a balancer have shown over time.
type LocationHealth struct {
	// Down means that it has had no healthy target for a while.
	Down bool
	// Recovering means that it was down, and has not been healthy for long since.
	Recovering bool
}

// Join returns the status of a Service. parts has, by key, what the last reconcile of each balancer has found.
// It lacks the balancers that could not be read.
func Join(set *ownership.Locations, parts map[string]Service) (status Service) {
	if !set.Several {
		return parts[set.Sites[0].Key]
	}
	shown := choose(set, parts)
	status.Ingress, status.Problems = joinIngress(set, parts, shown), joinProblems(set, parts)
	var idle []ownership.Site
	for _, site := range set.Sites {
		part, known := parts[site.Key]
		serves := shown[site.Key] && part.Serving && !part.Down
		status.Serving = status.Serving || serves
		isExplained := part.Problems.HasWarning()
		if known && site.Wanted && !serves && (part.Down || !isExplained) {
			idle = append(idle, site)
		}
	}
	for _, site := range idle {
		if status.Serving || parts[site.Key].Down { // otherwise the Service is still being set up
			status.Problems = append(status.Problems, problem.InLocation(notServing(parts[site.Key].LocationHealth), site.Location))
		}
	}
	return status
}

// choose returns, by key, whether a balancer's addresses belong in the status.
func choose(s *ownership.Locations, parts map[string]Service) map[string]bool {
	shown := map[string]bool{}
	for _, site := range s.Sites {
		shown[site.Key] = s.IsPublished(site)
	}
	isShown := func(site ownership.Site) bool { return shown[site.Key] }
	serves := func(site ownership.Site) bool { return isShown(site) && site.IsHealthy() }
	mayServe := func(site ownership.Site) bool { return isShown(site) && !parts[site.Key].Down }
	mayAdd := func(site ownership.Site) bool {
		servesMore := func(other ownership.Site) bool { return mayServe(other) && !site.Covers(other) }
		return site.IsHealthy() && len(parts[site.Key].Ingress) > 0 && !slices.ContainsFunc(s.Sites, servesMore)
	}
	for _, site := range s.Sites {
		if site.Wanted && !parts[site.Key].Recovering && mayAdd(site) {
			shown[site.Key] = true
		}
	}
	// A balancer that recovers is better than none. So is one that retires, unless a wanted one may serve in a moment.
	isComing := func(site ownership.Site) bool { return site.Wanted && site.Balancer != nil && !parts[site.Key].Down }
	for _, site := range s.Sites {
		givesWay := !site.Wanted && slices.ContainsFunc(s.Sites, isComing)
		if mayAdd(site) && !givesWay && !slices.ContainsFunc(s.Sites, mayServe) {
			shown[site.Key] = true
		}
	}
	for _, site := range s.Sites {
		isDown := parts[site.Key].Down && !site.IsHealthy()
		if isDown && slices.ContainsFunc(s.Sites, serves) || s.ReplacesShown(site, isShown) {
			shown[site.Key] = false
		}
	}
	return shown
}

// joinIngress never returns nil, which would leave the addresses as they are.
func joinIngress(
	s *ownership.Locations, parts map[string]Service, shown map[string]bool,
) []corev1.LoadBalancerIngress {
	var entries []corev1.LoadBalancerIngress
	published := func(when func(corev1.LoadBalancerIngress) bool) []corev1.LoadBalancerIngress {
		return lo.Filter(s.Published, func(entry corev1.LoadBalancerIngress, _ int) bool { return when(entry) })
	}
	isOfNoSite := func(entry corev1.LoadBalancerIngress) bool {
		return !slices.ContainsFunc(s.Sites, func(site ownership.Site) bool { return site.Has(entry) })
	}
	for _, site := range s.Sites {
		switch part, known := parts[site.Key]; {
		case !known && site.Balancer == nil: // any address could be its own
			entries = append(entries, published(isOfNoSite)...)
		case !shown[site.Key]:
		case part.Ingress == nil:
			entries = append(entries, published(site.Has)...)
		default:
			entries = append(entries, part.Ingress...)
		}
	}
	if len(entries) == 0 {
		return published(ownership.IsHostname)
	}
	return lo.UniqBy(entries, func(entry corev1.LoadBalancerIngress) string { return entry.IP + entry.Hostname })
}

// joinProblems names the location, except in a problem that all of several balancers have.
func joinProblems(s *ownership.Locations, parts map[string]Service) (found problem.Problems) {
	for _, site := range s.Sites {
		for _, p := range parts[site.Key].Problems {
			lacksIt := func(other ownership.Site) bool { return !slices.Contains(parts[other.Key].Problems, p) }
			if slices.ContainsFunc(s.Sites, lacksIt) {
				p = problem.InLocation(p, site.Location)
			}
			found.Add(p)
		}
	}
	return found
}

func notServing(health LocationHealth) problem.Problem {
	switch {
	case health.Down:
		return problem.LocationNotServing.Warning("the balancer has no healthy target",
			"check Hetzner's status page and the firewall of the Nodes; "+
				"its address stays out of the status while another location serves")
	case health.Recovering:
		return problem.LocationNotServing.Warning("the balancer was down a moment ago",
			"wait: its address is published if it stays healthy")
	}
	return problem.LocationNotServing.Warning("the balancer has not passed its health checks yet",
		"wait: its address is published when it has")
}
