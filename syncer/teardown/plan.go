// Package teardown finds what one cluster has at Hetzner, and deletes it. It
// works from the labels alone, because the cluster may no longer exist.
package teardown

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/firewall"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// listing is one read of the project.
type listing struct {
	balancers    []*hetzner.Balancer
	certificates []hetzner.Certificate
	servers      hetzner.Servers
	firewalls    []*hetzner.Firewall
}

type kind string

const (
	balancerKind      kind = "balancer"
	primaryIPKind     kind = "Primary IP"
	certificateKind   kind = "certificate"
	serverLabelKind   kind = "server label"
	firewallRulesKind kind = "firewall rules"
)

// itemKey identifies an item across listings. label is the text of a server label, or an address in a firewall.
type itemKey struct {
	kind  kind
	id    int64
	label string
}

// item is one thing that the cluster has at Hetzner, and what happens to it.
type item struct {
	itemKey
	name string
	// keptBecause is empty if the item is to be deleted.
	keptBecause string
	// serves means that it is kept only because it serves a cluster that we cannot see.
	serves bool
	// inUse means that a balancer has to go first.
	inUse bool
	// failure is why the last try to delete it failed.
	failure error

	// balancer, certificate and servers are set for their kind.
	balancer    *hetzner.Balancer
	certificate hetzner.Certificate
	servers     []int64
	// forBalancer is the balancer that has an address in a firewall, or 0.
	forBalancer int64
}

func (i item) isDeleted() bool { return i.keptBecause == "" }

func (i item) isRefused() bool { return i.failure != nil && !isTransient(i.failure) }

func (i item) String() string {
	if i.kind == serverLabelKind {
		return fmt.Sprintf("%s %s", i.kind, i.label)
	}
	return fmt.Sprintf("%s %q (ID %d)", i.kind, i.name, i.id)
}

// decide returns all that carries the cluster's ID, balancers first.
func decide(l listing, cluster string, view clusterView) (items []item) {
	deleted, ofServices := map[int64]bool{}, view.keepReasons(l.balancers)
	working, reporting := observe.WorkingMachines(l.balancers, cluster), machinesOf(view.reporting, l.servers)
	for _, b := range l.balancers {
		if ownership.ClusterOf(b) != cluster {
			continue
		}
		it := item{itemKey: itemKey{kind: balancerKind, id: b.ID}, name: b.Name, balancer: b}
		it.keptBecause = cmp.Or(reasonToKeep(b), ofServices[b.ID])
		if it.isDeleted() && observe.ServesOtherCluster(b, observe.EveryListener, working, reporting.Has) {
			it.keptBecause, it.serves = stillServes, true
		}
		items, deleted[b.ID] = append(items, it), it.isDeleted()
		for _, ip := range b.PrimaryIPs() {
			items = append(items, item{
				itemKey: itemKey{kind: primaryIPKind, id: ip.PrimaryIP}, name: ip.IP,
				keptBecause: "Primary IPs are never deleted",
			})
		}
	}
	// withUsers keeps an item that any balancer will still need afterwards.
	withUsers := func(it item, uses func(*hetzner.Balancer) bool) item {
		for _, b := range l.balancers {
			if uses(b) {
				it.inUse = true
				if !deleted[b.ID] {
					it.keptBecause = fmt.Sprintf("balancer %q uses it", b.Name)
				}
			}
		}
		return it
	}
	for _, c := range l.certificates {
		if c.Labels[ownership.LabelCluster] == cluster {
			// UsedBy may name a balancer that the listing has missed, or one that has just gone.
			it := item{itemKey: itemKey{kind: certificateKind, id: c.ID}, name: c.Name, certificate: c}
			it.inUse = len(c.UsedBy) > 0
			uses := func(b *hetzner.Balancer) bool { return slices.Contains(c.UsedBy, b.ID) || b.HasCertificate(c.ID) }
			items = append(items, withUsers(it, uses))
		}
	}
	carriers := serversByLabel(l.servers.All, cluster)
	for _, key := range slices.Sorted(maps.Keys(carriers)) {
		it := item{itemKey: itemKey{kind: serverLabelKind, label: key + "=" + cluster}, name: key}
		it.servers = carriers[key]
		items = append(items, withUsers(it, func(b *hetzner.Balancer) bool { return selectsBy(b, key) }))
	}
	for _, it := range ruleItems(l, cluster) {
		uses := func(b *hetzner.Balancer) bool { return b.ID == it.forBalancer && len(b.Listeners) > 0 }
		items = append(items, withUsers(it, uses))
	}
	return items
}

// reasonToKeep returns "" for a balancer that may be deleted.
func reasonToKeep(b *hetzner.Balancer) string {
	label, _ := config.PausedKey.Read(b.Labels) // the label has the annotation's name
	switch origin := ownership.OriginOf(b); {
	case origin == record.Adopted:
		return "it was adopted"
	case origin != record.Created:
		return "its labels do not say that the daemon created it"
	case b.Protected:
		return "it is protected"
	case b.Labels[ownership.LabelRetained] != "":
		return "it is retained"
	case b.Labels[ownership.LabelOnDelete] != "":
		return "its Service has on-delete: retain"
	case label.Paused.Or(true):
		return "it is paused"
	}
	return ""
}

// selectsBy also finds the key inside a longer selector that somebody wrote by hand.
func selectsBy(b *hetzner.Balancer, key string) bool {
	isSeparator := func(r rune) bool { return strings.ContainsRune(" ,=!()", r) }
	return slices.ContainsFunc(b.Targets, func(t hetzner.Target) bool {
		return slices.Contains(strings.FieldsFunc(t.Selector, isSeparator), key)
	})
}

// serversByLabel returns the servers that carry each of the cluster's label keys.
func serversByLabel(servers []*hetzner.Server, cluster string) map[string][]int64 {
	carriers := map[string][]int64{}
	for _, server := range servers {
		for key, value := range server.Labels {
			if isServerLabel(key, value) && value == cluster {
				carriers[key] = append(carriers[key], server.ID)
			}
		}
	}
	return carriers
}

// clusterIDs returns every cluster that has something in the project, sorted.
func clusterIDs(l listing) []string {
	ids := sets.New[string]()
	for _, b := range l.balancers {
		ids.Insert(ownership.ClusterOf(b))
	}
	for _, c := range l.certificates {
		ids.Insert(c.Labels[ownership.LabelCluster])
	}
	for _, server := range l.servers.All {
		ids.Insert(lo.Values(lo.PickBy(server.Labels, isServerLabel))...)
	}
	for _, f := range l.firewalls {
		for _, rule := range f.Rules {
			cluster, _ := firewall.Mark(rule)
			ids.Insert(cluster)
		}
	}
	return sets.List(ids.Delete(""))
}

func isServerLabel(key, _ string) bool { return strings.HasPrefix(key, observe.ServerLabelPrefix) }
