package policy

import (
	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// rule is one row of the table.
type rule struct {
	// name and says are part of each problem. docs/security.md has a row for each name.
	name, says string
	// forEveryone means that the rule also applies to trusted namespaces.
	forEveryone bool
	// keys are the annotations that the rule limits.
	keys []config.Key

	// checkClaim is asked by the resolve stage, because it decides which balancer a Service gets.
	checkClaim func(ownership.Claim, config.TenantLimits) (v violation, refused bool)
	// checkBalancer runs once, for the owner's namespace. checkService runs for each Service.
	checkBalancer, checkService func(check)
}

// rules run in this order, and each sees the spec that the earlier ones left.
var rules = []rule{
	{
		name: "foreign-listeners", says: "no setting may harm the listeners that somebody else has on the balancer", forEveryone: true,
		keys:          []config.Key{annotation.Name, annotation.Type, annotation.AlgorithmType, annotation.DisablePublicNetwork, annotation.Protect, annotation.Labels},
		checkBalancer: checkForeignListeners,
	},
	{
		name: "guest", says: "only the owner's namespace may pause a shared balancer or choose its address", forEveryone: true,
		keys:         []config.Key{annotation.Paused},
		checkService: checkGuest,
	},
	{
		name: "adoption", says: "a tenant may adopt only a balancer that is labelled for it, and may not rename or delete it",
		keys:       []config.Key{annotation.Name, annotation.OnDelete},
		checkClaim: claimAdoption, checkBalancer: checkAdoption,
	},
	{
		name: "balancer-count", says: "a tenant may have only LBSYNC_TENANT_MAX_BALANCERS balancers, retained ones included",
		keys:       []config.Key{annotation.OnDelete},
		checkClaim: claimCount, checkBalancer: checkCount,
	},
	{
		name: "type", says: "a tenant gets no larger type than LBSYNC_TENANT_MAX_TYPE",
		keys:          []config.Key{annotation.Type, annotation.MaxType},
		checkBalancer: checkType,
	},
	{
		name: "network", says: "a tenant may use only the default network and those that are labelled for it",
		keys:          []config.Key{annotation.Network},
		checkBalancer: checkNetwork,
	},
	{
		name: "public", says: "a tenant may not make a balancer public where the default is private",
		keys:          []config.Key{annotation.DisablePublicNetwork},
		checkBalancer: checkPublic,
	},
	{
		name: "primary-ip", says: "a tenant may use only a Primary IP that is labelled for it",
		checkService: checkPrimaryIP,
	},
	{
		name: "server-labels", says: "a tenant may not have labels written to servers unless that is the default",
		keys:          []config.Key{annotation.TargetMode},
		checkBalancer: checkServerLabels,
	},
	{
		name: "protect", says: "a tenant may not protect a balancer, or turn the protection of an adopted one off",
		keys:          []config.Key{annotation.Protect},
		checkBalancer: checkProtect,
	},
	{
		name: "pause", says: "a tenant may not pause a balancer",
		keys:         []config.Key{annotation.Paused},
		checkService: checkPause,
	},
	{
		name: "node-ports", says: "a tenant's listeners may lead to and check only the node ports of their own Service",
		keys:         []config.Key{annotation.DestinationPort, annotation.HealthCheckPort, annotation.Ports},
		checkService: checkNodePorts,
	},
	{
		name: "certificates", says: "a tenant may use only its own certificates and those that are labelled for it",
		keys:         []config.Key{annotation.HTTPCertificates, annotation.HTTPManagedCertificateName},
		checkService: checkCertificates,
	},
	{
		name: "unrestricted", says: "a tenant may use every other annotation", forEveryone: true,
		keys: []config.Key{
			// These concern only the tenant's own balancer.
			annotation.Location, annotation.NetworkZone, annotation.IPv4RDNS, annotation.IPv6RDNS, annotation.ShareWith,
			// These take a free address in a network that the tenant may use.
			annotation.PrivateIPv4, annotation.PrivateSubnetIPRange, annotation.UsePrivateIP,
			// Every Node has the Service's node ports open anyway.
			annotation.Targets, annotation.NodeSelector, annotation.AllowExcludedNodes, annotation.Drain,
			// These concern only the tenant's own Service and pods.
			annotation.IgnoreSourceRanges, annotation.Hostname, annotation.IPv6Disabled, annotation.DisablePrivateIngress, annotation.Spread,
			// These make certificates of the tenant's own.
			annotation.TLSSecrets, annotation.CertificateType, annotation.HTTPManagedCertificateDomains, annotation.HTTPManagedCertificateACMEStaging,
			// These concern only the tenant's own listeners.
			annotation.Protocol, annotation.UsesProxyProtocol, annotation.HTTPStickySessions, annotation.HTTPCookieName, annotation.HTTPCookieLifetime,
			annotation.HTTPTimeoutIdle, annotation.HTTPRedirectHTTP, annotation.HealthCheckProtocol, annotation.HealthCheckInterval,
			annotation.HealthCheckTimeout, annotation.HealthCheckRetries, annotation.HealthCheckHTTPDomain, annotation.HealthCheckHTTPPath,
			annotation.HealthCheckHTTPValidateCertificate, annotation.HTTPStatusCodes,
		},
	},
}
