package hetzner

import (
	"net/netip"
	"slices"
	"strings"
	"time"
)

// Type is a balancer type and its limits.
type Type struct {
	Name                     string
	MaxTargets, MaxListeners int
}

// Types are the known types, the smallest first. They serve to plan a creation
// or a change of type; a live balancer brings its own limits.
var Types = []Type{{"lb11", 25, 5}, {"lb21", 75, 15}, {"lb31", 150, 30}}

// TypeNamed estimates a type's limits. An unknown one counts as the largest.
func TypeNamed(name string) Type {
	t := Types[len(Types)-1]
	if i := slices.IndexFunc(Types, func(t Type) bool { return t.Name == name }); i >= 0 {
		t = Types[i]
	}
	t.Name = name
	return t
}

// DedicatedZone is the only zone that dedicated servers can be reached from privately.
const DedicatedZone = "eu-central"

var zones = map[string]string{
	"fsn1": "eu-central", "nbg1": "eu-central", "hel1": "eu-central",
	"ash": "us-east", "hil": "us-west", "sin": "ap-southeast",
}

// ZoneOf returns a location's network zone, or "" if it is not known.
func ZoneOf(location string) string { return zones[location] }

// Listed is the result of a listing. At is when it began, or zero if there was none.
type Listed[T any] struct {
	Items T
	At    time.Time
}

// Server is a cloud server.
type Server struct {
	ID       int64
	Name     string
	Location string
	IPv4     string
	IPv6     netip.Prefix
	Private  []Attachment
	Labels   map[string]string
}

// Carries reports whether the server has a label, given as "key=value".
func (s *Server) Carries(label string) bool {
	key, value, _ := strings.Cut(label, "=")
	got, ok := s.Labels[key]
	return ok && got == value
}

// Servers is the project's servers, with an index.
type Servers struct {
	All   []*Server // by ID
	index map[string][]int
}

// indexServers indexes servers by their addresses and names.
func indexServers(all []*Server) Servers {
	slices.SortFunc(all, func(a, b *Server) int { return int(a.ID - b.ID) })
	servers := Servers{All: all, index: map[string][]int{}}
	for i, server := range all {
		keys := []string{server.IPv4, server.IPv6.String(), shortName(server.Name)}
		for _, private := range server.Private {
			keys = append(keys, private.IP)
		}
		for _, key := range slices.Compact(keys) {
			servers.index[key] = append(servers.index[key], i)
		}
	}
	return servers
}

func shortName(name string) string {
	short, _, _ := strings.Cut(strings.ToLower(name), ".")
	return "name " + short
}

func (s Servers) position(id int64) (int, bool) {
	return slices.BinarySearchFunc(s.All, id, func(server *Server, id int64) int { return int(server.ID - id) })
}

// ByID returns a server, or nil.
func (s Servers) ByID(id int64) *Server {
	if i, ok := s.position(id); ok {
		return s.All[i]
	}
	return nil
}

// ByAddress returns the servers with an address. A private one may be in several networks.
func (s Servers) ByAddress(address netip.Addr) []*Server {
	if address.Is6() {
		return s.lookUp(netip.PrefixFrom(address, 64).Masked().String())
	}
	return s.lookUp(address.String())
}

// ByName returns the servers whose name is the same up to the first dot.
func (s Servers) ByName(name string) []*Server { return s.lookUp(shortName(name)) }

func (s Servers) lookUp(key string) (found []*Server) {
	for _, i := range s.index[key] {
		found = append(found, s.All[i])
	}
	return found
}

// with returns a copy in which one server is replaced or added.
func (s Servers) with(server *Server) Servers {
	i, ok := s.position(server.ID)
	if !ok {
		return indexServers(append(slices.Clone(s.All), server))
	}
	s.All = slices.Clone(s.All)
	s.All[i] = server
	return s
}

// Network is a private network.
type Network struct {
	ID      int64
	Name    string
	Subnets []Subnet
	Servers []int64 // sorted
}

// Subnet is a part of a Network.
type Subnet struct {
	Range   netip.Prefix
	Zone    string
	VSwitch bool
}

// Certificate is an uploaded or managed TLS certificate.
type Certificate struct {
	ID      int64
	Name    string
	Created time.Time
	Labels  map[string]string
	Managed bool
	Domains []string // sorted
	Pending bool
	// Unissued means that issuance failed. With a Failure but not Unissued, a renewal did.
	Unissued bool
	Failure  string
	UsedBy   []int64
}

// PrimaryIP is an address that can outlive what it is assigned to.
type PrimaryIP struct {
	ID         int64
	IPv6       bool
	Location   string
	Assignee   string // "" while it is free
	Blocked    bool
	AutoDelete bool
}
