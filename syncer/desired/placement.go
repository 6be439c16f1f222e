package desired

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// placement is what can only be chosen when the balancer is created: its location and its public addresses.
type placement struct {
	Findings
	location, zone string
	// ipv4 and ipv6 are the IDs of the Primary IPs, or 0.
	ipv4, ipv6 int64
	// address is the Primary IP from spec.loadBalancerIP, which must outlive the balancer.
	address string
	changes []hetzner.Change
}

func (p placement) networkZone(live *observe.State) string {
	if p.zone != "" {
		return p.zone
	}
	return live.Catalog.ZoneOf(p.location)
}

func choosePlacement(s *settings.Spec, live *observe.State, nodes selection) placement {
	if live.Exists() {
		return livePlacement(s, live)
	}
	asked := &s.Balancer
	p := placement{location: asked.Location.Value}
	if s.Active[0].Location == "" { // checkLocations does this for a list
		p.Findings = checkOffered(asked, live)
	}
	p.blocksCreate = p.blocksCreate || s.BlocksCreate || asked.Location.Invalid ||
		asked.PrimaryIPv4.Invalid || asked.PrimaryIPv6.Invalid
	for _, request := range s.PrimaryIPs() {
		if why, remedy := p.usePrimaryIP(request, asked, live); why != "" {
			p.blocksCreate = true
			p.Problems.AddForAll(addressUnavailable(request, why, remedy))
		}
	}
	if p.location == "" {
		p.zone, p.blocksCreate = asked.Zone.Value, p.blocksCreate || asked.Zone.Invalid
	}
	if p.location == "" && p.zone == "" && !p.blocksCreate {
		p = placeNearNodes(nodes.all(s), live)
	}
	if p.blocksCreate {
		p.changes = nil // the policy may have refused the Primary IP
	}
	return p
}

// checkOffered reports a location, or without one a zone, that Hetzner does not have.
func checkOffered(asked *config.Settings, live *observe.State) (found Findings) {
	key, setting := config.LocationKey, asked.Location
	choices := lo.Map(live.Catalog.Locations(), func(l hetzner.Location, _ int) string { return l.Name })
	if setting.Value == "" {
		key, setting = config.NetworkZoneKey, asked.Zone
		choices = lo.UniqMap(live.Catalog.Locations(), func(l hetzner.Location, _ int) string { return l.Zone })
	}
	if setting.Value != "" && !slices.Contains(choices, setting.Value) {
		live.Catalog.RecheckLocations()
		found = notOffered(problem.InvalidAnnotation, key, setting, choices)
	}
	return found
}

func notOffered(reason problem.Reason, key config.Key, setting config.Setting[string], choices []string) Findings {
	found := Findings{blocksCreate: true}
	found.Problems.AddForAll(reason.Warning(
		fmt.Sprintf("%s: Hetzner does not offer %s", settings.Origin(key, setting.Source, nil),
			config.Quote(setting.Value)),
		"set "+key.Name()+" to one of "+strings.Join(choices, ", "),
	).About(key.Name()))
	return found
}

func addressUnavailable(request settings.PrimaryIPRequest, why, remedy string) problem.Problem {
	return problem.AddressUnavailable.Warning(request.String()+" "+why, remedy).About(request.Field)
}

// livePlacement reports the settings that an existing balancer cannot follow.
func livePlacement(s *settings.Spec, live *observe.State) placement {
	b := &live.Balancer
	p := placement{
		location: b.Location,
		zone:     b.Zone,
		ipv4:     b.IPv4.PrimaryIP,
		ipv6:     b.IPv6.PrimaryIP,
		address:  live.Record.PrimaryIP,
	}
	asked, current := s.Balancer.Location, b.Location
	if asked.Value == "" {
		asked, current = s.Balancer.Zone, b.Zone
	}
	if asked.Stated() && asked.Value != "" && asked.Value != current {
		p.Findings = checkOffered(&s.Balancer, live)
		if p.Problems == nil {
			p.Problems.AddForAll(problem.LocationFixed.Warning(
				fmt.Sprintf("the balancer is in %s, and Hetzner cannot move it to %s", b.Location,
					asked.Value),
				"state "+current+" again, or "+newBalancerRemedy+
					"; a Service with a balancer of its own can move without an outage by hcloud-lb-sync/locations",
			))
		}
	}
	why := "has no effect: the balancer has " + b.IPv4.IP + ", and keeps its addresses for life"
	remedy := "remove it, or " + newBalancerRemedy
	if !b.Public {
		why = "has no effect: the balancer is private and has " + b.Attachment.IP
		remedy = "remove it; to choose the private address, use load-balancer.hetzner.cloud/private-ipv4"
	}
	for _, request := range s.PrimaryIPs() {
		if request.Field != settings.LoadBalancerIP && b.HasAddress() && !request.IsOn(b) {
			p.Problems.AddForAll(addressUnavailable(request, why, remedy))
		}
	}
	for _, service := range s.Active {
		switch address := service.Address(); {
		case address == "" || !b.HasAddress() || address == b.Attachment.IP:
		case address == b.IPv4.IP || address == b.IPv6.IP:
			p.address = address
		default:
			request := settings.PrimaryIPRequest{Field: settings.LoadBalancerIP, Reference: address}
			p.Problems.Add(service.Key, addressUnavailable(request, why, remedy))
		}
	}
	return p
}

