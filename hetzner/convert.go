package hetzner

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/samber/lo"
)

func ipText(ip net.IP) string {
	if ip == nil || ip.IsUnspecified() {
		return ""
	}
	return ip.String()
}

func prefixOf(network *net.IPNet) netip.Prefix {
	prefix, _ := netip.ParsePrefix(network.String()) // the zero Prefix stands for none
	return prefix
}

func wholeSeconds(d time.Duration) int { return int(d / time.Second) }

func durationOf(seconds int) *time.Duration { return new(time.Duration(seconds) * time.Second) }

func balancerFrom(lb *hcloud.LoadBalancer) *Balancer {
	b := &Balancer{
		ID:        lb.ID,
		Name:      lb.Name,
		Created:   lb.Created,
		Labels:    lb.Labels,
		Algorithm: string(lb.Algorithm.Type),
		Protected: lb.Protection.Delete,
		Public:    lb.PublicNet.Enabled,
		IPv4: Address{
			ipText(lb.PublicNet.IPv4.IP),
			lb.PublicNet.IPv4.DNSPtr,
			lb.PublicNet.IPv4.ID,
			lb.PublicNet.IPv4.Blocked,
		},
		IPv6: Address{
			ipText(lb.PublicNet.IPv6.IP),
			lb.PublicNet.IPv6.DNSPtr,
			lb.PublicNet.IPv6.ID,
			lb.PublicNet.IPv6.Blocked,
		},
		Matches:      map[string][]int64{},
		Health:       map[int]PortHealth{},
		TargetHealth: map[Target]map[int]HealthStatus{},
	}
	location := lo.FromPtr(lb.Location)
	b.Type, b.Location, b.Zone = typeFrom(lb.LoadBalancerType), location.Name, string(location.NetworkZone)
	for _, private := range lb.PrivateNet {
		b.Attachment = Attachment{Network: private.Network.ID, IP: ipText(private.IP)}
	}
	for _, service := range lb.Services {
		b.Listeners = append(b.Listeners, listenerFrom(service))
	}
	for _, from := range lb.Targets {
		target := targetFrom(from)
		b.Targets = append(b.Targets, target)
		b.addHealth(target, from.HealthStatus)
		for _, match := range from.Targets {
			server := targetFrom(match).Server
			b.Matches[target.Selector] = append(b.Matches[target.Selector], server)
			b.addHealth(target.Match(server), match.HealthStatus)
		}
	}
	slices.SortFunc(b.Listeners, CompareListeners)
	slices.SortFunc(b.Targets, CompareTargets)
	return b
}

func typeFrom(t *hcloud.LoadBalancerType) Type {
	t = cmp.Or(t, &hcloud.LoadBalancerType{})
	info := Type{
		Name: t.Name, MaxTargets: t.MaxTargets, MaxListeners: t.MaxServices, MaxCertificates: t.MaxAssignedCertificates,
		Deprecated: t.IsDeprecated(), MonthlyPrices: map[string]float64{},
	}
	if info.Deprecated {
		info.UnavailableAfter = t.UnavailableAfter()
	}
	for _, pricing := range t.Pricings {
		if net, err := strconv.ParseFloat(pricing.Monthly.Net, 64); err == nil {
			info.MonthlyPrices[lo.FromPtr(pricing.Location).Name] = net
		}
	}
	return info
}

// CompareListeners is the order of a balancer's listeners.
func CompareListeners(a, b Listener) int { return a.Port - b.Port }

func targetFrom(t hcloud.LoadBalancerTarget) Target {
	switch {
	case t.Type == hcloud.LoadBalancerTargetTypeServer && t.Server != nil:
		return Target{Server: t.Server.Server.ID, Private: t.UsePrivateIP}
	case t.Type == hcloud.LoadBalancerTargetTypeIP && t.IP != nil:
		return Target{IP: cmp.Or(ipText(net.ParseIP(t.IP.IP)), t.IP.IP)}
	case t.LabelSelector != nil:
		return Target{Selector: t.LabelSelector.Selector, Private: t.UsePrivateIP}
	}
	return Target{Selector: "unknown type " + string(t.Type)} // we never remove a selector that is not ours
}

