package desired

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

var (
	uninitialized = cause{
		problem.NodeUninitialized, "still tainted " + kube.UninitializedTaint,
		"wait for the cloud controller manager to initialise it",
	}
	ambiguous = cause{
		problem.NodeUnidentified, "no hcloud:// providerID, and more than one server matches",
		"set the providerID, or give the servers distinct names",
	}
	unmatched = cause{
		problem.NodeUnidentified, "no hcloud:// providerID, no matching server and no usable address",
		"set the providerID, or have the kubelet report the address",
	}
	serverGone = cause{
		problem.NodeRefused, "the server in the providerID no longer exists in this project",
		"delete the Node; if its server was created again, then restart the kubelet, so that it gets a new providerID",
	}
	inOtherZone = cause{
		problem.NodeUnreachable, "in another network zone than the balancer",
		"leave them out with load-balancer.hetzner.cloud/node-selector",
	}
	noPublicIP = cause{
		problem.NodeUnreachable, "no public address",
		"attach a network and set load-balancer.hetzner.cloud/use-private-ip to true",
	}
	notInNetwork = cause{
		problem.NodeUnreachable, "no address in the balancer's network",
		"attach the server, or its vSwitch, to the network",
	}
)

// route is how the balancer reaches its targets.
type route struct {
	zone            string
	networkID       int64
	public, private bool
	// label is the server label in label mode, as "key=value".
	label string
}

// targetFor returns the target for a Node. If the Node cannot be reached as
// wanted, it returns the cause and the Node's live target, if it has one.
func targetFor(node *kube.Node, via route, live *observe.State) (hetzner.Target, cause) {
	inNetwork := func(server *hetzner.Server) bool {
		_, isTarget := live.TargetOfMachine(hetzner.Target{Server: server.ID})
		address := hetzner.Attachment{Network: via.networkID, IP: node.PrivateIP.String()}
		// A balancer without a network keeps the servers that it has.
		return slices.Contains(server.Private, address) || via.networkID == 0 && isTarget
	}
	server, why := findServer(inNetwork, node, live)
	switch {
	case why.reason != "":
		return hetzner.Target{}, why
	case server == 0:
		return dedicatedTarget(node, via, live)
	}
	if live.HasIPTargets {
		if current, ok := live.TargetOf(node); ok && current.IP != "" && current.NeedsNetwork() == via.private {
			return current, cause{} // robotlb added cloud servers by address
		}
	}
	target := hetzner.Target{Server: server, Private: via.private, Via: via.label}
	current, isLive := live.TargetOfMachine(target)
	if !isLive && isServerGone(node, live) {
		return current, serverGone
	}
	why = validateTarget(node, target, isLive && current.Private != target.Private, via, live.Catalog)
	if why.reason != "" {
		return current, why
	}
	return target, cause{}
}

// isServerGone lists the servers only after Hetzner has refused the Node's. The listing then stays as proof.
func isServerGone(node *kube.Node, live *observe.State) bool {
	if live.Refused.Has(hetzner.Target{Server: node.Server}) {
		live.Catalog.ServersFor(node)
		live.Catalog.RecheckServers()
	}
	listed := live.Project.Servers
	return node.Server != 0 && listed.At.After(node.Seen) && listed.Items.ByID(node.Server) == nil
}

// findServer returns a Node's cloud server, or 0 for a dedicated server.
func findServer(inNetwork func(*hetzner.Server) bool, node *kube.Node, live *observe.State) (int64, cause) {
	if node.Server != 0 || node.Dedicated {
		return node.Server, cause{}
	}
	if node.Uninitialized {
		return 0, uninitialized
	}
	switch found := kube.FindServers(node, live.Catalog.ServersFor(node), inNetwork); {
	case len(found) == 1:
		return found[0].ID, cause{}
	case len(found) > 1:
		live.Catalog.RecheckServers()
		return 0, ambiguous
	case !cmp.Or(node.PublicIP, node.PrivateIP, node.PublicIPv6).IsValid():
		live.Catalog.RecheckServers()
		return 0, unmatched
	case !live.IsTarget(node) && len(live.Refused) > 0:
		live.Catalog.RecheckServers() // Hetzner may have refused its address because it is a cloud server's
	}
	return 0, cause{}
}

func dedicatedTarget(node *kube.Node, via route, live *observe.State) (hetzner.Target, cause) {
	var public, private netip.Addr
	if via.public {
		public = cmp.Or(node.PublicIP, node.PublicIPv6)
	}
	if via.public && !slices.ContainsFunc(live.Members, ownership.Member.ServesIPv4) {
		public = cmp.Or(node.PublicIPv6, node.PublicIP)
	}
	if via.networkID != 0 {
		private = node.PrivateIP
	}
	ip, why := cmp.Or(public, private), noPublicIP
	if via.private {
		ip, why = private, notInNetwork
	}
	if !ip.IsValid() {
		current, _ := live.TargetOf(node)
		return current, why
	}
	return hetzner.Target{IP: ip.String()}, cause{}
}

// validateTarget returns why a cloud server cannot be this target. Usually we
// let Hetzner refuse it, which saves listing the servers. We list them in two
// cases: a label selector skips such a server without an error, and a working
// target must not be removed for a replacement that will be refused.
func validateTarget(
	node *kube.Node, target hetzner.Target, replacesLive bool, via route, catalog *observe.Catalog,
) (why cause) {
	var server *hetzner.Server
	if replacesLive || target.Via != "" {
		server = catalog.Servers().ByID(target.Server)
	}
	location := node.Location
	if server != nil {
		location = server.Location
		inNetwork := func(a hetzner.Attachment) bool { return a.Network == via.networkID }
		if target.Private && !slices.ContainsFunc(server.Private, inNetwork) {
			why = notInNetwork
		} else if !target.Private && server.IPv4 == "" {
			why = noPublicIP
		}
	}
	if why.reason != "" || replacesLive {
		catalog.RecheckServers()
	}
	if zone := hetzner.ZoneOf(location); zone != "" && via.zone != "" && zone != via.zone {
		return inOtherZone
	}
	return why
}
