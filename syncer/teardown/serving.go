package teardown

import (
	"errors"
	"net/netip"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
)

const stillServes = "its targets still serve, and are not Nodes that report to the kubeconfig's cluster; " +
	"pass the kubeconfig of its cluster, or stop the servers"

var errStillServing = errors.New("a balancer was kept, because " + stillServes)

// machinesOf returns every target that could be one of the Nodes.
func machinesOf(nodes []*kube.Node, servers hetzner.Servers) hetzner.TargetSet {
	machines := hetzner.TargetSet{}
	for _, node := range nodes {
		machines.Insert(hetzner.Target{Server: node.Server})
		for _, ip := range []netip.Addr{node.PublicIP, node.PrivateIP, node.PublicIPv6} {
			machines.Insert(hetzner.Target{IP: ip.String()})
		}
		if found := kube.FindServers(node, servers, kube.InAnyNetwork); node.Server == 0 && len(found) == 1 {
			machines.Insert(hetzner.Target{Server: found[0].ID})
		}
	}
	return machines
}
