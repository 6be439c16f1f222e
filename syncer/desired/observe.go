package desired

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// observe sets the builder up from the group, with Want equal to Have.
func (b *builder) observe() {
	g := b.Group
	b.exists, b.adopted = g.Balancer != nil, g.Origin == record.Adopted
	b.Have = hetzner.Balancer{Public: true}
	if b.exists {
		b.Have = *g.Balancer
	}
	for _, member := range slices.Backward(g.Members) {
		if member.Recorded() && (member.Record.Balancer.ID != 0 || b.shared.ID == 0) {
			b.shared = member.Record.Balancer
		}
	}
	for _, member := range g.Members {
		m := &Member{Member: member, Next: member.Record, certificatesKnown: true, pods: b.Pods[member.Key]}
		b.Members = append(b.Members, m)
		if m.Role == ownership.Active {
			b.active = append(b.active, m)
		}
	}
	if g.Refusal == nil {
		b.observeLabelledServers()
	}
	b.Want = b.Have
	b.liveMachines, b.liveServers = map[hetzner.Target]hetzner.Target{}, map[int64]bool{}
	for _, target := range b.Have.Targets {
		b.liveMachines[target.Machine()], b.liveServers[target.Server] = target, true
		b.hasIPTargets = b.hasIPTargets || target.IP != ""
	}
}

// refuse leaves the balancer alone. A Service that is leaving may go.
func (b *builder) refuse() {
	if m := b.Members[0]; m.Role == ownership.Leaving {
		b.Fate, m.OnDelete = Release, "nothing happens at Hetzner: the balancer is somebody else's"
	} else {
		m.OnDelete = "nothing happens at Hetzner: it has no balancer of ours"
		m.report(*b.Group.Refusal)
	}
}

// isKnown reports whether it is certain which balancer the group has, if any.
func (b *builder) isKnown() bool {
	if b.exists {
		b.Needs.BalancerID = b.Have.ID
		if b.Have.Stale {
			need(&b.Needs.Balancer, b.Now.Add(-time.Second))
			b.WakeAt(b.Now.Add(hetzner.ReadLag / 2))
		} else if b.Have.Unborn() && !b.Have.Busy && !b.Have.Stillborn {
			b.await(&b.Needs.Balancer, b.Have.Created)
		}
		return b.shared.ID == b.Have.ID || b.isSameProject()
	}
	if unsure := b.Memory.UnsureUntil; b.Now.Before(unsure) {
		b.WakeAt(unsure)
		return false
	}
	need(&b.Needs.Balancers, b.Memory.UnsureUntil)
	missing := b.Group.Missing
	if missing != 0 {
		b.Needs.BalancerID, b.Needs.Balancer = missing, hetzner.AnyTime
		if !slices.Contains(b.Project.Gone, missing) {
			b.WakeAt(b.Now.Add(time.Second))
			return false
		}
	}
	nothingAtStake := missing == 0 && len(b.active) == 0 && !b.hadBalancer()
	return nothingAtStake || b.isSameProject()
}

// hadBalancer reports whether another controller gave a member an address.
func (b *builder) hadBalancer() bool {
	return slices.ContainsFunc(b.Members, func(m *Member) bool {
		return !m.Recorded() && m.Service != nil && ownership.HasFinalizer(m.Service) && len(m.Service.Status.LoadBalancer.Ingress) > 0
	})
}

// isSameProject guards against a token for another project, in which every
// balancer would seem to be gone.
func (b *builder) isSameProject() bool {
	expected := !b.exists && b.hadBalancer()
	for _, known := range b.Records {
		if id := known.Balancer.ID; id != 0 {
			if known.Balancer.Token == b.Project.Token || b.Project.Balancer(id) != nil {
				return true
			}
			expected = true
		}
	}
	if !expected || slices.ContainsFunc(b.Project.Balancers.Items, func(other *hetzner.Balancer) bool {
		return other.Labels[ownership.LabelCluster] == b.Config.ClusterID
	}) {
		return true
	}
	need(&b.Needs.Servers, hetzner.AnyTime)
	if slices.ContainsFunc(b.Nodes.All, func(n *Node) bool { return n.isIn(b.Project.Servers.Items) }) {
		return true
	}
	need(&b.Needs.Servers, b.doubt())
	b.reportAll(problem.Problem{
		Reason:  problem.ProjectUnconfirmed,
		Message: "the token shows none of this cluster's balancers and none of its servers, so it is probably for another project",
		Remedy:  "put back a token of the cluster's project; if the balancers really are gone, see ProjectUnconfirmed in docs/operations.md",
	})
	return false
}

// applyBrake reports the annotation or label that stops all writes.
func (b *builder) applyBrake() {
	brake := func(where, remedy string) {
		b.Paused = true
		b.reportAll(problem.Problem{Reason: problem.Paused, Message: "the balancer is left as it is, because " + where, Remedy: remedy})
	}
	label, _ := config.Key("paused").Read(b.Have.Labels) // the label has the annotation's name
	if label.Paused.Or(true) {
		brake("it has the label "+ownership.LabelPaused, fmt.Sprintf("to go on, run: hcloud load-balancer remove-label %d %s", b.Have.ID, ownership.LabelPaused))
	}
	for _, m := range b.Members {
		// A mistyped brake stops only what cannot be made good: a deletion.
		if m.settings.Paused.Or(m.Role == ownership.Leaving) && !m.ShutOut {
			namespace, name, _ := strings.Cut(m.Key, "/")
			brake("Service "+m.Key+" is paused", fmt.Sprintf("to go on, run: kubectl -n %s annotate service %s %s-", namespace, name, config.Key("paused").Name()))
		}
	}
}
