package status

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// keptTargets reports the unwanted targets that stay because no replacement is healthy.
func keptTargets(plan diff.Plan, wanted *desired.Wanted) problem.Problems {
	var kept, awaited []string
	onlyDrains := true
	for _, step := range plan.Waiting {
		target := step.Target
		removesMachine := step.Removes && step.Part == hetzner.TargetPart && target.Selector == ""
		if removesMachine && step.WaitsFor == wait.Replacement {
			kept = append(kept, wanted.Describe(target))
			onlyDrains = onlyDrains && wanted.Removals[target.Machine()].Drains
		}
	}
	if len(kept) == 0 {
		return nil
	}
	for _, target := range plan.Awaited {
		awaited = append(awaited, wanted.Describe(target))
	}
	p := problem.Problem{
		Reason: problem.TargetKept, Node: problem.List(kept),
		// A drained Node with the only pod is normal: the drain will move that pod.
		Notice:  onlyDrains && len(awaited) == 0,
		Message: "the old target of " + problem.List(kept) + " stays, because no other target has a ready pod of the Service",
		Remedy:  "start a pod on a Node that stays, or undo the change",
	}
	if len(awaited) > 0 {
		p.Message = "the old target of " + problem.List(kept) + " stays, because the health check fails for " + problem.Nodes(awaited)
		p.Remedy = "check the pods there, and that no firewall or nodePortAddresses of kube-proxy blocks the node ports on the address that the balancer uses; or undo the change"
	}
	return problem.Problems{p}
}

// rolledBack explains an addition that failed its health check. node is empty for a network.
func rolledBack(node string) problem.Problem {
	message := "Node " + node + " keeps its old address as a target, because it failed the health check on the other one"
	if node == "" {
		message = "the balancer stays in its old network, because no target passed the health check in the new one"
	}
	return problem.TargetKept.Warning(
		message,
		"check that no firewall or nodePortAddresses of kube-proxy blocks the node ports on the new address, "+
			"or undo the change; the daemon tries again after half an hour, and then ever more rarely",
	).OnNodes(node)
}

// rolloutAdvice tells what only the Service's owner can change so that a rolling update loses no request.
func rolloutAdvice(o outcome) (found problem.Problems) {
	listeners, stops := o.Wanted.Listeners[o.Key], o.Live.PodStops[o.Key]
	found = replacementGap(o, listeners, stops.Replacement)
	if !o.IsLocal() {
		return found
	}
	if slow, isSlow := lo.Find(listeners, observe.IsSlow); isSlow {
		found = append(found, slowCheckNotice(slow))
	}
	if stops.Early {
		found = append(found, problem.PodsStopEarly.Notice(
			"a pod stopped serving before its Node was out of the balancer, so requests were probably lost",
			fmt.Sprintf("add this to the pod's container: lifecycle: {preStop: {sleep: {seconds: %.0f}}}", wait.PreStop.Seconds()),
		))
	}
	return found
}

// replacementGap reports the time between the end of the last old pod and the first request that a new one could get.
func replacementGap(o outcome, listeners hetzner.Listeners, r observe.Replacement) problem.Problems {
	if r.Ready.IsZero() || r.Stopped.IsZero() || len(listeners) == 0 {
		return nil
	}
	gap, remedy := r.Ready.Sub(r.Stopped), "run two replicas on different Nodes, with a PodDisruptionBudget"
	check, isLocal := listeners[0].Check, o.IsLocal()
	if isLocal {
		gap += check.Delay()
	}
	gap = gap.Round(time.Second)
	if isLocal && check.Port == int(o.Member.Service.Spec.HealthCheckNodePort) {
		// kube-proxy fails the check of a terminating pod, so a longer preStop does not help.
		gap = max(gap, r.Ready.Sub(r.Terminating).Round(time.Second))
	} else {
		remedy += fmt.Sprintf("; or make preStop %.0f s longer", gap.Seconds())
	}
	if gap <= 0 {
		return nil
	}
	return problem.Problems{problem.PodsStopEarly.Notice(
		fmt.Sprintf("the last pod was replaced before a new one was ready and checked, so requests were probably lost for up to %.0f s", gap.Seconds()),
		remedy,
	).About("gap")}
}

// slowCheckNotice is for a check that somebody has stated, because the default is quick.
func slowCheckNotice(l hetzner.Listener) problem.Problem {
	remedy := fmt.Sprintf("set health-check-interval to \"%d\", health-check-timeout to \"%d\" and health-check-retries to \"%d\", "+
		"in the annotations or in the port's entry in hcloud-lb-sync/ports",
		settings.QuickInterval, settings.QuickTimeout, settings.QuickRetries)
	if l.Protocol != "tcp" && l.Check.Protocol == "tcp" {
		// Any check setting would otherwise switch the check to the listener's protocol.
		remedy += `, and health-check-protocol to "tcp"`
	}
	return problem.SlowHealthCheck.Notice(
		fmt.Sprintf("the health check of port %d takes up to %.0f s to notice a pod that starts or stops, so a rolling update loses requests", l.Port, l.Check.Delay().Seconds()),
		remedy,
	)
}

// heldTakeover explains the listeners that still lead to somebody else's Nodes.
func heldTakeover(o outcome) (found problem.Problems) {
	for _, step := range o.Plan.Waiting {
		_, isOwn := o.Wanted.Listeners[o.Key].On(step.Listener.Port)
		switch {
		case step.WaitsFor != wait.ReadyPod:
		case isOwn:
			found.Add(problem.TargetKept.Warning(
				"the balancer still serves through its earlier targets and ports, because no pod of the Service is ready on a Node of this cluster that is a target",
				"start the pods; the listeners move as soon as one is ready",
			).About("takeover"))
		case step.Part == hetzner.ListenerPart && step.Removes:
			found.Add(problem.TargetKept.Warning(
				fmt.Sprintf("port %d and its targets stay: no Service here asks for it, and machines outside this cluster still serve it", step.Listener.Port),
				fmt.Sprintf("create its Service, or stop those machines, or run: hcloud load-balancer delete-service %d --listen-port %d",
					o.Live.Balancer.ID, step.Listener.Port),
			).About(fmt.Sprint("port ", step.Listener.Port)))
		}
	}
	return found
}

// unreachedPods returns a problem if no target has a pod that serves, and a Node that should be a target has a ready one.
func unreachedPods(o outcome) *problem.Problem {
	pods := o.Pods
	if !o.IsLocal() || len(o.Wanted.ForeignTargets) > 0 {
		return nil
	}
	for name, presence := range pods {
		if node := o.Live.Nodes.Named(name); presence.Serving && node != nil {
			// A removal counts even if its end could not be read.
			target, isTarget := o.Live.TargetOf(node)
			if isTarget && (o.Live.Phase == observe.Ready || !o.Live.Memory.TakenOut.Has(target.Machine())) {
				return nil
			}
		}
	}
	nodes := lo.Filter(slices.Sorted(maps.Values(o.Wanted.NodeOf)), func(node string, _ int) bool { return pods[node].Ready() })
	if len(nodes) == 0 {
		return nil
	}
	return new(problem.NoHealthyTarget.Notice(
		"the only ready pods are on "+problem.Nodes(nodes)+", which the daemon has not made a target yet",
		"wait: the daemon adds it before all other changes; or start a pod on a Node that is a target",
	).About("pods"))
}
