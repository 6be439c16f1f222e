package observe

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// copyRefusal keeps a restored copy of a cluster away from the balancers of the original. A backup brings
// along all that ties a Service to its balancer. Only the Nodes differ: the original's do not report to the copy.
func copyRefusal(s *State) *problem.Problem {
	b, cluster := &s.Balancer, s.Config.ClusterID
	knowsUID := func(m ownership.Member) bool {
		uid := lo.FromPtr(m.Service).UID
		return uid != "" && (m.Record.UID == uid && m.Record.Balancer.ID == b.ID || b.Labels[ownership.LabelHCCM] == string(uid))
	}
	isClaimed := ownership.ClusterOf(b) == cluster ||
		slices.ContainsFunc(s.Members, func(m ownership.Member) bool { return m.TakenOver || m.Record.Balancer.ID != 0 })
	// A Service that has its UID still has its balancer when its Nodes are replaced. But a snapshot of etcd has the UIDs
	// too. It shows when the daemon starts, by targets whose Nodes are there and do not report.
	startsWithSilentNodes := s.Memory.Generation == 0 && slices.ContainsFunc(b.Targets, s.isSilentNode)
	mayBeSnapshot := s.Memory.Waits.Has(wait.Original) || s.Record.Copy || startsWithSilentNodes
	if !s.Exists() || !isClaimed || slices.ContainsFunc(s.Members, knowsUID) && !mayBeSnapshot {
		return nil
	}
	source := cluster
	if ownership.ClusterOf(b) == "" {
		source = "unlabelled"
	}
	if s.FromOtherCluster || slices.Contains(s.Config.TakeOverFrom, source) || !waitsForOriginal(s) {
		return nil
	}
	return new(problem.OtherCluster.Warning(
		fmt.Sprintf("the healthy targets of balancer %s are not Nodes of this cluster, or do not report to it, "+
			"so this is probably a restored copy and the original still runs; nothing is changed", config.Quote(b.Name)),
		"give a copy an LBSYNC_CLUSTER_ID of its own; to move the traffic here, delete the old servers, "+
			"or stop the old cluster's controller and set LBSYNC_TAKE_OVER_FROM to "+config.Quote(source),
	))
}

// waitsForOriginal stays true for a while after the last passed check,
// so that a short outage does not cost the original its balancer.
func waitsForOriginal(s *State) bool {
	if s.hasReportingNode() {
		return false
	}
	w, working := s.Wait(wait.Original), WorkingMachines(s.Catalog.Balancers(), s.Config.ClusterID)
	mayRecover := s.Memory.Waits.Has(wait.Original) && s.Balancer.Reach() > 0
	switch {
	case ServesOtherCluster(&s.Balancer, s.isForGroup, working, s.isReportingNode):
		w.Since = s.Now
	case !mayRecover || s.Now.Sub(w.Since) >= wait.OriginalGrace:
		return false
	}
	s.Await(w)
	return true
}

// WorkingMachines returns the machines that pass a check of any balancer that a cluster has created.
func WorkingMachines(all []*hetzner.Balancer, cluster string) hetzner.TargetSet {
	working := hetzner.TargetSet{}
	for _, b := range all {
		if ownership.OriginOf(b) == record.Created && ownership.ClusterOf(b) == cluster {
			maps.Copy(working, healthyMachines(b, EveryListener))
		}
	}
	return working
}

// ServesOtherCluster reports whether a balancer has healthy machines, none of which is a Node that reports to this cluster.
// A balancer that is retained, or whose pods are down, passes no check. Its machines then count if they are working.
func ServesOtherCluster(
	b *hetzner.Balancer, counts func(hetzner.Listener) bool, working hetzner.TargetSet, isReportingNode func(hetzner.Target) bool,
) bool {
	healthy := healthyMachines(b, counts)
	if len(healthy) == 0 {
		healthy = working.Intersection(b.Machines())
	}
	return len(healthy) > 0 && !slices.ContainsFunc(healthy.UnsortedList(), isReportingNode)
}

// EveryListener is the filter for ServesOtherCluster that accepts all listeners.
func EveryListener(hetzner.Listener) bool { return true }

// hasReportingNode also counts the Nodes that we have taken out for a while.
func (s *State) hasReportingNode() bool {
	return slices.ContainsFunc(slices.Concat(s.Balancer.Targets, s.Record.TakenOut), s.isReportingNode)
}

func (s *State) isReportingNode(target hetzner.Target) bool {
	return slices.ContainsFunc(s.nodesOf(target), func(node *kube.Node) bool { return !node.Silent })
}

func (s *State) isSilentNode(target hetzner.Target) bool {
	return slices.ContainsFunc(s.nodesOf(target), func(node *kube.Node) bool { return node.Silent })
}

// healthyMachines returns the machines that pass the check of a listener that counts.
func healthyMachines(b *hetzner.Balancer, counts func(hetzner.Listener) bool) hetzner.TargetSet {
	machines := hetzner.TargetSet{}
	for _, listener := range b.Listeners {
		for target, byPort := range b.TargetHealth {
			if byPort[listener.Port] == hetzner.Healthy && counts(listener) {
				machines.Insert(target.Machine())
			}
		}
	}
	return machines
}
