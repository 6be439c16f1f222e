package spec

import (
	"fmt"
	"net/netip"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// statesLiveValue reports whether a balancer-wide annotation asks for what the balancer has already.
// Such an annotation counts also from a guest, so that an upgrade does not undo what a guest once set.
func statesLiveValue(entry config.Entry, live *observe.State) bool {
	s, mistakes := config.Settings{}.With(config.Layer{entry}, config.Annotation)
	if len(mistakes) > 0 || !live.Exists() {
		return false
	}
	b := &live.Balancer
	privateIP, _ := netip.ParseAddr(b.Attachment.IP)
	switch entry.Key {
	case annotation.Name:
		return s.Name.Value == b.Name
	case annotation.Type:
		return s.Type.Value == b.Type.Name
	case annotation.Location:
		return s.Location.Value == b.Location
	case annotation.NetworkZone:
		return s.Zone.Value == b.Zone
	case annotation.AlgorithmType:
		return s.Algorithm.Value == b.Algorithm
	case annotation.IPv4RDNS:
		return s.ReverseIPv4.Value == b.IPv4.ReverseDNS
	case annotation.IPv6RDNS:
		return s.ReverseIPv6.Value == b.IPv6.ReverseDNS
	case annotation.DisablePublicNetwork:
		return s.DisablePublic.Value != b.Public
	case annotation.PrivateIPv4:
		return s.PrivateIP.Value == privateIP
	case annotation.PrivateSubnetIPRange:
		return s.PrivateRange.Value.Contains(privateIP)
	case annotation.UsePrivateIP:
		private, known := live.UsesPrivateTargets()
		return known && s.PrivateTargets.Value == private
	case annotation.Network:
		return liveNetworkValue(s.Network.Value, live) == nil
	}
	return false
}

func ignoredForGuest(entry config.Entry, owner string) problem.Problem {
	return problem.Problem{
		Reason: problem.SettingConflict, Subject: entry.Name,
		Message: fmt.Sprintf("%s: %s has no effect, because the balancer belongs to namespace %s, and only the owner sets what applies to all its Services", entry.Name, config.Quote(entry.Text), owner),
		Remedy:  fmt.Sprintf("remove it, or have a Service in namespace %s state it", owner),
	}
}
