package desired

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// claim is a wanted listener and whose it is; nobody's if it is only kept.
type claim struct {
	listener hetzner.Listener
	member   *Member
}

// keptListeners returns the live listeners that are not ours to change.
func (b *builder) keptListeners() (kept []hetzner.Listener) {
	for _, live := range b.Have.Listeners {
		i := slices.IndexFunc(b.Members, func(m *Member) bool { return b.wasOurs(m, live) })
		if i < 0 && b.adopted || i >= 0 && b.Members[i].Role == ownership.Dormant {
			kept = append(kept, live)
		}
	}
	return kept
}

// wantedListeners settles who gets each port: first whoever has it, then the oldest member.
func (b *builder) wantedListeners() (claims []claim) {
	holders := map[int]*Member{}
	kept := b.keptListeners()
	for _, listener := range kept {
		claims = append(claims, claim{listener: listener})
		for _, port := range listener.Occupies() {
			holders[port] = nil
		}
	}
	wishes := make([][]hetzner.Listener, len(b.active))
	for i, m := range b.active {
		wishes[i] = b.listenersFor(m)
	}
	for _, incumbentsOnly := range []bool{true, false} {
		for i, m := range b.active {
			for _, listener := range wishes[i] {
				for _, port := range listener.Occupies() {
					if _, taken := holders[port]; !taken && (!incumbentsOnly || b.hasPort(m, port)) {
						holders[port] = m
					}
				}
			}
		}
	}
	for i, m := range b.active {
		for _, listener := range wishes[i] {
			if holders[listener.Port] != m {
				b.losePort(m, listener.Port, holders[listener.Port])
				continue
			}
			if listener.HTTP.Redirect && holders[hetzner.RedirectPort] != m {
				listener.HTTP.Redirect = false
				m.report(problem.Problem{
					Reason: problem.PortConflict, Subject: "redirect", Remedy: "free port 80, or remove " + config.Key("http-redirect-http").Name(),
					Message: "there is no redirect: port 80 is held by " + nameOf(holders[hetzner.RedirectPort]),
				})
			}
			claims = append(claims, claim{listener, m})
		}
	}
	return claims
}

func (b *builder) hasPort(m *Member, port int) bool {
	return slices.Contains(m.Record.Ports, port) || slices.ContainsFunc(b.Have.Listeners, func(l hetzner.Listener) bool {
		return slices.Contains(l.Occupies(), port) && b.wasOurs(m, l)
	})
}

func (b *builder) losePort(m *Member, port int, winner *Member) {
	// Somebody else's listener that leads to the Service serves it as well as ours would.
	if live, ok := b.Have.Listener(port); !ok || winner != nil || !ownership.LeadsTo(live, m.Service) {
		m.failListener(port, problem.PortConflict, "it is held by "+nameOf(winner), "use another port, or free this one")
	}
}

func nameOf(holder *Member) string {
	if holder == nil {
		return "a listener that is not ours"
	}
	return "Service " + holder.Key
}

// fitListeners sets the wanted listeners, as many as the type allows, live ones first.
func (b *builder) fitListeners(claims []claim) {
	t := b.Want.Type
	b.Want.Listeners = nil
	for _, liveOnes := range []bool{true, false} {
		for _, c := range claims {
			switch _, live := b.Have.Listener(c.listener.Port); {
			case live != liveOnes:
			case live || len(b.Want.Listeners) < t.MaxListeners:
				b.Want.Listeners = append(b.Want.Listeners, c.listener)
				if c.member != nil {
					c.member.listeners = append(c.member.listeners, c.listener)
				}
			default:
				c.member.failListener(c.listener.Port, problem.TooManyPorts, fmt.Sprintf("an %s takes %d ports", t.Name, t.MaxListeners), b.growthRemedy(len(claims), 0)+"use fewer ports")
			}
		}
	}
	slices.SortFunc(b.Want.Listeners, func(a, b hetzner.Listener) int { return a.Port - b.Port })
}

// wasOurs reports whether a live listener is there for this member.
func (b *builder) wasOurs(m *Member, live hetzner.Listener) bool {
	switch {
	case slices.Contains(m.Record.Ports, live.Port) && (m.Record.Balancer.ID == b.Have.ID || !b.adopted):
		return true
	case !m.TakenOver:
		return false
	case ownership.LeadsTo(live, m.Service):
		return true
	}
	// In another cluster, or before a change, the node port was another.
	return (b.FromOtherCluster(b.Group) || !b.adopted && len(b.Members) == 1) &&
		slices.ContainsFunc(m.Service.Spec.Ports, func(p corev1.ServicePort) bool { return int(p.Port) == live.Port })
}
