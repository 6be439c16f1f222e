package desired

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// options are the settings that depend on no other: name, algorithm, protection, reverse DNS and labels.
type options struct {
	Findings
	// balancer is the live one with these settings applied.
	balancer hetzner.Balancer
	// ownLabels and ownReverseDNS list what we set, so that we never remove what somebody else set.
	ownLabels, ownReverseDNS []string
	// replaced has somebody else's labels and reverse DNS names, which come back when ours go.
	replaced record.Original
}

func chooseOptions(s *settings.Spec, live *observe.State) options {
	settings, o := &s.Balancer, options{balancer: live.Balancer}
	b := &o.balancer
	if !live.Exists() {
		b.Name, o.blocksCreate = s.Active[0].BalancerName(), settings.Name.Invalid
	}
	if settings.Name.Stated() && !settings.Name.Invalid {
		o.setName(settings.Name.Value, s)
	}
	if applies(settings.Algorithm, live) {
		b.Algorithm = settings.Algorithm.Value
	}
	// The default only turns the protection on: somebody may have protected the balancer by hand.
	if protect := settings.Protect; !protect.Invalid && (protect.Stated() || protect.Value) {
		b.Protected = protect.Value
	}
	o.setReverseDNS(settings.ReverseIPv4, settings.ReverseIPv6, live)
	o.setLabels(settings.Labels, live)
	setOwnerLabels(b.Labels, s, live)
	if live.Missing != 0 {
		o.Problems.AddForAll(problem.BalancerMissing.Warning(
			fmt.Sprintf("balancer %d no longer exists and is created again", live.Missing),
			"update DNS records that point to the old address; hcloud-lb-sync/protect prevents a deletion",
		))
	}
	for _, service := range s.Services {
		if service.Contradicted != 0 {
			o.Problems.Add(service.Key, problem.RecordContradicted.Warning(
				fmt.Sprintf("the Service's record named balancer %d, whose labels and listeners show that it belongs to somebody else; the daemon does not change it",
					service.Contradicted),
				"the record is corrected; find out who edited or restored the daemon's ConfigMap",
			))
		}
	}
	return o
}

// setName keeps the live name if the new one is refused.
func (o *options) setName(name string, s *settings.Spec) {
	for _, service := range s.Active {
		if service.RenameRefusal != nil && service.BalancerName() == name {
			o.Problems.Add(service.Key, *service.RenameRefusal)
			return
		}
	}
	o.balancer.Name = name
}

// setReverseDNS resets a name only if we set it.
func (o *options) setReverseDNS(ipv4, ipv6 config.Setting[string], live *observe.State) {
	// set returns the name to restore later, or "" for Hetzner's default.
	set := func(address *hetzner.Address, setting config.Setting[string], replaced string) string {
		current := address.ReverseDNS
		ours := slices.Contains(live.Record.ReverseDNS, current)
		if !ours {
			replaced = ""
		}
		switch {
		case setting.Invalid || live.Exists() && address.IP == "":
		case setting.Stated():
			address.ReverseDNS, o.ownReverseDNS = setting.Value, append(o.ownReverseDNS, setting.Value)
			if !ours && live.Adopted() && !isDefaultReverseDNS(current) {
				replaced = current
			}
		case ours && current == replaced:
			return ""
		case ours:
			address.ReverseDNS = replaced
		}
		if ours {
			o.ownReverseDNS = append(o.ownReverseDNS, current)
		}
		return replaced
	}
	o.replaced.ReverseIPv4 = set(&o.balancer.IPv4, ipv4, live.Record.Original.ReverseIPv4)
	o.replaced.ReverseIPv6 = set(&o.balancer.IPv6, ipv6, live.Record.Original.ReverseIPv6)
}

// isDefaultReverseDNS recognises names like static.1.2.0.192.clients.your-server.de.
func isDefaultReverseDNS(name string) bool {
	return strings.HasPrefix(name, "static.") && strings.Contains(name, ".clients.")
}

// setLabels removes a label only if we set it. If it replaced somebody else's value, that comes back.
func (o *options) setLabels(setting config.Setting[map[string]string], live *observe.State) {
	labels, replaced := map[string]string{}, map[string]string{}
	for key, value := range live.Balancer.Labels {
		_, stated := setting.Value[key]
		earlier, hadValue := live.Record.Original.Labels[key]
		// No annotation can set a label with our prefix, so a record that lists one is wrong.
		ours := slices.Contains(live.Record.Labels, key) && !strings.HasPrefix(key, ownership.LabelPrefix)
		labels[key] = value
		switch remains := stated || setting.KeepLive; {
		case !ours && stated && live.Adopted():
			replaced[key] = value
		case !ours, !remains && hadValue && value == earlier:
			continue
		case hadValue:
			replaced[key] = earlier
			if !remains {
				labels[key] = earlier
			}
		case !remains:
			delete(labels, key)
		}
		o.ownLabels = append(o.ownLabels, key)
	}
	maps.Copy(labels, setting.Value)
	o.balancer.Labels, o.ownLabels = labels, slices.AppendSeq(o.ownLabels, maps.Keys(setting.Value))
	if len(replaced) > 0 {
		o.replaced.Labels = replaced
	}
}

// setOwnerLabels labels the balancer for a Service that stays.
func setOwnerLabels(labels map[string]string, s *settings.Spec, live *observe.State) {
	staying := lo.Reject(s.Services, func(s *settings.Service, _ int) bool { return s.IsLeaving() })
	labelForOldest(labels, staying, live)
	delete(labels, ownership.LabelRetained)
	switch onDelete := s.Balancer.OnDelete; {
	case onDelete.Invalid:
	case onDelete.Value == config.Retain && !live.Adopted():
		labels[ownership.LabelOnDelete] = string(config.Retain)
	default:
		delete(labels, ownership.LabelOnDelete)
	}
	// HCCM treats a balancer with its label as one Service's, and would delete the other Services' ports.
	// It also fails if several balancers have the label of one Service.
	isOnlyOne := len(staying) == 1 && (staying[0].Location == "" || !staying[0].UsesLocations())
	if !isOnlyOne || live.FromOtherCluster {
		delete(labels, ownership.LabelHCCM)
	}
	if isOnlyOne && !live.Adopted() {
		labels[ownership.LabelHCCM] = string(staying[0].Service.UID)
	}
}

// labelForOldest names the owner's oldest Service. If there are only guests, it names the oldest of those, and the owner's namespace.
func labelForOldest(labels map[string]string, services []*settings.Service, live *observe.State) {
	oldest := slices.IndexFunc(services,
		func(service *settings.Service) bool { return !live.IsGuest(service.Member) })
	delete(labels, ownership.LabelOwner)
	if oldest < 0 {
		oldest, labels[ownership.LabelOwner] = 0, live.Owner()
	}
	maps.Copy(labels, ownership.Labels(live.Config.ClusterID, services[oldest].Key))
	labels[ownership.LabelOrigin] = string(live.Origin)
	delete(labels, ownership.LabelLocation)
	if services[oldest].Location != "" {
		labels[ownership.LabelLocation] = services[oldest].Location
	}
}
