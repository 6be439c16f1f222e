package status

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// annotationEffects says when an annotation has no effect. The test lists those that need no row.
var annotationEffects = map[config.Key]func(outcome) noEffect{
	config.TypeKey:                 typeEffect,
	config.NetworkZoneKey:          zoneEffect,
	config.PrivateIPv4Key:          privateAddressEffect,
	config.PrivateSubnetIPRangeKey: privateAddressEffect,
	config.UsePrivateIPKey:         privateTargetsEffect,
	config.IPv4RDNSKey:             needsPublicInterface,
	config.IPv6RDNSKey:             needsPublicInterface,
	config.TargetModeKey:           needsOurTargets,
	config.OnDeleteKey:             onDeleteEffect,

	config.ShareWithKey:          shareWithEffect,
	config.NodeSelectorKey:       needsServiceTargets,
	config.AllowExcludedNodesKey: needsServiceTargets,
	config.DrainKey:              needsServiceTargets,

	config.HTTPStickySessionsKey:                 needsHTTP,
	config.HTTPCookieNameKey:                     needsStickySessions,
	config.HTTPCookieLifetimeKey:                 needsStickySessions,
	config.HTTPTimeoutIdleKey:                    needsHTTP,
	config.HTTPRedirectHTTPKey:                   redirectEffect,
	config.CertificateTypeKey:                    needsHTTPS,
	config.HTTPCertificatesKey:                   needsCertificateType(config.Uploaded),
	config.TLSSecretsKey:                         needsHTTPS,
	config.HTTPManagedCertificateDomainsKey:      needsCertificateType(config.Managed),
	config.HTTPManagedCertificateNameKey:         needsCertificateType(config.Managed),
	config.HTTPManagedCertificateACMEStagingKey:  needsCertificateType(config.Managed),
	config.HealthCheckHTTPDomainKey:              needsOwnHTTPCheck,
	config.HealthCheckHTTPPathKey:                needsOwnHTTPCheck,
	config.HealthCheckHTTPValidateCertificateKey: needsOwnHTTPCheck,
	config.HTTPStatusCodesKey:                    needsOwnHTTPCheck,
}

// typeEffect is silent while the balancer needs the size to which it has grown.
func typeEffect(o outcome) noEffect {
	b := &o.Wanted.Balancer
	t, _ := o.Live.Catalog.KnownType(o.Spec.Balancer.Type.Value)
	wouldFit := t.SmallerThan(b.Type) && len(b.Listeners) <= t.MaxListeners && b.Reach() <= t.MaxTargets
	return noEffectIf(o.Spec.Balancer.MaxType.Stated() && wouldFit,
		"the balancer is an "+b.Type.Name+" and does not shrink while it has hcloud-lb-sync/max-type",
		"to shrink it, remove that annotation for a moment")
}

func zoneEffect(o outcome) noEffect {
	s, b := &o.Spec.Balancer, &o.Wanted.Balancer
	zone := o.Live.Catalog.ZoneOf(b.Location)
	origin := settings.Origin(config.LocationKey, s.Location.Source, o.Stated)
	return noEffectIf(s.Location.Value != "" && s.Zone.Value != "" && zone != "" && zone != s.Zone.Value,
		fmt.Sprintf("%s wins, and %s is in %s", origin, b.Location, zone),
		"remove the zone, or state a location in it")
}

// privateAddressEffect is for an address without a stated network. With one, package desired reports the difference.
func privateAddressEffect(o outcome) noEffect {
	s := &o.Spec.Balancer
	live, _ := netip.ParseAddr(o.Live.Balancer.Attachment.IP)
	matches := live.IsValid() && s.PrivateIP.Value == live || s.PrivateRange.Value.Contains(live)
	return noEffectIf(o.Live.Adopted() && !s.Network.Stated() && !matches,
		"the daemon does not change the network of an adopted balancer",
		"change it with the tool that made the balancer, or remove the annotation")
}

