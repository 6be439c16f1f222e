package desired

import (
	"fmt"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// size is the balancer's type.
type size struct {
	Findings
	chosen hetzner.Type
	// offered are the types that can be ordered, the smallest first.
	offered []hetzner.Type
}

// demand is what a type must have room for.
type demand struct{ listeners, targets, certificates int }

func (d demand) fits(t hetzner.Type) bool {
	return d.listeners <= t.MaxListeners && d.targets <= t.MaxTargets && d.certificates <= t.MaxCertificates
}

func chooseSize(s *settings.Spec, live *observe.State, listeners listeners, targets *targets) size {
	stated, maxType, current := s.Balancer.Type, s.Balancer.MaxType, live.Balancer.Type
	need := demand{len(listeners.all), targets.count(), certificatesDuringChange(listeners.all, live)}
	result := size{offered: offeredTypes(live), Findings: Findings{blocksCreate: stated.Invalid}}
	want := current
	if applies(stated, live) && (stated.Given() || !live.Exists()) && stated.Value != current.Name {
		t, isOffered := live.Catalog.OfferedType(stated.Value)
		if isOffered {
			want = t
		} else {
			result.add(result.notOffered(config.TypeKey, stated))
		}
	}
	if want.Name == "" { // none is created; this only avoids reports about its limits
		want = lo.LastOrEmpty(live.Catalog.KnownTypes())
		want.Name = stated.Value
	}
	if (maxType.Stated() || maxType.Invalid) && want.SmallerThan(current) {
		want = current // it may have grown, and never shrinks by itself
	}
	var largest hetzner.Type
	if maxType.Value != "" && maxType.Value != want.Name {
		var isOffered bool
		if largest, isOffered = live.Catalog.OfferedType(maxType.Value); !isOffered {
			result.Problems = append(result.Problems, result.notOffered(config.MaxTypeKey, maxType).Problems...)
		}
	}
	if !need.fits(want) && want.SmallerThan(largest) {
		live.Catalog.ListTypes()
	}
	for _, larger := range result.offered {
		if !need.fits(want) && want.SmallerThan(larger) && !largest.SmallerThan(larger) {
			want = larger
		}
	}
	if want.SmallerThan(current) && !need.fits(want) {
		result.Problems.AddForAll(problem.TypeTooSmall.Warning(
			fmt.Sprintf("the balancer stays an %s: an %s takes only %d targets, %d ports and %d certificates",
				current.Name, want.Name, want.MaxTargets, want.MaxListeners, want.MaxCertificates),
			"set load-balancer.hetzner.cloud/type to "+current.Name+", or use fewer Nodes, ports or certificates",
		))
		want = current
	}
	result.chosen = want
	return result
}

// CanGrow reports whether the live balancer gets a larger type when it is full.
func CanGrow(s *settings.Spec, live *observe.State) bool {
	largest, _ := live.Catalog.KnownType(s.Balancer.MaxType.Value)
	return live.Exists() && !s.Paused && live.Balancer.Type.SmallerThan(largest) && !largest.IsWithdrawn(live.Now)
}

func offeredTypes(live *observe.State) []hetzner.Type {
	return lo.Reject(live.Catalog.KnownTypes(), func(t hetzner.Type, _ int) bool { return t.IsWithdrawn(live.Now) })
}

func (s size) notOffered(key config.Key, setting config.Setting[string]) Findings {
	names := lo.Map(s.offered, func(t hetzner.Type, _ int) string { return t.Name })
	return notOffered(problem.TypeUnavailable, key, setting, names)
}

// growthRemedy returns the start of a remedy that names the next type with enough room, or "" if there is no larger type.
func (s size) growthRemedy(need demand) string {
	for i, t := range s.offered {
		if s.chosen.SmallerThan(t) && (need.fits(t) || i == len(s.offered)-1) {
			return fmt.Sprintf("set load-balancer.hetzner.cloud/type or hcloud-lb-sync/max-type to %s, or ", t.Name)
		}
	}
	return ""
}
