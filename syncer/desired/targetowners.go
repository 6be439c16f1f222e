package desired

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// targetOwners divides the live targets into ours and other people's.
type targetOwners struct {
	Findings
	ours, foreign hetzner.Targets
	// unknown are those of the foreign machines that may be ours although no record lists them.
	unknown hetzner.Targets
	// ownsAll means that every server and IP target is ours, whoever added it. The records then list none.
	ownsAll bool
}

func splitTargets(s *settings.Spec, live *observe.State, nodes selection) targetOwners {
	leavesTargets := func(service *settings.Service) bool {
		return service.IsDormant() || service.IsActive() && !service.ManagesTargets()
	}
	owners := targetOwners{ownsAll: !live.Adopted() && !slices.ContainsFunc(s.Services, leavesTargets)}
	var machines hetzner.TargetSet
	if !owners.ownsAll {
		machines = unrecordedTargets(s, live, nodes).Insert(live.Record.Targets...)
	}
	ofOthers := targetsOfOtherServices(s, live, nodes)
	for _, target := range live.Balancer.Targets {
		isOurMachine := (owners.ownsAll || machines.Has(target.Machine())) && !ofOthers.Has(target.Machine())
		if target.Via != "" || observe.IsOurSelector(target) || target.Selector == "" && isOurMachine {
			owners.ours = append(owners.ours, target)
		} else {
			owners.foreign = append(owners.foreign, target)
		}
	}
	if len(owners.foreign) == 0 {
		return owners
	}
	wanted := liveMachines(nodes.all(s), live)
	if live.Adopted() {
		owners.unknown = unknownTargets(owners.foreign, wanted, s, live)
	}
	if s.ManagesTargets() {
		owners.reportUnknown(wanted, live)
		owners.reportSelectors(s, live, nodes)
	}
	return owners
}

// targetsOfOtherServices returns the Nodes that we do not select, if a Service outside the group may have its pods there.
func targetsOfOtherServices(s *settings.Spec, live *observe.State, nodes selection) hetzner.TargetSet {
	if len(live.OtherServices) == 0 {
		return nil
	}
	return liveMachines(live.Nodes.All, live).Difference(liveMachines(nodes.all(s), live))
}

// unknownTargets includes the selected Nodes, because the records may have been restored from before we added them.
func unknownTargets(foreign hetzner.Targets, selected hetzner.TargetSet, s *settings.Spec, live *observe.State) hetzner.Targets {
	recordsLost := live.Record.ID != live.Balancer.ID && ownership.ClusterOf(&live.Balancer) != "" &&
		s.HasTakenOver()
	return slices.DeleteFunc(machinesOf(foreign), func(t hetzner.Target) bool {
		return !recordsLost && !selected.Has(t) && !live.Record.UnknownTargets.Has(t)
	})
}

// reportUnknown reports the targets that would be removed if they were known to be ours.
func (o *targetOwners) reportUnknown(wanted hetzner.TargetSet, live *observe.State) {
	// Foreign listeners probably need the targets. Without any, a Node that is to get no traffic gets ours.
	isShared, isNotice := len(live.ForeignListeners()) > 0, true
	var names []string
	for _, machine := range machinesOf(o.foreign) {
		node, mayBeOurs := live.NodeOf(machine), o.unknown.Has(machine)
		isLeftOut := !isShared && node != nil && (node.Excluded || node.Leaving)
		if !live.Adopted() || wanted.Has(machine) || !mayBeOurs && !isLeftOut {
			continue
		}
		name := machine.String()
		if node != nil {
			name += " (Node " + node.Name + ")"
		}
		names, isNotice = append(names, name), isNotice && (isShared || !mayBeOurs)
	}
	if len(names) > 0 {
		o.Problems.AddForAll(problem.Problem{
			Reason: problem.TargetOwnerUnknown, Notice: isNotice,
			Message: "no record says who added these targets, so they stay although no Service wants them: " + problem.List(names),
			Remedy: fmt.Sprintf("remove each that no other tool manages: hcloud load-balancer remove-target %d, "+
				"with --server or --ip", live.Balancer.ID),
		})
	}
}

// reportSelectors reports the Nodes that no Service wants, and that get traffic through another tool's label selector.
func (o *targetOwners) reportSelectors(s *settings.Spec, live *observe.State, nodes selection) {
	wanted := sets.New(nodes.all(s)...)
	for _, target := range o.foreign {
		var names []string
		for _, server := range live.Balancer.Matches[target.Selector] {
			node := live.NodeOf(hetzner.Target{Server: server})
			if node != nil && !wanted.Has(node) && nodes.reasons[node] != problem.NodeWithoutPods {
				names = append(names, node.Name)
			}
		}
		slices.Sort(names)
		if len(names) > 0 {
			o.Problems.AddForAll(problem.TargetOwnerUnknown.Notice(
				"another tool's label selector "+config.Quote(target.Selector)+" sends traffic to "+
					problem.Nodes(names)+", which the Service leaves out",
				"narrow or remove that target with the tool that made it, or change the server's labels",
			).About(target.Selector).OnNodes(problem.List(names)))
		}
	}
}

// unrecordedTargets are ours although no record lists them yet. On a balancer
// that we created, these are the selected Nodes. On an adopted one, they are
// the targets that HCCM or robotlb managed.
func unrecordedTargets(s *settings.Spec, live *observe.State, nodes selection) hetzner.TargetSet {
	switch {
	case !live.Adopted():
		return liveMachines(nodes.all(s), live)
	case ownership.ClusterOf(&live.Balancer) != "" || !s.HasTakenOver():
		return hetzner.TargetSet{}
	case live.FromOtherCluster:
		return sets.New(machinesOf(live.Balancer.Targets)...)
	}
	return liveMachines(live.Nodes.All, live)
}

func liveMachines(nodes kube.NodeList, live *observe.State) hetzner.TargetSet {
	machines := hetzner.TargetSet{}
	for _, node := range nodes {
		if target, ok := live.TargetOf(node); ok {
			machines.Insert(target.Machine())
		}
	}
	return machines
}

// machinesOf returns the server and IP targets, sorted, without how they are reached.
func machinesOf(lists ...hetzner.Targets) (machines hetzner.Targets) {
	for _, target := range slices.Concat(lists...) {
		if target.Selector == "" && target.Via == "" {
			machines = append(machines, target.Machine())
		}
	}
	return machines.Sorted()
}
