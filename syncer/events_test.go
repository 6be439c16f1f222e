package syncer

import (
	"io"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// services is a Cluster of which only the Services are read.
type services struct {
	Cluster
	all []*corev1.Service
}

func (s services) Services() []*corev1.Service { return s.all }

func (s services) Service(string) *corev1.Service { return nil }

func TestNodeEventsQueueOnlyTheServicesTheyConcern(t *testing.T) {
	c, err := config.Load([]string{"LBSYNC_CLAIM_UNCLASSED=true", "HCLOUD_TOKEN=t", "HCLOUD_ENDPOINT=http://127.0.0.1:1"}, true)
	if err != nil {
		t.Fatal(err)
	}
	connection, err := hetzner.Connect(hetzner.Options{Token: c.Token, Endpoint: c.Endpoint, RequestsPerHour: 1})
	if err != nil {
		t.Fatal(err)
	}
	var cluster services
	for name, selector := range map[string]string{"all": "", "a": "pool=a", "b": "pool=b"} {
		cluster.all = append(cluster.all, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{config.Key("node-selector").Name(): selector}},
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer},
		})
	}
	s := New(&c, cluster, &kube.Clients{Core: corev1client.New(nil)}, connection, report.NewJournal(report.NewLogger(io.Discard, "info", "json")))
	s.running.Store(true)

	for name, c := range map[string]struct {
		edit func(*corev1.Node)
		want []string
	}{
		"cordon":          {func(n *corev1.Node) { n.Spec.Unschedulable = true }, []string{"/a", "/all"}},
		"unrelated label": {func(n *corev1.Node) { n.Labels["x"] = "y" }, nil},
		"other pool":      {func(n *corev1.Node) { n.Labels["pool"] = "b" }, []string{"/a", "/b"}},
		"providerID":      {func(n *corev1.Node) { n.Spec.ProviderID = "hcloud://1" }, []string{"/a", "/all"}},
		"exclusion":       {func(n *corev1.Node) { n.Labels[corev1.LabelNodeExcludeBalancers] = "" }, []string{"/a", "/all"}},
		"replacement":     {func(n *corev1.Node) { n.UID = "new" }, []string{"/a", "/all", "/b"}},
	} {
		before := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", Labels: map[string]string{"pool": "a"}}}
		after := before.DeepCopy()
		c.edit(after)
		s.NodeChanged(before, after)
		var queued []string
		for s.queue.Len() > 0 {
			work, _ := s.queue.Get(t.Context())
			s.queue.Done(work.Key)
			queued = append(queued, work.Key)
		}
		if slices.Sort(queued); !slices.Equal(queued, c.want) {
			t.Errorf("%s queued %v, want %v", name, queued, c.want)
		}
	}
}
