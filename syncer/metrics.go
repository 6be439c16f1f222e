package syncer

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// The label "service" holds namespace/name, as in the log. A label "namespace" would clash with the one
// that Prometheus adds.
var (
	serviceReady  = describe("lbsync_service_ready", "1 if the balancer serves the Service.", "service")
	locationReady = describe("lbsync_location_ready", "1 if the balancer in a location serves the Service.",
		"service", "location")
	serviceProblems = describe("lbsync_service_problems", "Current problems of a Service.", "service", "reason")
	serviceWaits    = describe("lbsync_service_waits", "What the work for a Service waits for.", "service", "reason")
	serviceTargets  = describe("lbsync_service_targets", "Targets of a port by the result of their health check.",
		"service", "port", "health")
	certificateExpiry = describe("lbsync_service_certificate_expiry_timestamp_seconds", "When a certificate in use expires.",
		"service", "certificate")
	projectProblems = describe("lbsync_problems", "Current problems that are not about one Service.", "reason")
	unusedBalancers = describe("lbsync_unused_balancers", "Balancers of this cluster that no Service uses.", "state")
	lastAudit       = describe("lbsync_last_audit_timestamp_seconds", "When the balancers were last listed.")
	requestResults  = describe("lbsync_hetzner_responses_total", "Requests to Hetzner that have ended.",
		"kind", "result")
	requestsSent   = describe("lbsync_hetzner_requests_total", "Requests sent to Hetzner.", "kind")
	leader         = describe("lbsync_leader", "1 while this replica does the work.")
	queueDepth     = describe("lbsync_queue_depth", "Services that wait for a worker.")
	backlog        = describe("lbsync_backlog_changes", "Changes at Hetzner that are planned and not made yet.")
	quotaRemaining = describe("lbsync_quota_remaining", "Requests that could be sent to Hetzner at once.")
	servicesServed = describe("lbsync_services", "Services that are served.", "state")
)

// balancerMetrics is what the last reconcile of a key has for the metrics.
type balancerMetrics struct {
	// id is that of the balancer, or 0. listeners are those that the Service is to have there.
	id        int64
	listeners hetzner.Listeners
	waits     wait.List
	// canGrow means that the balancer gets a larger type when it is full.
	active, paused, canGrow bool
}

func metricsOf(r *StageResult, m ownership.Member) balancerMetrics {
	return balancerMetrics{
		id:        r.Live.Balancer.ID,
		listeners: r.Wanted.Listeners[m.Key],
		waits:     r.Memory.Waits,
		active:    m.IsActive(), paused: r.Spec.Paused, canGrow: desired.CanGrow(r.Spec, r.Live),
	}
}

// collect sends the series that are worked out for each scrape.
func (s *Syncer) collect(metrics chan<- prometheus.Metric) {
	out, requests, isLeader := scrape{}, s.hetzner.Requests(), s.running.Load()
	defer out.send(metrics)
	add(out, leader, oneIf(isLeader))
	add(out, queueDepth, s.queue.Len())
	add(out, backlog, s.states.backlog())
	add(out, quotaRemaining, s.hetzner.Usage().Left)
	s.journal.EachWarning(func(key string, reason problem.Reason) {
		if key == "" {
			add(out, projectProblems, 1, string(reason))
		} else {
			add(out, serviceProblems, 1, key, string(reason))
		}
	})
	for class, count := range requests {
		add(out, requestResults, count, string(class.Kind), class.Result)
		add(out, requestsSent, count, string(class.Kind))
	}
	for _, state := range []string{"ready", "degraded", "not_ready", "paused"} {
		add(out, servicesServed, 0, state)
	}
	if !isLeader { // a standby knows nothing about Services
		return
	}
	services, project := s.statuses(), s.hetzner.Project().Snapshot()
	for _, service := range services {
		collectService(out, service, &project)
	}
	s.collectBalancers(out, services, project.Balancers.Items)
	if listing := project.Balancers; !listing.At.IsZero() {
		add(out, lastAudit, listing.At.Unix())
		add(out, unusedBalancers, len(ownership.Retained(listing.Items, s.config.ClusterID)), "retained")
		add(out, unusedBalancers, s.orphanedBalancers.Load(), "orphaned")
	}
}

// collectService adds up the balancers of a Service.
func collectService(out scrape, service serviceStatus, project *hetzner.Snapshot) {
	key, certificates := service.subject.Key, sets.New[int64]()
	add(out, servicesServed, 1, service.state())
	add(out, serviceReady, oneIf(service.isReady()), key)
	for name, serving := range service.servingIn {
		add(out, locationReady, oneIf(serving), key, name)
	}
	for _, shown := range service.balancers {
		for _, w := range shown.waits.Running() {
			add(out, serviceWaits, 1, key, w.Reason.Name)
		}
		b := lo.FromPtr(project.Balancer(shown.id))
		for _, wanted := range shown.listeners {
			if listener, isLive := b.Listener(wanted.Port); isLive {
				collectHealth(out, key, &b, listener.Port)
				certificates.Insert(listener.HTTP.Certificates...)
			}
		}
	}
	for _, c := range project.Certificates.Items {
		if certificates.Has(c.ID) && !c.NotValidAfter.IsZero() {
			add(out, certificateExpiry, c.NotValidAfter.Unix(), key, c.Name)
		}
	}
}

// collectHealth follows our changes since the last read: a removed target does not count, and an added one is unknown.
func collectHealth(out scrape, serviceKey string, b *hetzner.Balancer, port int) {
	counts := map[hetzner.HealthStatus]int{}
	for _, byPort := range b.TargetHealth {
		counts[byPort[port]]++
	}
	healthy, unhealthy, name := counts[hetzner.Healthy], counts[hetzner.Unhealthy], strconv.Itoa(port)
	add(out, serviceTargets, healthy, serviceKey, name, "healthy")
	add(out, serviceTargets, unhealthy, serviceKey, name, "unhealthy")
	add(out, serviceTargets, max(b.Reach()-healthy-unhealthy, 0), serviceKey, name, "unknown")
}
