package desired

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// Retirement is how far a balancer is whose location has left the list.
type Retirement struct {
	// Since is when its address had left the status, and the other balancers served.
	Since time.Time
	// Over means that the next reconcile treats the Service as one that leaves this balancer.
	Over bool
}

// checkLocations reports a list that cannot be followed. No balancer is created for such a list.
func checkLocations(s *settings.Spec, live *observe.State) (found Findings) {
	for _, service := range s.Active {
		set := service.Locations
		if set == nil {
			continue
		}
		if refusal := cmp.Or(set.Refusal, locationRefusal(set.Listed, s.Balancer.Network, live)); refusal != nil {
			found.blocksCreate = true
			found.Problems.Add(service.Key, *refusal)
		}
	}
	return found
}

// locationRefusal refuses a location that Hetzner does not have, or that the network does not reach.
func locationRefusal(listed []string, setting config.Setting[string], live *observe.State) *problem.Problem {
	usable, because := live.Catalog.Locations(), "Hetzner has no location %q"
	if setting.Or("") != "" {
		// chooseNetwork reports a network that is missing or empty.
		if network, _ := live.Catalog.Network(setting.Value); len(network.Subnets) > 0 {
			because = "%q is not a location in the zone of the network"
			usable = lo.Filter(usable, func(l hetzner.Location, _ int) bool {
				return slices.ContainsFunc(network.Subnets, func(s hetzner.Subnet) bool { return s.Zone == l.Zone })
			})
		}
	}
	names := lo.Map(usable, func(l hetzner.Location, _ int) string { return l.Name })
	refused := lo.Without(listed, names...)
	if len(refused) == 0 {
		return nil
	}
	live.Catalog.RecheckLocations()
	live.Catalog.RecheckNetworks()
	return ownership.RefuseLocations(fmt.Sprintf(because, refused[0]), "choose from "+strings.Join(names, ", "))
}

// chooseRetirement lets a balancer that is no longer wanted serve until others have replaced it for retire-after.
func chooseRetirement(s *settings.Spec, live *observe.State, listRefused bool) (r Retirement, found Findings) {
	service := s.Active[0]
	if !service.Retires() {
		return r, found
	}
	set, site := service.Locations, service.Site()
	isReplaced := set.Replaces(site) && !listRefused
	if !set.IsPublished(site) {
		r.Since = service.Record.Retiring
		if r.Since.IsZero() && isReplaced {
			r.Since = live.Now.UTC()
		}
	}
	notice := problem.LocationRetiring.Notice(
		"the balancer is no longer wanted, and stays until every listed location is healthy and in the status",
		"to keep it and its addresses, add "+site.Location+" to hcloud-lb-sync/locations",
	)
	length := service.Settings.RetireAfter
	switch deadline := r.Since.Add(length.Value); {
	case r.Since.IsZero() || listRefused:
	case length.Invalid:
		notice.Message = "the balancer is no longer wanted, and stays until hcloud-lb-sync/retire-after is valid"
	case live.Now.Before(deadline):
		notice.Message = "the balancer is no longer wanted, and serves until " + formatTime(deadline)
		live.Await(live.Wait(wait.Retirement).About(formatTime(deadline)).At(deadline))
	default:
		live.Catalog.RecheckBalancers(deadline) // the others must be healthy now
		if isReplaced {
			r.Over = true
			return r, found
		}
	}
	if set.HasHostname() && !r.Since.IsZero() { // the status cannot move the clients, so somebody has to act
		addresses := lo.FilterMap(set.Sites, func(other ownership.Site, _ int) (string, bool) {
			b := lo.FromPtr(other.Balancer)
			if b.Public {
				return b.IPv4.IP + " and " + b.IPv6.IP, other.Wanted
			}
			return b.Attachment.IP, other.Wanted
		})
		notice.Notice = false
		notice.Remedy = fmt.Sprintf("point %s at %s before then; %s",
			service.Settings.Hostname.Value, strings.Join(addresses, ", "), notice.Remedy)
	}
	found.Problems.Add(service.Key, notice)
	return r, found
}
