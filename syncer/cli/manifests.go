package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/samber/lo"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// manifests is what was read for check or plan -f.
type manifests struct {
	// namespace is for the Services that name none.
	namespace string
	// classes are those that the daemon serves.
	classes []string
	// forPlan keeps the Services that are not about balancers too, because they may have one now.
	forPlan bool
	// objects counts the manifests of every kind, and annotations those of ours, wherever they stand.
	objects, annotations int
	// services are those that are whole, so that the stages can run on them.
	services []*manifestService
	// fragments have one entry for each other object with our annotations.
	fragments []finding
	// findings are about single annotations, and about parts that could not be checked.
	findings   []finding
	unreadable []error
}

// finding is a problem and its place. One about a variable has no place.
type finding struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Service string `json:"service,omitempty"`
	problem.Problem
}

// place has the form that editors and CI systems link to the line.
func (f finding) place() string {
	if f.Line == 0 {
		return cmp.Or(f.File, "environment")
	}
	return fmt.Sprintf("%s:%d", f.File, f.Line)
}

// addObjects adds an object, or those in a List or an array. The items of a typed List need not state their kind.
func (s *manifests) addObjects(d *document, path []string, value []byte, kindOfItems string) {
	var header struct {
		APIVersion string          `json:"apiVersion"`
		Kind       string          `json:"kind"`
		Items      json.RawMessage `json:"items"`
	}
	_ = utiljson.Unmarshal(value, &header) // what has another shape is a fragment
	kind := cmp.Or(header.Kind, kindOfItems)
	kindOfItems, isList := strings.CutSuffix(kind, "List")
	switch {
	case len(path) == 0 && isArrayOfObjects(value):
		s.addItems(d, nil, value, "")
		return
	case isList && bytes.HasPrefix(header.Items, []byte("[")) && len(path) < maxDepth:
		s.addItems(d, append(path, "items"), header.Items, kindOfItems)
		return
	}
	if kind != "" {
		s.objects++
	}
	hasGroup := strings.Contains(header.APIVersion, "/") // Knative has a kind Service too
	if kind == "Service" && !hasGroup && len(value) <= maxYAML && s.addService(d, path, value) {
		return
	}
	before := s.annotations
	s.addAnnotations(d, path, value, "")
	if s.annotations > before {
		why := notChecked("it has our annotations, but is not a whole Service")
		s.fragments = append(s.fragments, finding{File: d.file, Line: d.lineOf(path...), Problem: why})
	}
}

// addItems holds only one item of an array at a time.
func (s *manifests) addItems(d *document, path []string, array []byte, kind string) {
	items := json.NewDecoder(bytes.NewReader(array))
	_, _ = items.Token() // the opening bracket of valid JSON
	for i := 0; items.More(); i++ {
		var item json.RawMessage
		_ = items.Decode(&item)
		s.addObjects(d, append(path, strconv.Itoa(i)), item, kind)
	}
}

// isArrayOfObjects tells an array of manifests from a JSON patch.
func isArrayOfObjects(value []byte) bool {
	var first [1]struct{ Kind string }
	return json.Unmarshal(value, &first) == nil && first[0].Kind != ""
}

// notPlanned returns all that may affect a balancer, and that plan -f cannot follow.
func (s *manifests) notPlanned() []finding {
	return append(lo.Filter(s.findings, func(f finding, _ int) bool { return f.Reason == NotChecked }), s.fragments...)
}

// notChecked says why nothing is known about a part of the input.
func notChecked(why string) problem.Problem {
	return NotChecked.Notice(
		why,
		"to include it, render it to a final Service first, such as with helm template or flux envsubst",
	)
}