func listenerFrom(s hcloud.LoadBalancerService) Listener {
	h, c := s.HTTP, s.HealthCheck
	l := Listener{
		Port: s.ListenPort, Destination: s.DestinationPort, Protocol: string(s.Protocol), Proxy: s.Proxyprotocol,
		HTTP: ListenerHTTP{
			Sticky:         h.StickySessions,
			Redirect:       h.RedirectHTTP,
			CookieName:     cmp.Or(h.CookieName, "HCLBSTICKY"),
			CookieLifetime: cmp.Or(wholeSeconds(h.CookieLifetime), 300),
			IdleTimeout:    cmp.Or(wholeSeconds(h.TimeoutIdle), 50),
		},
		Check: Check{
			Protocol: string(c.Protocol), Port: c.Port,
			Interval: wholeSeconds(c.Interval), Timeout: wholeSeconds(c.Timeout), Retries: c.Retries,
		},
	}
	for _, certificate := range h.Certificates {
		l.HTTP.Certificates = append(l.HTTP.Certificates, certificate.ID)
	}
	if c.HTTP != nil {
		l.Check.HTTP = CheckHTTP(*c.HTTP)
	}
	l.Check.HTTP.Path = cmp.Or(l.Check.HTTP.Path, "/")
	if len(l.Check.HTTP.StatusCodes) == 0 {
		l.Check.HTTP.StatusCodes = []string{"2??", "3??"}
	}
	return l.Normal()
}

// addOptions states every setting, because an update keeps what it omits.
func (l Listener) addOptions() hcloud.LoadBalancerAddServiceOpts {
	h, c := l.HTTP, l.Check
	options := hcloud.LoadBalancerAddServiceOpts{
		Protocol:        hcloud.LoadBalancerServiceProtocol(l.Protocol),
		ListenPort:      &l.Port,
		DestinationPort: &l.Destination,
		Proxyprotocol:   &l.Proxy,
		HealthCheck: &hcloud.LoadBalancerAddServiceOptsHealthCheck{
			Protocol: hcloud.LoadBalancerServiceProtocol(c.Protocol), Port: &c.Port,
			Interval: durationOf(c.Interval), Timeout: durationOf(c.Timeout), Retries: &c.Retries,
		},
	}
	if l.Protocol != "tcp" {
		options.HTTP = &hcloud.LoadBalancerAddServiceOptsHTTP{
			StickySessions: &h.Sticky,
			CookieName:     &h.CookieName,
			CookieLifetime: durationOf(h.CookieLifetime),
			TimeoutIdle:    durationOf(h.IdleTimeout),
			RedirectHTTP:   &h.Redirect,
			Certificates: mapEach(h.Certificates,
				func(id int64) *hcloud.Certificate { return &hcloud.Certificate{ID: id} }),
		}
	}
	if c.Protocol != "tcp" {
		options.HealthCheck.HTTP = &hcloud.LoadBalancerAddServiceOptsHealthCheckHTTP{
			Domain:      &c.HTTP.Domain,
			Path:        &c.HTTP.Path,
			Response:    &c.HTTP.Response,
			StatusCodes: c.HTTP.StatusCodes,
			TLS:         &c.HTTP.TLS,
		}
	}
	return options
}

func (l Listener) updateOptions() hcloud.LoadBalancerUpdateServiceOpts {
	o := l.addOptions()
	c := o.HealthCheck
	return hcloud.LoadBalancerUpdateServiceOpts{
		Protocol: o.Protocol, DestinationPort: o.DestinationPort, Proxyprotocol: o.Proxyprotocol,
		HTTP: (*hcloud.LoadBalancerUpdateServiceOptsHTTP)(o.HTTP),
		HealthCheck: &hcloud.LoadBalancerUpdateServiceOptsHealthCheck{
			Protocol: c.Protocol, Port: c.Port, Interval: c.Interval, Timeout: c.Timeout, Retries: c.Retries,
			HTTP: (*hcloud.LoadBalancerUpdateServiceOptsHealthCheckHTTP)(c.HTTP),
		},
	}
}

