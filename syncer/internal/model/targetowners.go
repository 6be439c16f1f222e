package model

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/spec"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/topology"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// targetOwners divides the live targets into ours and other people's.
type targetOwners struct {
	ours, foreign []hetzner.Target
	// ownsAll means that every server and IP target is ours, whoever added it. The records then list none.
	ownsAll bool
}

func splitTargets(s *spec.Spec, live *observe.State, nodes selection) targetOwners {
	owners := targetOwners{ownsAll: !live.Adopted() && !slices.ContainsFunc(s.Services, func(service *spec.Service) bool {
		return service.Role == ownership.Dormant || service.Role == ownership.Active && !service.ManagesTargets()
	})}
	var machines sets.Set[hetzner.Target]
	if !owners.ownsAll {
		machines = unrecordedTargets(s, live, nodes).Insert(live.Record.Targets...)
	}
	for _, target := range live.Balancer.Targets {
		if target.Via != "" || observe.IsOurSelector(target) || target.Selector == "" && (owners.ownsAll || machines.Has(target.Machine())) {
			owners.ours = append(owners.ours, target)
		} else {
			owners.foreign = append(owners.foreign, target)
		}
	}
	return owners
}

// unrecordedTargets are ours although no record lists them yet. On a balancer
// that we created, these are the selected Nodes. On an adopted one, they are
// the targets that HCCM or robotlb managed.
func unrecordedTargets(s *spec.Spec, live *observe.State, nodes selection) sets.Set[hetzner.Target] {
	takenOver := slices.ContainsFunc(s.Services, func(service *spec.Service) bool { return service.TakenOver })
	switch {
	case !live.Adopted():
		return liveMachines(nodes.all(s), live)
	case live.Balancer.Labels[ownership.LabelCluster] != "" || !takenOver:
		return sets.New[hetzner.Target]()
	case live.FromOtherCluster:
		return sets.New(machinesOf(live.Balancer.Targets)...)
	}
	return liveMachines(live.Nodes.All, live)
}

func liveMachines(nodes []*topology.Node, live *observe.State) sets.Set[hetzner.Target] {
	machines := sets.New[hetzner.Target]()
	for _, node := range nodes {
		if target, ok := live.TargetOf(node); ok {
			machines.Insert(target.Machine())
		}
	}
	return machines
}

// machinesOf returns the server and IP targets, sorted, without how they are reached.
func machinesOf(lists ...[]hetzner.Target) (machines []hetzner.Target) {
	for _, target := range slices.Concat(lists...) {
		if target.Selector == "" && target.Via == "" {
			machines = append(machines, target.Machine())
		}
	}
	return slices.Compact(sortedTargets(machines))
}

func sortedTargets(targets []hetzner.Target) []hetzner.Target {
	return slices.SortedFunc(slices.Values(targets), hetzner.CompareTargets)
}
