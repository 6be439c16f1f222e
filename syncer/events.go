package syncer

import (
	"cmp"
	"maps"
	"strings"
	"time"

	"github.com/samber/lo"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// The informers call the three handlers in this file. A handler only queues
// keys. A worker then takes each key and calls reconcile, which reads the state anew.

// ServiceChanged queues a Service that is, or was, relevant.
func (s *Syncer) ServiceChanged(before, after *corev1.Service) {
	service := cmp.Or(after, before)
	key := ownership.Key(service)
	_, recorded := s.Caches.Records.All()[key]
	if !recorded && !Relevant(service) && (before == nil || !Relevant(before)) {
		return
	}
	s.Caches.ServiceChanged(key)
	switch {
	case !s.running.Load(): // Run queues every key
	case before != nil && after != nil && !NeedsUpdate(before, after):
		// A new status or finalizer is most likely our own write. It must not end a backoff.
		for _, key := range s.Caches.KeysOf(key) {
			s.enqueue(key, queue.Periodic)
		}
	default:
		for _, key := range s.Caches.KeysOf(key) {
			s.states.with(key, func(state *serviceState) { state.events.noteEdit(s.timings.EditInterval) })
			s.enqueueFor(key, triggerService)
		}
	}
}

// NodeChanged queues the Services whose targets the change can affect.
func (s *Syncer) NodeChanged(oldNode, newNode *corev1.Node) {
	before, after := kube.NewNode(oldNode), kube.NewNode(newNode)
	sameTraits := before != nil && after != nil && before.NodeTraits == after.NodeTraits
	if sameTraits && maps.Equal(before.Labels, after.Labels) {
		return
	}
	replaced := s.Caches.NodeChanged(before, after)
	if !s.running.Load() {
		return
	}
	if replaced != "" {
		s.journal.Log(report.Subject{}).Info("node replaced", zap.String("node", after.Name), zap.String("old", string(replaced)), zap.String("new", string(after.UID)))
	}
	// A Service whose selector matches no Node keeps its old targets, so a deleted Node can affect any Service.
	deleted := before != nil && (after == nil || after.UID != before.UID)
	for _, service := range s.Caches.Served() {
		settings, _ := config.NodeSelectorKey.Read(service.Annotations)
		selector := settings.NodeSelector.Value
		selects := func(node *kube.Node) bool { return node != nil && (selector == nil || selector.Matches(node.Labels)) }
		if deleted || selects(before) != selects(after) || selects(after) && !sameTraits {
			s.enqueueService(ownership.Key(service), triggerNode+cmp.Or(after, before).Name)
		}
	}
}

// EndpointSliceChanged queues a served Service whose pods have changed their Nodes or their state.
func (s *Syncer) EndpointSliceChanged(before, after *discoveryv1.EndpointSlice) {
	keys := lo.UniqMap(lo.Compact([]*discoveryv1.EndpointSlice{before, after}), func(slice *discoveryv1.EndpointSlice, _ int) string {
		return slice.Namespace + "/" + slice.Labels[discoveryv1.LabelServiceName]
	})
	if !s.running.Load() || len(keys) == 1 && maps.Equal(kube.NewPods(before), kube.NewPods(after)) {
		return
	}
	for _, key := range keys {
		if service := s.Caches.Cluster.Service(key); service != nil && ownership.Serves(s.config, service) {
			s.enqueueService(key, triggerEndpoints)
		}
	}
}

// The values of the log key "trigger". No decision depends on them.
const (
	triggerStart     = "start"
	triggerService   = "service"
	triggerEndpoints = "endpoints"
	triggerSecret    = "secret"
	triggerAudit     = "audit"
	triggerDrift     = "drift"
	// triggerNode is followed by the Node's name.
	triggerNode = "node "
)

// triggerOf says why a step is made: for the latest event of its Services. node is the step's Node, if it has one.
func (s *Syncer) triggerOf(r result, node string) string {
	if r.Memory.Reached {
		return triggerDrift
	}
	latest := lastEvents{trigger: triggerAudit}
	for _, m := range r.Members {
		s.states.with(m.BalancerKey(), func(state *serviceState) {
			if state.events.trigger != "" && state.events.triggeredAt.After(latest.triggeredAt) {
				latest = state.events
			}
		})
	}
	if node != "" && strings.HasPrefix(latest.trigger, triggerNode) {
		return triggerNode + node // Nodes often come in a burst
	}
	return latest.trigger
}

// editBurst is how many edits in a row end the backoffs of a Service. It is more than a person makes in a few minutes.
const editBurst = 20

// lastEvents is what is kept of the events of one key.
type lastEvents struct {
	// editedAt is when the Service was last edited. That ends backoffs and has listings read again, which
	// costs requests. So it follows a Service that keeps changing only as fast as the limiter allows.
	editedAt time.Time
	limiter  *rate.Limiter

	trigger     string
	triggeredAt time.Time
}

func (e *lastEvents) noteEdit(interval time.Duration) {
	e.limiter = cmp.Or(e.limiter, rate.NewLimiter(rate.Every(interval), editBurst))
	if e.limiter.Allow() {
		e.editedAt = time.Now()
	}
}
