package teardown

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// keepRequest is a Service whose annotations forbid the deletion of its balancer.
// The balancer's labels do not show a pause, an invalid value, or an edit that the daemon has not seen.
type keepRequest struct {
	service *corev1.Service
	records []record.Record
	reason  string
}

// covers is false for a guest. As in the daemon, only the owner's namespace decides about the deletion.
func (r keepRequest) covers(b *hetzner.Balancer) bool {
	if owner := cmp.Or(b.Labels[ownership.LabelOwner], b.Labels[ownership.LabelNamespace]); owner != "" && owner != r.service.Namespace {
		return false
	}
	return b.Labels[ownership.LabelHCCM] == string(r.service.UID) ||
		slices.ContainsFunc(r.records, func(known record.Record) bool { return known.Balancer.ID == b.ID })
}

// keepRequests ties Services to balancers by UID, so a namesake in another cluster has no say.
func (v clusterView) keepRequests() (requests []keepRequest) {
	for _, service := range v.services {
		key, request := ownership.Key(&service), keepRequest{service: &service}
		for _, i := range v.installations {
			if known, found := i.records[key]; found && known.UID == service.UID {
				request.records = append(request.records, known)
			}
		}
		if keeping := keepingAnnotation(service.Annotations, request.isOfTenant()); keeping != "" {
			request.reason = fmt.Sprintf("Service %s has %s=%s", key, keeping.Name(), config.Quote(keeping.In(service.Annotations)))
			requests = append(requests, request)
		}
	}
	return requests
}

// isOfTenant is false when in doubt. The daemon writes no record during a pause, so the
// record of a Service that is really paused may be from before its namespace was trusted.
func (r keepRequest) isOfTenant() bool {
	showsPause := func(c metav1.Condition) bool { return strings.Contains(c.Reason+" "+c.Message, string(problem.Paused)) }
	return len(r.records) > 0 && !slices.ContainsFunc(r.service.Status.Conditions, showsPause) &&
		!slices.ContainsFunc(r.records, func(known record.Record) bool { return known.Tenant == nil })
}

// keepingAnnotation returns the annotation that forbids a deletion, or "". As in the daemon,
// an invalid value forbids it too, and a tenant can neither protect nor pause.
func keepingAnnotation(annotations map[string]string, ofTenant bool) config.Key {
	for _, key := range []config.Key{annotation.OnDelete, annotation.Protect, annotation.Paused} {
		s, mistakes := key.Read(annotations)
		refused := ofTenant && (key == annotation.Paused || s.Protect.Value)
		if !refused && (len(mistakes) > 0 || s.OnDelete.Value == config.Retain || s.Protect.Value || s.Paused.Value) {
			return key
		}
	}
	return ""
}
