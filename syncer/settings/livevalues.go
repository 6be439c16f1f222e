package settings

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// This file reads the values of annotations from what exists at Hetzner.

// ListenerValues returns the annotations that describe a listener. Each comes after those that its default depends on.
func ListenerValues(l hetzner.Listener) config.Layer {
	h, c, checkPort := l.HTTP, l.Check, ""
	if c.Port != l.Destination {
		checkPort = strconv.Itoa(c.Port)
	}
	return config.Layer{
		config.EntryOf(config.ProtocolKey, l.Protocol),
		config.EntryOf(config.UsesProxyProtocolKey, l.Proxy),
		config.EntryOf(config.HTTPStickySessionsKey, h.Sticky),
		config.EntryOf(config.HTTPCookieNameKey, h.CookieName),
		config.EntryOf(config.HTTPCookieLifetimeKey, h.CookieLifetime),
		config.EntryOf(config.HTTPTimeoutIdleKey, h.IdleTimeout),
		config.EntryOf(config.HTTPRedirectHTTPKey, h.Redirect),
		config.EntryOf(config.HealthCheckProtocolKey, c.Protocol),
		config.EntryOf(config.HealthCheckPortKey, checkPort),
		config.EntryOf(config.HealthCheckIntervalKey, c.Interval),
		config.EntryOf(config.HealthCheckTimeoutKey, c.Timeout),
		config.EntryOf(config.HealthCheckRetriesKey, c.Retries),
		config.EntryOf(config.HealthCheckHTTPDomainKey, c.HTTP.Domain),
		config.EntryOf(config.HealthCheckHTTPPathKey, c.HTTP.Path),
		config.EntryOf(config.HealthCheckHTTPValidateCertificateKey, c.HTTP.TLS),
		config.EntryOf(config.HTTPStatusCodesKey, strings.Join(c.HTTP.StatusCodes, ",")),
	}
}

// BalancerValues returns the annotations that describe the settings of a whole balancer.
func BalancerValues(b hetzner.Balancer) config.Layer {
	settable := lo.OmitBy(b.Labels, func(key, _ string) bool {
		return key == ownership.LabelHCCM || strings.HasPrefix(key, ownership.LabelPrefix)
	})
	return config.Layer{
		config.EntryOf(config.NameKey, b.Name),
		config.EntryOf(config.AlgorithmTypeKey, b.Algorithm),
		config.EntryOf(config.ProtectKey, b.Protected),
		config.EntryOf(config.DisablePublicNetworkKey, !b.Public),
		config.EntryOf(config.IPv4RDNSKey, b.IPv4.ReverseDNS),
		config.EntryOf(config.IPv6RDNSKey, b.IPv6.ReverseDNS),
		config.EntryOf(config.NetworkKey, JoinIDs(b.Attachment.Network)),
		config.EntryOf(config.LabelsKey, labels.Set(settable)),
		config.EntryOf(config.TypeKey, b.Type.Name),
	}
}

// JoinIDs writes IDs as an annotation has them. 0 stands for none.
func JoinIDs(ids ...int64) string {
	return strings.Join(lo.Map(lo.Compact(ids), func(id int64, _ int) string { return fmt.Sprint(id) }), ",")
}
