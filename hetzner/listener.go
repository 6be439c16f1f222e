package hetzner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"
)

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

// Delay is how long the check takes to change a target's health.
func (c Check) Delay() time.Duration { return time.Duration(c.Interval*c.Retries) * time.Second }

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
	l.HTTP.Certificates = SortedSet(l.HTTP.Certificates)
	l.Check.HTTP.StatusCodes = SortedSet(l.Check.HTTP.StatusCodes)
	return l
}

// SortedSet returns a sorted copy without repeats, and nil for no items. So equal sets compare equal.
func SortedSet[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

// Listeners are the listeners of a balancer, or some of them.
type Listeners []Listener

// On returns the listener on a port.
func (all Listeners) On(port int) (Listener, bool) {
	return lo.Find(all, func(l Listener) bool { return l.Port == port })
}

// CertificateIDs returns the certificates that any of them has.
func (all Listeners) CertificateIDs() sets.Set[int64] {
	ids := sets.New[int64]()
	for _, l := range all {
		ids.Insert(l.HTTP.Certificates...)
	}
	return ids
}

// Occupies returns the ports that l uses, so that no other listener can.
func (l Listener) Occupies() []int {
	if l.HTTP.Redirect {
		return []int{l.Port, RedirectPort}
	}
	return []int{l.Port}
}

// Collides reports whether two listeners need the same port.
func (l Listener) Collides(other Listener) bool {
	return lo.Some(l.Occupies(), other.Occupies())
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
