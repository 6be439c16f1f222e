package observe

import (
	"cmp"
	"net/netip"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/topology"
)

// HasIPTargets reports whether any live target is an IP address.
func (s *State) HasIPTargets() bool { return s.hasIPTargets }

// TargetOfMachine returns the live target for the same server or address as target, however it is reached.
func (s *State) TargetOfMachine(target hetzner.Target) (hetzner.Target, bool) {
	live, ok := s.byMachine[target.Machine()]
	return live, ok
}

// IsTarget reports whether a Node is a live target.
func (s *State) IsTarget(node *topology.Node) bool {
	_, ok := s.TargetOf(node)
	return ok
}

// TargetOf returns a Node's live target.
func (s *State) TargetOf(node *topology.Node) (hetzner.Target, bool) {
	if len(s.byMachine) == 0 {
		return hetzner.Target{}, false
	}
	server := node.Server
	if server == 0 && !node.Dedicated {
		if found := topology.MatchingServers(node, s.Catalog.Servers()); len(found) == 1 {
			server = found[0].ID
		}
	}
	if target, ok := s.byMachine[hetzner.Target{Server: server}]; ok || !s.hasIPTargets {
		return target, ok
	}
	for _, ip := range []netip.Addr{node.PublicIP, node.PrivateIP, node.PublicIPv6} {
		if target, ok := s.byMachine[hetzner.Target{IP: ip.String()}]; ok {
			return target, true
		}
	}
	return hetzner.Target{}, false
}

// NodeOf returns the Node of a live target, or nil if there is none.
func (s *State) NodeOf(target hetzner.Target) *topology.Node {
	if nodes := s.Nodes.OnServer(target.Server); target.Server != 0 && len(nodes) > 0 {
		return nodes[0]
	}
	candidates := s.Nodes.OnServer(0)
	if target.IP != "" {
		candidates = s.Nodes.All
	}
	for _, node := range candidates {
		if own, ok := s.TargetOf(node); ok && own.Machine() == target.Machine() {
			return node
		}
	}
	return nil
}

// UsesPrivateTargets reports whether most live targets are reached through the
// network. known is false if there are none to tell by.
func (s *State) UsesPrivateTargets() (private, known bool) {
	// A dedicated server may have only one kind of address, so IP targets only break a tie.
	var cloudVotes, ipVotes int
	for _, target := range s.Balancer.Targets {
		if target.Selector != "" && !IsOurSelector(target) {
			continue
		}
		vote := -1
		if known = true; target.NeedsNetwork() {
			vote = 1
		}
		if target.IP == "" {
			cloudVotes += vote
		} else {
			ipVotes += vote
		}
	}
	return cmp.Or(cloudVotes, ipVotes) > 0, known
}
