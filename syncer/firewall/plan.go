package firewall

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// Input is all that decides the rules.
type Input struct {
	Cluster string
	View    View
	// Needs come from the last reconcile of each balancer, and are keyed by its ID.
	Needs map[int64]Need
	// Balancers are those of the project. Incomplete means that one may be missing, so unknown addresses stay.
	Balancers  []*hetzner.Balancer
	Incomplete bool
}

// Plan is what one firewall should have.
type Plan struct {
	// Rules are all rules. Those of others come first, in their order.
	Rules []hetzner.FirewallRule
	// Changes means that the rules have to be written. Added and Removed are the differences.
	Changes        bool
	Added, Removed Openings
	// NotApplied are the servers that the rules are for, and that the firewall is not applied to.
	NotApplied []int64
}

// Build returns the rules for a firewall. One that is not LBSYNC_FIREWALL only loses addresses.
func Build(in Input, f *hetzner.Firewall) Plan {
	if !in.View.IsKept(f) {
		return Shrink(in, f)
	}
	present, wanted, notApplied := OpeningsOf(f.Rules, in.Cluster), Openings{}, sets.New[int64]()
	for opening, ports := range in.stillUsed(present) {
		if len(ports) == 0 {
			wanted.Insert(opening)
		}
		for _, port := range ports {
			wanted.Insert(Opening{PortsFor(port), opening.Source})
		}
	}
	for _, b := range in.Balancers {
		if need := in.Needs[b.ID]; need.Source != "" && len(need.Ports) > 0 {
			notApplied.Insert(serversOutside(f, b)...)
			for _, port := range need.Ports {
				wanted.Insert(Opening{PortsFor(port), Source(b)})
			}
		}
	}
	plan := PlanFor(f, in.Cluster, wanted)
	plan.NotApplied = sets.List(notApplied)
	return plan
}

// Shrink only removes addresses from our rules, so the result fits into a firewall that is full.
func Shrink(in Input, f *hetzner.Firewall) Plan {
	kept, others := Openings{}, in.rulesBeside(f)
	for opening, ports := range in.stillUsed(OpeningsOf(f.Rules, in.Cluster)) {
		dependsOnIt := func(port int) bool { return !admits(others, strings.TrimSuffix(opening.Source, "/32"), port) }
		if len(ports) == 0 || slices.ContainsFunc(ports, dependsOnIt) {
			kept.Insert(opening)
		}
	}
	return PlanFor(f, in.Cluster, kept)
}

// rulesBeside returns the rules that let traffic in once ours have left a former firewall: the operator's
// and those in LBSYNC_FIREWALL, wherever they apply to all of its servers.
func (in Input) rulesBeside(former *hetzner.Firewall) (rules []hetzner.FirewallRule) {
	if in.View.IsKept(former) {
		return nil
	}
	for _, f := range in.View.All {
		own, others := split(f.Rules, in.Cluster)
		if in.View.IsKept(f) {
			others = append(others, own...)
		}
		if sets.New(f.Servers...).HasAll(former.Servers...) {
			rules = append(rules, others...)
		}
	}
	return rules
}

// PlanFor returns the plan that replaces the rules of a cluster.
func PlanFor(f *hetzner.Firewall, cluster string, wanted Openings) Plan {
	present := OpeningsOf(f.Rules, cluster)
	_, others := split(f.Rules, cluster)
	return Plan{
		Rules:   append(others, rulesFor(wanted, cluster)...),
		Changes: !wanted.Equal(present),
		Added:   wanted.Difference(present), Removed: present.Difference(wanted),
	}
}

// stillUsed returns the openings that may not be closed, each with the ports that its balancer uses of it.
// An opening has no ports if its balancer is not known.
func (in Input) stillUsed(present Openings) map[Opening][]int {
	used, bySource := map[Opening][]int{}, lo.KeyBy(in.Balancers, Source)
	for opening := range present {
		b := bySource[opening.Source]
		if b == nil {
			if in.Incomplete {
				used[opening] = nil
			}
			continue
		}
		for _, port := range in.portsInUse(b) {
			if hasPort(opening.Ports, port) {
				used[opening] = append(used[opening], port)
			}
		}
	}
	return used
}

// portsInUse returns the ports that a balancer connects to on public addresses, or may connect to soon.
func (in Input) portsInUse(b *hetzner.Balancer) []int {
	need := in.Needs[b.ID]
	// Any cluster's label counts: while another cluster takes the balancer over, our servers still serve it.
	served := ownership.ClusterOf(b) != ""
	// Without any target, those that are out may come back.
	mayBePublic := len(b.Targets) == 0 || hasPublicTarget(b) || b.Busy() || b.Stale
	if need.MayRollBack || served && mayBePublic {
		return append(PortsOf(b.Listeners...), need.Ports...)
	}
	return need.Ports
}

// isFiltered reports whether a firewall can apply to a target. An IP target is a dedicated server.
func isFiltered(t hetzner.Target) bool { return t.IP == "" && !t.Private }

// PortsOf returns the ports on the targets that listeners lead to and check.
func PortsOf(listeners ...hetzner.Listener) (ports []int) {
	for _, l := range listeners {
		ports = append(ports, l.Destination, l.Check.Port)
	}
	return ports
}

// serversOutside returns the servers behind a balancer's public targets that a firewall is not applied to.
func serversOutside(f *hetzner.Firewall, b *hetzner.Balancer) []int64 {
	reached := sets.New[int64]()
	for _, target := range b.Targets {
		if isFiltered(target) {
			reached.Insert(target.Server).Insert(b.Matches[target.Selector]...)
		}
	}
	return sets.List(reached.Delete(0).Delete(f.Servers...))
}
