package model

import (
	"fmt"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/spec"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// size is the balancer's type.
type size struct {
	Findings
	balancerType hetzner.Type
}

func fits(t hetzner.Type, listeners, targets int) bool {
	return listeners <= t.MaxListeners && targets <= t.MaxTargets
}

// chooseSize compares types by name: a larger type has a later name.
func chooseSize(s *spec.Spec, live *observe.State, listeners listeners, targets *targets) size {
	stated, maxType, current := s.Balancer.Type, s.Balancer.MaxType, live.Balancer.Type
	listenerCount, targetCount := len(listeners.all), targets.count()
	want := current
	if applies(stated, live) && (stated.Given() || !live.Exists()) && stated.Value != current.Name {
		want = hetzner.TypeNamed(stated.Value)
	}
	if (maxType.Stated() || maxType.Invalid) && want.Name < current.Name {
		want = current // it may have grown, and never shrinks by itself
	}
	for _, larger := range hetzner.Types {
		if !fits(want, listenerCount, targetCount) && want.Name < larger.Name && larger.Name <= maxType.Value {
			want = larger
		}
	}
	result := size{balancerType: want, Findings: Findings{blocksCreate: stated.Invalid}}
	if want.Name < current.Name && !fits(want, listenerCount, targetCount) {
		result.balancerType = current
		result.Problems.AddForAll(problem.Problem{
			Reason:  problem.TypeTooSmall,
			Message: fmt.Sprintf("the balancer stays an %s: an %s takes only %d targets and %d ports", current.Name, want.Name, want.MaxTargets, want.MaxListeners),
			Remedy:  "set " + annotation.Type.Name() + " to " + current.Name + ", or use fewer Nodes or ports",
		})
	}
	return result
}

// growthRemedy returns the start of a remedy that names the next type with enough room, or "" if there is no larger type.
func (s size) growthRemedy(listeners, targets int) string {
	for i, t := range hetzner.Types {
		if t.Name > s.balancerType.Name && (fits(t, listeners, targets) || i == len(hetzner.Types)-1) {
			return fmt.Sprintf("set %s or %s to %s, or ", annotation.Type.Name(), annotation.MaxType.Name(), t.Name)
		}
	}
	return ""
}
