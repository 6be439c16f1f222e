package desired

import (
	"fmt"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// kubeProxyHealthPort is where kube-proxy reports its own health by default.
const kubeProxyHealthPort = 10256

// findUnhealthyNodes reports the Nodes that keep failing a check that they should pass, and that other Nodes pass.
func findUnhealthyNodes(s *settings.Spec, live *observe.State, targets fittingTargets) (u Findings) {
	for _, service := range s.Active {
		var names, ports, checked []string
		why := "they have a ready pod"
		for _, l := range live.ListenersFor(service.Member) {
			failing := failingOn(l, service, targets.nodeOf, live)
			if len(failing) == 0 {
				continue
			}
			names, ports, checked = append(names, failing...), append(ports, fmt.Sprint(l.Port)), append(checked, fmt.Sprint(l.Check.Port))
			if everyNodePasses(l, service) {
				why = "under externalTrafficPolicy Cluster every Node should pass"
			}
		}
		if names = hetzner.SortedSet(names); len(names) > 0 {
			u.Problems.Add(service.Key, problem.TargetsUnhealthy.Warning(
				fmt.Sprintf("the health check of port %s keeps failing on %s, and passes on other Nodes", problem.List(ports), problem.Nodes(names)),
				why+"; check that these Nodes are up, that no firewall blocks port "+
					problem.List(slices.Compact(checked))+" there, and that kube-proxy and the pod network work there",
			).OnNodes(problem.List(names)))
		}
	}
	return u
}

// everyNodePasses is true under policy Cluster for the check of a node port or of kube-proxy. Other checks need a ready pod.
func everyNodePasses(l hetzner.Listener, service *settings.Service) bool {
	return !service.IsLocal() && (service.HasNodePort(l.Check.Port) || l.Check.Port == kubeProxyHealthPort)
}

// failingOn names a Node only when two reads, far enough apart, and all between them have shown it to fail.
func failingOn(l hetzner.Listener, service *settings.Service, nodeOf map[hetzner.Target]string, live *observe.State) (names []string) {
	b, pods := &live.Balancer, service.Pods
	if health := b.Health[l.Port]; health.Unhealthy == 0 || health.Healthy == 0 {
		return nil
	}
	everyNode, grace := everyNodePasses(l, service), wait.ReadyPodGrace
	if everyNode {
		grace = wait.UnhealthyGrace
	}
	for target, byPort := range b.TargetHealth {
		if byPort[l.Port] != hetzner.Unhealthy || isReplacement(target, live) {
			continue
		}
		node := live.Nodes.Named(nodeOf[target.Machine()])
		if node == nil {
			node = live.NodeOf(target) // another tool's target
		}
		if node == nil || node.Leaving || !pods[node.Name].Ready() && (!everyNode || node.Cordoned) {
			continue
		}
		w := live.WaitFor(wait.Recovery, wait.Subject{Node: node.UID, Port: l.Port}).About(node.Name)
		live.Await(w)
		if b.ReadAt.Sub(w.Since) >= grace+l.Check.Delay() {
			names = append(names, node.Name)
		}
	}
	return names
}

// isReplacement reports whether an old target waits for this one to pass. TargetKept then names the cause.
func isReplacement(target hetzner.Target, live *observe.State) bool {
	return live.Memory.Waits.Has(wait.Replacement) && slices.ContainsFunc(live.Memory.Waits, func(w wait.Wait) bool {
		return w.Reason == wait.Health && w.Subject.Target == target
	})
}
