package hetzner

import (
	"fmt"
	"maps"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"k8s.io/utils/ptr"
)

// HealthStatus is the result of Hetzner's health check for one target and one
// listen port. The zero value means that it is unknown.
type HealthStatus string

// The known results.
const (
	Healthy   HealthStatus = "healthy"
	Unhealthy HealthStatus = "unhealthy"
)

// PortHealth is what Hetzner's checks say about one listen port.
type PortHealth struct {
	Healthy, Unhealthy, Unknown int
	// Diagnoses are Hetzner's distinct reasons for the unhealthy ones.
	Diagnoses []string
}

// addHealth adds one target's results to a balancer that is not shared yet.
func (b *Balancer) addHealth(target Target, results []hcloud.LoadBalancerTargetHealthStatus) {
	byPort := map[int]HealthStatus{}
	for _, result := range results {
		counts, status := b.Health[result.ListenPort], HealthStatus(result.Status)
		switch status {
		case Healthy:
			byPort[result.ListenPort] = status
			counts.Healthy++
		case Unhealthy:
			byPort[result.ListenPort], counts.Diagnoses = status, SortedSet(append(counts.Diagnoses, diagnosisOf(result)))
			counts.Unhealthy++
		default:
			counts.Unknown++
		}
		b.Health[result.ListenPort] = counts
	}
	if len(byPort) > 0 {
		b.TargetHealth[target] = byPort
	}
}

func diagnosisOf(result hcloud.LoadBalancerTargetHealthStatus) string {
	diagnosis := string(ptr.Deref(result.Detail, "unspecified"))
	if result.HTTPStatusCode != nil {
		diagnosis += fmt.Sprintf(" %d", *result.HTTPStatusCode)
	}
	return diagnosis
}

// withoutTargetHealth forgets the health of some targets. The maps are shared, so it copies them.
func (b Balancer) withoutTargetHealth(outdated func(Target) bool) Balancer {
	for target := range b.TargetHealth {
		if outdated(target) {
			b.TargetHealth = maps.Clone(b.TargetHealth)
			maps.DeleteFunc(b.TargetHealth, func(t Target, _ map[int]HealthStatus) bool { return outdated(t) })
			break
		}
	}
	return b
}

// withoutPortHealth forgets the health of one listen port. The maps are shared, so it copies them.
func (b Balancer) withoutPortHealth(port int) Balancer {
	b.Health, b.TargetHealth = maps.Clone(b.Health), maps.Clone(b.TargetHealth)
	delete(b.Health, port)
	for target, byPort := range b.TargetHealth {
		byPort = maps.Clone(byPort)
		delete(byPort, port)
		b.TargetHealth[target] = byPort
		if len(byPort) == 0 {
			delete(b.TargetHealth, target)
		}
	}
	return b
}
