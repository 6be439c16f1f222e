package desired

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

func (b *builder) zone() string { return cmp.Or(b.Want.Zone, hetzner.ZoneOf(b.Want.Location)) }

// choosePlace settles what only a creation can: the location and the public address.
func (b *builder) choosePlace() {
	s := b.settings
	if b.exists {
		b.checkPlace()
		return
	}
	b.blocked = s.Location.Invalid || s.Zone.Invalid
	b.Want.Location = s.Location.Value
	if address := b.statedAddress(); address != "" {
		b.choosePrimaryIP(address)
	}
	if b.Want.Location == "" {
		b.Want.Zone = s.Zone.Value
	}
	if b.zone() == "" && b.Want.Location == "" && !b.blocked {
		b.placeNearNodes()
	}
}

// checkPlace explains the wishes that a live balancer cannot follow.
func (b *builder) checkPlace() {
	s, have := b.settings, b.Have
	const remedy = "delete and recreate the Service to get a new balancer, with new addresses"
	moved := s.Location.Stated() && s.Location.Value != "" && s.Location.Value != have.Location
	if moved || s.Location.Value == "" && s.Zone.Stated() && s.Zone.Value != "" && s.Zone.Value != have.Zone {
		b.reportAll(problem.Problem{
			Reason:  problem.LocationFixed,
			Message: fmt.Sprintf("the balancer is in %s, and Hetzner cannot move it to %s", have.Location, cmp.Or(s.Location.Value, s.Zone.Value)),
			Remedy:  "state " + have.Location + " again, or " + remedy,
		})
	}
	b.next.PrimaryIP = b.shared.PrimaryIP
	for _, m := range b.active {
		switch address := addressOf(m); {
		case address == "" || have.Unborn() || address == have.Attachment.IP:
		case address == have.IPv4.IP || address == have.IPv6.IP:
			b.next.PrimaryIP = address
		default:
			m.report(problem.Problem{
				Reason:  problem.AddressUnavailable,
				Message: fmt.Sprintf("spec.loadBalancerIP is %s, but the balancer has %s, and keeps its addresses for life", config.Quote(address), have.IPv4.IP),
				Remedy:  "remove the field, or " + remedy,
			})
		}
	}
}

func addressOf(m *Member) string {
	text := strings.TrimSpace(m.Service.Spec.LoadBalancerIP)
	if ip, err := netip.ParseAddr(text); err == nil {
		return ip.String()
	}
	return text
}

func (b *builder) statedAddress() string {
	for _, m := range b.active {
		if address := addressOf(m); address != "" {
			return address
		}
	}
	return ""
}

func (b *builder) choosePrimaryIP(address string) {
	refuse := func(why, remedy string) {
		b.blocked = true
		b.reportAll(problem.Problem{Reason: problem.AddressUnavailable, Message: "spec.loadBalancerIP: " + config.Quote(address) + " " + why, Remedy: remedy})
	}
	if _, err := netip.ParseAddr(address); err != nil {
		refuse("is not an IP address", "use the address of a Primary IP")
		return
	}
	ip, location := b.lookUpPrimaryIP(address, b.doubt()), b.settings.Location
	switch {
	case ip == nil:
		refuse("is not a Primary IP of this project", "use an address from: hcloud primary-ip list; for a private one, use "+config.Key("private-ipv4").Name())
	case ip.Assignee != "":
		refuse("is assigned to "+ip.Assignee, "unassign it, or use another address")
	case ip.Blocked:
		refuse("is blocked by Hetzner", "ask Hetzner's support, or use another address")
	case location.Stated() && location.Value != "" && location.Value != ip.Location:
		refuse(fmt.Sprintf("is in %s, not in %s", ip.Location, location.Value), "remove "+config.Key("location").Name()+", or use another address")
	default:
		b.Want.Location, b.PrimaryIP, b.next.PrimaryIP = ip.Location, ip, address
		b.keepPrimaryIP(address, ip)
	}
}

func (b *builder) lookUpPrimaryIP(address string, notBefore time.Time) *hetzner.PrimaryIP {
	b.Needs.Address, b.Needs.PrimaryIP = address, notBefore
	return b.Project.PrimaryIPs[address].Items
}

func (b *builder) keepPrimaryIP(address string, ip *hetzner.PrimaryIP) {
	if ip != nil && ip.AutoDelete {
		b.addBeside(hetzner.KeepPrimaryIP{ID: ip.ID, Address: address})
	}
}

// placeNearNodes picks the location of most of the Nodes.
func (b *builder) placeNearNodes() {
	var nodes []*Node
	for _, m := range b.active {
		nodes = append(nodes, m.chosen...)
	}
	if len(nodes) == 0 {
		nodes = b.Nodes.All
	}
	counts, dedicated := map[string]int{}, false
	for _, node := range nodes {
		location := node.Location
		if id, why := b.identify(node); id == 0 {
			dedicated = dedicated || why.reason == ""
		} else if location == "" {
			need(&b.Needs.Servers, node.Seen)
			if server := b.Project.Servers.Items.ByID(id); server != nil {
				location = server.Location
			}
		}
		if location != "" {
			counts[location]++
		}
	}
	switch locations := slices.Sorted(maps.Keys(counts)); {
	case len(locations) > 0:
		b.Want.Location = slices.MaxFunc(locations, func(a, b string) int { return counts[a] - counts[b] })
	case dedicated:
		b.Want.Zone = hetzner.DedicatedZone
	default:
		b.blocked = true
		b.reportAll(problem.Problem{
			Reason: problem.NoLocation, Message: "no location is set, and no Node shows one",
			Remedy: "set " + config.Key("location").Name() + " or HCLOUD_LOAD_BALANCERS_LOCATION",
		})
	}
}
