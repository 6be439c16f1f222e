package desired

import (
	"maps"
	"slices"
	"strings"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// ending is what becomes of a balancer when its last Service goes.
type ending int

const (
	deleted ending = iota
	retained
	handedBack
	stillShared
)

// ending also says why, in words that finish "the balancer is ...".
func (b *builder) ending() (ending, string) {
	s := b.settings
	kept := retained
	if b.adopted {
		kept = handedBack
	}
	verb := map[ending]string{retained: "kept with its addresses and without our listeners", handedBack: "handed back without our ports, targets and labels"}[kept]
	switch {
	case s.OnDelete.Invalid || s.Protect.Invalid:
		return kept, verb + ", because an annotation about its deletion is invalid"
	case s.OnDelete.Value == config.Retain:
		return kept, verb + ", because on-delete is retain"
	case b.adopted && s.OnDelete.Value != config.Delete:
		return kept, verb + ", because it was adopted"
	case b.adopted && len(b.foreignTargets)+len(b.keptListeners()) > 0:
		return kept, verb + ", because it has parts that are not ours"
	case s.Protect.Value || b.Have.Protected && !s.Protect.Stated():
		return kept, verb + ", because it is protected"
	case !b.Group.Abandoned && !slices.ContainsFunc(b.Members, func(m *Member) bool { return m.Service != nil }):
		return kept, verb + ", because its Service vanished"
	}
	return deleted, "deleted"
}

// leave decides for a group in which nobody is served any more.
func (b *builder) leave() {
	b.next.PrimaryIP = b.shared.PrimaryIP
	b.recordTargets(nil)
	b.Want.Listeners = b.keptListeners()
	b.ends, _ = b.ending()
	if !b.exists {
		b.ends = deleted
	}
	if slices.ContainsFunc(b.Members, func(m *Member) bool { return m.Role == ownership.Dormant }) {
		b.ends = stillShared
	}
	switch b.Fate = Release; b.ends {
	case deleted:
		b.Fate, b.Want.Protected = Remove, false
		if address := b.shared.PrimaryIP; address != "" && b.exists {
			b.keepPrimaryIP(address, b.lookUpPrimaryIP(address, b.doubt()))
		}
	case retained:
		// Its listeners go all the same: Kubernetes gives their node ports to other Services.
		b.Want.Targets = slices.DeleteFunc(slices.Clone(b.Have.Targets), func(t hetzner.Target) bool { return t.Via != "" || isOurSelector(t) })
		b.chooseLabels(config.Setting[map[string]string]{Invalid: true})
		maps.Copy(b.Want.Labels, ownership.Labels(b.Config.ClusterID, b.Members[0].Key))
		b.Want.Labels[ownership.LabelOrigin], b.Want.Labels[ownership.LabelRetained] = string(b.Group.Origin), "true"
		b.dropHCCMLabel()
	case handedBack:
		b.Want.Targets = b.foreignTargets
		b.chooseReverseDNS(&b.Want.IPv4, config.Setting[string]{})
		b.chooseReverseDNS(&b.Want.IPv6, config.Setting[string]{})
		b.chooseLabels(config.Setting[map[string]string]{})
		maps.DeleteFunc(b.Want.Labels, func(key, _ string) bool {
			return strings.HasPrefix(key, ownership.LabelPrefix) && key != ownership.LabelPaused
		})
		b.dropHCCMLabel()
	case stillShared:
		b.next = b.shared
	}
}

// dropHCCMLabel matters because a UID that is nobody's makes the balancer look like another cluster's.
func (b *builder) dropHCCMLabel() { delete(b.Want.Labels, ownership.LabelHCCM) }
