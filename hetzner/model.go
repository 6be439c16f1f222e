// Package hetzner is the daemon's view of one Hetzner Cloud project: plain
// values for what is there, changes as values, and the machinery that reads and
// writes with as few requests as it can. It knows nothing of Kubernetes.
package hetzner

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Balancer is a Load Balancer in normal form: defaults filled in, sets sorted,
// and settings that do not apply zeroed. One from a Snapshot is shared and must
// not be modified.
type Balancer struct {
	ID         int64
	Name       string
	Created    time.Time
	Labels     map[string]string
	Type       Type
	Location   string
	Zone       string
	Algorithm  string
	Protected  bool
	Public     bool
	IPv4, IPv6 Address
	Attachment Attachment
	Listeners  []Listener
	Targets    []Target

	// Matches lists the servers that each label-selector target reaches.
	Matches map[string][]int64
	// Health counts the targets of each listen port.
	Health map[int]PortHealth
	// TargetHealth has the known results by target and listen port. A server that a
	// label selector matches has the key Target{Server, Private, Via: selector}.
	TargetHealth map[Target]map[int]HealthStatus
	// Stillborn is what CreateFailed returns.
	Stillborn bool

	// ReadAt is when the last read of the balancer began.
	ReadAt time.Time
	// Busy means that a change of ours is in flight.
	Busy bool
	// Stale means that this value cannot be trusted until it is read again.
	Stale bool
}

// HasAddress reports whether Hetzner has given the balancer its address.
func (b *Balancer) HasAddress() bool { return b.IPv4.IP != "" || !b.Public && b.Attachment.IP != "" }

// CreateFailed reports whether the create action failed and left this balancer behind.
func (b *Balancer) CreateFailed() bool { return b.Stillborn }

// Listener returns the listener on a port.
func (b *Balancer) Listener(port int) (Listener, bool) {
	if i := slices.IndexFunc(b.Listeners, func(l Listener) bool { return l.Port == port }); i >= 0 {
		return b.Listeners[i], true
	}
	return Listener{}, false
}

// Reaches reports whether traffic goes to a target. One with Via needs its selector too.
func (b *Balancer) Reaches(target Target) bool {
	return slices.Contains(b.Targets, target) && (target.Via == "" || slices.Contains(b.Targets, target.ViaSelector()))
}

// Reach counts the machines behind the targets, as the type's limit does. Where
// a selector has targets with Via, those are newer than its Matches.
func (b *Balancer) Reach() (machines int) {
	labelled := map[string]bool{}
	for _, target := range b.Targets {
		if target.Selector == "" && (target.Via == "" || b.Reaches(target)) {
			machines++
		}
		labelled[target.Via] = true
	}
	for _, target := range b.Targets {
		if target.Selector != "" && !labelled[target.Selector] {
			machines += len(b.Matches[target.Selector])
		}
	}
	return machines
}

// Address is a public address and its reverse DNS name.
type Address struct{ IP, ReverseDNS string }

// Attachment is a balancer's place in a private network. In a wish, IP and
// Range may be empty.
type Attachment struct {
	Network int64  `json:"network,omitempty"`
	IP      string `json:"ip,omitempty"`
	Range   string `json:"range,omitempty"`
}

// Satisfies reports whether a live attachment is what wish asks for.
func (a Attachment) Satisfies(wish Attachment) bool {
	if wish.IP == "" && wish.Range != "" {
		return a.Network == wish.Network && inRange(wish.Range, a.IP)
	}
	return a.Network == wish.Network && (wish.IP == "" || wish.IP == a.IP)
}

func (a Attachment) String() string {
	if a.Network == 0 {
		return "none"
	}
	return strings.TrimSpace(fmt.Sprintf("network %d %s", a.Network, cmp.Or(a.IP, a.Range)))
}

func inRange(cidr, ip string) bool {
	prefix, _ := netip.ParsePrefix(cidr)
	address, _ := netip.ParseAddr(ip)
	return prefix.Contains(address)
}
