package teardown

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

const (
	// contactTimeout is how long a cluster has to answer at all. One that is gone often drops packets.
	contactTimeout = 5 * time.Second
	// readTimeout bounds the reads of a cluster that has answered. They include a list of all Services.
	readTimeout = time.Minute
)

// clusterView is what could be read of the kubeconfig's cluster, which need not be the one to tear down.
type clusterView struct {
	// answers is false if the cluster is gone, or if there is no kubeconfig.
	answers bool
	// uid is that of kube-system, the default cluster ID.
	uid           string
	installations []installation
	services      []corev1.Service
	// reporting are the Nodes whose kubelets report to this cluster.
	reporting kube.NodeList
	// err is why the rest could not be read, or nil.
	err error
}

// installation is a namespace that has the daemon's Lease or its records.
type installation struct {
	namespace string
	lease     kube.Lease
	records   map[string]record.Record
}

// belongsTo goes by the records, which name the ID that the daemon really uses.
// Without any, it goes by the IDs that the daemon is likely to use.
func (i installation) belongsTo(cluster string, likelyIDs ...string) bool {
	recorded := lo.Compact(lo.MapToSlice(i.records, func(_ string, r record.Record) string { return r.Cluster }))
	return slices.Contains(lo.CoalesceSliceOrEmpty(recorded, likelyIDs), cluster)
}

// isOf reports whether anything shows that the view is of the cluster with this ID.
func (v clusterView) isOf(cluster string) bool {
	return v.uid == cluster || lo.SomeBy(v.installations, func(i installation) bool { return i.belongsTo(cluster) })
}

// runningDaemon returns the cluster's installation if it holds its Lease. configuredID is LBSYNC_CLUSTER_ID.
func (v clusterView) runningDaemon(cluster, configuredID string) (installation, bool) {
	// Anybody may create a Lease in their own namespace, so one without records counts only if nobody has them.
	likelyIDs := []string{v.uid, configuredID}
	if lo.SomeBy(v.installations, func(i installation) bool { return i.belongsTo(cluster) }) {
		likelyIDs = nil
	}
	return lo.Find(v.installations, func(i installation) bool {
		return i.lease.Running && i.belongsTo(cluster, likelyIDs...)
	})
}

// readCluster returns all that it could read. namespace is LBSYNC_NAMESPACE.
func readCluster(ctx context.Context, clients *kube.Clients, namespace string) (v clusterView) {
	contact, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	uid, err := clients.ClusterID(contact)
	if err != nil && !apierrors.IsForbidden(err) {
		return clusterView{err: err}
	}
	v.answers, v.uid = true, uid
	errs := []error{err}

	ctx, cancel = context.WithTimeout(ctx, readTimeout)
	defer cancel()
	likely := lo.Compact([]string{namespace, clients.Namespace, metav1.NamespaceSystem})
	found, err := kube.FindRunning(ctx, clients.Leases, append(likely, metav1.NamespaceAll)...)
	errs = append(errs, err)
	leases := lo.KeyBy(found, func(l kube.Lease) string { return l.Namespace })
	for _, namespace := range lo.Union(likely, lo.Keys(leases)) {
		store := record.NewStore(clients.Core, namespace)
		errs = append(errs, leases[namespace].Err, store.Load(ctx))
		v.installations = append(v.installations, installation{namespace, leases[namespace], store.All()})
	}
	services, servicesErr := clients.Core.Services(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	nodes, nodesErr := clients.Core.Nodes().List(ctx, metav1.ListOptions{})
	v.services = lo.FromPtr(services).Items
	for _, object := range lo.FromPtr(nodes).Items {
		if node := kube.NewNode(&object); !node.Silent {
			v.reporting = append(v.reporting, node)
		}
	}
	v.err = cmp.Or(append(errs, servicesErr, nodesErr)...)
	return v
}

// keepReasons returns, by the ID of a balancer, the annotation of a Service that forbids its deletion.
// The balancer's labels do not show a pause, an invalid value, or an edit that the daemon has not seen.
// Services are tied to balancers by UID, so one with the same name in another cluster does not count.
func (v clusterView) keepReasons(balancers []*hetzner.Balancer) map[int64]string {
	reasons, recorded := map[int64]string{}, map[types.UID][]int64{}
	for _, i := range v.installations {
		for _, r := range i.records {
			recorded[r.UID] = append(recorded[r.UID], r.Balancer.ID)
		}
	}
	for _, service := range v.services {
		key := keepingAnnotation(service.Annotations)
		if key == "" {
			continue
		}
		for _, b := range balancers {
			uses := b.Labels[ownership.LabelHCCM] == string(service.UID) || slices.Contains(recorded[service.UID], b.ID)
			// As in the daemon, a guest does not decide about the deletion.
			if uses && cmp.Or(ownership.OwnerIn(b.Labels), service.Namespace) == service.Namespace {
				reasons[b.ID] = fmt.Sprintf("Service %s has %s=%s",
					ownership.Key(&service), key.Name(), config.Quote(key.In(service.Annotations)))
			}
		}
	}
	return reasons
}

// keepingAnnotation returns the annotation that forbids a deletion, or "".
// As in the daemon, an invalid value forbids it too.
func keepingAnnotation(annotations map[string]string) config.Key {
	for _, key := range []config.Key{config.OnDeleteKey, config.ProtectKey, config.PausedKey} {
		s, mistakes := key.Read(annotations)
		if len(mistakes) > 0 || s.OnDelete.Value == config.Retain || s.Protect.Value || s.Paused.Value {
			return key
		}
	}
	return ""
}

const stillServes = "its targets still serve, and are not Nodes that report to the kubeconfig's cluster; " +
	"pass the kubeconfig of its cluster, or stop the servers"

var errStillServing = errors.New("a balancer was kept, because " + stillServes)

// machinesOf returns every target that could be one of the Nodes.
func machinesOf(nodes kube.NodeList, servers hetzner.Servers) hetzner.TargetSet {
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
