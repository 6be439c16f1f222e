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
	help     string
	field    field

	// These follow from the name and from the place in the table.
	key      Key
	scope    Scope
	position int
}

// field connects a row to its place in Settings or Config.
type field struct {
	accepts string
	set     func(text string, source Source) error
}

func bind[T any](k kind[T], setting *Setting[T]) field {
	return field{k.accepts, func(text string, source Source) (err error) {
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
			help:  "The default is the letter `a`, followed by the Service's UID. If a balancer has this name, the Service adopts or shares it.",
			field: bind(resourceName, &s.Name)},
		{name: "load-balancer.hetzner.cloud/type", fallback: "lb11", variable: "HCLOUD_LOAD_BALANCERS_TYPE", robotlb: "robotlb/balancer-type",
			help:  "If no type is set, an existing balancer keeps its own.",
			field: bind(balancerType, &s.Type)},
		{name: "hcloud-lb-sync/max-type",
			help:  "The balancer grows up to this type when it is full. It never shrinks by itself.",
			field: bind(balancerType, &s.MaxType)},
		{name: "load-balancer.hetzner.cloud/location", variable: "HCLOUD_LOAD_BALANCERS_LOCATION", robotlb: "robotlb/lb-location", blank: true,
			help:  "Where the balancer is created. The default is where most Nodes are. An empty value cancels the variable.",
			field: bind(locationName, &s.Location)},
		{name: "load-balancer.hetzner.cloud/network-zone", variable: "HCLOUD_LOAD_BALANCERS_NETWORK_ZONE", blank: true,
			help:  "The zone for a new balancer, if no location is set.",
			field: bind(zoneName, &s.Zone)},
		{name: "load-balancer.hetzner.cloud/algorithm-type", fallback: "round_robin",
			variable: "HCLOUD_LOAD_BALANCERS_ALGORITHM_TYPE", robotlb: "robotlb/lb-algorithm",
			help:  "How connections are spread over the targets.",
			field: bind(algorithm, &s.Algorithm)},
		{name: "hcloud-lb-sync/network", variable: "HCLOUD_NETWORK", robotlb: "robotlb/lb-network", blank: true,
			help:  "The private network to attach the balancer to. An empty value cancels the variable.",
			field: bind(nameOrID, &s.Network)},
		{name: "load-balancer.hetzner.cloud/private-ipv4", robotlb: "robotlb/lb-private-ip",
			help:  "The balancer's address in the network.",
			field: bind(ipv4Address, &s.PrivateIP)},
		{name: "load-balancer.hetzner.cloud/private-subnet-ip-range",
			variable: "HCLOUD_LOAD_BALANCERS_PRIVATE_SUBNET_IP_RANGE", blank: true,
			help:  "The subnet for that address.",
			field: bind(ipv4Range, &s.PrivateRange)},
		{name: "load-balancer.hetzner.cloud/use-private-ip", variable: "HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP",
			help:  "Reach the Nodes through the network. A new balancer does this by default if every Node's InternalIP is in the network.",
			field: bind(boolean, &s.PrivateTargets)},
		{name: "load-balancer.hetzner.cloud/disable-public-network", fallback: "false",
			variable: "HCLOUD_LOAD_BALANCERS_DISABLE_PUBLIC_NETWORK",
			help:     "Make the balancer private. Only the value `false` makes it [public](security.md#when-a-port-is-public) again.",
			field:    bind(boolean, &s.DisablePublic)},
		{name: "load-balancer.hetzner.cloud/ipv4-rdns",
			help:  "The reverse DNS name of the public IPv4 address.",
			field: bind(hostName, &s.ReverseIPv4)},
		{name: "load-balancer.hetzner.cloud/ipv6-rdns",
			help:  "The same for IPv6.",
			field: bind(hostName, &s.ReverseIPv6)},
		{name: "load-balancer.hetzner.cloud/public-net-ipv4",
			help:  "The Primary IP for a new, public balancer. The daemon turns its auto-delete off.",
			field: bind(resourceID, &s.PrimaryIPv4)},
		{name: "load-balancer.hetzner.cloud/public-net-ipv6",
			help:  "The same for IPv6.",
			field: bind(resourceID, &s.PrimaryIPv6)},
		{name: "hcloud-lb-sync/target-mode", fallback: "server", variable: "LBSYNC_TARGET_MODE",
			help:  "With `label`, the servers get a label, and the balancer selects them by it.",
			field: bind(targetMode, &s.TargetMode)},
		{name: "hcloud-lb-sync/labels", variable: "LBSYNC_LABELS",
			help:  "Extra labels on the balancer.",
			field: bind(labelSet, &s.Labels)},
		{name: "hcloud-lb-sync/protect", variable: "LBSYNC_PROTECT",
			help:  "Hetzner's delete protection. Only the value `false` turns it off.",
			field: bind(boolean, &s.Protect)},
		{name: "hcloud-lb-sync/on-delete", variable: "LBSYNC_ON_DELETE",
			help:  "What happens when the last Service is deleted. By default the balancer is deleted too, unless it was adopted or `loadBalancerIP` would be lost.",
			field: bind(deletePolicy, &s.OnDelete)},
	}, ServiceScope: {
		{name: "hcloud-lb-sync/paused", fallback: "false",
			help:  "Do not change or delete the balancer.",
			field: bind(boolean, &s.Paused)},
		{name: "hcloud-lb-sync/locations", blank: true,
			help:  "The Service gets [a balancer in each](locations.md).",
			field: bind(locationList, &s.Locations)},
		{name: "hcloud-lb-sync/retire-after", fallback: "1h",
			help:  "How long a balancer keeps serving after it was removed from `locations` and from the status.",
			field: bind(longDuration, &s.RetireAfter)},
		{name: "hcloud-lb-sync/share-with",
			help:  "Other namespaces whose Services may join this Service's balancer.",
			field: bind(namespaceList, &s.ShareWith)},
		{name: "hcloud-lb-sync/targets", fallback: "nodes",
			help:  "`endpoints` uses only Nodes with a ready pod. `none` leaves the targets to another tool.",
			field: bind(targetSource, &s.Targets)},
		{name: "hcloud-lb-sync/drain", fallback: "auto", variable: "LBSYNC_DRAIN",
			help:  "[When a Node is taken out](rollouts.md#when-a-node-is-taken-out) of the balancer.",
			field: bind(drainPolicy, &s.Drain)},
		{name: "load-balancer.hetzner.cloud/node-selector", robotlb: "robotlb/node-selector",
			help:  "Only Nodes with matching labels become targets.",
			field: bind(labelSelector, &s.NodeSelector)},
		{name: "hcloud-lb-sync/allow-excluded-nodes", fallback: "false",
			help:  "Use Nodes despite the label `node.kubernetes.io/exclude-from-external-load-balancers`.",
			field: bind(boolean, &s.AllowExcludedNodes)},
		{name: "hcloud-lb-sync/ignore-source-ranges", fallback: "false",
			help:  "Accept that Hetzner cannot enforce `loadBalancerSourceRanges`.",
			field: bind(boolean, &s.IgnoreSourceRanges)},
		{name: "load-balancer.hetzner.cloud/hostname",
			help:  "Publish this name in the status instead of the addresses.",
			field: bind(hostName, &s.Hostname)},
		{name: "load-balancer.hetzner.cloud/ipv6-disabled", fallback: "false",
			variable: "HCLOUD_LOAD_BALANCERS_DISABLE_IPV6",
			help:     "Leave the IPv6 address out of the status.",
			field:    bind(boolean, &s.HideIPv6)},
		{name: "load-balancer.hetzner.cloud/disable-private-ingress",
			variable: "HCLOUD_LOAD_BALANCERS_DISABLE_PRIVATE_INGRESS",
			help:     "Leave the private address out of the status. By default only a private balancer publishes it.",
			field:    bind(boolean, &s.HidePrivateIP)},
		{name: "hcloud-lb-sync/spread", fallback: "warn",
			help:  "What to do when all ready pods are on one Node. It works on any Service.",
			field: bind(spreadPolicy, &s.Spread)},
		{name: "hcloud-lb-sync/ignore-ports",
			help:  "These ports, such as UDP ports, get no listener and no warning.",
			field: bind(portList, &s.IgnorePorts)},
		{name: "hcloud-lb-sync/ports",
			help:  "Settings for single ports.",
			field: bind(portLayers, &s.Ports)},
	}, ListenerScope: {
		{name: "load-balancer.hetzner.cloud/protocol", fallback: "tcp",
			help:  "With `https`, the balancer ends TLS and sends plain HTTP to the Nodes.",
			field: bind(protocol, &s.Protocol)},
		{name: "destination-port",
			help:  "A port from `LBSYNC_DESTINATION_PORTS` to use instead of the node port. It works only inside `ports`.",
			field: bind(portNumber, &s.DestinationPort)},
		{name: "load-balancer.hetzner.cloud/uses-proxyprotocol", fallback: "false",
			variable: "HCLOUD_LOAD_BALANCERS_USES_PROXYPROTOCOL", robotlb: "robotlb/lb-proxy-mode",
			help:  "Send the PROXY protocol header.",
			field: bind(boolean, &s.ProxyProtocol)},
		{name: "load-balancer.hetzner.cloud/http-sticky-sessions", fallback: "false",
			help:  "Keep a client on one target, by cookie.",
			field: bind(boolean, &s.StickySessions)},
		{name: "load-balancer.hetzner.cloud/http-cookie-name", fallback: "HCLBSTICKY",
			help:  "The name of that cookie.",
			field: bind(cookieName, &s.CookieName)},
		{name: "load-balancer.hetzner.cloud/http-cookie-lifetime", fallback: "300",
			help:  "The lifetime of that cookie.",
			field: bind(cookieLifetime, &s.CookieLifetime)},
		{name: "load-balancer.hetzner.cloud/http-timeout-idle", fallback: "50",
			help:  "How long an HTTP connection may be idle.",
			field: bind(idleTimeout, &s.IdleTimeout)},
		{name: "load-balancer.hetzner.cloud/http-redirect-http", fallback: "false",
			help:  "Redirect port 80 to HTTPS.",
			field: bind(boolean, &s.Redirect)},
		{name: "load-balancer.hetzner.cloud/certificate-type", fallback: "uploaded",
			help:  "Use existing certificates, or have Hetzner issue one.",
			field: bind(certificateType, &s.CertificateType)},
		{name: "load-balancer.hetzner.cloud/http-certificates",
			help:  "Certificates that exist at Hetzner.",
			field: bind(certificateList, &s.Certificates)},
		{name: "hcloud-lb-sync/tls-secrets",
			help:  "TLS Secrets in the Service's namespace. The daemon uploads their certificates, and follows renewals.",
			field: bind(secretList, &s.TLSSecrets)},
		{name: "load-balancer.hetzner.cloud/http-managed-certificate-domains",
			help:  "The domains of the managed certificate. They must be on Hetzner DNS.",
			field: bind(domainList, &s.ManagedDomains)},
		{name: "load-balancer.hetzner.cloud/http-managed-certificate-name",
			help:  "Its name. The default is `ccm-managed-certificate-` and the Service's UID.",
			field: bind(resourceName, &s.ManagedName)},
		{name: "load-balancer.hetzner.cloud/http-managed-certificate-acme-staging", fallback: "false",
			help:  "Have it issued by Let's Encrypt's staging CA.",
			field: bind(boolean, &s.ManagedStaging)},
		{name: "load-balancer.hetzner.cloud/health-check-protocol",
			help:  "[The guide](guide.md) explains the default.",
			field: bind(protocol, &s.CheckProtocol)},
		{name: "load-balancer.hetzner.cloud/health-check-port",
			help:  "The default is the node port.",
			field: bind(portNumber, &s.CheckPort)},
		{name: "load-balancer.hetzner.cloud/health-check-interval", fallback: "15",
			variable: "HCLOUD_LOAD_BALANCERS_HEALTH_CHECK_INTERVAL", robotlb: "robotlb/lb-check-interval",
			help:  "The time between checks. Under policy Local the default is 3.",
			field: bind(checkInterval, &s.CheckInterval)},
		{name: "load-balancer.hetzner.cloud/health-check-timeout", fallback: "10",
			variable: "HCLOUD_LOAD_BALANCERS_HEALTH_CHECK_TIMEOUT", robotlb: "robotlb/lb-timeout",
			help:  "How long a check may take. Under policy Local the default is 2.",
			field: bind(checkTimeout, &s.CheckTimeout)},
		{name: "load-balancer.hetzner.cloud/health-check-retries", fallback: "3",
			variable: "HCLOUD_LOAD_BALANCERS_HEALTH_CHECK_RETRIES", robotlb: "robotlb/lb-retries",
			help:  "How many checks in a row change a target's health. Under policy Local the default is 2.",
			field: bind(checkRetries, &s.CheckRetries)},
		{name: "load-balancer.hetzner.cloud/health-check-http-domain",
			help:  "The Host header of an HTTP check.",
			field: bind(checkHost, &s.CheckDomain)},
		{name: "load-balancer.hetzner.cloud/health-check-http-path", fallback: "/",
			help:  "The path of an HTTP check.",
			field: bind(urlPath, &s.CheckPath)},
		{name: "load-balancer.hetzner.cloud/health-check-http-validate-certificate", fallback: "false",
			help:  "Send the HTTP check over TLS.",
			field: bind(boolean, &s.CheckTLS)},
		{name: "load-balancer.hetzner.cloud/http-status-codes", fallback: "2??,3??",
			help:  "The status codes that pass an HTTP check.",
			field: bind(statusCodeList, &s.CheckStatusCodes)},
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
