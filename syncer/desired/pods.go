package desired

import (
	"cmp"

	discoveryv1 "k8s.io/api/discovery/v1"
)

// Pods says, by Node name, what a Service's endpoints there are doing.
type Pods map[string]Presence

// Presence sums up the endpoints on one Node.
type Presence struct {
	// Present is true from a pod's start until it has stopped serving for good,
	// so that a pod which keeps crashing changes nothing.
	Present bool
	Serving bool
}

// ProjectPods reduces EndpointSlices to what Build reads.
func ProjectPods(all ...*discoveryv1.EndpointSlice) Pods {
	pods := Pods{}
	for _, slice := range all {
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
