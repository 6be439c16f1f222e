package informer

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

func TestOnlyASilentDifferenceIsAMissedEvent(t *testing.T) {
	for name, c := range map[string]struct {
		before, listed, now string
		missed              bool
	}{
		"in step":                   {"1", "1", "1", false},
		"the event was on its way":  {"1", "2", "2", false},
		"changed since the listing": {"1", "1", "2", false},
		"added since the listing":   {"", "", "1", false},
		"deleted since the listing": {"1", "1", "", false},
		"missed addition":           {"", "1", "", true},
		"missed change":             {"1", "2", "1", true},
		"missed deletion":           {"1", "", "1", true},
		"etcd was restored":         {"9", "2", "9", true},
	} {
		side := func(version string) versions {
			if version == "" {
				return nil
			}
			return versions{"key": version}
		}
		if got := missedKeys(side(c.before), side(c.listed), side(c.now)); (len(got) == 1) != c.missed {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestTrimmingIsIdempotentAndHidesHeartbeats(t *testing.T) {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "u", ResourceVersion: "1", Labels: map[string]string{"pool": "x"}, ManagedFields: make([]metav1.ManagedFieldsEntry, 1)},
		Status:     corev1.NodeStatus{Images: make([]corev1.ContainerImage, 1), Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	trimmed := trimNode(node)
	if !reflect.DeepEqual(trimNode(trimmed), trimmed) || trimmed.Status.Images != nil || trimmed.ManagedFields != nil || trimmed.UID != "u" {
		t.Errorf("got %+v", trimmed)
	}
	node.ResourceVersion, node.Status.Conditions[0].LastHeartbeatTime = "2", metav1.Now()
	if !isHeartbeat(trimmed, trimNode(node)) {
		t.Error("a heartbeat counts as a change")
	}
	node.Labels["pool"] = "y"
	if isHeartbeat(trimmed, trimNode(node)) {
		t.Error("a new label counts as a heartbeat")
	}
}

func TestTombstonesAreUnwrapped(t *testing.T) {
	node := &corev1.Node{}
	if unwrap[*corev1.Node](cache.DeletedFinalStateUnknown{Obj: node}) != node || unwrap[*corev1.Node](cache.DeletedFinalStateUnknown{}) != nil {
		t.Error("a tombstone is not read")
	}
}