func (l Listener) createOptions() hcloud.LoadBalancerCreateOptsService {
	o := l.addOptions()
	c := o.HealthCheck
	return hcloud.LoadBalancerCreateOptsService{
		Protocol:        o.Protocol,
		ListenPort:      o.ListenPort,
		DestinationPort: o.DestinationPort,
		Proxyprotocol:   o.Proxyprotocol,
		HTTP:            (*hcloud.LoadBalancerCreateOptsServiceHTTP)(o.HTTP),
		HealthCheck: &hcloud.LoadBalancerCreateOptsServiceHealthCheck{
			Protocol: c.Protocol, Port: c.Port, Interval: c.Interval, Timeout: c.Timeout, Retries: c.Retries,
			HTTP: (*hcloud.LoadBalancerCreateOptsServiceHealthCheckHTTP)(c.HTTP),
		},
	}
}

func (t Target) createOptions() (options hcloud.LoadBalancerCreateOptsTarget) {
	switch {
	case t.Server != 0:
		options.Type, options.UsePrivateIP = hcloud.LoadBalancerTargetTypeServer, &t.Private
		options.Server.Server = &hcloud.Server{ID: t.Server}
	case t.Selector != "":
		options.Type, options.UsePrivateIP = hcloud.LoadBalancerTargetTypeLabelSelector, &t.Private
		options.LabelSelector.Selector = t.Selector
	default:
		options.Type, options.IP.IP = hcloud.LoadBalancerTargetTypeIP, t.IP
	}
	return options
}

func serverFrom(s *hcloud.Server) *Server {
	server := &Server{
		ID:       s.ID,
		Name:     s.Name,
		Labels:   s.Labels,
		Location: lo.FromPtr(s.Location).Name,
		IPv4:     ipText(s.PublicNet.IPv4.IP),
		IPv6:     prefixOf(s.PublicNet.IPv6.Network),
	}
	for _, private := range s.PrivateNet {
		server.Private = append(server.Private, Attachment{Network: private.Network.ID, IP: ipText(private.IP)})
	}
	return server
}

func networkFrom(n *hcloud.Network) Network {
	network := Network{ID: n.ID, Name: n.Name, Labels: n.Labels}
	for _, subnet := range n.Subnets {
		network.Subnets = append(network.Subnets, Subnet{
			Range: prefixOf(subnet.IPRange), Zone: string(subnet.NetworkZone),
			VSwitch: subnet.Type == hcloud.NetworkSubnetTypeVSwitch,
		})
	}
	for _, server := range n.Servers {
		network.Servers = append(network.Servers, server.ID)
	}
	slices.Sort(network.Servers)
	return network
}

func certificateFrom(c *hcloud.Certificate) Certificate {
	certificate := Certificate{
		ID: c.ID, Name: c.Name, Created: c.Created, Labels: c.Labels, Managed: c.Type == hcloud.CertificateTypeManaged,
		NotValidBefore: c.NotValidBefore, NotValidAfter: c.NotValidAfter, Fingerprint: c.Fingerprint,
	}
	certificate.Domains = mapEach(c.DomainNames, strings.ToLower)
	slices.Sort(certificate.Domains)
	status := lo.FromPtr(c.Status)
	certificate.Pending = status.Issuance == hcloud.CertificateStatusTypePending
	certificate.Unissued = status.Issuance == hcloud.CertificateStatusTypeFailed
	if status.IsFailed() {
		reason := cmp.Or(status.Error, &hcloud.Error{Message: "no reason given"})
		certificate.Failure = (&Error{Message: reason.Message, Code: string(reason.Code)}).Error()
	}
	for _, user := range c.UsedBy {
		certificate.UsedBy = append(certificate.UsedBy, user.ID)
	}
	return certificate
}

func primaryIPFrom(p *hcloud.PrimaryIP) *PrimaryIP {
	if p == nil {
		return nil
	}
	ip := &PrimaryIP{
		ID: p.ID, Address: ipText(p.IP), IPv6: p.Type == hcloud.PrimaryIPTypeIPv6,
		Blocked: p.Blocked, AutoDelete: p.AutoDelete, Labels: p.Labels, Location: lo.FromPtr(p.Location).Name,
	}
	if p.AssigneeID != 0 {
		ip.Assignee = fmt.Sprintf("%s %d", p.AssigneeType, p.AssigneeID)
	}
	return ip
}

func mapEach[From, To any](items []From, convert func(From) To) []To {
	return lo.Map(items, func(item From, _ int) To { return convert(item) })
}

func (a Address) primaryIP() *hcloud.PrimaryIP {
	if a.PrimaryIP == 0 {
		return nil
	}
	return &hcloud.PrimaryIP{ID: a.PrimaryIP}
}
