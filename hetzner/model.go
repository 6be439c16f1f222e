// Package hetzner is the daemon's view of one Hetzner Cloud project: plain
// values for what is there, changes as values, and the machinery that reads and
// writes with as few requests as it can. It knows nothing of Kubernetes.
package hetzner

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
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
	// Stillborn means that the creation failed and left this behind.
	Stillborn bool

	// ReadAt is when the last read of the balancer began.
	ReadAt time.Time
	// Busy means that a change of ours is in flight.
	Busy bool
	// Stale means that this value cannot be trusted until it is read again.
	Stale bool
}

// Unborn reports whether the balancer has no address yet.
func (b *Balancer) Unborn() bool { return b.IPv4.IP == "" && (b.Public || b.Attachment.IP == "") }

// Listener returns the listener on a port.
func (b *Balancer) Listener(port int) (Listener, bool) {
	if i := slices.IndexFunc(b.Listeners, func(l Listener) bool { return l.Port == port }); i >= 0 {
		return b.Listeners[i], true
	}
	return Listener{}, false
}

// Reach counts the machines behind the targets, as the type's limit does.
func (b *Balancer) Reach() (machines int) {
	for _, target := range b.Targets {
		if target.Selector == "" {
			machines++
		} else {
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

// RedirectPort is the port that a listener's redirect occupies.
const RedirectPort = 80

// Listener is what Hetzner calls a service. Times are whole seconds.
type Listener struct {
	Port        int          `json:"port"`
	Destination int          `json:"destination"`
	Protocol    string       `json:"protocol"`
	Proxy       bool         `json:"proxy,omitempty"`
	HTTP        ListenerHTTP `json:"http,omitzero"`
	Check       Check        `json:"check"`
}

// ListenerHTTP is zero on a TCP listener.
type ListenerHTTP struct {
	Sticky         bool    `json:"sticky,omitempty"`
	CookieName     string  `json:"cookieName,omitempty"`
	CookieLifetime int     `json:"cookieLifetime,omitempty"`
	IdleTimeout    int     `json:"idleTimeout,omitempty"`
	Redirect       bool    `json:"redirect,omitempty"`
	Certificates   []int64 `json:"certificates,omitempty"`
}

// Check is a listener's health check.
type Check struct {
	Protocol string    `json:"protocol"`
	Port     int       `json:"port"`
	Interval int       `json:"interval"`
	Timeout  int       `json:"timeout"`
	Retries  int       `json:"retries"`
	HTTP     CheckHTTP `json:"http,omitzero"`
}

// CheckHTTP is zero on a TCP check.
type CheckHTTP struct {
	Domain      string   `json:"domain,omitempty"`
	Path        string   `json:"path,omitempty"`
	Response    string   `json:"response,omitempty"`
	StatusCodes []string `json:"statusCodes,omitempty"`
	TLS         bool     `json:"tls,omitempty"`
}

// Normal drops the settings that the listener's protocols do not have, and
// sorts its sets, so that equal listeners compare equal.
func (l Listener) Normal() Listener {
	switch l.Protocol {
	case "tcp":
		l.HTTP = ListenerHTTP{}
	case "http":
		l.HTTP.Certificates, l.HTTP.Redirect = nil, false
	}
	if l.Check.Protocol == "tcp" {
		l.Check.HTTP = CheckHTTP{}
	}
	l.HTTP.Certificates = slices.Compact(slices.Sorted(slices.Values(l.HTTP.Certificates)))
	l.Check.HTTP.StatusCodes = slices.Compact(slices.Sorted(slices.Values(l.Check.HTTP.StatusCodes)))
	return l
}

// Occupies returns the ports that nothing else can listen on beside l.
func (l Listener) Occupies() []int {
	if l.HTTP.Redirect {
		return []int{l.Port, RedirectPort}
	}
	return []int{l.Port}
}

// Collides reports whether two listeners need the same port.
func (l Listener) Collides(other Listener) bool {
	return slices.ContainsFunc(l.Occupies(), func(port int) bool { return slices.Contains(other.Occupies(), port) })
}

func (l Listener) String() string {
	var text strings.Builder
	add := func(applies bool, part string) {
		if applies {
			text.WriteString(part)
		}
	}
	h, c := l.HTTP, l.Check
	add(true, fmt.Sprintf("%s %d to %d", l.Protocol, l.Port, l.Destination))
	add(l.Proxy, ", PROXY")
	add(len(h.Certificates) > 0, fmt.Sprintf(", certificates %v", h.Certificates))
	add(h.Redirect, ", redirect")
	add(h.Sticky, ", sticky")
	add(l.Protocol != "tcp", fmt.Sprintf(", cookie %q for %ds, idle %ds", h.CookieName, h.CookieLifetime, h.IdleTimeout))
	add(true, fmt.Sprintf("; check %s %d", c.Protocol, c.Port))
	add(c.HTTP.TLS, " over TLS")
	add(c.Protocol != "tcp", fmt.Sprintf(" %q for %v", c.HTTP.Domain+c.HTTP.Path, c.HTTP.StatusCodes))
	add(c.HTTP.Response != "", fmt.Sprintf(" with %q", c.HTTP.Response))
	add(true, fmt.Sprintf(" every %ds, timeout %ds, %d retries", c.Interval, c.Timeout, c.Retries))
	return text.String()
}

// Target is a server, an IP address or a label selector.
type Target struct {
	Server   int64  `json:"server,omitempty"`
	IP       string `json:"ip,omitempty"`
	Selector string `json:"selector,omitempty"`
	Private  bool   `json:"private,omitempty"`
	// Via, as "key=value", makes the Server a target by carrying that label for
	// a selector target. Hetzner lists no such target; they let a plan treat both
	// ways of reaching a server alike.
	Via string `json:"via,omitempty"`
}

// Machine is the target without the way it is reached.
func (t Target) Machine() Target { return Target{Server: t.Server, IP: t.IP, Selector: t.Selector} }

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

// PortHealth is what Hetzner's checks say about one listen port.
type PortHealth struct {
	Healthy, Unhealthy, Unknown int
	// Diagnoses are Hetzner's distinct reasons for the unhealthy ones.
	Diagnoses []string
}
