package desired

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// findNetwork returns the zero Network if there is none.
func (b *builder) findNetwork(reference string) hetzner.Network {
	need(&b.Needs.Networks, b.routine())
	network, ok := findByNameOrID(b.Project.Networks.Items, reference, func(n hetzner.Network) (int64, string) { return n.ID, n.Name })
	if !ok {
		need(&b.Needs.Networks, b.doubt())
	}
	return network
}

// chooseNetwork sets the attachment, the public interface and how targets are reached.
func (b *builder) chooseNetwork() {
	s := b.settings
	wasPrivate, known := b.livePrivate()
	if governs(b, s.DisablePublic) {
		b.Want.Public = !s.DisablePublic.Value
	}
	if i := slices.IndexFunc(b.active, (*Member).restrictsSources); i >= 0 && b.Want.Public && !b.Have.Public {
		b.Want.Public = false
		b.active[i].reportSourceRanges(false)
	}
	b.private = keep(s.PrivateTargets, wasPrivate, known) || !b.Want.Public
	b.blocked = b.blocked || s.DisablePublic.Invalid || s.PrivateTargets.Invalid

	if !s.Network.Invalid && !s.PrivateIP.Invalid && !s.PrivateRange.Invalid {
		b.chooseAttachment()
	}
	if b.private && b.Want.Attachment.Network == 0 {
		if s.Network.Value == "" && !s.Network.Invalid {
			b.refuseNetwork("private targets and a private balancer need a network, and none is set", "set HCLOUD_NETWORK or "+config.Key("network").Name())
		}
		b.Want.Attachment, b.Want.Public = b.Have.Attachment, b.Have.Public
		b.private, b.blocked = b.Have.Attachment.Network != 0 && (wasPrivate || !b.Have.Public), true
	}
}

func (b *builder) refuseNetwork(message, remedy string) {
	b.reportAll(problem.Problem{Reason: problem.NetworkUnusable, Message: message, Remedy: remedy})
}

func (b *builder) chooseAttachment() {
	s := b.settings
	if b.adopted && !s.Network.Stated() {
		return
	}
	var network hetzner.Network
	if s.Network.Value != "" {
		if network = b.findNetwork(s.Network.Value); network.ID == 0 {
			b.refuseNetwork("the project has no network "+config.Quote(s.Network.Value), "set HCLOUD_NETWORK or "+config.Key("network").Name()+" to a name or ID from: hcloud network list")
			return
		}
	} else if s.PrivateIP.Stated() || s.PrivateRange.Stated() && s.PrivateRange.Value.IsValid() {
		b.refuseNetwork("a private address is stated, but no network", "set HCLOUD_NETWORK or "+config.Key("network").Name())
	}
	wish := hetzner.Attachment{Network: network.ID}
	if ip := s.PrivateIP.Value; ip.IsValid() && network.ID != 0 {
		wish.IP = ip.String()
	} else if subnet := s.PrivateRange.Value; subnet.IsValid() && network.ID != 0 {
		wish.Range = subnet.String()
	}
	switch {
	case b.Have.Attachment.Satisfies(wish):
	case b.adopted:
		b.refuseNetwork("the network of an adopted balancer is left alone, and it is not "+wish.String(), "change it with the tool that made the balancer, or remove the annotation")
	case network.ID == 0:
		b.Want.Attachment = wish
	default:
		// What is about to cut traffic is checked against a fresh listing.
		if b.Have.Attachment.Network != 0 {
			need(&b.Needs.Networks, b.doubt())
		}
		if message, remedy := b.objectionTo(network, wish); message != "" {
			need(&b.Needs.Networks, b.doubt())
			b.refuseNetwork(message, remedy)
			return
		}
		b.Want.Attachment = wish
	}
}

// objectionTo says why attaching would fail or lose targets, as far as that can be known beforehand.
func (b *builder) objectionTo(network hetzner.Network, wish hetzner.Attachment) (message, remedy string) {
	ip, _ := netip.ParseAddr(wish.IP)
	if !slices.ContainsFunc(network.Subnets, func(s hetzner.Subnet) bool {
		return !s.VSwitch && (b.zone() == "" || s.Zone == b.zone()) &&
			(wish.IP == "" || s.Range.Contains(ip)) && (wish.Range == "" || s.Range.String() == wish.Range)
	}) {
		return fmt.Sprintf("network %s has no cloud subnet in zone %s for %s", config.Quote(network.Name), b.zone(), wish),
			"add such a subnet, or correct the network, address or range that the Service states"
	}
	if wish.IP != "" && b.Have.Attachment.Network != 0 && b.isTaken(wish) {
		return fmt.Sprintf("%s is taken in network %s", wish.IP, config.Quote(network.Name)), "choose a free " + config.Key("private-ipv4").Name()
	}
	var lost []string
	for _, m := range b.active {
		for _, node := range m.chosen {
			if target, ok := b.liveTarget(node); ok && b.private && target.NeedsNetwork() && !reaches(network, target) {
				lost = append(lost, node.Name)
			}
		}
	}
	if len(lost) > 0 {
		return fmt.Sprintf("the balancer stays in its network, because in network %s it would lose %s", config.Quote(network.Name), problem.Nodes(lost, len(lost))),
			"attach their servers, or their vSwitch, to that network first"
	}
	return "", ""
}

func reaches(network hetzner.Network, target hetzner.Target) bool {
	if ip, err := netip.ParseAddr(target.IP); err == nil {
		return slices.ContainsFunc(network.Subnets, func(s hetzner.Subnet) bool { return s.VSwitch && s.Range.Contains(ip) })
	}
	_, attached := slices.BinarySearch(network.Servers, target.Server)
	return attached
}

func (b *builder) isTaken(wish hetzner.Attachment) bool {
	need(&b.Needs.Servers, b.doubt())
	return slices.ContainsFunc(b.Project.Balancers.Items, func(other *hetzner.Balancer) bool { return other.Attachment == wish }) ||
		slices.ContainsFunc(b.Project.Servers.Items.All, func(s *hetzner.Server) bool { return slices.Contains(s.Private, wish) })
}

// livePrivate reports how most of the live targets are reached, if there are any.
func (b *builder) livePrivate() (private, known bool) {
	balance := 0
	for _, target := range b.Have.Targets {
		weight := 1
		if target.IP == "" {
			weight = 1000 // a dedicated server may have only one kind of address, so servers tell more
		}
		if target.Selector != "" && !isOurSelector(target) {
			continue
		}
		if known = true; target.NeedsNetwork() {
			balance += weight
		} else {
			balance -= weight
		}
	}
	return balance > 0, known
}
