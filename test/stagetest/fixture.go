// Package stagetest is for table tests of the stages. Each case edits one Fixture, and looks at one part of the result.
package stagetest

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// Now is the time of the first reconcile.
var Now = time.Unix(1e9, 0).UTC()

// Key is the key of the first Service.
const Key = "shop/web"

// Result is what the stages return.
type Result = syncer.StageResult

// Fixture begins as one Service whose balancer needs no change: it listens on port 80, and its target is the only Node.
type Fixture struct {
	Service *corev1.Service
	// Record and Balancer are nil if there is none.
	Record   *record.Record
	Balancer *hetzner.Balancer
	Project  hetzner.Snapshot
	Nodes    []*kube.Node
	Env      []string
	// In has the inputs that do not come from the other fields.
	In syncer.StageInput

	t      testing.TB
	others []*Fixture
}

// Edit changes a Fixture.
type Edit = func(*Fixture)

// New returns a Fixture with some edits applied.
func New(t testing.TB, edits ...Edit) *Fixture {
	f := &Fixture{t: t, Env: []string{"LBSYNC_CLUSTER_ID=ours"}}
	f.Service, f.Record = newService(Key, "u", Now)
	f.Balancer = &hetzner.Balancer{
		ID: 1, Name: "web", Type: hetzner.Types[0], Location: "fsn1", Zone: "eu-central", Algorithm: "round_robin",
		Public: true, IPv4: hetzner.Address{IP: "192.0.2.1"}, Created: Now, ReadAt: Now,
		Labels: ownership.Labels("ours", Key), Targets: Servers(7),
	}
	f.Balancer.Labels[ownership.LabelOrigin], f.Balancer.Labels[ownership.LabelHCCM] = string(record.Created), "u"
	f.In.Now, f.In.Pods = Now, map[string]kube.Pods{Key: {}}
	All(LivePort(80), Node(7), All(edits...))(f)
	return f
}

func newService(key string, uid types.UID, since time.Time) (*corev1.Service, *record.Record) {
	service := &corev1.Service{Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}}
	service.Namespace, service.Name, _ = strings.Cut(key, "/")
	service.UID, service.Annotations = uid, map[string]string{}
	return service, &record.Record{
		Version: record.Version, Cluster: "ours", UID: uid, Since: since,
		Balancer: record.Balancer{ID: 1, Origin: record.Created},
	}
}

// Input returns what the stages read.
func (f *Fixture) Input() syncer.StageInput {
	c, err := config.Load(append([]string{"LBSYNC_CLAIM_UNCLASSED=true"}, f.Env...), false)
	if err != nil {
		f.t.Fatal(err)
	}
	index := ownership.NewServiceIndex()
	for _, member := range append([]*Fixture{f}, f.others...) {
		index.Set(ownership.Key(member.Service), member.Service, lo.FromPtr(member.Record))
	}
	in, project := f.In, f.Project
	if f.Balancer != nil {
		project.Balancers.Items = append([]*hetzner.Balancer{f.Balancer}, project.Balancers.Items...)
	}
	in.Resolver = ownership.Resolver{Config: &c, Project: &project, ServiceIndex: index}
	in.Group, in.Nodes = in.Resolve(Key), kube.NewNodes(slices.Clone(f.Nodes))
	return in
}

// Run runs the stages on an edited Fixture.
func Run(t testing.TB, edits ...Edit) *Result { return syncer.RunStages(New(t, edits...).Input()) }
