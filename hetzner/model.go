// Package hetzner is the daemon's view of one Hetzner Cloud project: plain
// values for what is there, changes as values, and a client that reads and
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
	Listeners  Listeners
	Targets    Targets

	// Matches lists the servers that each label-selector target reaches.
	Matches map[string][]int64
	// Health counts the targets of each listen port.
	Health map[int]PortHealth
	// TargetHealth has the known results by target and listen port. A server that a
	// label selector matches has the key Target{Server, Private, Via: selector}.
	TargetHealth map[Target]map[int]HealthStatus
	// CreateFailed means that the create action failed and left this balancer behind.
	CreateFailed bool

	// ReadAt is when the last read of the balancer began.
	ReadAt time.Time
	// BusyWith is the change of ours that is in flight, or nil.
	BusyWith Change
	// Stale means that this value cannot be trusted until it is read again.
	Stale bool
}

// settings returns only what a Change can set or rely on.
func (b *Balancer) settings() Balancer {
	return Balancer{
		ID: b.ID, Name: b.Name, Labels: b.Labels, Type: Type{Name: b.Type.Name}, Algorithm: b.Algorithm, Protected: b.Protected, Public: b.Public,
		IPv4: b.IPv4, IPv6: b.IPv6, Attachment: b.Attachment, Listeners: b.Listeners, Targets: b.Targets,
	}
}

// HasAddress reports whether Hetzner has given the balancer its address.
func (b *Balancer) HasAddress() bool { return b.IPv4.IP != "" || !b.Public && b.Attachment.IP != "" }

// PrimaryIPs leaves out the addresses that Hetzner chose. They go with the balancer.
func (b *Balancer) PrimaryIPs() []Address {
	return without([]Address{b.IPv4, b.IPv6}, func(a Address) bool { return a.PrimaryIP == 0 })
}

// Busy reports whether a change of ours is in flight.
func (b *Balancer) Busy() bool { return b.BusyWith != nil }

// Listener returns the listener on a port.
func (b *Balancer) Listener(port int) (Listener, bool) {
	return b.Listeners.On(port)
}

// HasPort reports whether the balancer has a listener on a port.
func (b *Balancer) HasPort(port int) bool {
	_, found := b.Listener(port)
	return found
}

// HasCertificate reports whether any listener has a certificate.
func (b *Balancer) HasCertificate(id int64) bool {
	return slices.ContainsFunc(b.Listeners, func(l Listener) bool { return slices.Contains(l.HTTP.Certificates, id) })
}

// Reaches reports whether traffic goes to a target. One with Via needs its selector too.
func (b *Balancer) Reaches(target Target) bool {
	return b.Targets.Has(target) && (target.Via == "" || b.Targets.Has(target.ViaSelector()))
}

// HasRouteTo reports whether the balancer has the network or the public interface that a target needs.
func (b *Balancer) HasRouteTo(target Target) bool {
	if target.NeedsNetwork() {
		return b.Attachment.Network != 0
	}
	return b.Public
}

// Machines returns the servers and addresses behind the targets.
func (b *Balancer) Machines() TargetSet {
	machines := TargetSet{}
	for _, target := range b.Targets {
		if target.Selector == "" {
			machines.Insert(target.Machine())
		}
		for _, server := range b.Matches[target.Selector] {
			machines.Insert(Target{Server: server})
		}
	}
	return machines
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

// Address is a public address.
type Address struct {
	IP, ReverseDNS string
	// PrimaryIP is the ID of the Primary IP. It is 0 for an address that Hetzner
	// chose, which is lost when the balancer is deleted.
	PrimaryIP int64
	// Blocked means that Hetzner drops its traffic because of abuse.
	Blocked bool
}

// Attachment is a balancer's place in a private network. In a request, IP and
// Range may be empty.
type Attachment struct {
	Network int64  `json:"network,omitempty"`
	IP      string `json:"ip,omitempty"`
	Range   string `json:"range,omitempty"`
}

// Satisfies reports whether a live attachment is the wanted one.
func (a Attachment) Satisfies(wanted Attachment) bool {
	if wanted.IP == "" && wanted.Range != "" {
		subnet, _ := netip.ParsePrefix(wanted.Range)
		ip, _ := netip.ParseAddr(a.IP)
		return a.Network == wanted.Network && subnet.Contains(ip)
	}
	return a.Network == wanted.Network && (wanted.IP == "" || wanted.IP == a.IP)
}

func (a Attachment) String() string {
	if a.Network == 0 {
		return "none"
	}
	return strings.TrimSpace(fmt.Sprintf("network %d %s", a.Network, cmp.Or(a.IP, a.Range)))
}
