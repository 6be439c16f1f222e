package hetzner

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Target is a server, an IP address or a label selector.
type Target struct {
	Server   int64  `json:"server,omitempty"`
	IP       string `json:"ip,omitempty"`
	Selector string `json:"selector,omitempty"`
	Private  bool   `json:"private,omitempty"`
	// Via, as "key=value", is the label through which a selector target
	// matches the Server. Hetzner lists no such target; they let a plan treat both
	// ways of reaching a server alike.
	Via string `json:"via,omitempty"`
}

// TargetSet is a set of targets, or of machines.
type TargetSet = sets.Set[Target]

// IsZero reports whether t stands for no target.
func (t Target) IsZero() bool { return t == Target{} }

// Machine is the target without the way it is reached.
func (t Target) Machine() Target { return Target{Server: t.Server, IP: t.IP, Selector: t.Selector} }

// ViaSelector is the selector target that a target with Via is reached through.
func (t Target) ViaSelector() Target { return Target{Selector: t.Via, Private: t.Private} }

// NeedsNetwork reports whether the target is reached through the private network.
func (t Target) NeedsNetwork() bool {
	if t.IP == "" {
		return t.Private
	}
	ip, _ := netip.ParseAddr(t.IP)
	return ip.IsPrivate()
}

func (t Target) String() string {
	text := "ip " + t.IP
	switch {
	case t.Server != 0:
		text = "server " + strconv.FormatInt(t.Server, 10)
	case t.Selector != "":
		text = "selector " + t.Selector
	}
	if t.Private {
		text += " (private)"
	}
	if t.Via != "" {
		text += " by label"
	}
	return text
}

// CompareTargets is the order of a balancer's targets.
func CompareTargets(a, b Target) int {
	return cmp.Or(cmp.Compare(a.Selector, b.Selector), cmp.Compare(a.IP, b.IP), cmp.Compare(a.Server, b.Server), cmp.Compare(a.Via, b.Via))
}

// Targets is a list of targets.
type Targets []Target

// Sorted returns a copy in the order of a balancer's targets, in which each stands once.
func (all Targets) Sorted() Targets {
	return slices.Compact(slices.SortedFunc(slices.Values(all), CompareTargets))
}

// Has reports whether a target is in the list.
func (all Targets) Has(target Target) bool { return slices.Contains(all, target) }

// HasMachine reports whether the list reaches the machine of a target in any way.
func (all Targets) HasMachine(target Target) bool {
	return slices.ContainsFunc(all, func(t Target) bool { return t.Machine() == target.Machine() })
}

// Match returns the target for one server that the label selector t matches.
func (t Target) Match(server int64) Target {
	return Target{Server: server, Private: t.Private, Via: t.Selector}
}
