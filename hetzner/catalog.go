package hetzner

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Type is a balancer type and its limits.
type Type struct {
	Name                                      string
	MaxTargets, MaxListeners, MaxCertificates int
	// Deprecated means that Hetzner will withdraw the type, at UnavailableAfter if that is set.
	Deprecated       bool
	UnavailableAfter time.Time
	// MonthlyPrices are by location, before VAT, in the currency of the account.
	MonthlyPrices map[string]float64
}

// SmallerThan compares limits, because Hetzner's names follow no pattern.
func (t Type) SmallerThan(other Type) bool { return t.Name != other.Name && t.compare(other) < 0 }

func (t Type) compare(other Type) int {
	return cmp.Or(t.MaxTargets-other.MaxTargets, t.MaxListeners-other.MaxListeners, cmp.Compare(t.Name, other.Name))
}

// IsWithdrawn reports whether Hetzner no longer creates balancers of the type.
func (t Type) IsWithdrawn(now time.Time) bool {
	return !t.UnavailableAfter.IsZero() && !now.Before(t.UnavailableAfter)
}

// Types is an estimate of the types that costs no request, the smallest first.
// Snapshot.Types has the real ones, and a live balancer brings its own limits.
var Types = []Type{
	{Name: "lb11", MaxTargets: 25, MaxListeners: 5, MaxCertificates: 10},
	{Name: "lb21", MaxTargets: 75, MaxListeners: 15, MaxCertificates: 25},
	{Name: "lb31", MaxTargets: 150, MaxListeners: 30, MaxCertificates: 50},
}

// DedicatedZone is the only zone that dedicated servers can be reached from privately.
const DedicatedZone = "eu-central"

// Location is a place where Hetzner creates balancers.
type Location struct{ Name, Zone string }

// KnownLocations are those at the time of this release. Snapshot.Locations has the real ones.
var KnownLocations = []Location{
	{"ash", "us-east"}, {"fsn1", "eu-central"}, {"hel1", "eu-central"},
	{"hil", "us-west"}, {"nbg1", "eu-central"}, {"sin", "ap-southeast"},
}

// ZoneOf returns the network zone of one of the KnownLocations, or "".
func ZoneOf(location string) string {
	known, _ := lo.Find(KnownLocations, func(l Location) bool { return l.Name == location })
	return known.Zone
}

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
		for _, key := range server.indexKeys() {
			servers.index[key] = append(servers.index[key], i)
		}
	}
	return servers
}

func (s *Server) indexKeys() []string {
	keys := sets.New(s.IPv4, s.IPv6.String(), shortName(s.Name))
	for _, private := range s.Private {
		keys.Insert(private.IP)
	}
	return sets.List(keys)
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

func (s Servers) lookUp(key string) []*Server {
	return mapEach(s.index[key], func(i int) *Server { return s.All[i] })
}

// with returns a copy in which one server is added or replaced, or removed if it is nil.
func (s Servers) with(id int64, server *Server) Servers {
	if i, ok := s.position(id); ok && server != nil && slices.Equal(s.All[i].indexKeys(), server.indexKeys()) {
		s.All = slices.Clone(s.All)
		s.All[i] = server
		return s
	}
	return indexServers(lo.Compact(append(lo.Without(s.All, s.ByID(id)), server)))
}

// Network is a private network.
type Network struct {
	ID      int64
	Name    string
	Labels  map[string]string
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
	// The validity and the Fingerprint are zero until the certificate is issued. The
	// Fingerprint is as Hetzner writes it, in hex with colons.
	NotValidBefore, NotValidAfter time.Time
	Fingerprint                   string
}

// PrimaryIP is an address that can outlive what it is assigned to.
type PrimaryIP struct {
	ID         int64
	Address    string
	IPv6       bool
	Location   string
	Assignee   string // "" while it is free
	Blocked    bool
	AutoDelete bool
	Labels     map[string]string
}
