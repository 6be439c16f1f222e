package ownership

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// Locations is the balancers that a Service has or is to get.
type Locations struct {
	// Service is the version that all this comes from. If that is outdated, a write of its status fails.
	Service *corev1.Service
	// Several is false for the usual Service, which lists no locations and has one balancer.
	Several bool
	// Listed is the annotation's value. It is empty if there is none, or if it is refused.
	Listed  []string
	Refusal *problem.Problem
	// Incomplete means that Sites may lack listed locations, because it is not certain yet where the first balancer is.
	Incomplete bool
	// Sites are sorted by location.
	Sites []Site
	// Published is the addresses in the Service's status.
	Published []corev1.LoadBalancerIngress
}

// Site is one balancer of a Service.
type Site struct {
	Key, Location string
	// Balancer is nil if there is none.
	Balancer *hetzner.Balancer
	// Wanted is false if the balancer is to retire.
	Wanted bool
}

// All returns the sites. A nil s has none.
func (s *Locations) All() []Site {
	if s == nil {
		return nil
	}
	return s.Sites
}

// Site returns the site with a key, or the zero Site.
func (s *Locations) Site(key string) Site {
	return lo.FindOrElse(s.All(), Site{}, func(site Site) bool { return site.Key == key })
}

// Ports returns those that have a listener.
func (s Site) Ports() []int {
	return lo.Map(lo.FromPtr(s.Balancer).Listeners, func(l hetzner.Listener, _ int) int { return l.Port })
}

// HealthyPorts returns the ports that had a healthy target at the last read.
func (s Site) HealthyPorts() []int {
	b := s.Balancer
	return lo.Filter(s.Ports(), func(port, _ int) bool {
		return b.Health[port].Healthy > 0 && (!b.Public || !b.IPv4.Blocked)
	})
}

// IsHealthy reports whether any port has a healthy target.
func (s Site) IsHealthy() bool { return len(s.HealthyPorts()) > 0 }

// Covers reports whether clients of other can use s instead. Beside a wanted balancer, s needs the same ports, and
// must be healthy where that one is. To replace a balancer, it must be healthy on all its ports, even on one that
// fails there at this moment.
func (s Site) Covers(other Site) bool {
	needed := other.Ports()
	if other.Wanted {
		needed = other.HealthyPorts()
	}
	return s.IsHealthy() && lo.Every(s.Ports(), other.Ports()) && lo.Every(s.HealthyPorts(), needed)
}

// Has reports whether an entry of the status is an address of the site.
func (s Site) Has(entry corev1.LoadBalancerIngress) bool {
	b := s.Balancer
	return b != nil && entry.IP != "" && slices.Contains([]string{b.IPv4.IP, b.IPv6.IP, b.Attachment.IP}, entry.IP)
}

// IsPublished reports whether the status has an address of the site.
func (s *Locations) IsPublished(site Site) bool { return slices.ContainsFunc(s.Published, site.Has) }

// HasHostname reports whether the status has a name in place of the addresses.
func (s *Locations) HasHostname() bool { return slices.ContainsFunc(s.Published, IsHostname) }

// IsHostname reports whether an entry of the status is a name and not an address.
func IsHostname(entry corev1.LoadBalancerIngress) bool { return entry.IP == "" }

// Replaces reports whether all wanted balancers are in the status, and serve what old serves.
func (s *Locations) Replaces(old Site) bool {
	return s.ReplacesShown(old, func(site Site) bool { return s.IsPublished(site) || s.HasHostname() })
}

// ReplacesShown is Replaces for a status that is not written yet.
func (s *Locations) ReplacesShown(old Site, isShown func(Site) bool) bool {
	wanted := lo.Filter(s.Sites, func(site Site, _ int) bool { return site.Wanted })
	isReady := func(site Site) bool { return isShown(site) && site.Covers(old) }
	return !old.Wanted && s.Refusal == nil && !s.Incomplete && len(wanted) > 0 && lo.EveryBy(wanted, isReady)
}
