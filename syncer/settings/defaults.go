package settings

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// lastingKeys are the settings whose variables may go missing, as in a helm upgrade without its values. Their built-in
// defaults would open a port, cut traffic or lose an address. So a Service keeps the last value that it got.
var lastingKeys = []config.Key{
	config.DisablePublicNetworkKey,
	config.NetworkKey,
	config.UsePrivateIPKey,
	config.UsesProxyProtocolKey,
	config.OnDeleteKey,
}

// variables returns those of the lastingKeys whose variables are set.
func variables(c *config.Config) record.Values {
	s, set := &c.Defaults.Standard, record.Values{}
	addIfGiven(set, config.DisablePublicNetworkKey, s.DisablePublic)
	addIfGiven(set, config.NetworkKey, s.Network)
	addIfGiven(set, config.UsePrivateIPKey, s.PrivateTargets)
	addIfGiven(set, config.UsesProxyProtocolKey, s.ProxyProtocol)
	addIfGiven(set, config.OnDeleteKey, s.OnDelete)
	return set
}

func addIfGiven[T any](v record.Values, key config.Key, setting config.Setting[T]) {
	if setting.Given() {
		v[key] = fmt.Sprint(setting.Value)
	}
}

// keepDefaults gives each Service the defaults that it has got so far, with the variables that are set now on top.
func (s *Spec) keepDefaults(live *observe.State) {
	proxy := []config.Key{config.UsesProxyProtocolKey}
	for i, service := range s.Services {
		kept := lo.Assign(earlierDefaults(service.Member, live), variables(live.Config))
		if i > 0 { // all but PROXY apply to the whole balancer
			kept = lo.Assign(lo.OmitByKeys(s.Services[0].KeptDefaults, proxy), lo.PickByKeys(kept, proxy))
		}
		service.KeptDefaults = kept
	}
}

func earlierDefaults(m ownership.Member, live *observe.State) record.Values {
	switch {
	case m.Record.Defaults != nil:
		return m.Record.Defaults
	case live.Exists() && m.Record.Balancer.ID == live.Balancer.ID:
		return liveDefaults(m, live)
	case live.Exists():
		return nil
	}
	return defaultsOfPrivateCluster(live)
}

// liveDefaults is for the record of an earlier release. What the Service does not explain, a variable has given.
func liveDefaults(m ownership.Member, live *observe.State) record.Values {
	found, b := record.Values{}, &live.Balancer
	if m.Service == nil {
		return found
	}
	service := alone(m, config.Settings{})
	for _, port := range service.Ports {
		proxy := port.Settings.ProxyProtocol
		if live.OwnListener(m, port.Port).Proxy && !proxy.Given() && !proxy.Invalid && !service.Settings.Ports.Invalid {
			found[config.UsesProxyProtocolKey] = "true"
		}
	}
	if live.Adopted() {
		return found
	}
	explain := func(key config.Key, text string, differsFromDefault bool) {
		isExplained := slices.ContainsFunc(live.Members, func(other ownership.Member) bool {
			return lo.HasKey(other.Record.Inherited, key) || key.In(lo.FromPtr(other.Service).Annotations) != ""
		})
		if differsFromDefault && !isExplained {
			found[key] = text
		}
	}
	explain(config.DisablePublicNetworkKey, "true", !b.Public)
	explain(config.NetworkKey, JoinIDs(b.Attachment.Network), b.Attachment.Network != 0)
	explain(config.OnDeleteKey, string(config.Retain), b.Labels[ownership.LabelOnDelete] != "")
	return found
}

// defaultsOfPrivateCluster keeps a new Service private if the variable that made the others private has gone missing.
func defaultsOfPrivateCluster(live *observe.State) record.Values {
	donor, disablePublic := "", config.DisablePublicNetworkKey
	if live.Config.Defaults.Standard.DisablePublic.Given() {
		return nil
	}
	for key, known := range live.Records {
		if known.Defaults[disablePublic] == "true" && known.Left.IsZero() && key > donor {
			donor = key
		}
	}
	return lo.PickByKeys(live.Records[donor].Defaults, []config.Key{disablePublic, config.NetworkKey})
}

// keptLayer returns the kept defaults whose variables are not set.
func (s *Service) keptLayer(c *config.Config) (layer config.Layer) {
	set := variables(c)
	for _, key := range lastingKeys {
		if text := s.KeptDefaults[key]; text != "" && set[key] == "" {
			layer = append(layer, config.EntryOf(key, text))
		}
	}
	return layer
}

// pruneDefaults drops the kept defaults that an annotation has replaced, so that removing the annotation later restores
// the built-in default. Each Service that keeps the value of a variable that is gone gets a notice.
func (s *Spec) pruneDefaults(live *observe.State) {
	isPublic := live.Exists() && live.Balancer.Public
	for _, service := range s.Active {
		isStated := map[config.Key]bool{
			config.DisablePublicNetworkKey: service.Settings.DisablePublic.Stated() && isPublic,
			config.NetworkKey:              s.Balancer.Network.Stated(),
			config.UsesProxyProtocolKey:    service.Settings.ProxyProtocol.Stated(),
			config.OnDeleteKey:             s.Balancer.OnDelete.Stated(),
		}
		maps.DeleteFunc(service.KeptDefaults, func(key config.Key, _ string) bool { return isStated[key] })
		for _, entry := range service.keptLayer(live.Config) {
			_, overridden := service.Stated.Find(entry.Key)
			if entry.Key != config.UsePrivateIPKey && !overridden && !entry.IsDefault() {
				s.Problems.Add(service.Key, missingVariable(entry))
			}
		}
	}
}

func missingVariable(entry config.Entry) problem.Problem {
	variable := entry.Key.Variable()
	return problem.SettingsInherited.Notice(
		fmt.Sprintf("%s is no longer set, so its last value %s still applies", variable,
			config.Quote(entry.Text)),
		"set the variable again, or state a value in "+entry.Name,
	).About(variable)
}

// KeepsSettings reports whether the Service's record has a value that no annotation and no built-in default gives.
func (s *Service) KeepsSettings() bool {
	for key, text := range s.Record.Defaults {
		if key.Known() && !config.EntryOf(key, text).IsDefault() {
			return true
		}
	}
	return len(s.Inherited) > 0 || s.Record.Private
}

// limitClusterDefaults drops LBSYNC_ON_DELETE, LBSYNC_PROTECT and LBSYNC_LABELS where they would do harm.
// An adopted balancer is somebody else's, and a typo in the annotation must not bring other labels.
func (s *Spec) limitClusterDefaults(adopted bool) {
	b := &s.Balancer
	if adopted {
		dropVariable(&b.OnDelete)
		dropVariable(&b.Protect)
	}
	if adopted || b.Labels.KeepLive {
		dropVariable(&b.Labels)
	}
}

func dropVariable[T any](setting *config.Setting[T]) {
	if setting.Source == config.Variable {
		*setting = config.Setting[T]{KeepLive: setting.KeepLive}
	}
}
