package desired

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

var (
	uninitialized = cause{problem.NodeUninitialized, "still tainted " + uninitializedTaint, "wait for the cloud controller manager to initialise it"}
	ambiguous     = cause{problem.NodeUnidentified, "no hcloud:// providerID, and more than one server matches", "set the providerID, or give the servers distinct names"}
	unmatched     = cause{problem.NodeUnidentified, "no hcloud:// providerID, no matching server and no usable address", "set the providerID, or have the kubelet report the address"}
	otherZone     = cause{problem.NodeUnreachable, "in another network zone than the balancer", "leave them out with " + config.Key("node-selector").Name()}
	noPublicIP    = cause{problem.NodeUnreachable, "no public address", "attach a network and set " + config.Key("use-private-ip").Name() + " to true"}
	notInNetwork  = cause{problem.NodeUnreachable, "no address in the balancer's network", "attach the server, or its vSwitch, to the network"}
)

// targetFor returns the target that reaches a Node. With a cause, the target is
// zero, or else the live one, which is better than none.
func (b *builder) targetFor(node *Node, label string) (hetzner.Target, cause) {
	server, why := b.identify(node)
	switch {
	case why.reason != "":
		return hetzner.Target{}, why
	case server == 0:
		return b.dedicatedTarget(node)
	}
	if b.hasIPTargets {
		if live, ok := b.liveTarget(node); ok && live.IP != "" && live.NeedsNetwork() == b.private {
			return live, cause{} // as robotlb left it
		}
	}
	target := hetzner.Target{Server: server, Private: b.private, Via: label}
	live, isLive := b.liveMachines[target.Machine()]
	if why = b.obstacle(node, target, isLive && live.Private != target.Private); why.reason != "" {
		return live, why
	}
	return target, cause{}
}

// identify returns a Node's cloud server, or 0 for a dedicated one.
func (b *builder) identify(node *Node) (int64, cause) {
	if node.Server != 0 || node.Dedicated {
		return node.Server, cause{}
	}
	if node.Uninitialized {
		return 0, uninitialized
	}
	// An older listing could show the server that had this name before.
	need(&b.Needs.Servers, node.Seen)
	found := node.serversIn(b.Project.Servers.Items)
	switch {
	case len(found) == 1:
		return found[0].ID, cause{}
	case len(found) > 1:
		need(&b.Needs.Servers, b.doubt())
		return 0, ambiguous
	case !cmp.Or(node.PublicIP, node.PrivateIP, node.PublicIPv6).IsValid():
		need(&b.Needs.Servers, b.doubt())
		return 0, unmatched
	case !b.isTarget(node) && len(b.Memory.Refused) > 0:
		need(&b.Needs.Servers, b.doubt()) // Hetzner may have refused it as the address of a cloud server
	}
	return 0, cause{}
}

func (b *builder) dedicatedTarget(node *Node) (hetzner.Target, cause) {
	var public, private netip.Addr
	if b.Want.Public {
		public = cmp.Or(node.PublicIP, node.PublicIPv6)
	}
	if b.Want.Attachment.Network != 0 {
		private = node.PrivateIP
	}
	ip, why := cmp.Or(public, private), noPublicIP
	if b.private {
		ip, why = private, notInNetwork
	}
	if !ip.IsValid() {
		live, _ := b.liveTarget(node)
		return live, why
	}
	return hetzner.Target{IP: ip.String()}, cause{}
}

// obstacle returns why a cloud server cannot be this target. Mostly it is left
// to Hetzner to say so. It is checked here where that costs no request, where a
// selector would skip the server in silence, and before a working target makes way.
func (b *builder) obstacle(node *Node, target hetzner.Target, swapping bool) cause {
	var server *hetzner.Server
	if swapping || target.Via != "" {
		need(&b.Needs.Servers, hetzner.AnyTime)
		server = b.Project.Servers.Items.ByID(target.Server)
	}
	location, why := node.Location, cause{}
	if server != nil {
		location = server.Location
		if target.Private && !slices.ContainsFunc(server.Private, func(a hetzner.Attachment) bool { return a.Network == b.Want.Attachment.Network }) {
			why = notInNetwork
		} else if !target.Private && server.IPv4 == "" {
			why = noPublicIP
		}
	}
	if why.reason != "" || swapping {
		need(&b.Needs.Servers, b.doubt())
	}
	if theirs, ours := hetzner.ZoneOf(location), b.zone(); theirs != "" && ours != "" && theirs != ours {
		return otherZone
	}
	return why
}
