package stagetest

import (
	"reflect"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// Table returns a function that checks one case: after the edits, get must return want.
func Table[T any](t *testing.T, get func(*Result) T) func(name string, want T, edits ...Edit) {
	return func(name string, want T, edits ...Edit) {
		t.Helper()
		t.Run(name, func(t *testing.T) {
			t.Helper()
			Equal(t, want, get(Run(t, edits...)))
		})
	}
}

// Case checks a value, and that the stage reports problems of exactly one reason, or none for "".
type Case[T any] func(name string, want T, reason problem.Reason, edits ...Edit)

// TableWithReason is Table for a stage that reports problems.
func TableWithReason[T any](t *testing.T, problemsOf func(*Result) problem.ByService, get func(*Result) T) Case[T] {
	return func(name string, want T, reason problem.Reason, edits ...Edit) {
		t.Helper()
		t.Run(name, func(t *testing.T) {
			t.Helper()
			r, reasons := Run(t, edits...), sets.New[problem.Reason]()
			for _, member := range r.Members {
				for _, p := range problemsOf(r).For(member.Key) {
					reasons.Insert(p.Reason)
				}
			}
			Equal(t, want, get(r))
			Equal(t, sets.List(sets.New(reason).Delete("")), sets.List(reasons))
		})
	}
}

// Equal treats nil and empty alike.
func Equal[T any](t testing.TB, want, got T) {
	t.Helper()
	unexported := gocmp.Exporter(func(reflect.Type) bool { return true })
	if difference := gocmp.Diff(want, got, cmpopts.EquateEmpty(), unexported); difference != "" {
		t.Errorf("-want +got:\n%s", difference)
	}
}

// List returns its arguments, so that a case need not name their type.
func List[T any](items ...T) []T { return items }

// Map returns one value for each item.
func Map[T, U any](items []T, get func(T) U) (values []U) {
	for _, item := range items {
		values = append(values, get(item))
	}
	return values
}

// Kinds returns the name of each change's type.
func Kinds(changes []hetzner.Change) []string {
	return Map(changes, func(c hetzner.Change) string { return reflect.TypeOf(c).Name() })
}

// Reasons returns the reason of each wait that is not over.
func Reasons(waits wait.List) []*wait.Reason {
	return Map(waits.Running(), func(w wait.Wait) *wait.Reason { return w.Reason })
}

// Servers returns a public target for each ID.
func Servers(ids ...int64) []hetzner.Target {
	return Map(ids, func(id int64) hetzner.Target { return hetzner.Target{Server: id} })
}
