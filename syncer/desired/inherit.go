package desired

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// trait reads one annotation's value back from a listener.
type trait struct {
	key  config.Key
	read func(hetzner.Listener) string
}

// A trait comes after those that its default depends on.
var listenerTraits = []trait{
	{"protocol", func(l hetzner.Listener) string { return l.Protocol }},
	{"uses-proxyprotocol", func(l hetzner.Listener) string { return strconv.FormatBool(l.Proxy) }},
	{"http-sticky-sessions", func(l hetzner.Listener) string { return strconv.FormatBool(l.HTTP.Sticky) }},
	{"http-cookie-name", func(l hetzner.Listener) string { return l.HTTP.CookieName }},
	{"http-cookie-lifetime", func(l hetzner.Listener) string { return strconv.Itoa(l.HTTP.CookieLifetime) }},
	{"http-timeout-idle", func(l hetzner.Listener) string { return strconv.Itoa(l.HTTP.IdleTimeout) }},
	{"http-redirect-http", func(l hetzner.Listener) string { return strconv.FormatBool(l.HTTP.Redirect) }},
	{"health-check-protocol", func(l hetzner.Listener) string { return l.Check.Protocol }},
	{"health-check-port", func(l hetzner.Listener) string {
		if l.Check.Port == l.Destination {
			return ""
		}
		return strconv.Itoa(l.Check.Port)
	}},
	{"health-check-interval", func(l hetzner.Listener) string { return strconv.Itoa(l.Check.Interval) }},
	{"health-check-timeout", func(l hetzner.Listener) string { return strconv.Itoa(l.Check.Timeout) }},
	{"health-check-retries", func(l hetzner.Listener) string { return strconv.Itoa(l.Check.Retries) }},
	{"health-check-http-domain", func(l hetzner.Listener) string { return l.Check.HTTP.Domain }},
	{"health-check-http-path", func(l hetzner.Listener) string { return l.Check.HTTP.Path }},
	{"health-check-http-validate-certificate", func(l hetzner.Listener) string { return strconv.FormatBool(l.Check.HTTP.TLS) }},
	{"http-status-codes", func(l hetzner.Listener) string { return strings.Join(l.Check.HTTP.StatusCodes, ",") }},
}

// inherit notes the live values that our defaults would change, for the members
// that are being taken over. It reports whether there are any such members.
func (b *builder) inherit() (found bool) {
	for _, m := range b.active {
		if m.TakenOver {
			found = true
			b.inheritListeners(m)
			b.inheritStatus(m)
		}
	}
	if found && b.shared.ID != b.Have.ID {
		b.inheritBalancer(b.Members[0])
	}
	return found
}

func (b *builder) inheritListeners(m *Member) {
	var ports []int32
	byPort := map[int32]map[config.Key]string{}
	for _, port := range m.Service.Spec.Ports {
		if live, ok := b.Have.Listener(int(port.Port)); ok && port.Protocol == corev1.ProtocolTCP && b.wasOurs(m, live) {
			ports, byPort[port.Port] = append(ports, port.Port), b.differences(m, port, live)
		}
	}
	// What all listeners agree on also holds for those to come.
	for _, port := range ports {
		for key, text := range byPort[port] {
			name := string(key)
			if slices.ContainsFunc(ports, func(other int32) bool { theirs, ok := byPort[other][key]; return !ok || theirs != text }) {
				name = fmt.Sprintf("%d/%s", port, key)
			}
			m.inherited[name] = text
		}
	}
}

// differences returns the unstated settings that it takes to get the live listener.
func (b *builder) differences(m *Member, port corev1.ServicePort, live hetzner.Listener) map[config.Key]string {
	found := map[config.Key]string{}
	stated, settings := m.statedFor(port), b.portSettings(m, port)
	// The check's protocol and port depend on each other, so go round twice.
	for _, t := range slices.Repeat(listenerTraits, 2) {
		if _, ok := stated.Find(t.key); !ok && t.read(shape(m.Service, port, settings, live)) != t.read(live) {
			found[t.key] = t.read(live)
			settings, _ = settings.With(config.Layer{{Key: t.key, Text: t.read(live)}}, config.Inherited)
		}
	}
	if ids := live.HTTP.Certificates; len(ids) > 0 && !settings.Certificates.Stated() && settings.CertificateType.Value != config.Managed {
		found["http-certificates"] = strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ",")
	}
	return found
}

