package teardown

import (
	"errors"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	coordinationfake "k8s.io/client-go/kubernetes/typed/coordination/v1/fake"
	corefake "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/simclock"
)

// clusterWithDaemon has the daemon of cluster "prod" in the namespace "lb". The
// kubeconfig's namespace is another. forbidden names a verb and a resource.
func clusterWithDaemon(t *testing.T, killed bool, forbidden [2]string) *kube.Clients {
	meta := metav1.ObjectMeta{Namespace: "lb", Name: kube.Name}
	tracker := clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())
	err := errors.Join(
		tracker.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: "uid"}}),
		tracker.Add(&corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"shop.web": `{"version":1,"cluster":"prod"}`}}),
		tracker.Add(&coordinationv1.Lease{ObjectMeta: meta, Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new("pod"), RenewTime: new(metav1.NowMicro()),
		}}),
	)
	if err != nil {
		t.Fatal(err)
	}
	api := &clienttesting.Fake{}
	api.AddReactor(forbidden[0], forbidden[1], func(action clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", errors.New("by RBAC"))
	})
	api.AddReactor("get", "leases", func(action clienttesting.Action) (bool, runtime.Object, error) {
		renewed := coordinationv1.LeaseSpec{HolderIdentity: new("pod"), RenewTime: new(metav1.NowMicro())}
		isRenewed := !killed && action.GetNamespace() == meta.Namespace
		return isRenewed, &coordinationv1.Lease{ObjectMeta: meta, Spec: renewed}, nil
	})
	api.AddReactor("*", "*", clienttesting.ObjectReaction(tracker))
	return &kube.Clients{Core: &corefake.FakeCoreV1{Fake: api}, Leases: &coordinationfake.FakeCoordinationV1{Fake: api}, Namespace: "default"}
}

func TestDaemonIsFoundWithWhateverMayBeRead(t *testing.T) {
	for name, c := range map[string]struct {
		killed    bool
		forbidden [2]string
		namespace string
		found     bool
	}{
		"all rights":                       {found: true},
		"killed daemon":                    {killed: true},
		"no namespaces":                    {forbidden: [2]string{"get", "namespaces"}, found: true},
		"no Services":                      {forbidden: [2]string{"list", "services"}, found: true},
		"no list of Leases":                {forbidden: [2]string{"list", "leases"}},
		"no list of Leases, but namespace": {forbidden: [2]string{"list", "leases"}, namespace: "lb", found: true},
		"no Lease":                         {forbidden: [2]string{"get", "leases"}},
		"no records":                       {forbidden: [2]string{"get", "configmaps"}},
	} {
		simclock.Test(t, func(t *testing.T) {
			view := readCluster(t.Context(), clusterWithDaemon(t, c.killed, c.forbidden), c.namespace)
			err := view.err
			if _, found := view.runningDaemon("prod", ""); found != c.found || apierrors.IsForbidden(err) != (c.forbidden[0] != "") {
				t.Errorf("%s: found %v, error %v", name, found, err)
			}
			if !view.answers {
				t.Errorf("%s: a failed read would not stop a deletion", name)
			}
		})
	}
}
