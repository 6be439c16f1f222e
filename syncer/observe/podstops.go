package observe

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// nextPodStops returns the state that follows a new look at the pods.
func nextPodStops(before PodStops, pods kube.Pods, checksWarn bool, s *State) PodStops {
	next := PodStops{Early: before.Early, Serving: map[string]time.Time{}, JustGone: map[string]time.Time{}}
	for name, until := range before.JustGone {
		// A Node that is out can come back at once, because it then has to pass its checks anew.
		if s.Now.Before(until) && !pods[name].Present && s.IsNamedTarget(name) {
			next.JustGone[name] = until
		}
	}
	for name, presence := range pods {
		if presence.Stopping {
			next.Serving[name] = cmp.Or(before.Serving[name], s.Now)
		} else if presence.Serving {
			next.Serving[name] = time.Time{}
		}
	}
	for name, since := range before.Serving {
		// A pod that crashes stays present. If no other pod is left, the Service was scaled to zero on purpose.
		node := s.Nodes.Named(name)
		if pods[name].Present || len(next.Serving) == 0 || node == nil {
			continue
		}
		switch warning := s.Now.Sub(cmp.Or(since, s.Now)); {
		case warning >= wait.SlowCheck:
			next.Early = false
		case !s.IsTarget(node):
		case checksWarn && warning >= wait.SlowCheck/3: // the check fails about as soon as a removal would end
			next.Early = true
		default:
			next.Early, next.JustGone[name] = true, s.Now.Add(wait.SlowCheck)
		}
	}
	return next
}

// nextReplacement follows a Service from the moment at which only terminating pods serve it.
func nextReplacement(before PodStops, pods kube.Pods, now time.Time) Replacement {
	r := before.Replacement
	underWay := !r.Terminating.IsZero() && r.Ready.IsZero()
	isScaledToZero := len(pods) == 0 && !r.Stopped.IsZero() && now.Sub(r.Stopped) > wait.ProgressDeadline
	switch {
	case pods.CountReady() > 1:
		return Replacement{}
	case !underWay && pods.AnyServing() && !pods.AnyReady():
		return Replacement{Terminating: now}
	case r.Terminating.IsZero(), isScaledToZero:
		return Replacement{}
	}
	stopping := false
	for name, presence := range pods {
		if _, served := before.Serving[name]; served && underWay && presence.Ready() {
			return Replacement{} // the Node has served all the time
		}
		stopping = stopping || presence.Stopping
	}
	if !stopping {
		r.Stopped = cmp.Or(r.Stopped, now)
	}
	if pods.AnyReady() {
		r.Ready = cmp.Or(r.Ready, now)
	}
	return r
}

func findPodStops(s *State) map[string]PodStops {
	all := map[string]PodStops{}
	for _, m := range s.Members {
		if !m.IsActive() {
			continue
		}
		before, next := s.Memory.PodStops[m.Key], PodStops{}
		if m.IsLocal() { // under Cluster, a Node forwards to pods elsewhere
			next = nextPodStops(before, s.Pods[m.Key], s.ChecksWarn(m), s)
		}
		next.Replacement = nextReplacement(before, s.Pods[m.Key], s.Now)
		all[m.Key] = next
	}
	return all
}

// ChecksWarn reports whether the checks of all of a Service's listeners fail within seconds when its pods on a Node begin to terminate.
func (s *State) ChecksWarn(m ownership.Member) bool {
	return !slices.ContainsFunc(m.Service.Spec.Ports, func(port corev1.ServicePort) bool {
		l := s.OwnListener(m, port.Port)
		asksKubeProxy := l.Check.Protocol != "tcp" && l.Check.Port == int(m.Service.Spec.HealthCheckNodePort)
		return l.Port != 0 && (!asksKubeProxy || IsSlow(l))
	})
}

// IsSlow reports whether a listener's check needs too long to follow a rolling update.
func IsSlow(l hetzner.Listener) bool {
	return l.Check.Delay() > wait.SlowCheck
}
