package desired

import (
	"cmp"
	"slices"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

func sortedSet[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

// writeRecord sets the member's next and final record. A part stays recorded
// from before it is added until after it is gone.
func (b *builder) writeRecord(m *Member) {
	next := &m.Next
	if m.Service != nil && m.Role != ownership.Dormant && (m.Role == ownership.Active || !m.Recorded()) {
		next.UID, next.Class, next.Robotlb, next.Left = m.Service.UID, ownership.Class(m.Service), m.HasRobotlbDefaults(), time.Time{}
	}
	next.Version, next.Cluster = record.Version, b.Config.ClusterID
	if m.Role == ownership.Active && (next.Since.IsZero() || m.Record.Balancer.ID != b.Have.ID) {
		next.Since = b.Now.UTC().Add(time.Duration(slices.Index(b.Members, m)))
	}
	next.Inherited, next.Certificates, next.Ports = m.inherited, m.managed || m.Record.Certificates && m.Role != ownership.Active, b.portsOf(m)

	shared := b.next
	shared.ID, shared.Origin, shared.Token, shared.Undo = b.Have.ID, b.Group.Origin, b.Project.Token, b.shared.Undo
	shared.Labels, shared.ReverseDNS, shared.FormerLabels = sortedSet(shared.Labels), sortedSet(shared.ReverseDNS), sortedSet(shared.FormerLabels)
	if !b.exists && len(b.active) == 0 || b.Group.Abandoned {
		shared = m.Record.Balancer // still the evidence that there was one, or that nobody got it
	}
	next.Balancer = shared

	if m.Role == ownership.Leaving && m.managed && (len(b.active) > 0 || b.ends != retained) {
		m.Final = &record.Record{
			Version: next.Version, Cluster: next.Cluster, UID: next.UID, Class: next.Class,
			Certificates: true, Left: cmp.Or(next.Left, b.Now.UTC()),
		}
	}
}

func (b *builder) portsOf(m *Member) (ports []int) {
	for _, listener := range m.listeners {
		ports = append(ports, listener.Occupies()...)
	}
	for _, live := range b.Have.Listeners {
		passedOn := slices.ContainsFunc(b.active, func(other *Member) bool {
			return other != m && slices.ContainsFunc(other.listeners, func(l hetzner.Listener) bool { return l.Port == live.Port })
		})
		if b.wasOurs(m, live) && !passedOn {
			ports = append(ports, live.Port)
		}
	}
	return sortedSet(ports)
}
