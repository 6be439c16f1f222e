package teardown

import (
	"context"
	"maps"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/firewall"
)

// ruleItems returns one item for each address that the cluster's rules in a firewall admit.
func ruleItems(l listing, cluster string) (items []item) {
	bySource := lo.KeyBy(l.balancers, firewall.Source)
	for _, f := range l.firewalls {
		sources := sets.New[string]()
		for opening := range firewall.OpeningsOf(f.Rules, cluster) {
			sources.Insert(opening.Source)
		}
		for _, source := range sets.List(sources) {
			it := item{itemKey: itemKey{kind: firewallRulesKind, id: f.ID, label: source}, name: f.Name + ", for " + source}
			if b := bySource[source]; b != nil {
				it.forBalancer = b.ID
			}
			items = append(items, it)
		}
	}
	return items
}

// removeRules writes each firewall once.
func (r *Teardown) removeRules(ctx context.Context, rules []*item) {
	for id, items := range lo.GroupBy(rules, func(it *item) int64 { return it.id }) {
		bySource := lo.KeyBy(items, func(it *item) string { return it.label })
		_, err := r.Project.EditFirewall(ctx, id, func(f *hetzner.Firewall) ([]hetzner.FirewallRule, bool) {
			kept := firewall.OpeningsOf(f.Rules, r.Cluster)
			maps.DeleteFunc(kept, func(o firewall.Opening, _ sets.Empty) bool { return bySource[o.Source] != nil })
			plan := firewall.PlanFor(f, r.Cluster, kept)
			return plan.Rules, plan.Changes
		})
		for _, it := range items {
			it.failure = err
		}
	}
}
