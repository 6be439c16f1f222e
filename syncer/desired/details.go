package desired

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// chooseDetails sets what carries no traffic.
func (b *builder) chooseDetails() {
	s := b.settings
	if !b.exists {
		b.Want.Name, b.blocked = ownership.BalancerName(b.active[0].Service), b.blocked || s.Name.Invalid
	}
	if s.Name.Stated() && !s.Name.Invalid {
		b.Want.Name = s.Name.Value
	}
	if governs(b, s.Algorithm) {
		b.Want.Algorithm = s.Algorithm.Value
	}
	if s.Protect.Stated() && !s.Protect.Invalid {
		b.Want.Protected = s.Protect.Value
	}
	b.chooseReverseDNS(&b.Want.IPv4, s.ReverseIPv4)
	b.chooseReverseDNS(&b.Want.IPv6, s.ReverseIPv6)
	b.chooseLabels(s.Labels)
	b.markAsOurs()
	if b.Group.Missing != 0 {
		b.reportAll(problem.Problem{
			Reason: problem.BalancerMissing, Message: fmt.Sprintf("balancer %d no longer exists and is created anew", b.Group.Missing),
			Remedy: "update DNS records that point to the old address; " + config.Key("protect").Name() + " guards against deletion",
		})
	}
}

// chooseReverseDNS resets a name only if we set it.
func (b *builder) chooseReverseDNS(address *hetzner.Address, setting config.Setting[string]) {
	live := address.ReverseDNS
	ours := slices.Contains(b.shared.ReverseDNS, live)
	if ours {
		b.next.ReverseDNS = append(b.next.ReverseDNS, live)
	}
	switch {
	case setting.Invalid || b.exists && address.IP == "":
	case setting.Stated():
		address.ReverseDNS = setting.Value
		b.next.ReverseDNS = append(b.next.ReverseDNS, setting.Value)
	case ours:
		address.ReverseDNS = ""
	}
}

// chooseLabels removes a label only if we set it.
func (b *builder) chooseLabels(setting config.Setting[map[string]string]) {
	b.Want.Labels = map[string]string{}
	for key, value := range b.Have.Labels {
		ours := slices.Contains(b.shared.Labels, key)
		if ours {
			b.next.Labels = append(b.next.Labels, key)
		}
		if !ours || setting.Invalid {
			b.Want.Labels[key] = value
		}
	}
	maps.Copy(b.Want.Labels, setting.Value)
	b.next.Labels = slices.AppendSeq(b.next.Labels, maps.Keys(setting.Value))
}

// markAsOurs labels the balancer for the oldest member that stays.
func (b *builder) markAsOurs() {
	staying := slices.DeleteFunc(slices.Clone(b.Members), func(m *Member) bool { return m.Role == ownership.Leaving })
	labels := b.Want.Labels
	maps.Copy(labels, ownership.Labels(b.Config.ClusterID, staying[0].Key))
	labels[ownership.LabelOrigin] = string(b.Group.Origin)
	delete(labels, ownership.LabelRetained)
	// HCCM would take a balancer with its label for that one Service's, and wipe the other ports.
	if len(staying) > 1 || b.FromOtherCluster(b.Group) {
		b.dropHCCMLabel()
	}
	if len(staying) == 1 && !b.adopted {
		labels[ownership.LabelHCCM] = string(staying[0].Service.UID)
	}
}
