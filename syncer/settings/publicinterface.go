// This file decides whether a balancer is to have its public interface on. The tenant rule in checkPublic can still
// forbid that. public.go decides which ports may be open then.

package settings

import (
	"fmt"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// choosePublic decides whether the balancer is public. The owner decides that for a new one. After that it changes
// only when every Service asks for the other value, and for a public balancer each has to state that.
func (s *Spec) choosePublic(live *observe.State) {
	if len(s.Active) == 0 {
		return
	}
	for _, service := range s.Active {
		s.Problems.Add(service.Key, service.keepPrivate(live)...)
	}
	asked, decider := s.askedByOwner(live)
	// A balancer with a fixed private address is created public, and has no listener until it is private.
	isNew := !live.Exists() || asked.Or(true) && !live.Adopted() && len(live.Balancer.Listeners) == 0
	against := s.againstChange(nil, live)
	if !isNew && against != nil {
		decider = against
		if asked.Value == live.Balancer.Public && !asked.KeepLive {
			asked = config.Setting[bool]{Value: !live.Balancer.Public, Source: config.Inherited}
		}
	}
	s.Balancer.DisablePublic = asked
	public := !asked.Or(isNew || !live.Balancer.Public)
	for _, service := range s.Active {
		other := decider
		if other == service {
			other = s.againstChange(service, live)
		}
		s.Problems.Add(service.Key, s.explainPublic(service, other, public, live)...)
	}
	s.keepNetworkWhilePrivate(public, live)
}

// explainPublic says why a Service does not get what it asks for. other is the Service that is in its way, or nil.
// A Service that already serves in public inherits that, if only its default is private.
func (s *Spec) explainPublic(service, other *Service, public bool, live *observe.State) problem.Problems {
	disable := service.Settings.DisablePublic
	switch {
	case disable.KeepLive:
	case s.Balancer.DisablePublic.KeepLive && !live.Exists():
		return problem.Problems{awaitsCorrection(other)}
	case disable.Value != public:
	case other == nil && disable.Stated() && live.IsGuest(service.Member):
		entry, _ := service.Stated.Find(config.DisablePublicNetworkKey)
		return problem.Problems{ignoredForGuest(entry, live.Owner())}
	case other == nil:
	case disable.Stated():
		return problem.Problems{disagreement(other, public, live.Group)}
	case public && !live.Adopted() && live.HasListener(service.Member):
		// Otherwise the default would close the Service's ports when the other Service leaves.
		service.Inherited[config.DisablePublicNetworkKey] = "false"
		service.Settings.DisablePublic = config.Setting[bool]{Source: config.Inherited}
	}
	return nil
}

// keepNetworkWhilePrivate lets a private balancer inherit its network if no setting names one. It cannot work without.
func (s *Spec) keepNetworkWhilePrivate(public bool, live *observe.State) {
	network := &s.Balancer.Network
	wasPrivate := !live.Balancer.Public && !live.Adopted()
	if public || !wasPrivate || network.Given() || network.KeepLive {
		return
	}
	*network = config.Setting[string]{Value: JoinIDs(live.Balancer.Attachment.Network), Source: config.Inherited}
	s.Services[0].Inherited[config.NetworkKey] = network.Value
}

// askedByOwner returns the setting of the owner's oldest Service that states one or is not public by default.
func (s *Spec) askedByOwner(live *observe.State) (config.Setting[bool], *Service) {
	owners := lo.Reject(s.Active, func(o *Service, _ int) bool { return live.IsGuest(o.Member) })
	if len(owners) == 0 {
		asked := s.Active[0].Defaults.DisablePublic
		asked.Value = asked.Value || s.Active[0].Settings.DisablePublic.Or(true)
		if live.Exists() {
			asked = config.Setting[bool]{Value: !live.Balancer.Public, Source: config.Inherited}
		}
		return asked, s.Active[0]
	}
	decides := func(o *Service) bool { return o.Settings.DisablePublic.Stated() || o.Settings.DisablePublic.Or(true) }
	decider := lo.FindOrElse(owners, owners[0], decides)
	return decider.Settings.DisablePublic, decider
}

// againstChange returns the oldest Service, other than except, that does not ask for the opposite of what the
// balancer is. On an adopted balancer a default asks for nothing.
func (s *Spec) againstChange(except *Service, live *observe.State) *Service {
	for _, service := range s.Services {
		disable := service.Settings.DisablePublic
		agrees := service.AllowsPublic() && disable.Stated()
		if live.Balancer.Public {
			agrees = service.IsActive() && disable.Or(false)
		}
		if service != except && (!agrees || live.Adopted() && !disable.Stated()) {
			return service
		}
	}
	return nil
}

func awaitsCorrection(other *Service) problem.Problem {
	return problem.SettingConflict.Warning(
		"the balancer is not created, because Service "+other.Key+" shares it and may be meant to be private",
		"correct what that Service reports, or give this one a balancer of its own",
	).About(config.DisablePublicNetworkKey.Name())
}

func disagreement(other *Service, public bool, group ownership.Group) problem.Problem {
	name, state := config.DisablePublicNetworkKey.Name(), lo.Ternary(public, "public", "private")
	p := problem.SettingConflict.Warning(
		fmt.Sprintf("%s has no effect: the balancer stays %s, because Service %s shares it", name, state,
			other.Key),
		fmt.Sprintf("set it to %t in every Service on the balancer, or give this one a balancer of its own",
			public),
	).About(name)
	if !public && other.RestrictsSources() {
		p.Reason = problem.SourceRangesUnenforced
		p.Message += " and has loadBalancerSourceRanges, which Hetzner's balancers cannot enforce"
		p.Remedy = "have that Service set hcloud-lb-sync/ignore-source-ranges to true"
	}
	if group.IsGuest(other.Member) {
		p.Remedy += "; the owner can also remove " + other.Namespace() + " from hcloud-lb-sync/share-with"
	}
	return p
}
