package settings

import (
	"slices"
	"strconv"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
)

// choosePrivateTargets gives use-private-ip its default. That is chosen once, and then kept: each change of it
// removes every target and adds it again.
func (s *Spec) choosePrivateTargets(live *observe.State) {
	setting, network := &s.Balancer.PrivateTargets, s.Balancer.Network.Value
	if live.Adopted() || s.Balancer.Network.KeepLive {
		network = JoinIDs(live.Balancer.Attachment.Network)
	}
	if len(s.Active) == 0 || setting.KeepLive {
		return
	}
	wasPrivate, hasTargets := live.UsesPrivateTargets()
	isFirstChoice := s.Services[0].Record.Defaults == nil || live.Record.ID != live.Balancer.ID
	decided := true
	switch {
	case setting.Stated():
		decided = false // it is chosen again when the annotation is removed
	case setting.Source == config.Inherited, live.Config.Defaults.Standard.PrivateTargets.Given():
	case network == "":
		setting.Value = false
	case setting.Given():
	case hasTargets && isFirstChoice:
		setting.Value = wasPrivate
	default:
		setting.Value, decided = s.nodesAnswerIn(network, live)
	}
	for _, service := range s.Active {
		delete(service.KeptDefaults, config.UsePrivateIPKey)
		if decided {
			service.KeptDefaults[config.UsePrivateIPKey] = strconv.FormatBool(setting.Value)
		}
	}
}

// nodesAnswerIn reports whether the InternalIP of each selected Node is its address in a network. Such Nodes often
// answer only there, because of a firewall or of kube-proxy's nftables mode. known is false until there is a Node.
func (s *Spec) nodesAnswerIn(reference string, live *observe.State) (private, known bool) {
	network, found := live.Catalog.Network(reference)
	if !found {
		return false, false
	}
	for _, node := range live.Nodes.All {
		selects := func(service *Service) bool {
			selector := service.Settings.NodeSelector.Value
			allowed := !node.Excluded || service.Settings.AllowExcludedNodes.Value
			return allowed && (selector == nil || selector.Matches(node.Labels))
		}
		if node.Uninitialized || node.Leaving || !slices.ContainsFunc(s.Active, selects) {
			continue
		}
		if !isInternalIPIn(network, node, live.Catalog) {
			return false, true
		}
		known = true
	}
	return known, known
}

func isInternalIPIn(network hetzner.Network, node *kube.Node, catalog *observe.Catalog) bool {
	isVSwitchAddress := func(s hetzner.Subnet) bool { return s.VSwitch && s.Range.Contains(node.InternalIP) }
	switch {
	case !node.InternalIP.IsPrivate():
		return false
	case node.Server == 0 && slices.ContainsFunc(network.Subnets, isVSwitchAddress):
		return true
	}
	address := hetzner.Attachment{Network: network.ID, IP: node.InternalIP.String()}
	return slices.ContainsFunc(catalog.ServersFor(node).ByAddress(node.InternalIP), func(server *hetzner.Server) bool {
		return slices.Contains(server.Private, address) && (node.Server == 0 || node.Server == server.ID)
	})
}
