package topology

import discoveryv1 "k8s.io/api/discovery/v1"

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
