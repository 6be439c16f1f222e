package apiserver

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// now has whole seconds, like every time that the API stores.
func now() *metav1.Time { return new(metav1.Now().Rfc3339Copy()) }

func (r *request) isApply() bool {
	return r.Header.Get("Content-Type") == string(types.ApplyPatchType)
}

func (s *Server) create(r *request) (object, error) {
	created, err := r.decode(r.body)
	if err != nil {
		return nil, err
	}
	if r.name = created.GetName(); s.objects[r.kind][r.key()] != nil {
		return nil, apierrors.NewAlreadyExists(r.resource, r.name)
	}
	created.SetUID(types.UID(fmt.Sprintf("%08x-0000-4000-8000-000000000000", len(s.history)+1)))
	created.SetCreationTimestamp(*now())
	if service, ok := created.(*corev1.Service); ok {
		service.Status = corev1.ServiceStatus{}
		s.defaultService(service, &corev1.Service{})
	}
	return s.store(r, change{after: created}), nil
}

// patch treats an apply as a merge patch, which is right while no fields are contested.
func (s *Server) patch(r *request, old object) (object, error) {
	data, err := json.Marshal(old)
	if err != nil {
		return nil, err
	}
	switch kind := types.PatchType(r.Header.Get("Content-Type")); kind {
	case types.MergePatchType, types.ApplyPatchType:
		data, err = jsonpatch.MergePatch(data, r.body)
	case types.StrategicMergePatchType:
		data, err = strategicpatch.StrategicMergePatch(data, r.body, old)
	default:
		err = fmt.Errorf("the fake API server does not support %s", kind)
	}
	if err != nil {
		return nil, err
	}
	return s.update(r, old, data)
}

func (s *Server) update(r *request, old object, data []byte) (object, error) {
	updated, err := r.decode(data)
	if err != nil {
		return nil, err
	}
	if cmp.Or(updated.GetResourceVersion(), old.GetResourceVersion()) != old.GetResourceVersion() || cmp.Or(updated.GetUID(), old.GetUID()) != old.GetUID() {
		return nil, apierrors.NewConflict(r.resource, r.name, errors.New("the object has been modified"))
	}
	if r.subresource == "status" {
		updated = withStatus(old, updated)
	} else {
		updated = withStatus(updated, old)
	}
	updated.SetUID(old.GetUID())
	updated.SetResourceVersion(old.GetResourceVersion())
	updated.SetCreationTimestamp(old.GetCreationTimestamp())
	updated.SetDeletionTimestamp(old.GetDeletionTimestamp())

	var invalid field.ErrorList
	deleting := old.GetDeletionTimestamp() != nil
	if deleting {
		invalid = validation.ValidateNoNewFinalizers(updated.GetFinalizers(), old.GetFinalizers(), field.NewPath("metadata", "finalizers"))
	}
	if service, ok := updated.(*corev1.Service); ok {
		s.defaultService(service, old.(*corev1.Service))
		invalid = append(invalid, validateService(service)...)
	}
	if len(invalid) > 0 {
		return nil, apierrors.NewInvalid(r.kind.GroupKind(), r.name, invalid)
	}
	if equality.Semantic.DeepEqual(old, updated) {
		return old, nil
	}
	if manager := r.URL.Query().Get("fieldManager"); manager != "" && r.subresource == "status" {
		setStatusManager(updated, manager)
	}
	return s.store(r, change{before: old, after: updated, deleted: deleting && len(updated.GetFinalizers()) == 0}), nil
}

// withStatus returns a copy of one object with the status of another.
func withStatus(base, source object) object {
	result := base.DeepCopyObject().(object)
	if status := reflect.ValueOf(result).Elem().FieldByName("Status"); status.IsValid() {
		status.Set(reflect.ValueOf(source.DeepCopyObject()).Elem().FieldByName("Status"))
	}
	return result
}

// setStatusManager records who wrote the status and when, but not which fields.
func setStatusManager(o object, manager string) {
	entries := slices.DeleteFunc(o.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == manager })
	o.SetManagedFields(append(entries, metav1.ManagedFieldsEntry{Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate, Subresource: "status", Time: now()}))
}

func (s *Server) delete(r *request, old object) object {
	if old.GetDeletionTimestamp() != nil {
		return old
	}
	deleted := old.DeepCopyObject().(object)
	if len(old.GetFinalizers()) > 0 {
		deleted.SetDeletionTimestamp(now())
	}
	return s.store(r, change{before: old, after: deleted, deleted: len(old.GetFinalizers()) == 0})
}

// store gives a change the next resource version and wakes the watches.
func (s *Server) store(r *request, c change) object {
	c.kind = r.kind
	s.history = append(s.history, c)
	c.after.SetResourceVersion(strconv.Itoa(len(s.history)))
	if s.objects[r.kind] == nil {
		s.objects[r.kind] = map[string]object{}
	}
	if s.objects[r.kind][r.key()] = c.after; c.deleted {
		delete(s.objects[r.kind], r.key())
	}
	close(s.changed)
	s.changed = make(chan struct{})
	return c.after
}