func privateTargetsEffect(o outcome) noEffect {
	return cmp.Or(needsOurTargets(o), noEffectIf(!o.Wanted.Balancer.Public && !o.Spec.Balancer.PrivateTargets.Value,
		"a private balancer can reach its targets only through the network", "set it to true, or remove it"))
}

func needsPublicInterface(o outcome) noEffect {
	return noEffectIf(!o.Wanted.Balancer.Public, "the balancer is private",
		"remove the annotation, or set load-balancer.hetzner.cloud/disable-public-network to false")
}

func leavesTargetsAlone(service *settings.Service) bool {
	return service.Settings.Targets.Value == config.TargetNone
}

func needsServiceTargets(o outcome) noEffect {
	return noEffectIf(leavesTargetsAlone(o.Service), "hcloud-lb-sync/targets is none", "remove one of them")
}

// needsOurTargets is for a setting of the whole balancer, which any Service's targets give an effect.
func needsOurTargets(o outcome) noEffect {
	if !lo.EveryBy(o.Spec.Active, leavesTargetsAlone) {
		return noEffect{}
	}
	return needsServiceTargets(o)
}

func onDeleteEffect(o outcome) noEffect {
	deletion := o.Wanted.OnDelete
	return noEffectIf(o.Spec.Balancer.OnDelete.Value == config.Delete && deletion.Outcome != desired.Deleted,
		"the balancer is kept: "+deletion.Because, "remove the annotation, or remove that reason")
}

func shareWithEffect(o outcome) noEffect {
	owner := o.Spec.Services[0]
	return noEffectIf(
		o.Service != owner && !slices.Equal(o.Settings.ShareWith.Value, owner.Settings.ShareWith.Value),
		"only the list of Service "+owner.Key+" counts, which owns the balancer", "state it there")
}

// needsHTTP goes by the wanted protocol. The listener keeps another while it waits for a certificate.
func needsHTTP(o outcome) noEffect {
	return noEffectIf(o.port.Settings.Protocol.Value == "tcp", "the listener's protocol is tcp",
		"set load-balancer.hetzner.cloud/protocol to http or https, or remove the setting")
}

func needsHTTPS(o outcome) noEffect {
	return noEffectIf(o.port.Settings.Protocol.Value != "https", "the listener's protocol is not https",
		"set load-balancer.hetzner.cloud/protocol to https, or remove the setting")
}

func needsStickySessions(o outcome) noEffect {
	return cmp.Or(
		needsHTTP(o),
		noEffectIf(!o.port.Settings.StickySessions.Or(true), "sessions are not sticky",
			"set load-balancer.hetzner.cloud/http-sticky-sessions to true, or remove the setting"),
	)
}

func redirectEffect(o outcome) noEffect {
	return cmp.Or(
		needsHTTPS(o),
		noEffectIf(o.listener.Port == hetzner.RedirectPort && len(o.Wanted.Listeners[o.Key]) == 1,
			"the only listener is on port 80", "serve https on port 443, or remove the setting"),
	)
}

func needsCertificateType(needed config.CertificateType) func(outcome) noEffect {
	return func(o outcome) noEffect {
		kind := o.port.Settings.CertificateType.Or(needed)
		return cmp.Or(needsHTTPS(o), noEffectIf(
			kind != needed,
			"load-balancer.hetzner.cloud/certificate-type is "+string(kind),
			fmt.Sprintf("set that to %s, or remove the setting", needed),
		))
	}
}

func needsOwnHTTPCheck(o outcome) noEffect {
	remedy := "set load-balancer.hetzner.cloud/health-check-protocol to http or https, or remove the setting"
	return cmp.Or(
		noEffectIf(o.listener.Check.Protocol == "tcp", "the health check's protocol is tcp", remedy),
		noEffectIf(o.checksKubeProxy(), "under externalTrafficPolicy Local the health check asks kube-proxy", remedy))
}

// checksKubeProxy reports whether the traffic policy, and no setting, chose the listener's check.
func (o outcome) checksKubeProxy() bool {
	return o.checksHealthNodePort() && !o.port.Settings.CheckPort.Given()
}
