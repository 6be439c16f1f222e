package plan

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// balancer draws a small balancer, so that it is often full.
var balancer = rapid.Custom(func(t *rapid.T) hetzner.Balancer {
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

// walk does as the daemon does: one step, then a new plan. It checks every state on the way.
func walk(t *testing.T, have, want hetzner.Balancer, refused func(Step) bool) hetzner.Balancer {
	var undo record.Undo
	trail := []string{fmt.Sprint(have.Targets)}
	known := map[string]bool{}
	for range 60 {
		steps := Build(&desired.Result{Fate: desired.Serve, Have: have, Want: want}, undo, func(s Step) bool { return known[s.ID()] }).Steps
		if len(steps) == 0 {
			return have
		}
		step := steps[0]
		trail = append(trail, step.ID())
		if step.Undo.For != "" {
			undo = step.Undo
		}
		if known[step.ID()] = refused(step); known[step.ID()] {
			continue
		}
		have = step.Change.Apply(have)
		reach := have.Reach()
		if _, isTarget := step.Change.(hetzner.RemoveTarget); isTarget && reach == 0 && step.Gap == "" || reach > 3 || len(have.Listeners) > 2 {
			t.Fatalf("%v leaves %d targets and %d listeners", step.Description, reach, len(have.Listeners))
		}
		if l := have.Listeners; len(l) == 2 && l[0].Collides(l[1]) {
			t.Fatalf("%v makes listeners collide", step.Description)
		}
	}
	t.Fatalf("the plans do not end:\n%v\nwant %v", strings.Join(trail, "\n"), want.Targets)
	return have
}

func TestEveryPlanArrivesSafely(t *testing.T) {
	for seed := range 3000 {
		have, want := balancer.Example(2*seed), balancer.Example(2*seed+1)
		if got := walk(t, have, want, func(Step) bool { return false }); !reflect.DeepEqual(got.Targets, want.Targets) || !reflect.DeepEqual(got.Listeners, want.Listeners) {
			t.Fatalf("seed %d:\nfrom %+v\n got %+v\nwant %+v", seed, have, got, want)
		}
	}
}

func TestRefusalsNeverEmptyABalancer(t *testing.T) {
	for seed := range 3000 {
		have, want := balancer.Example(2*seed), balancer.Example(2*seed+1)
		got := walk(t, have, want, func(step Step) bool {
			target, adds := step.Target()
			return adds && !slices.Contains(have.Targets, target) && (seed>>target.Server)&1 == 1
		})
		if got.Reach() == 0 {
			t.Fatalf("seed %d:\nfrom %+v\nwant %+v", seed, have, want)
		}
	}
}
