package observe

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/topology"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// PodStops follows how long a Service's pods keep serving after they are told to stop.
type PodStops struct {
	// Early means that the last pod that left a Node stopped serving too soon, while the Node was still a target.
	Early bool
	// serving holds the Nodes with a serving pod. The time is when their last ready pod began to terminate, or zero.
	serving map[string]time.Time
	// JustGone holds the Nodes whose pods stopped so quickly that the health check
	// may not have noticed yet. The time is when it certainly has.
	JustGone map[string]time.Time
}

// after returns the state that follows a new look at the pods.
func (before PodStops) after(pods topology.Pods, s *State) PodStops {
	next := PodStops{Early: before.Early, serving: map[string]time.Time{}, JustGone: map[string]time.Time{}}
	for name, until := range before.JustGone {
		if s.Now.Before(until) && !pods[name].Present {
			next.JustGone[name] = until
		}
	}
	for name, presence := range pods {
		if presence.Stopping {
			next.serving[name] = cmp.Or(before.serving[name], s.Now)
		} else if presence.Serving {
			next.serving[name] = time.Time{}
		}
	}
	for name, since := range before.serving {
		// A pod that crashes stays present. If no other pod is left, the Service was scaled to zero on purpose.
		node := s.Nodes.Named(name)
		if pods[name].Present || len(next.serving) == 0 || node == nil {
			continue
		}
		if !since.IsZero() && s.Now.Sub(since) >= timing.EarlyStop {
			next.Early = false
		} else if s.IsTarget(node) {
			next.Early, next.JustGone[name] = true, s.Now.Add(timing.SlowCheck)
		}
	}
	return next
}

// findPodStops looks only at Services under policy Local. Under Cluster, a Node forwards to pods elsewhere.
func findPodStops(s *State) map[string]PodStops {
	all := map[string]PodStops{}
	for _, m := range s.Group.Members {
		if m.Role == ownership.Active && IsLocal(m.Service) {
			all[m.Key] = s.History.PodStops[m.Key].after(s.Pods[m.Key], s)
		}
	}
	return all
}

// IsLocal reports whether a Node sends a Service's traffic only to its own pods.
func IsLocal(service *corev1.Service) bool {
	return service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}
