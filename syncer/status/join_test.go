package status

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// setOf takes one description for each of the locations a, b and c, whose address is their name.
func setOf(descriptions ...string) (*ownership.Locations, map[string]Service) {
	set, parts := &ownership.Locations{Several: true}, map[string]Service{}
	for i, words := range descriptions {
		is := func(word string) bool { return strings.Contains(words, word) }
		name := string(rune('a' + i))
		entry := corev1.LoadBalancerIngress{IP: name}
		b := &hetzner.Balancer{
			Public: true, IPv4: hetzner.Address{IP: name, Blocked: is("blocked")},
			Listeners: []hetzner.Listener{{Port: 80}, {Port: 443}}, Health: map[int]hetzner.PortHealth{},
		}
		if is("healthy") || is("half") {
			b.Health[80] = hetzner.PortHealth{Healthy: 1}
		}
		if is("healthy") {
			b.Health[443] = hetzner.PortHealth{Healthy: 1}
		}
		if is("one port") {
			b.Listeners = b.Listeners[:1]
		}
		if is("published") {
			set.Published = append(set.Published, entry)
		}
		if is("absent") {
			b = nil
		}
		set.Sites = append(set.Sites, ownership.Site{Key: name, Location: name, Balancer: b, Wanted: !is("old")})
		if !is("unread") {
			health := LocationHealth{Down: is("down"), Recovering: is("recovering")}
			parts[name] = Service{LocationHealth: health, Ingress: []corev1.LoadBalancerIngress{entry}, Serving: is("healthy")}
		}
	}
	return set, parts
}

func TestJoinChoosesTheAddresses(t *testing.T) {
	for _, c := range []struct {
		want  string
		sites []string
	}{
		{"", []string{"", ""}},
		{"b", []string{"", "healthy"}},
		{"ab", []string{"healthy", "published healthy"}},
		{"b", []string{"half", "published healthy"}},
		{"ab", []string{"half", "published half"}},
		{"b", []string{"healthy blocked", "published healthy"}},
		{"ab", []string{"published", "published healthy"}},
		{"b", []string{"published down", "published healthy"}},
		{"b", []string{"published down", "healthy"}},
		{"ab", []string{"published down", "published down"}},
		{"b", []string{"healthy recovering", "published healthy"}},
		{"b", []string{"healthy recovering", "published"}},
		{"a", []string{"healthy recovering", "published down"}},
		{"a", []string{"old published healthy", "half"}},
		{"a", []string{"old published half", "half"}},
		{"a", []string{"old published half", "half, one port"}},
		{"a", []string{"published half", "half, one port"}},
		{"b", []string{"published down", "half, one port"}},
		{"b", []string{"old published healthy", "healthy"}},
		{"ab", []string{"old published healthy", "healthy", "absent"}},
		{"b", []string{"old healthy", "published healthy"}},
		{"a", []string{"old healthy", "published down"}},
		{"", []string{"old healthy", ""}},
		{"a", []string{"old healthy", "down"}},
		{"a", []string{"old healthy", "absent"}},
		{"ab", []string{"published absent unread", "published healthy"}},
		{"b", []string{"published absent", "published healthy"}},
	} {
		got := ""
		for _, entry := range Join(setOf(c.sites...)).Ingress {
			got += entry.IP
		}
		if got != c.want {
			t.Errorf("%q: the status has %q, want %q", c.sites, got, c.want)
		}
	}
}
