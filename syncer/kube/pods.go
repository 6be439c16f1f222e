package kube

import (
	"cmp"

	"github.com/samber/lo"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

// Pods holds the state of a Service's endpoints by Node name.
type Pods map[string]Presence

// Presence sums up the endpoints on one Node.
type Presence struct {
	// Present is true from a pod's start until it terminates and no longer
	// serves. A pod that keeps crashing stays present.
	Present bool
	Serving bool
	// Stopping means that the only pods that serve are terminating.
	Stopping bool
	// Terminating means that the Node has pods, and all are terminating.
	Terminating bool
}

// Ready reports whether a pod on the Node serves and is not terminating.
func (p Presence) Ready() bool { return p.Serving && !p.Stopping }

// InRollout reports whether one Node has only terminating pods, and another has a ready one.
func (pods Pods) InRollout() bool {
	return pods.AnyReady() && pods.CountTerminating() > 0
}

// CountTerminating returns how many Nodes have only terminating pods.
func (pods Pods) CountTerminating() int {
	return pods.count(func(p Presence) bool { return p.Terminating })
}

// CountReady returns how many Nodes have a ready pod.
func (pods Pods) CountReady() int { return pods.count(Presence.Ready) }

// AnyReady reports whether some Node has a ready pod.
func (pods Pods) AnyReady() bool { return pods.CountReady() > 0 }

// AnyServing is also true for a terminating pod that still serves.
func (pods Pods) AnyServing() bool { return pods.count(func(p Presence) bool { return p.Serving }) > 0 }

func (pods Pods) count(holds func(Presence) bool) int { return lo.CountBy(lo.Values(pods), holds) }

// NewPods skips slices that are nil.
func NewPods(all ...*discoveryv1.EndpointSlice) Pods {
	pods := Pods{}
	for _, slice := range lo.Compact(all) {
		for _, endpoint := range slice.Endpoints {
			if endpoint.NodeName != nil {
				earlier, hasOthers := pods[*endpoint.NodeName]
				pods[*endpoint.NodeName] = earlier.with(endpoint.Conditions, hasOthers)
			}
		}
	}
	return pods
}

func (p Presence) with(c discoveryv1.EndpointConditions, hasOthers bool) Presence {
	// A missing condition counts as true. kube-proxy goes by "serving" for a terminating endpoint, and by "ready" for
	// the others. With publishNotReadyAddresses an endpoint is ready without serving.
	terminating, serving := ptr.Deref(c.Terminating, false), ptr.Deref(c.Serving, true)
	if !terminating {
		serving = *cmp.Or(c.Serving, c.Ready, new(true)) || ptr.Deref(c.Ready, false)
	}
	ready := p.Ready() || serving && !terminating
	return Presence{
		Present: p.Present || serving || !terminating, Serving: p.Serving || serving,
		Stopping: (p.Serving || serving) && !ready, Terminating: terminating && (p.Terminating || !hasOthers),
	}
}

// OnlyEndpointsWithoutNode reports whether there are endpoints, and none of them has a Node.
func OnlyEndpointsWithoutNode(all []*discoveryv1.EndpointSlice) (found bool) {
	for _, slice := range all {
		for _, endpoint := range slice.Endpoints {
			if endpoint.NodeName != nil {
				return false
			}
			found = true
		}
	}
	return found
}
