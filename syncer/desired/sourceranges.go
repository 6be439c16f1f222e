package desired

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// restrictsSources reports whether the Service asks for a filter that Hetzner does not have.
func (m *Member) restrictsSources() bool {
	ranges := m.Service.Spec.LoadBalancerSourceRanges
	if text := strings.TrimSpace(m.Service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]); len(ranges) == 0 && text != "" {
		ranges = strings.Split(text, ",")
	}
	return len(ranges) > 0 && !m.settings.IgnoreSourceRanges.Value && !slices.ContainsFunc(ranges, func(text string) bool {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		return err == nil && prefix.Bits() == 0 && prefix.Addr().Is4()
	})
}

// mayExpose reports whether a member's ports may be open although its source ranges cannot be enforced.
func (b *builder) mayExpose(m *Member) bool {
	if !b.Want.Public || !m.restrictsSources() {
		return true
	}
	serving := slices.ContainsFunc(b.Have.Listeners, func(l hetzner.Listener) bool { return b.wasOurs(m, l) })
	m.reportSourceRanges(serving)
	return serving
}

func (m *Member) reportSourceRanges(open bool) {
	consequence := "its ports are not opened to the internet"
	if open {
		consequence = "its ports stay open to everybody"
	}
	m.report(problem.Problem{
		Reason:  problem.SourceRangesUnenforced,
		Message: "Hetzner's balancers cannot enforce the Service's loadBalancerSourceRanges, so " + consequence,
		Remedy:  "filter by other means and set " + config.Key("ignore-source-ranges").Name() + " to true, or make the balancer private",
	})
}
