package status

import (
	"fmt"
	"strings"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/spec"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// unhealthyPorts reports the listeners on which every target failed its check at the last read.
func unhealthyPorts(service *spec.Service, listeners []hetzner.Listener, live *observe.State) (found []problem.Problem) {
	for _, listener := range listeners {
		health := live.Balancer.Health[listener.Port]
		if health.Unhealthy == 0 || health.Healthy+health.Unknown > 0 {
			continue
		}
		remedy := fmt.Sprintf("check that a pod is ready, that no firewall blocks port %d on the Nodes, and that the backend agrees about PROXY, TLS and the check's path", listener.Check.Port)
		if len(live.Pods[service.Key]) == 0 {
			remedy = "the Service has no endpoint on any Node: start its pods, or correct its selector"
		}
		found = append(found, problem.Problem{
			Reason: problem.NoHealthyTarget, Subject: fmt.Sprint(listener.Port), Remedy: remedy,
			Message: fmt.Sprintf("no target passes the health check of port %d; Hetzner says %s", listener.Port, strings.Join(health.Diagnoses, ", ")),
		})
	}
	return found
}
