package config

import "slices"

// everyNamespace in LBSYNC_TRUSTED_NAMESPACES turns the tenant limits off.
const everyNamespace = "*"

// TenantLimits are the operator's limits for the namespaces that it does not trust.
type TenantLimits struct {
	Trusted      []string
	MaxType      string
	MaxBalancers int
	// MaxCertificates counts those that are ordered or uploaded for a namespace.
	MaxCertificates int
}

// IsTenant reports whether the limits apply to a namespace.
func (l TenantLimits) IsTenant(namespace string) bool {
	return len(l.Trusted) > 0 && !slices.Contains(l.Trusted, everyNamespace) && !slices.Contains(l.Trusted, namespace)
}

var trustedNamespaces = listOf("namespaces, comma separated, or *", 1000,
	namespaceName.alias(everyNamespace, everyNamespace))
