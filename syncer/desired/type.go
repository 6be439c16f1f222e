package desired

import (
	"fmt"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

func fits(t hetzner.Type, listeners, targets int) bool {
	return listeners <= t.MaxListeners && targets <= t.MaxTargets
}

// chooseType relies on larger types having later names.
func (b *builder) chooseType(listeners, targets int) {
	s, live := b.settings, b.Have.Type
	want := live
	if governs(b, s.Type) && (s.Type.Given() || !b.exists) && s.Type.Value != live.Name {
		want = hetzner.TypeNamed(s.Type.Value)
	}
	if (s.MaxType.Stated() || s.MaxType.Invalid) && want.Name < live.Name {
		want = live
	}
	for _, larger := range hetzner.Types {
		if !fits(want, listeners, targets) && want.Name < larger.Name && larger.Name <= s.MaxType.Value {
			want = larger
		}
	}
	if want.Name < live.Name && !fits(want, listeners, targets) {
		b.reportAll(problem.Problem{
			Reason:  problem.TypeTooSmall,
			Message: fmt.Sprintf("the balancer stays an %s: an %s takes only %d targets and %d ports", live.Name, want.Name, want.MaxTargets, want.MaxListeners),
			Remedy:  "set " + config.Key("type").Name() + " to " + live.Name + ", or use fewer Nodes or ports",
		})
		want = live
	}
	b.Want.Type, b.blocked = want, b.blocked || s.Type.Invalid
}

// growthRemedy begins a remedy with the next type that is large enough, if there is a larger one.
func (b *builder) growthRemedy(listeners, targets int) string {
	for i, t := range hetzner.Types {
		if t.Name > b.Want.Type.Name && (fits(t, listeners, targets) || i == len(hetzner.Types)-1) {
			return fmt.Sprintf("set %s or %s to %s, or ", config.Key("type").Name(), config.Key("max-type").Name(), t.Name)
		}
	}
	return ""
}
