package syncer

import (
	"bytes"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
	cloud "github.com/hcloud-lb-sync/hcloud-lb-sync/test/hetznertest"
)

// changingCluster has one Service, and calls a function whenever a reconcile looks at its pods.
type changingCluster struct {
	service *corev1.Service
	onRound func()
}

func (c changingCluster) Service(string) *corev1.Service { return c.service }
func (c changingCluster) Services() []*corev1.Service    { return []*corev1.Service{c.service} }
func (c changingCluster) Nodes() []*corev1.Node          { return nil }
func (c changingCluster) EndpointSlices(string) []*discoveryv1.EndpointSlice {
	c.onRound()
	return nil
}

func TestRunningOutOfRoundsIsALoggedFailure(t *testing.T) {
	server := httptest.NewServer(cloud.New(cloud.Options{}))
	defer server.Close()
	c, err := config.Load([]string{"LBSYNC_CLAIM_UNCLASSED=true", "HCLOUD_TOKEN=" + cloud.Token, "HCLOUD_ENDPOINT=" + server.URL + "/v1"}, true)
	if err != nil {
		t.Fatal(err)
	}
	connection, err := hetzner.Connect(hetzner.Options{Token: c.Token, Endpoint: c.Endpoint, RequestsPerHour: 3600, Permit: func() error { return nil }})
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	rounds := 0
	cluster := changingCluster{
		service: &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Annotations: map[string]string{"hcloud-lb-sync/network": "net"}}, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}},
		onRound: func() {
			rounds++
			if err := connection.Project().Fetch(t.Context(), hetzner.Needs{Networks: time.Now()}); err != nil {
				t.Error(err)
			}
		},
	}
	var log bytes.Buffer
	s := New(&c, cluster, &kube.Clients{Core: corev1client.New(nil)}, connection, report.NewJournal(report.NewLogger(&log, "debug", "json")))
	s.running.Store(true)
	s.queue.Add("shop/web", queue.Change)
	s.processNextItem(t.Context())

	failing := false
	s.states.with("shop/web", func(state *serviceState) { failing = state.failure.Err != nil })
	if rounds != 12+1 /* the last one reads nothing */ || !failing || !strings.Contains(log.String(), "changed at every read") {
		t.Errorf("%d rounds, counted as a failure: %v, log: %s", rounds, failing, &log)
	}
}
