package ownership

import (
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
)

// Owner returns the namespace that the balancer belongs to. It stays the owner while only guests use the balancer.
func (g Group) Owner() string {
	if g.owner != "" {
		return g.owner
	}
	// Without a label, it is the namespace of the oldest member that was not invited.
	return g.Members[max(slices.IndexFunc(g.Members, func(m Member) bool { return m.Record.Host == "" }), 0)].Namespace()
}

// IsGuest reports whether a member is from another namespace than the owner.
func (g Group) IsGuest(m Member) bool { return m.Namespace() != g.Owner() }

// applyShareWith drops the guests that the share-with of the owner's oldest Service does not list.
func applyShareWith(self Member, g Group, name string) Group {
	g.owner = g.Owner()
	var host Member
	if i := slices.IndexFunc(g.Members, func(m Member) bool { return !g.IsGuest(m) }); i >= 0 {
		host = g.Members[i]
	}
	var invited []string
	revocable := false
	if host.Service != nil {
		settings, _ := annotation.ShareWith.Read(host.Service.Annotations)
		invited, revocable = settings.ShareWith.Value, !settings.ShareWith.Invalid
	} else {
		invited = namespacesOfHolders(g.Members) // no Service of the owner is left, so the current guests keep their access
	}
	var admitted []Member
	for _, m := range g.Members {
		switch isInvited := slices.Contains(invited, m.Namespace()); {
		case !g.IsGuest(m):
		case isInvited && host.Service != nil:
			m.Record.Host = host.Service.UID
		case isInvited:
		case !m.holds && m.Key == self.Key && host.Key == "":
			return refuse(self, keptFor(g.Balancer))
		case !m.holds && m.Key == self.Key:
			return refuse(self, takenBy(host, self, name))
		case !m.holds:
			continue
		case revocable && m.Record.Host == host.Service.UID:
			m.Role, m.ShutOut = Leaving, true
		}
		admitted = append(admitted, m)
	}
	g.Members = admitted
	return g
}

func namespacesOfHolders(members []Member) (namespaces []string) {
	for _, m := range members {
		if m.holds {
			namespaces = append(namespaces, m.Namespace())
		}
	}
	return namespaces
}
