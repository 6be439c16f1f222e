package observe

import (
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// findDown returns the keys of the Services that have a port which no target serves.
func findDown(s *State) sets.Set[string] {
	down := sets.New[string]()
	for _, m := range s.Members {
		isDown := func(l hetzner.Listener) bool { return !s.hasWorkingTarget(m, l.Port) }
		if m.IsActive() && s.Phase.Managed() && slices.ContainsFunc(s.ListenersFor(m), isDown) {
			down.Insert(m.Key)
		}
	}
	return down
}

// hasWorkingTarget counts a target whose health is unknown. It does not count one that passed its last check if
// the cluster knows better: Nodes and pods are watched, and the health is read only once in each audit.
func (s *State) hasWorkingTarget(m ownership.Member, port int) bool {
	works := func(target hetzner.Target) bool {
		if target.Selector != "" || s.Balancer.TargetHealth[target][port] == hetzner.Unhealthy {
			return false
		}
		node := s.NodeOf(target)
		return node == nil || !node.NotReady && s.leadsToPod(m, node)
	}
	for target := range s.Balancer.TargetHealth { // it has the servers behind other people's selectors too
		if target.Via != "" && works(target) {
			return true
		}
	}
	return slices.ContainsFunc(s.Balancer.Targets, works)
}

// leadsToPod reports whether a Node can send a Service's traffic to a pod that serves.
func (s *State) leadsToPod(m ownership.Member, node *kube.Node) bool {
	pods := s.Pods[m.Key]
	hasPods := func(other ownership.Member) bool { return len(s.Pods[other.Key]) > 0 }
	switch {
	case s.EndpointsWithoutNode.Has(m.Key):
		return true
	case len(pods) == 0:
		// Something else on the Node may serve it. But that guess must not disturb the rollouts of other Services.
		return !slices.ContainsFunc(s.Members, hasPods)
	case m.IsLocal():
		return pods[node.Name].Serving
	}
	return pods.AnyServing()
}

// IsNeeded reports whether a Service has a port that is down, and a Node could serve it.
// Whatever we have taken away from such a Node comes back.
func (s *State) IsNeeded(node *kube.Node, m ownership.Member) bool {
	return s.Down.Has(m.Key) && s.leadsToPod(m, node)
}

// attemptsWhileDown ends the backoff of a new address that was rolled back, once the old address keeps failing too.
// The backoff is there to protect traffic, and then there is none.
func attemptsWhileDown(s *State) Attempts {
	attempts, rolledBack := s.Memory.Attempts, s.Memory.Attempts.RolledBack(s.Now)
	hasReadyPod := func(key string) bool { return s.Pods[key].AnyReady() }
	if len(rolledBack) == 0 || !slices.ContainsFunc(s.Down.UnsortedList(), hasReadyPod) {
		return attempts
	}
	w := s.Wait(wait.OldAddress).Lasting(wait.UnhealthyGrace, s.Now)
	if !w.Over {
		s.Await(w)
		return attempts
	}
	for key, a := range rolledBack {
		a.RetryAt = s.Now
		rolledBack[key] = a
	}
	return lo.Assign(attempts, rolledBack)
}
