// This file serves /healthz, /readyz and /metrics.

package syncer

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// Monitor has the metrics that count events, and the state that /readyz shows.
type Monitor struct {
	// Synced is set once the caches are complete. A standby is ready then, too.
	Synced       atomic.Bool
	MissedEvents prometheus.Counter
	// trafficGaps counts the changes that interrupt traffic. They are too short for a scrape to see them as a problem.
	trafficGaps, errors    prometheus.Counter
	duration, queueLatency prometheus.Histogram
	registry               *prometheus.Registry
}

func newMonitor(collect prometheus.CollectorFunc) *Monitor {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collect, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	counter := func(name, help string) prometheus.Counter {
		return promauto.With(registry).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	histogram := func(name, help string) prometheus.Histogram {
		buckets := prometheus.ExponentialBuckets(0.001, 4, 9) // from 1 ms to about a minute
		return promauto.With(registry).NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	return &Monitor{
		registry:     registry,
		MissedEvents: counter("lbsync_missed_events_total", "Events that a relist found and no watch delivered."),
		trafficGaps:  counter("lbsync_traffic_gaps_total", "Changes that were announced as TrafficGap."),
		errors:       counter("lbsync_reconcile_errors_total", "Reconciles that failed and will be repeated."),
		duration:     histogram("lbsync_reconcile_duration_seconds", "How long a reconcile took."),
		queueLatency: histogram("lbsync_queue_latency_seconds", "How long a Service waited for a worker."),
	}
}

// Serve listens on an address until stop is called. It returns the address in use.
func (s *Syncer) Serve(address string) (bound string, stop func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", nil, fmt.Errorf("LBSYNC_HTTP_ADDRESS: %w; use a free port, or an empty value for none", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(s.Monitor.registry, promhttp.HandlerOpts{}))
	routes.Handle("GET /healthz", probe(s.healthy))
	routes.Handle("GET /readyz", probe(func() error {
		if !s.Monitor.Synced.Load() {
			return errors.New("the caches are not complete yet")
		}
		return nil
	}))
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() { _ = server.Serve(listener) }() // it ends with stop, or fails the probes
	return listener.Addr().String(), func() { _ = server.Close() }, nil
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

// healthy fails if a reconcile runs far beyond its timeout. Only a restart helps then.
func (s *Syncer) healthy() (err error) {
	s.states.forEach(func(key string, state *serviceState) {
		if !state.runningSince.IsZero() && time.Since(state.runningSince) > 2*wait.ReconcileTimeout {
			err = errors.New("the reconcile of " + key + " is stuck")
		}
	})
	return err
}
