package syncer

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/metrics"
)

// CollectMetrics sends the series that Stats does not cover. A standby has none about Services.
func (s *Syncer) CollectMetrics(out chan<- prometheus.Metric) {
	s.reconciles.Collect(out)
	state := metrics.State{Problems: s.journal.CountByReason(), Requests: s.hetzner.Requests()}
	if s.running.Load() {
		state.ClusterID, state.Project, state.OrphanedBalancers = s.config.ClusterID, s.hetzner.Project().Snapshot(), int(s.orphanedBalancers.Load())
		s.states.forEach(func(key string, known *serviceState) {
			if known.currentReadiness() != notServed {
				service := known.shown
				service.Key = key
				state.Services = append(state.Services, service)
			}
		})
	}
	state.Collect(out)
}

// metricsOf returns what is shown of the group's member i.
func metricsOf(r *result, i int) metrics.Service {
	service := metrics.Service{Serving: r.statuses[i].Serving, Balancer: r.live.Balancer.ID}
	for _, listener := range r.wanted.Listeners[r.group.Members[i].Key] {
		service.Ports = append(service.Ports, listener.Port)
	}
	return service
}