func (b *builder) inheritStatus(m *Member) {
	published := func(ip string) bool {
		return slices.ContainsFunc(m.Service.Status.LoadBalancer.Ingress, func(i corev1.LoadBalancerIngress) bool { return i.IP == ip })
	}
	if have := b.Have; have.Public && have.IPv4.IP != "" && published(have.IPv4.IP) {
		m.inheritFlag("ipv6-disabled", m.settings.HideIPv6, !published(have.IPv6.IP))
		if have.Attachment.IP != "" {
			m.inheritFlag("disable-private-ingress", m.settings.HidePrivateIP, !published(have.Attachment.IP))
		}
	}
}

func (m *Member) inheritFlag(key config.Key, setting config.Setting[bool], live bool) {
	if !setting.Stated() && setting.Value != live {
		m.inherited[string(key)] = strconv.FormatBool(live)
	}
}

func (b *builder) inheritBalancer(m *Member) {
	s, have := b.settings, b.Have
	if private, known := b.livePrivate(); known && have.Public {
		m.inheritFlag("use-private-ip", s.PrivateTargets, private)
	}
	if b.adopted {
		return // its unstated settings are left alone anyway
	}
	m.inheritFlag("disable-public-network", s.DisablePublic, !have.Public)
	if !s.Algorithm.Stated() && s.Algorithm.Value != have.Algorithm {
		m.inherited["algorithm-type"] = have.Algorithm
	}
	if s.Type.Source == config.Variable && s.Type.Value != have.Type.Name {
		m.inherited["type"] = have.Type.Name
	}
	if live := have.Attachment.Network; !s.Network.Stated() && live == 0 && s.Network.Value != "" {
		m.inherited["network"] = ""
	} else if !s.Network.Stated() && live != 0 && (s.Network.Value == "" || b.findNetwork(s.Network.Value).ID != live) {
		m.inherited["network"] = strconv.FormatInt(live, 10)
	}
	if ip, err := netip.ParseAddr(have.Attachment.IP); err == nil && s.PrivateRange.Source == config.Variable && !s.PrivateRange.Value.Contains(ip) {
		m.inherited["private-subnet-ip-range"] = ""
	}
}

// bequeathed are the settings whose default would expose, cut off or delete a shared balancer.
var bequeathed = []config.Key{"network", "private-ipv4", "private-subnet-ip-range", "use-private-ip", "disable-public-network", "on-delete"}

// inheritFromLeavers keeps those for the members that stay.
func (b *builder) inheritFromLeavers() {
	for _, m := range slices.Backward(b.Members) {
		for _, entry := range m.stated {
			if m.Role == ownership.Leaving && !m.ShutOut && len(b.active) > 0 && slices.Contains(bequeathed, entry.Key) && entry.IsValid() {
				b.Members[0].inherited[string(entry.Key)] = entry.Text
			}
		}
	}
}

// passOnInheritance drops what is stated now, and gives the balancer's part to
// every member, so that it outlives the one that inherited it.
func (b *builder) passOnInheritance() {
	ofBalancer := func(name string) bool {
		return config.Key(name).Known() && config.Key(name).Scope() == config.BalancerScope
	}
	first := maps.Clone(b.Members[0].inherited)
	for _, m := range b.active {
		maps.DeleteFunc(m.inherited, func(name, _ string) bool { return ofBalancer(name) })
		for name, text := range first {
			if ofBalancer(name) && !slices.ContainsFunc(b.active, func(other *Member) bool { return other.states(name) }) {
				m.inherited[name] = text
			}
		}
		maps.DeleteFunc(m.inherited, func(name, _ string) bool { return m.states(name) })
		m.reportInheritance()
	}
}

// states reports whether the Service has its own, valid say on an inherited setting.
func (m *Member) states(name string) bool {
	number, key := splitInherited(name)
	stated := m.stated
	if i := slices.IndexFunc(m.Service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == number }); i >= 0 {
		stated = m.statedFor(m.Service.Spec.Ports[i])
	}
	entry, ok := stated.Find(key)
	return ok && entry.IsValid()
}

func (m *Member) reportInheritance() {
	if len(m.inherited) == 0 || m.Role != ownership.Active {
		return
	}
	var pins []string
	for _, name := range slices.Sorted(maps.Keys(m.inherited)) {
		switch port, key := splitInherited(name); {
		case !key.Known():
		case port == 0:
			pins = append(pins, key.Name()+": "+config.Quote(m.inherited[name]))
		default:
			pins = append(pins, fmt.Sprintf("%s, under %d: {%s: %s}", config.Key("ports").Name(), port, key, config.Quote(m.inherited[name])))
		}
	}
	m.report(problem.Problem{
		Reason: problem.SettingsInherited, Notice: true,
		Message: "the balancer keeps settings that the Service does not state, from before a takeover or from a Service that has left",
		Remedy:  "to pin them, add the annotations " + strings.Join(pins, "; "),
	})
}
