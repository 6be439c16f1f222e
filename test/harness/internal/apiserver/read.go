package apiserver

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
)

// change is one write. after has the write's resource version, also for a deletion.
type change struct {
	kind          schema.GroupVersionKind
	before, after object
	deleted       bool
}

type watchEvent struct {
	Type   watch.EventType `json:"type"`
	Object runtime.Object  `json:"object"`
}

func (s *Server) selected(r *request) (items []runtime.Object) {
	for _, key := range slices.Sorted(maps.Keys(s.objects[r.kind])) {
		if o := s.objects[r.kind][key]; r.selects(o) {
			items = append(items, r.view(o))
		}
	}
	return items
}

// list returns everything in one page.
func (s *Server) list(r *request) (runtime.Object, error) {
	kind := r.kind.GroupVersion().WithKind(r.kind.Kind + "List")
	list, err := scheme.Scheme.New(kind)
	if err != nil {
		return nil, err
	}
	if r.wantsMetadata() {
		list, kind = &metav1.PartialObjectMetadataList{}, metav1.SchemeGroupVersion.WithKind("PartialObjectMetadataList")
	}
	list.GetObjectKind().SetGroupVersionKind(kind)
	list.(metav1.ListInterface).SetResourceVersion(strconv.Itoa(len(s.history)))
	return list, meta.SetList(list, s.selected(r))
}

// watch streams events until the client goes away.
func (s *Server) watch(w http.ResponseWriter, r *request) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	events, version := s.initialEvents(r)
	w.WriteHeader(http.StatusOK)
	for out := json.NewEncoder(w); ; {
		s.mu.Lock()
		changes, changed := s.history[version:], s.changed
		s.mu.Unlock()
		version += len(changes)
		for _, event := range append(events, r.eventsFor(changes)...) {
			if out.Encode(event) != nil {
				return
			}
		}
		events = nil
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

// initialEvents returns what a watch begins with, and the version after which it follows changes.
func (s *Server) initialEvents(r *request) (events []watchEvent, version int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	streamedList := r.URL.Query().Get("sendInitialEvents") == "true"
	if version, _ = strconv.Atoi(r.URL.Query().Get("resourceVersion")); version > 0 && !streamedList {
		return nil, version
	}
	for _, item := range s.selected(r) {
		events = append(events, watchEvent{watch.Added, item})
	}
	if streamedList {
		end := r.empty()
		end.SetResourceVersion(strconv.Itoa(len(s.history)))
		end.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		events = append(events, watchEvent{watch.Bookmark, r.view(end)})
	}
	return events, len(s.history)
}

func (r *request) eventsFor(changes []change) (events []watchEvent) {
	for _, c := range changes {
		if c.kind != r.kind {
			continue
		}
		switch was, is := r.selects(c.before), !c.deleted && r.selects(c.after); {
		case was && is:
			events = append(events, watchEvent{watch.Modified, r.view(c.after)})
		case is:
			events = append(events, watchEvent{watch.Added, r.view(c.after)})
		case was:
			events = append(events, watchEvent{watch.Deleted, r.view(c.after)})
		}
	}
	return events
}
