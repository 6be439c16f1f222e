package desired

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// network is the balancer's private network and public interface, and which of them leads to the targets.
type network struct {
	Findings
	attachment hetzner.Attachment
	// requested is what the settings ask for, or zero if they were not applied.
	requested      hetzner.Attachment
	public         bool
	privateTargets bool
}

func (n *network) report(message, remedy string) {
	n.Problems.AddForAll(problem.NetworkUnusable.Warning(message, remedy))
}

func chooseNetwork(s *settings.Spec, live *observe.State, nodes selection, place placement) network {
	asked, b := &s.Balancer, &live.Balancer
	n := network{attachment: b.Attachment, public: staysPublic(asked.DisablePublic, live)}
	if applies(asked.DisablePublic, live) {
		n.public = !asked.DisablePublic.Value
	}
	wasPrivate, known := live.UsesPrivateTargets()
	n.privateTargets = settings.ValueOrLive(asked.PrivateTargets, wasPrivate, known) || !n.public
	n.blocksCreate = asked.DisablePublic.KeepLive || asked.PrivateTargets.KeepLive && n.public

	keepsLive := asked.Network.KeepLive || asked.PrivateIP.KeepLive ||
		asked.PrivateRange.KeepLive && !asked.PrivateIP.Value.IsValid()
	if !keepsLive && (!live.Adopted() || asked.Network.Stated()) {
		n.chooseAttachment(s, live, nodes, place)
	}
	if n.privateTargets && n.attachment.Network == 0 {
		if asked.Network.Value == "" && !asked.Network.KeepLive {
			n.report("private targets and a private balancer need a network, and none is set", "set HCLOUD_NETWORK or hcloud-lb-sync/network")
		}
		n.attachment, n.public, n.blocksCreate = b.Attachment, staysPublic(asked.DisablePublic, live), true
		n.privateTargets = b.Attachment.Network != 0 && (wasPrivate || !n.public)
	}
	return n
}

// staysPublic is the value for when the settings cannot be applied. A balancer with a fixed private
// address is created public, and has no listener until it is private. A typo must not open its ports.
func staysPublic(disable config.Setting[bool], live *observe.State) bool {
	isEmpty := live.Exists() && !live.Adopted() && len(live.Balancer.Listeners) == 0
	unfinished := isEmpty && (disable.Value || disable.KeepLive)
	return live.Balancer.Public && !unfinished
}

func (n *network) chooseAttachment(s *settings.Spec, live *observe.State, nodes selection, place placement) {
	asked, current := &s.Balancer, live.Balancer.Attachment
	var target hetzner.Network
	if reference := asked.Network.Value; reference != "" {
		var found bool
		if target, found = live.Catalog.Network(reference); !found {
			n.report("the project has no network "+config.Quote(reference), "set HCLOUD_NETWORK or hcloud-lb-sync/network to a name or ID from: hcloud network list")
			return
		}
	} else if asked.PrivateIP.Stated() || asked.PrivateRange.Stated() && asked.PrivateRange.Value.IsValid() {
		n.report("a private address is stated, but no network", "set HCLOUD_NETWORK or hcloud-lb-sync/network")
	}
	n.requested = requestedAttachment(asked, target.ID)
	switch {
	case current.Satisfies(n.requested):
	case live.Adopted():
		n.report("the daemon does not change the network of an adopted balancer, so it is not attached to "+n.requested.String(), "change it with the tool that made the balancer, or remove the annotation")
	case target.ID == 0:
		n.attachment = n.requested
	default:
		if current.Network != 0 {
			live.Catalog.RecheckNetworks() // the move interrupts traffic
		}
		var privateNodes kube.NodeList
		if n.privateTargets {
			privateNodes = nodes.all(s)
		}
		if message, remedy := validateAttachment(n.requested, target, place.networkZone(live), privateNodes, live); message != "" {
			live.Catalog.RecheckNetworks()
			n.report(message, remedy)
			return
		}
		n.attachment = n.requested
	}
}

func requestedAttachment(asked *config.Settings, networkID int64) hetzner.Attachment {
	requested := hetzner.Attachment{Network: networkID}
	if ip := asked.PrivateIP.Value; ip.IsValid() && networkID != 0 {
		requested.IP = ip.String()
	} else if subnet := asked.PrivateRange.Value; subnet.IsValid() && networkID != 0 {
		requested.Range = subnet.String()
	}
	return requested
}

// validateAttachment says why attaching would fail, or would disconnect one of the Nodes. It returns "" if it finds no reason.
func validateAttachment(requested hetzner.Attachment, to hetzner.Network, zone string, nodes kube.NodeList, live *observe.State) (message, remedy string) {
	ip, _ := netip.ParseAddr(requested.IP)
	fits := func(s hetzner.Subnet) bool {
		hasAddress := requested.IP == "" || s.Range.Contains(ip)
		hasRange := requested.Range == "" || s.Range.String() == requested.Range
		return !s.VSwitch && (zone == "" || s.Zone == zone) && hasAddress && hasRange
	}
	if !slices.ContainsFunc(to.Subnets, fits) {
		return fmt.Sprintf("network %s has no cloud subnet in zone %s for %s", config.Quote(to.Name), zone, requested),
			"add such a subnet, or correct the network, address or range that the Service states"
	}
	if requested.IP != "" && live.Balancer.Attachment.Network != 0 && isAddressTaken(requested, live.Catalog) {
		return fmt.Sprintf("%s is taken in network %s", requested.IP, config.Quote(to.Name)), "choose a free load-balancer.hetzner.cloud/private-ipv4"
	}
	var lost []string
	for _, node := range nodes {
		if target, ok := live.TargetOf(node); ok && target.NeedsNetwork() && !isInNetwork(target, to) {
			lost = append(lost, node.Name)
		}
	}
	if len(lost) > 0 {
		return fmt.Sprintf("the balancer stays in its network, because in network %s it would lose %s", config.Quote(to.Name), problem.Nodes(lost)),
			"attach their servers, or their vSwitch, to that network first"
	}
	return "", ""
}

func isInNetwork(target hetzner.Target, n hetzner.Network) bool {
	if ip, err := netip.ParseAddr(target.IP); err == nil {
		return slices.ContainsFunc(n.Subnets, func(s hetzner.Subnet) bool { return s.VSwitch && s.Range.Contains(ip) })
	}
	_, attached := slices.BinarySearch(n.Servers, target.Server)
	return attached
}

func isAddressTaken(address hetzner.Attachment, catalog *observe.Catalog) bool {
	catalog.RecheckServers()
	return slices.ContainsFunc(catalog.Balancers(), func(b *hetzner.Balancer) bool { return b.Attachment == address }) ||
		slices.ContainsFunc(catalog.Servers().All, func(s *hetzner.Server) bool { return slices.Contains(s.Private, address) })
}
