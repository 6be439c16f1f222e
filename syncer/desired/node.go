package desired

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

const (
	autoscalerTaint    = "ToBeDeletedByClusterAutoscaler"
	uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
)

// Node is all that Build reads of a Kubernetes Node.
type Node struct {
	Traits
	Labels labels.Set
	// Seen is when the daemon first saw the Node with these Traits.
	Seen time.Time
}

// Traits are what matters about a Node to every Service. An event that changes
// neither them nor a selector's answer cannot change any result.
type Traits struct {
	Name string
	UID  types.UID
	// Server is the cloud server's ID, if the providerID has one.
	Server    int64
	Dedicated bool
	Location  string

	PublicIP, PublicIPv6, PrivateIP netip.Addr

	Excluded, Leaving, Uninitialized bool
}

// ProjectNode reduces a Node to what Build reads.
func ProjectNode(node *corev1.Node) *Node {
	n := &Node{Labels: node.Labels, Traits: Traits{Name: node.Name, UID: node.UID, Leaving: node.DeletionTimestamp != nil}}
	n.Server, n.Dedicated = parseProviderID(node.Spec.ProviderID)
	if region := node.Labels[corev1.LabelTopologyRegion]; hetzner.ZoneOf(region) != "" {
		n.Location = region
	}
	if text, labelled := node.Labels[corev1.LabelNodeExcludeBalancers]; labelled {
		exclude, err := strconv.ParseBool(text)
		n.Excluded = exclude || err != nil
	}
	for _, taint := range node.Spec.Taints {
		n.Leaving = n.Leaving || taint.Key == autoscalerTaint
		n.Uninitialized = n.Uninitialized || taint.Key == uninitializedTaint
	}
	// Without a cloud provider the kubelet calls a public address internal, so
	// the address itself says what it is, and the type only breaks ties.
	for _, kind := range []corev1.NodeAddressType{corev1.NodeExternalIP, corev1.NodeInternalIP} {
		for _, address := range node.Status.Addresses {
			if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == kind {
				n.noteAddress(ip.Unmap())
			}
		}
	}
	return n
}

func (n *Node) noteAddress(ip netip.Addr) {
	switch {
	case !ip.IsGlobalUnicast():
	case ip.Is4() && ip.IsPrivate():
		n.PrivateIP = cmp.Or(n.PrivateIP, ip)
	case ip.Is4():
		n.PublicIP = cmp.Or(n.PublicIP, ip)
	case !ip.IsPrivate():
		n.PublicIPv6 = cmp.Or(n.PublicIPv6, ip)
	}
}

// parseProviderID returns neither a server nor dedicated for an ID that is not Hetzner's.
func parseProviderID(providerID string) (server int64, dedicated bool) {
	number := func(prefix string) int64 {
		digits, ok := strings.CutPrefix(providerID, prefix)
		if id, err := strconv.ParseUint(digits, 10, 63); ok && err == nil {
			return int64(id)
		}
		return 0
	}
	return number("hcloud://"), number("hrobot://") != 0 || number("hcloud://bm-") != 0
}

// serversIn returns the cloud servers that a Node without our providerID could be.
func (n *Node) serversIn(servers hetzner.Servers) []*hetzner.Server {
	for _, ip := range []netip.Addr{n.PublicIP, n.PublicIPv6} {
		if found := servers.ByAddress(ip); len(found) > 0 {
			return found
		}
	}
	// Names and private addresses repeat, so a public address may speak against them.
	contradicted := func(s *hetzner.Server) bool { return n.PublicIP.IsValid() && s.IPv4 != "" }
	byAddress := slices.DeleteFunc(servers.ByAddress(n.PrivateIP), contradicted)
	byName := slices.DeleteFunc(servers.ByName(n.Name), contradicted)
	if exact := slices.IndexFunc(byName, func(s *hetzner.Server) bool { return s.Name == n.Name }); exact >= 0 {
		byName = byName[exact : exact+1]
	}
	if len(byAddress) == 0 || len(byAddress) > 1 && len(byName) == 1 && slices.Contains(byAddress, byName[0]) {
		return byName
	}
	return byAddress
}

// isIn reports whether the Node proves that servers are those of the cluster's project.
func (n *Node) isIn(servers hetzner.Servers) bool {
	return servers.ByID(n.Server) != nil || len(servers.ByAddress(n.PublicIP)) > 0
}
