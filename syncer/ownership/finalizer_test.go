package ownership

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
)

func TestWhoseFinalizerAServiceWithoutRecordHas(t *testing.T) {
	const key = "shop/web"
	for _, test := range []struct {
		name, class, finalizer, labelledFor string
		want                                bool
	}{
		{"our class", "ours", ownFinalizer, "", true},
		{"another class", "theirs", ownFinalizer, "", false},
		{"another class with the same cluster ID", "theirs", ownFinalizer, key, false},
		{"never had a class", "", standardFinalizer, "", true},
		{"lost its class, and has our balancer", "", ownFinalizer, key, true},
		{"lost its class, and has no balancer of ours", "", ownFinalizer, "", false},
	} {
		s := &situation{services: map[string]*corev1.Service{}}
		service(key, "front", "")(s)
		balancer(1, "front", test.labelledFor)(s)
		web := s.services[key]
		web.Spec.LoadBalancerClass, web.Finalizers = &test.class, []string{test.finalizer}
		c := &config.Config{ClusterID: ourCluster, Classes: []string{"ours"}, ClaimUnclassed: true}
		r := Resolver{Config: c, ServiceIndex: indexOf(s.services, nil), Project: &s.project}
		if got := r.ownsFinalizer(Member{Key: key, Service: web}); got != test.want {
			t.Errorf("%s: got %v", test.name, got)
		}
	}
}
