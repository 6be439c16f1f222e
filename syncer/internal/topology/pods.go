package topology

import (
	"cmp"

	discoveryv1 "k8s.io/api/discovery/v1"
)

// Pods holds the state of a Service's endpoints by Node name.
type Pods map[string]Presence

// Presence sums up the endpoints on one Node.
type Presence struct {
	// Present is true from a pod's start until it terminates and no longer
	// serves. A pod that keeps crashing stays present.
	Present bool
	Serving bool
}

// NewPods skips slices that are nil.
func NewPods(all ...*discoveryv1.EndpointSlice) Pods {
	pods := Pods{}
	for _, slice := range all {
		if slice == nil {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			c := endpoint.Conditions
			serving := *cmp.Or(c.Serving, c.Ready, new(true))
			if endpoint.NodeName != nil && (serving || c.Terminating == nil || !*c.Terminating) {
				pods[*endpoint.NodeName] = Presence{Present: true, Serving: serving || pods[*endpoint.NodeName].Serving}
			}
		}
	}
	return pods
}
