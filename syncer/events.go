package syncer

import (
	"cmp"
	"maps"
	"slices"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// enqueue queues a key, ahead of others if its balancer has no target. cause,
// unless empty, is named as the trigger of the changes that follow.
func (s *Syncer) enqueue(key string, priority queue.Priority, cause string) {
	if !s.running.Load() {
		return // Run queues every key
	}
	if cause != "" {
		s.memory.caused(key, cause)
	}
	if priority == queue.Change {
		if b := s.hetzner.Known(s.records.All()[key].Balancer.ID); b == nil || len(b.Targets) == 0 {
			priority = queue.Urgent
		}
	}
	s.queue.Add(key, priority)
}

func (s *Syncer) enqueueAll(priority queue.Priority, cause string) {
	for _, key := range slices.Sorted(maps.Keys(s.allKeys())) {
		s.enqueue(key, priority, cause)
	}
}

func (s *Syncer) allKeys() map[string]bool {
	keys := map[string]bool{}
	for key := range s.records.All() {
		keys[key] = true
	}
	for _, service := range s.cluster.Services() {
		if ownership.Serves(s.config, service) || ownership.HasFinalizer(service) {
			keys[ownership.Key(service)] = true
		}
	}
	return keys
}

// ServiceChanged queues the Service if it is, or was, of concern.
func (s *Syncer) ServiceChanged(before, after *corev1.Service) {
	service := cmp.Or(after, before)
	if service == nil {
		return
	}
	key := ownership.Key(service)
	if _, recorded := s.records.All()[key]; !recorded && !Relevant(service) && (before == nil || !Relevant(before)) {
		return
	}
	s.roster.events.Add(1)
	if before != nil && after != nil && asksTheSame(before, after) {
		// A status or a finalizer, most likely our own write, is no reason to cut a backoff short.
		s.enqueue(key, queue.Periodic, "")
		return
	}
	if s.running.Load() {
		s.memory.edited(key)
	}
	s.enqueue(key, queue.Change, "service")
}

// asksTheSame reports whether two versions of a Service want the same from us.
func asksTheSame(a, b *corev1.Service) bool {
	statedA, _ := config.ReadAnnotations(a.Annotations)
	statedB, _ := config.ReadAnnotations(b.Annotations)
	const ranges = corev1.AnnotationLoadBalancerSourceRangesKey
	return a.UID == b.UID && (a.DeletionTimestamp == nil) == (b.DeletionTimestamp == nil) &&
		slices.Equal(statedA, statedB) && a.Annotations[ranges] == b.Annotations[ranges] && equality.Semantic.DeepEqual(a.Spec, b.Spec)
}

// NodeChanged queues the Services whose result the change can alter.
func (s *Syncer) NodeChanged(before, after *corev1.Node) {
	was, is := projectIfAny(before), projectIfAny(after)
	sameTraits := was != nil && is != nil && was.Traits == is.Traits
	if was == nil && is == nil || sameTraits && maps.Equal(was.Labels, is.Labels) {
		return
	}
	if replaced := s.nodes.changed(was, is); replaced != "" && s.running.Load() {
		s.journal.Log(report.Subject{}).Info("node replaced", zap.String("node", is.Name), zap.String("old", string(replaced)), zap.String("new", string(is.UID)))
	}
	if !s.running.Load() {
		return
	}
	// A Node that goes may be one of the last targets of a Service that selects nothing.
	gone := was != nil && (is == nil || is.UID != was.UID)
	for _, service := range s.cluster.Services() {
		if !ownership.Serves(s.config, service) {
			continue
		}
		settings, _ := config.Key("node-selector").Read(service.Annotations)
		selects := func(node *desired.Node) bool {
			return node != nil && (settings.NodeSelector.Value == nil || settings.NodeSelector.Value.Matches(node.Labels))
		}
		if gone || selects(was) != selects(is) || selects(is) && !sameTraits {
			s.enqueue(ownership.Key(service), queue.Change, "node "+cmp.Or(is, was).Name)
		}
	}
}

func projectIfAny(node *corev1.Node) *desired.Node {
	if node == nil {
		return nil
	}
	return desired.ProjectNode(node)
}

// EndpointSliceChanged queues a served Service whose pods have changed Nodes or state.
func (s *Syncer) EndpointSliceChanged(before, after *discoveryv1.EndpointSlice) {
	if !s.running.Load() || before == nil && after == nil {
		return
	}
	moved := before != nil && after != nil && !maps.Equal(before.Labels, after.Labels)
	for _, key := range slices.Compact([]string{serviceOf(cmp.Or(before, after)), serviceOf(cmp.Or(after, before))}) {
		if service := s.cluster.Service(key); service != nil && ownership.Serves(s.config, service) &&
			(moved || !maps.Equal(podsIn(before), podsIn(after))) {
			s.enqueue(key, queue.Change, "endpoints")
		}
	}
}

func serviceOf(slice *discoveryv1.EndpointSlice) (key string) {
	return slice.Namespace + "/" + slice.Labels[discoveryv1.LabelServiceName]
}

func podsIn(slice *discoveryv1.EndpointSlice) desired.Pods {
	if slice == nil {
		return nil
	}
	return desired.ProjectPods(slice)
}
