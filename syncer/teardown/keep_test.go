package teardown

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

func TestOnlyTheOwnersAnnotationsKeepABalancer(t *testing.T) {
	for name, c := range map[string]struct {
		annotation, label string
		keeps             bool
	}{
		"owner pauses":           {annotation: "paused=true", label: "namespace=shop", keeps: true},
		"guest pauses":           {annotation: "paused=true", label: "namespace=other"},
		"guest protects":         {annotation: "protect=true", label: "namespace=other"},
		"last guest retains":     {annotation: "on-delete=retain", label: "owner-namespace=other"},
		"owner mistypes a pause": {annotation: "paused=ture", keeps: true},
		"owner retains":          {annotation: "on-delete=retain", keeps: true},
	} {
		known := record.Record{UID: "u", Balancer: record.Balancer{ID: 1}}
		service := corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "u", Annotations: labels(c.annotation)}}
		v := clusterView{services: []corev1.Service{service}, installations: []installation{{records: map[string]record.Record{"shop/web": known}}}}
		b := &hetzner.Balancer{ID: 1, Labels: created("namespace=shop")}
		if c.label != "" {
			b.Labels = created("namespace=shop", c.label)
		}
		if reason := v.keepReasons([]*hetzner.Balancer{b})[b.ID]; (reason != "") != c.keeps {
			t.Errorf("%s: got %q", name, reason)
		}
	}
}

func TestLeaseWithoutRecordsCountsOnlyIfNobodyHasThem(t *testing.T) {
	for name, c := range map[string]struct {
		recorded string
		want     bool
	}{
		"the real daemon is stopped": {recorded: "prod"},
		"records of another cluster": {recorded: "test", want: true},
	} {
		v := clusterView{uid: "prod", installations: []installation{
			{namespace: "lb", records: map[string]record.Record{"shop/web": {Cluster: c.recorded}}},
			{namespace: "shop", lease: kube.Lease{Holder: "pod", Running: true}},
		}}
		if _, got := v.runningDaemon("prod", ""); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
