// Package apiserver is a fake Kubernetes API server for tests under synctest.
// It serves every built-in kind to the real client-go clients and informers.
// It has resource versions, preconditions, finalizers, the status subresource
// and the defaults of Services. It has no RBAC and almost no validation.
package apiserver

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

// object is any built-in kind. A stored object is never modified.
type object interface {
	metav1.Object
	runtime.Object
}

var (
	protobufCodec = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)

	kinds = sync.OnceValue(func() map[schema.GroupVersionResource]schema.GroupVersionKind {
		all := map[schema.GroupVersionResource]schema.GroupVersionKind{}
		for kind := range scheme.Scheme.AllKnownTypes() {
			resource, _ := meta.UnsafeGuessKindToResource(kind)
			all[resource] = kind
		}
		return all
	})
)

// Server is the API, as an http.Handler.
type Server struct {
	mu        sync.Mutex
	objects   map[schema.GroupVersionKind]map[string]object
	history   []change      // the resource version of a change is its index plus one
	changed   chan struct{} // closed and replaced at each change
	nodePorts int32
}

// New returns a server with no objects.
func New() *Server {
	return &Server{objects: map[schema.GroupVersionKind]map[string]object{}, changed: make(chan struct{})}
}

// request is an HTTP request with its path and selectors parsed.
type request struct {
	*http.Request
	kind                         schema.GroupVersionKind
	resource                     schema.GroupResource
	namespace, name, subresource string
	labels                       labels.Selector
	fields                       fields.Selector
	body                         []byte
}

func parse(in *http.Request) (*request, error) {
	r := &request{Request: in}
	// /api/v1/... is read as /apis//v1/..., with an empty group.
	parts := append(strings.Split(strings.Replace(in.URL.Path, "/api/", "/apis//", 1), "/"), make([]string, 7)...)
	version, parts := schema.GroupVersion{Group: parts[2], Version: parts[3]}, parts[4:]
	if parts[0] == "namespaces" && parts[2] != "" {
		r.namespace, parts = parts[1], parts[2:]
	}
	resource := version.WithResource(parts[0])
	r.kind, r.resource, r.name, r.subresource = kinds()[resource], resource.GroupResource(), parts[1], parts[2]
	if r.kind.Empty() {
		return nil, apierrors.NewNotFound(r.resource, r.name)
	}
	var errs [3]error
	r.labels, errs[0] = labels.Parse(in.URL.Query().Get("labelSelector"))
	r.fields, errs[1] = fields.ParseSelector(in.URL.Query().Get("fieldSelector"))
	if in.Body != nil {
		r.body, errs[2] = io.ReadAll(in.Body)
	}
	return r, cmp.Or(errs[:]...)
}

func (r *request) key() string { return r.namespace + "/" + r.name }

func (r *request) empty() object {
	created, _ := scheme.Scheme.New(r.kind) // the kind is from the scheme
	created.GetObjectKind().SetGroupVersionKind(r.kind)
	return created.(object)
}

func (r *request) decode(data []byte) (object, error) {
	decoded := r.empty()
	_, _, err := scheme.Codecs.UniversalDeserializer().Decode(data, &r.kind, decoded)
	decoded.GetObjectKind().SetGroupVersionKind(r.kind)
	decoded.SetNamespace(r.namespace)
	return decoded, err
}

// selects reports whether a list or a watch includes an object.
func (r *request) selects(o object) bool {
	if o == nil || r.namespace != "" && o.GetNamespace() != r.namespace {
		return false
	}
	values := fields.Set{"metadata.name": o.GetName(), "metadata.namespace": o.GetNamespace()}
	switch o := o.(type) {
	case *corev1.Event:
		values["involvedObject.name"] = o.InvolvedObject.Name
	case *corev1.Secret:
		values["type"] = string(o.Type)
	}
	return r.labels.Matches(labels.Set(o.GetLabels())) && r.fields.Matches(values)
}

func (r *request) wantsMetadata() bool {
	return strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata")
}

// view returns an object in the form that the client asked for.
func (r *request) view(o object) runtime.Object {
	if !r.wantsMetadata() {
		return o
	}
	partial := meta.AsPartialObjectMetadata(o)
	partial.SetGroupVersionKind(metav1.SchemeGroupVersion.WithKind("PartialObjectMetadata"))
	return partial
}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	r, err := parse(in)
	if err == nil && in.URL.Query().Get("watch") == "true" {
		s.watch(w, r)
		return
	}
	var result runtime.Object
	if err == nil {
		result, err = s.handle(r)
	}
	if err != nil {
		writeError(w, err)
		return
	}
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	_ = protobufCodec.Encode(result, w) // the client may be gone
}

func writeError(w http.ResponseWriter, err error) {
	failure, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		failure = apierrors.NewBadRequest(err.Error())
	}
	status := failure.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // the client may be gone
}

func (s *Server) handle(r *request) (runtime.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.objects[r.kind][r.key()]
	switch {
	case r.name == "" && r.Method == http.MethodGet:
		return s.list(r)
	case r.name == "" && r.Method == http.MethodPost, old == nil && r.isApply():
		return s.create(r)
	case old == nil:
		return nil, apierrors.NewNotFound(r.resource, r.name)
	case r.Method == http.MethodGet:
		return r.view(old), nil
	case r.Method == http.MethodPut:
		return s.update(r, old, r.body)
	case r.Method == http.MethodPatch:
		return s.patch(r, old)
	case r.Method == http.MethodDelete, r.subresource == "eviction":
		return s.delete(r, old), nil
	}
	return nil, apierrors.NewMethodNotSupported(r.resource, r.Method)
}
