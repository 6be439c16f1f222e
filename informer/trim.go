package informer

import (
	"reflect"
	"unique"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Trimming makes new objects, so that the decoded ones can be freed whole, and
// is idempotent, because a streaming list trims twice.

func identity(meta metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion,
		CreationTimestamp: meta.CreationTimestamp, DeletionTimestamp: meta.DeletionTimestamp,
	}
}

func trimService(s *corev1.Service, relevant bool) *corev1.Service {
	trimmed := &corev1.Service{ObjectMeta: identity(s.ObjectMeta)}
	if !relevant {
		return trimmed
	}
	trimmed.Spec, trimmed.Status, trimmed.Finalizers = s.Spec, s.Status, s.Finalizers
	trimmed.Annotations = lo.OmitByKeys(s.Annotations, []string{corev1.LastAppliedConfigAnnotation})
	// Keep the managers of the status, to name another controller that writes it.
	for _, entry := range s.ManagedFields {
		if entry.Subresource == "status" {
			entry.FieldsV1 = nil
			trimmed.ManagedFields = append(trimmed.ManagedFields, entry)
		}
	}
	return trimmed
}

func trimNode(n *corev1.Node) *corev1.Node {
	trimmed := &corev1.Node{
		ObjectMeta: identity(n.ObjectMeta),
		Spec:       corev1.NodeSpec{ProviderID: n.Spec.ProviderID, Unschedulable: n.Spec.Unschedulable, Taints: n.Spec.Taints},
		Status:     corev1.NodeStatus{Addresses: n.Status.Addresses},
	}
	// Most label keys and values are the same on every Node.
	trimmed.Labels = make(map[string]string, len(n.Labels))
	for key, value := range n.Labels {
		trimmed.Labels[unique.Make(key).Value()] = unique.Make(value).Value()
	}
	for _, c := range n.Status.Conditions {
		if c.Type == corev1.NodeReady {
			trimmed.Status.Conditions = []corev1.NodeCondition{{Type: c.Type, Status: c.Status}}
		}
	}
	return trimmed
}

// isHeartbeat reports whether an update changed only what trimming drops.
func isHeartbeat(before, after *corev1.Node) bool {
	if before == nil || after == nil {
		return false
	}
	same := *after
	same.ResourceVersion = before.ResourceVersion
	return reflect.DeepEqual(before, &same)
}

func trimSlice(s *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	trimmed := &discoveryv1.EndpointSlice{ObjectMeta: identity(s.ObjectMeta), AddressType: s.AddressType}
	trimmed.Labels = map[string]string{discoveryv1.LabelServiceName: s.Labels[discoveryv1.LabelServiceName]}
	trimmed.Endpoints = make([]discoveryv1.Endpoint, len(s.Endpoints))
	for i, e := range s.Endpoints {
		trimmed.Endpoints[i] = discoveryv1.Endpoint{Addresses: e.Addresses, Conditions: e.Conditions, NodeName: e.NodeName, TargetRef: e.TargetRef}
	}
	return trimmed
}
