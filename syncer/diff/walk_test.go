package diff_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// anyBalancer draws a small balancer, so that it is often full.
var anyBalancer = rapid.Custom(func(t *rapid.T) hetzner.Balancer {
	b := hetzner.Balancer{ID: 1, Public: true, Type: hetzner.Type{MaxTargets: 3, MaxListeners: 2}, Attachment: hetzner.Attachment{Network: 1}}
	private, via := rapid.Bool().Draw(t, "private"), ""
	if rapid.Bool().Draw(t, "by label") {
		via = map[bool]string{true: "lb-private=a", false: "lb=a"}[private]
		b.Targets = append(b.Targets, hetzner.Target{Selector: via, Private: private})
	}
	for _, id := range rapid.SliceOfNDistinct(rapid.Int64Range(1, 5), 1, 3, rapid.ID).Draw(t, "servers") {
		b.Targets = append(b.Targets, hetzner.Target{Server: id, Private: private, Via: via})
	}
	slices.SortFunc(b.Targets, hetzner.CompareTargets)
	ports := rapid.SliceOfNDistinct(rapid.SampledFrom([]int{80, 443, 8443}), 1, 2, rapid.ID).Draw(t, "ports")
	for i, port := range slices.Sorted(slices.Values(ports)) {
		redirect := i == 0 && port != 80 && rapid.Bool().Draw(t, "redirect")
		b.Listeners = append(b.Listeners, hetzner.Listener{Port: port, Destination: port, HTTP: hetzner.ListenerHTTP{Redirect: redirect}})
	}
	return b
})

// walker does as the daemon does: one step, then a new plan. A new target is healthy only once the plan has waited for it.
type walker struct {
	t       *testing.T
	have    hetzner.Balancer
	healthy sets.Set[hetzner.Target]
	record  record.Balancer
	refused sets.Set[hetzner.Key]
	trail   []string
}

func walk(t *testing.T, have, want hetzner.Balancer, refuses func(diff.Step) bool) hetzner.Balancer {
	w := &walker{t: t, have: have, healthy: sets.New(have.Targets...), refused: sets.New[hetzner.Key]()}
	wanted := &desired.Wanted{Action: desired.Ensure, Balancer: want}
	for _, l := range want.Listeners {
		wanted.ServingPorts = append(wanted.ServingPorts, desired.ServingPort{Port: l.Port, HasPods: true, HasReadyPod: true})
	}
	for range 100 {
		history := diff.History{Record: w.record, Skip: func(step diff.Step) bool { return w.refused.Has(step.Key) }}
		switch steps := diff.Build(w.withHealth(), wanted, history).Steps; {
		case len(steps) > 0:
			w.send(steps[0], refuses(steps[0]))
		case w.healthy.HasAll(w.reached()...):
			return w.have
		default:
			w.healthy.Insert(w.reached()...)
		}
	}
	t.Fatalf("the plans do not end:\n%v\nwant %v", strings.Join(w.trail, "\n"), want.Targets)
	return w.have
}

func (w *walker) reached() []hetzner.Target {
	return slices.DeleteFunc(slices.Clone(w.have.Targets), func(t hetzner.Target) bool { return t.Selector != "" || !w.have.Reaches(t) })
}

func (w *walker) withHealth() hetzner.Balancer {
	b := w.have
	b.TargetHealth = map[hetzner.Target]map[int]hetzner.HealthStatus{}
	for target := range w.healthy {
		b.TargetHealth[target] = map[int]hetzner.HealthStatus{80: hetzner.Healthy, 443: hetzner.Healthy, 8443: hetzner.Healthy}
	}
	return b
}

// send checks the state after a step.
func (w *walker) send(step diff.Step, refused bool) {
	w.trail = append(w.trail, step.Description.String())
	if step.Undo.IsSet() {
		w.record.Undo = step.Undo
	}
	if refused {
		w.refused.Insert(step.Key)
		return
	}
	served := w.healthy.HasAny(w.reached()...)
	w.have = step.Change.Apply(w.have)
	w.healthy = w.healthy.Intersection(sets.New(w.reached()...))
	listeners := w.have.Listeners
	switch {
	case served && len(w.healthy) == 0 && step.Gap == "":
		w.t.Fatalf("no healthy target is left after %q", w.trail)
	case w.have.Reach() > 3 || len(listeners) > 2:
		w.t.Fatalf("the type is too small after %q", w.trail)
	case len(listeners) == 2 && listeners[0].Collides(listeners[1]):
		w.t.Fatalf("listeners collide after %q", w.trail)
	}
}

func TestEveryPlanArrivesSafely(t *testing.T) {
	for seed := range 3000 {
		have, want := anyBalancer.Example(2*seed), anyBalancer.Example(2*seed+1)
		got := walk(t, have, want, func(diff.Step) bool { return false })
		if !reflect.DeepEqual(got.Targets, want.Targets) || !reflect.DeepEqual(got.Listeners, want.Listeners) {
			t.Fatalf("seed %d:\nfrom %+v\n got %+v\nwant %+v", seed, have, got, want)
		}
	}
}

func TestRefusalsNeverEmptyABalancer(t *testing.T) {
	for seed := range 3000 {
		have, want := anyBalancer.Example(2*seed), anyBalancer.Example(2*seed+1)
		got := walk(t, have, want, func(step diff.Step) bool {
			isNewTarget := step.Part == hetzner.TargetPart && step.Adds && !slices.Contains(have.Targets, step.Target)
			return isNewTarget && (seed>>step.Target.Server)&1 == 1
		})
		if got.Reach() == 0 {
			t.Fatalf("seed %d:\nfrom %+v\nwant %+v", seed, have, want)
		}
	}
}
