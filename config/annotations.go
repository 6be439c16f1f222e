package config

import "path"

// To add an annotation:
// 1. Add a field to Settings, a row here and a constant to annotationkeys.go. Run make generate.
// 2. Use it in package desired through Setting.Or, so that an invalid value keeps the live one. If HCCM could have
//    left the value behind, add it to settings/takeover.go.
// 3. Say in status/annotations.go when it has no effect, and in settings/policyrules.go whether tenants may use it.
//    Add a row to annotationCases in syncer/annotations_test.go.

// The prefixes of the annotations that are read.
const (
	hccm    = "load-balancer.hetzner.cloud/"
	own     = "hcloud-lb-sync/"
	robotlb = "robotlb/"
)

// Key is an annotation's name without its prefix. No two share one.
type Key string

// Scope is what an annotation applies to.
type Scope uint8

// The scopes.
const (
	// BalancerScope is for settings that all Services on a balancer have in common.
	BalancerScope Scope = iota
	// ServiceScope is for settings that each Service on a balancer has by itself.
	ServiceScope
	// ListenerScope is for settings that may differ by port.
	ListenerScope
)

// annotation is one row of the table.
type annotation struct {
	name     string // it has no prefix if it exists only inside "ports"
	fallback string // the default, as a user would write it
	variable string // the variable that replaces the default
	robotlb  string // robotlb's annotation for it
	blank    bool   // an empty value cancels the layers below instead of being skipped
	field    field

	// These follow from the name and from the place in the table.
	key      Key
	scope    Scope
	position int
}

// field connects a row to its place in Settings or Config, and describes it.
type field struct {
	accepts, help string
	set           func(text string, source Source) error
}

func bind[T any](k kind[T], setting *Setting[T], help string) field {
	return field{k.accepts, help, func(text string, source Source) (err error) {
		var value T
		switch {
		case len(text) > maxValueSize:
			err = errTooLong
		case text != "":
			value, err = k.parse(text)
		}
		if err != nil {
			setting.Invalid, setting.KeepLive = true, true
			return err
		}
		*setting = Setting[T]{Value: value, Source: source}
		return nil
	}}
}