// newBalancerRemedy asks for another name, because a recreated Service finds a retained or shared balancer again.
const newBalancerRemedy = "create a Service with another name, and without this load-balancer.hetzner.cloud/name, " +
	"to get a new balancer with new addresses"

// usePrimaryIP places a new balancer on a Primary IP, or says why it cannot.
func (p *placement) usePrimaryIP(
	request settings.PrimaryIPRequest, asked *config.Settings, live *observe.State,
) (why, remedy string) {
	const another = "use another one from: hcloud primary-ip list"
	switch {
	case request.IsMalformed():
		return "is not an IP address", "use the address of a Primary IP"
	case asked.DisablePublic.Value:
		origin := settings.Origin(config.DisablePublicNetworkKey, asked.DisablePublic.Source, nil)
		return "cannot be used, because " + origin + " makes the balancer private",
			"remove it, and state a private address in load-balancer.hetzner.cloud/private-ipv4; or make the balancer public"
	}
	ip, chosen := live.Catalog.PrimaryIP(request.Reference), &p.ipv4
	if request.IPv6 {
		chosen = &p.ipv6
	}
	isPlaced := asked.Location.Stated() && p.location != "" || p.ipv4+p.ipv6 != 0
	switch {
	case ip == nil:
		return "is not a Primary IP of this project", another +
			"; for an IPv6 one, put its ID into load-balancer.hetzner.cloud/public-net-ipv6, " +
			"and for a private address use load-balancer.hetzner.cloud/private-ipv4"
	case ip.IPv6 != request.IPv6:
		return "is " + ip.Address + ", of the other IP family", another
	case *chosen != 0 && *chosen != ip.ID:
		return "is not the Primary IP that the annotation names", "state only one of them"
	case ip.Assignee != "":
		return "is assigned to " + ip.Assignee, "unassign it, or " + another
	case ip.Blocked:
		return "is blocked by Hetzner", "ask Hetzner's support, or " + another
	case isPlaced && p.location != ip.Location:
		why = fmt.Sprintf("is in %s, not in %s", ip.Location, p.location)
		return why, "remove load-balancer.hetzner.cloud/location, or " + another
	}
	p.location, *chosen = ip.Location, ip.ID
	p.changes = append(p.changes, disableAutoDelete(ip)...)
	if request.Field == settings.LoadBalancerIP {
		p.address = request.Reference
	}
	return "", ""
}

// keepPrimaryIPs turns auto-delete off before the balancer is deleted, as teardown does.
func keepPrimaryIPs(live *observe.State) (changes []hetzner.Change) {
	for _, ip := range live.Balancer.PrimaryIPs() {
		changes = append(changes, disableAutoDelete(live.Catalog.PrimaryIP(fmt.Sprint(ip.PrimaryIP)))...)
	}
	return changes
}

func disableAutoDelete(ip *hetzner.PrimaryIP) []hetzner.Change {
	if ip == nil || !ip.AutoDelete {
		return nil
	}
	return []hetzner.Change{hetzner.KeepPrimaryIP{ID: ip.ID, Address: ip.Address}}
}

// placeNearNodes picks the location that has the most Nodes that are Ready. If none is, all count.
func placeNearNodes(nodes kube.NodeList, live *observe.State) (p placement) {
	if len(nodes) == 0 {
		nodes = live.Nodes.All
	}
	if ready := lo.Reject(nodes, func(node *kube.Node, _ int) bool { return node.NotReady }); len(ready) > 0 {
		nodes = ready
	}
	counts, anyDedicated := map[string]int{}, false
	for _, node := range nodes {
		location := node.Location
		if id, why := findServer(kube.InAnyNetwork, node, live); id == 0 {
			anyDedicated = anyDedicated || why.reason == ""
		} else if location == "" {
			location = lo.FromPtr(live.Catalog.ServersFor(node).ByID(id)).Location
		}
		if location != "" {
			counts[location]++
		}
	}
	switch locations := slices.Sorted(maps.Keys(counts)); {
	case len(locations) > 0:
		p.location = slices.MaxFunc(locations, func(a, b string) int { return counts[a] - counts[b] })
	case anyDedicated:
		p.zone = hetzner.DedicatedZone
	default:
		p.blocksCreate = true
		p.Problems.AddForAll(problem.NoLocation.Warning(
			"no location is set, and no Node shows one",
			"set load-balancer.hetzner.cloud/location or HCLOUD_LOAD_BALANCERS_LOCATION",
		))
	}
	return p
}
