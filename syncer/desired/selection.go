package desired

import (
	"net/netip"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// leavingHold is how long a Node that is marked to leave stays a target for its pods.
const leavingHold = 10 * time.Minute

// shortHold is how long a target outlives its last pod, and the last targets their Nodes.
func (b *builder) shortHold() time.Duration {
	return min(max(b.Config.ResyncInterval/2, 3*time.Second), 30*time.Second)
}

// selectNodes picks the Nodes that a member wants as targets.
func (b *builder) selectNodes(m *Member) {
	s := m.settings
	if !m.managesTargets() {
		return
	}
	unreadable := s.NodeSelector.Invalid
	omitted := b.newOmissions(m)
	switch {
	case unreadable:
	case s.NodeSelector.Value == nil && s.Targets.Value != config.TargetEndpoints:
		omitted = b.sift(m, b.Nodes.marked) // nothing but a mark can speak against a Node
		m.chosen = b.Nodes.unmarkedAnd(m.chosen)
	default:
		nodes := b.Nodes.mayMatch(s.NodeSelector.Value)
		if omitted = b.sift(m, nodes); len(nodes) < len(b.Nodes.All) {
			if len(m.chosen) == 0 || b.Explain {
				omitted = b.sift(m, b.Nodes.All) // to name the others
			} else {
				omitted.group(cause{reason: problem.NodeNotSelected})
			}
		}
	}
	if len(m.chosen) > 0 {
		omitted.report(true)
		return
	}
	// A selection that matches nothing is more likely a mistake than a wish.
	// Beside other members, that must not pin what is theirs to remove.
	alone, podless := len(b.active) == 1, omitted.has(problem.NodeWithoutPods)
	for _, node := range b.Nodes.All {
		if b.isTarget(node) && (alone || !podless && !node.Excluded && !node.Leaving) {
			m.chosen = append(m.chosen, node)
		} else if unreadable {
			omitted.add(cause{reason: problem.InvalidAnnotation}, node)
		}
	}
	omitted.kept = len(m.chosen) > 0
	omitted.report(podless && len(b.liveMachines) > 0)
}

// sift sets the member's chosen Nodes, and returns the rest.
func (b *builder) sift(m *Member, nodes []*Node) *omissions {
	omitted := b.newOmissions(m)
	m.chosen = make([]*Node, 0, len(nodes))
	for _, node := range nodes {
		if reason := b.reasonAgainst(m, node); reason == "" {
			m.chosen = append(m.chosen, node)
		} else {
			omitted.add(cause{reason: reason}, node)
		}
	}
	return omitted
}

// reasonAgainst returns why a member does not want a Node, or "".
func (b *builder) reasonAgainst(m *Member, node *Node) problem.Reason {
	s := &m.settings
	if selector := s.NodeSelector.Value; selector != nil && !selector.Matches(node.Labels) {
		return problem.NodeNotSelected
	}
	excluded := node.Excluded && !s.AllowExcludedNodes.Value && (!s.AllowExcludedNodes.Invalid || !b.isTarget(node))
	switch {
	case excluded || node.Leaving:
		if m.pods[node.Name].Serving && b.isTarget(node) && b.linger(m.Key+" leaving "+string(node.UID), leavingHold) {
			return ""
		}
		if excluded {
			return problem.NodeExcluded
		}
		return problem.NodeLeaving
	case s.Targets.Value == config.TargetEndpoints && !m.pods[node.Name].Present:
		if !b.isTarget(node) || !b.linger(m.Key+" podless "+string(node.UID), b.shortHold()) {
			return problem.NodeWithoutPods
		}
	}
	return ""
}

// linger reports whether something unwanted is still within its hold. The
// clock runs for as long as every pass asks.
func (b *builder) linger(what string, hold time.Duration) bool {
	since, ok := b.Memory.Lingering[what]
	if !ok {
		since = b.Now
	}
	b.Lingering[what] = since
	if b.Now.Sub(since) >= hold {
		return false
	}
	b.WakeAt(since.Add(hold))
	return true
}

// isTarget reports whether the live balancer reaches a Node.
func (b *builder) isTarget(node *Node) bool {
	_, ok := b.liveTarget(node)
	return ok
}

func (b *builder) liveTarget(node *Node) (hetzner.Target, bool) {
	if len(b.liveMachines) == 0 {
		return hetzner.Target{}, false
	}
	server := node.Server
	if server == 0 && !node.Dedicated {
		need(&b.Needs.Servers, hetzner.AnyTime)
		if found := node.serversIn(b.Project.Servers.Items); len(found) == 1 {
			server = found[0].ID
		}
	}
	if server != 0 && b.liveServers[server] {
		return b.liveMachines[hetzner.Target{Server: server}], true
	}
	if !b.hasIPTargets {
		return hetzner.Target{}, false
	}
	for _, ip := range []netip.Addr{node.PublicIP, node.PrivateIP, node.PublicIPv6} {
		if target, ok := b.liveMachines[hetzner.Target{IP: ip.String()}]; ok {
			return target, true
		}
	}
	return hetzner.Target{}, false
}