// table lists the annotations by scope, each with its place in s.
func (s *Settings) table() [][]annotation {
	return [][]annotation{BalancerScope: {
		{name: "load-balancer.hetzner.cloud/name", robotlb: "robotlb/balancer",
			field: bind(resourceName, &s.Name,
				"The default is the letter `a`, followed by the Service's UID. If a balancer has this name, the Service adopts or shares it.")},
		{name: "load-balancer.hetzner.cloud/type", fallback: "lb11", variable: "HCLOUD_LOAD_BALANCERS_TYPE", robotlb: "robotlb/balancer-type",
			field: bind(balancerType, &s.Type,
				"If no type is set, an existing balancer keeps its own.")},
		{name: "hcloud-lb-sync/max-type",
			field: bind(balancerType, &s.MaxType,
				"The balancer grows up to this type when it is full. It never shrinks by itself.")},
		{name: "load-balancer.hetzner.cloud/location", variable: "HCLOUD_LOAD_BALANCERS_LOCATION", robotlb: "robotlb/lb-location", blank: true,
			field: bind(locationName, &s.Location,
				"Where the balancer is created. The default is where most Nodes are. An empty value cancels the variable.")},
		{name: "load-balancer.hetzner.cloud/network-zone", variable: "HCLOUD_LOAD_BALANCERS_NETWORK_ZONE", blank: true,
			field: bind(zoneName, &s.Zone,
				"The zone for a new balancer, if no location is set.")},
		{name: "load-balancer.hetzner.cloud/algorithm-type", fallback: "round_robin",
			variable: "HCLOUD_LOAD_BALANCERS_ALGORITHM_TYPE", robotlb: "robotlb/lb-algorithm",
			field: bind(algorithm, &s.Algorithm,
				"How connections are spread over the targets.")},
		{name: "hcloud-lb-sync/network", variable: "HCLOUD_NETWORK", robotlb: "robotlb/lb-network", blank: true,
			field: bind(nameOrID, &s.Network,
				"The private network to attach the balancer to. An empty value cancels the variable.")},
		{name: "load-balancer.hetzner.cloud/private-ipv4", robotlb: "robotlb/lb-private-ip",
			field: bind(ipv4Address, &s.PrivateIP,
				"The balancer's address in the network.")},
		{name: "load-balancer.hetzner.cloud/private-subnet-ip-range",
			variable: "HCLOUD_LOAD_BALANCERS_PRIVATE_SUBNET_IP_RANGE", blank: true,
			field: bind(ipv4Range, &s.PrivateRange,
				"The subnet for that address.")},
		{name: "load-balancer.hetzner.cloud/use-private-ip", variable: "HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP",
			field: bind(boolean, &s.PrivateTargets,
				"Reach the Nodes through the network. A new balancer does this by default if every Node's InternalIP is in the network.")},
		{name: "load-balancer.hetzner.cloud/disable-public-network", fallback: "false",
			variable: "HCLOUD_LOAD_BALANCERS_DISABLE_PUBLIC_NETWORK",
			field: bind(boolean, &s.DisablePublic,
				"Make the balancer private. Only the value `false` makes it [public](security.md#when-a-port-is-public) again.")},
		{name: "load-balancer.hetzner.cloud/ipv4-rdns",
			field: bind(hostName, &s.ReverseIPv4,
				"The reverse DNS name of the public IPv4 address.")},
		{name: "load-balancer.hetzner.cloud/ipv6-rdns",
			field: bind(hostName, &s.ReverseIPv6,
				"The same for IPv6.")},
		{name: "load-balancer.hetzner.cloud/public-net-ipv4",
			field: bind(resourceID, &s.PrimaryIPv4,
				"The Primary IP for a new, public balancer. The daemon turns its auto-delete off.")},
		{name: "load-balancer.hetzner.cloud/public-net-ipv6",
			field: bind(resourceID, &s.PrimaryIPv6,
				"The same for IPv6.")},
		{name: "hcloud-lb-sync/target-mode", fallback: "server", variable: "LBSYNC_TARGET_MODE",
			field: bind(targetMode, &s.TargetMode,
				"With `label`, the servers get a label, and the balancer selects them by it.")},
		{name: "hcloud-lb-sync/labels", variable: "LBSYNC_LABELS",
			field: bind(labelSet, &s.Labels,
				"Extra labels on the balancer.")},
		{name: "hcloud-lb-sync/protect", variable: "LBSYNC_PROTECT",
			field: bind(boolean, &s.Protect,
				"Hetzner's delete protection. Only the value `false` turns it off.")},
		{name: "hcloud-lb-sync/on-delete", variable: "LBSYNC_ON_DELETE",
			field: bind(deletePolicy, &s.OnDelete,
				"What happens when the last Service is deleted. By default the balancer is deleted too, unless it was adopted or `loadBalancerIP` would be lost.")},
	}, ServiceScope: {
		{name: "hcloud-lb-sync/paused", fallback: "false",
			field: bind(boolean, &s.Paused,
				"Do not change or delete the balancer.")},
		{name: "hcloud-lb-sync/locations", blank: true,
			field: bind(locationList, &s.Locations,
				"The Service gets [a balancer in each](locations.md).")},
		{name: "hcloud-lb-sync/retire-after", fallback: "1h",
			field: bind(longDuration, &s.RetireAfter,
				"How long a balancer keeps serving after it was removed from `locations` and from the status.")},
		{name: "hcloud-lb-sync/share-with",
			field: bind(namespaceList, &s.ShareWith,
				"Other namespaces whose Services may join this Service's balancer.")},
		{name: "hcloud-lb-sync/targets", fallback: "nodes",
			field: bind(targetSource, &s.Targets,
				"`endpoints` uses only Nodes with a ready pod. `none` leaves the targets to another tool.")},
		{name: "hcloud-lb-sync/drain", fallback: "auto", variable: "LBSYNC_DRAIN",
			field: bind(drainPolicy, &s.Drain,
				"[When a Node is taken out](rollouts.md#when-a-node-is-taken-out) of the balancer.")},
		{name: "load-balancer.hetzner.cloud/node-selector", robotlb: "robotlb/node-selector",
			field: bind(labelSelector, &s.NodeSelector,
				"Only Nodes with matching labels become targets.")},
		{name: "hcloud-lb-sync/allow-excluded-nodes", fallback: "false",
			field: bind(boolean, &s.AllowExcludedNodes,
				"Use Nodes despite the label `node.kubernetes.io/exclude-from-external-load-balancers`.")},
		{name: "hcloud-lb-sync/ignore-source-ranges", fallback: "false",
			field: bind(boolean, &s.IgnoreSourceRanges,
				"Accept that Hetzner cannot enforce `loadBalancerSourceRanges`.")},
		{name: "load-balancer.hetzner.cloud/hostname",
			field: bind(hostName, &s.Hostname,
				"Publish this name in the status instead of the addresses.")},
		{name: "load-balancer.hetzner.cloud/ipv6-disabled", fallback: "false",
			variable: "HCLOUD_LOAD_BALANCERS_DISABLE_IPV6",
			field: bind(boolean, &s.HideIPv6,
				"Leave the IPv6 address out of the status.")},
		{name: "load-balancer.hetzner.cloud/disable-private-ingress",
			variable: "HCLOUD_LOAD_BALANCERS_DISABLE_PRIVATE_INGRESS",
			field: bind(boolean, &s.HidePrivateIP,
				"Leave the private address out of the status. By default only a private balancer publishes it.")},
		{name: "hcloud-lb-sync/spread", fallback: "warn",
			field: bind(spreadPolicy, &s.Spread,
				"What to do when all ready pods are on one Node. It works on any Service.")},
		{name: "hcloud-lb-sync/ignore-ports",
			field: bind(portList, &s.IgnorePorts,
				"These ports, such as UDP ports, get no listener and no warning.")},
		{name: "hcloud-lb-sync/ports",
			field: bind(portLayers, &s.Ports,
				"Settings for single ports.")},
	}, ListenerScope: {
		{name: "load-balancer.hetzner.cloud/protocol", fallback: "tcp",
			field: bind(protocol, &s.Protocol,
				"With `https`, the balancer ends TLS and sends plain HTTP to the Nodes.")},
		{name: "destination-port",
			field: bind(portNumber, &s.DestinationPort,
				"A port from `LBSYNC_DESTINATION_PORTS` to use instead of the node port. It works only inside `ports`.")},
		{name: "load-balancer.hetzner.cloud/uses-proxyprotocol", fallback: "false",
			variable: "HCLOUD_LOAD_BALANCERS_USES_PROXYPROTOCOL", robotlb: "robotlb/lb-proxy-mode",
			field: bind(boolean, &s.ProxyProtocol,
				"Send the PROXY protocol header.")},
		{name: "load-balancer.hetzner.cloud/http-sticky-sessions", fallback: "false",
			field: bind(boolean, &s.StickySessions,
				"Keep a client on one target, by cookie.")},
		{name: "load-balancer.hetzner.cloud/http-cookie-name", fallback: "HCLBSTICKY",
			field: bind(cookieName, &s.CookieName,
				"The name of that cookie.")},
		{name: "load-balancer.hetzner.cloud/http-cookie-lifetime", fallback: "300",
			field: bind(cookieLifetime, &s.CookieLifetime,
				"The lifetime of that cookie.")},
		{name: "load-balancer.hetzner.cloud/http-timeout-idle", fallback: "50",
			field: bind(idleTimeout, &s.IdleTimeout,
				"How long an HTTP connection may be idle.")},
		{name: "load-balancer.hetzner.cloud/http-redirect-http", fallback: "false",
			field: bind(boolean, &s.Redirect,
				"Redirect port 80 to HTTPS.")},
		{name: "load-balancer.hetzner.cloud/certificate-type", fallback: "uploaded",
			field: bind(certificateType, &s.CertificateType,
				"Use existing certificates, or have Hetzner issue one.")},
		{name: "load-balancer.hetzner.cloud/http-certificates",
			field: bind(certificateList, &s.Certificates,
				"Certificates that exist at Hetzner.")},
		{name: "hcloud-lb-sync/tls-secrets",
			field: bind(secretList, &s.TLSSecrets,
				"TLS Secrets in the Service's namespace. The daemon uploads their certificates, and follows renewals.")},
		{name: "load-balancer.hetzner.cloud/http-managed-certificate-domains",
			field: bind(domainList, &s.ManagedDomains,
				"The domains of the managed certificate. They must be on Hetzner DNS.")},
		{name: "load-balancer.hetzner.cloud/http-managed-certificate-name",
			field: bind(resourceName, &s.ManagedName,
				"Its name. The default is `ccm-managed-certificate-` and the Service's UID.")},
		{name: "load-balancer.hetzner.cloud/http-managed-certificate-acme-staging", fallback: "false",
			field: bind(boolean, &s.ManagedStaging,
				"Have it issued by Let's Encrypt's staging CA.")},
		{name: "load-balancer.hetzner.cloud/health-check-protocol",
			field: bind(protocol, &s.CheckProtocol,
				"[The guide](guide.md) explains the default.")},
		{name: "load-balancer.hetzner.cloud/health-check-port",
			field: bind(portNumber, &s.CheckPort,
				"The default is the node port.")},
		{name: "load-balancer.hetzner.cloud/health-check-interval", fallback: "15",
			variable: "HCLOUD_LOAD_BALANCERS_HEALTH_CHECK_INTERVAL", robotlb: "robotlb/lb-check-interval",
			field: bind(checkInterval, &s.CheckInterval,
				"The time between checks. Under policy Local the default is 3.")},
		{name: "load-balancer.hetzner.cloud/health-check-timeout", fallback: "10",
			variable: "HCLOUD_LOAD_BALANCERS_HEALTH_CHECK_TIMEOUT", robotlb: "robotlb/lb-timeout",
			field: bind(checkTimeout, &s.CheckTimeout,
				"How long a check may take. Under policy Local the default is 2.")},
		{name: "load-balancer.hetzner.cloud/health-check-retries", fallback: "3",
			variable: "HCLOUD_LOAD_BALANCERS_HEALTH_CHECK_RETRIES", robotlb: "robotlb/lb-retries",
			field: bind(checkRetries, &s.CheckRetries,
				"How many checks in a row change a target's health. Under policy Local the default is 2.")},
		{name: "load-balancer.hetzner.cloud/health-check-http-domain",
			field: bind(checkHost, &s.CheckDomain,
				"The Host header of an HTTP check.")},
		{name: "load-balancer.hetzner.cloud/health-check-http-path", fallback: "/",
			field: bind(urlPath, &s.CheckPath,
				"The path of an HTTP check.")},
		{name: "load-balancer.hetzner.cloud/health-check-http-validate-certificate", fallback: "false",
			field: bind(boolean, &s.CheckTLS,
				"Send the HTTP check over TLS.")},
		{name: "load-balancer.hetzner.cloud/http-status-codes", fallback: "2??,3??",
			field: bind(statusCodeList, &s.CheckStatusCodes,
				"The status codes that pass an HTTP check.")},
	}}
}

var annotations, byKey, byName = indexAnnotations()

func indexAnnotations() (all []annotation, keys map[Key]*annotation, names map[string]*annotation) {
	keys, names = map[Key]*annotation{}, map[string]*annotation{}
	for scope, rows := range new(Settings).table() {
		for i, row := range rows {
			row.key, row.scope, row.position = Key(path.Base(row.name)), Scope(scope), i
			all, keys[row.key] = append(all, row), &row
			if row.key != DestinationPortKey {
				names[row.name] = &row
			}
			if row.robotlb != "" {
				names[row.robotlb] = &row
			}
		}
	}
	return all, keys, names
}

// Name returns the whole name of the annotation.
func (k Key) Name() string { return byKey[k].name }

// Variable returns the name of the variable that replaces the annotation's default, or "".
func (k Key) Variable() string { return byKey[k].variable }

// Scope returns what the annotation applies to.
func (k Key) Scope() Scope { return byKey[k].scope }

// Known reports whether the table has the key.
func (k Key) Known() bool { return byKey[k] != nil }
