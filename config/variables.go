// Package config declares every environment variable and annotation once, with
// its type, default and help, and turns their text into typed values.
package config

import (
	"errors"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Config is the daemon's environment, validated.
type Config struct {
	Token, TokenFile, Endpoint string

	Classes        []string
	ClaimUnclassed bool
	ClusterID      string
	TakeOverFrom   []string
	Adopt          bool
	Tenants        TenantLimits
	Firewall       string

	DestinationPorts PortRanges

	ResyncInterval  time.Duration
	RequestsPerHour int
	QuotaReserve    float64
	Workers         int
	SpreadGrace     time.Duration

	LogLevel, LogFormat string
	LeaderElect         bool
	Namespace           string
	HTTPAddress         string
	DryRun              bool

	Defaults Defaults
	// Stated has the variables of the environment that are not empty.
	Stated map[string]string
	// Unknown lists the variables that seem to be meant for the daemon, and have no effect.
	Unknown []Mistake
}

// variable is one row of the table.
type variable struct {
	name     string
	fallback string
	blank    bool // an empty value is a value, not "unset"
	secret   bool
	local    bool // it says how one process connects, logs or runs, and is never taken from another
	field    field
}

func into[T any](k kind[T], value *T, help string) field {
	return field{k.accepts, help, func(text string, _ Source) (err error) {
		*value, err = k.parse(text)
		return err
	}}
}

// table lists the variables, each with its place in c.
func (c *Config) table() []variable {
	return []variable{
		{name: "HCLOUD_TOKEN", secret: true, local: true,
			field: into(matching("the token alone, without spaces", `[!-~]+`, 1024), &c.Token,
				"A read and write API token of the Hetzner project. It wins over the file.")},
		{name: "HCLOUD_TOKEN_FILE", local: true,
			field: into(matching("a path", `.+`, 4096), &c.TokenFile,
				"A file that holds the token. It is read again when it changes.")},
		{name: "HCLOUD_ENDPOINT", fallback: "https://api.hetzner.cloud/v1", local: true,
			field: into(endpoint, &c.Endpoint,
				"The Hetzner Cloud API.")},
		{name: "LBSYNC_CLASSES", fallback: "hcloud-lb-sync/hetzner",
			field: into(listOf("classes, comma separated", 100, className), &c.Classes,
				"The values of `loadBalancerClass` to serve.")},
		{name: "LBSYNC_CLAIM_UNCLASSED", fallback: "false",
			field: into(boolean, &c.ClaimUnclassed,
				"Also serve Services that have no class.")},
		{name: "LBSYNC_CLUSTER_ID",
			field: into(labelValue, &c.ClusterID,
				"This cluster's name on its balancers; by default the UID of `kube-system`.")},
		{name: "LBSYNC_TAKE_OVER_FROM",
			field: into(listOf("cluster IDs, comma separated", 100, labelValue), &c.TakeOverFrom,
				"Clusters whose balancers this one may take over. `unlabelled` stands for another cluster's HCCM.")},
		{name: "LBSYNC_ADOPT", fallback: "true",
			field: into(boolean, &c.Adopt,
				"Let a Service adopt an existing balancer by naming it.")},
		{name: "LBSYNC_FIREWALL",
			field: into(nameOrID, &c.Firewall,
				"Your firewall, in which the daemon lets its balancers reach the Nodes.")},
		{name: "LBSYNC_DESTINATION_PORTS", fallback: "80,443",
			field: into(portRanges, &c.DestinationPorts,
				"The ports of the Nodes that `destination-port` may name, beside the Service's own node ports.")},
		{name: "LBSYNC_TRUSTED_NAMESPACES", fallback: everyNamespace,
			field: into(trustedNamespaces, &c.Tenants.Trusted,
				"Namespaces with full rights. Every other namespace is a tenant, and has limits.")},
		{name: "LBSYNC_TENANT_MAX_TYPE", fallback: "lb11",
			field: into(balancerType, &c.Tenants.MaxType,
				"The largest type that a tenant gets.")},
		{name: "LBSYNC_TENANT_MAX_BALANCERS", fallback: "5",
			field: into(integer(0, 10_000), &c.Tenants.MaxBalancers,
				"How many balancers a tenant may have.")},
		{name: "LBSYNC_TENANT_MAX_CERTIFICATES", fallback: "10",
			field: into(integer(0, 10_000), &c.Tenants.MaxCertificates,
				"How many certificates a tenant may have.")},
		{name: "LBSYNC_RESYNC_INTERVAL", fallback: "1m",
			field: into(duration(time.Second), &c.ResyncInterval,
				"How often the daemon lists everything again, to find missed changes.")},
		{name: "LBSYNC_REQUESTS_PER_HOUR", fallback: "3600",
			field: into(integer(1, 100_000_000), &c.RequestsPerHour,
				"The size and hourly refill of the daemon's own request budget.")},
		{name: "LBSYNC_QUOTA_RESERVE", fallback: "10%",
			field: into(percentage, &c.QuotaReserve,
				"The share of the project's quota that is kept for changes that affect traffic.")},
		{name: "LBSYNC_WORKERS", fallback: "32",
			field: into(integer(1, 1024), &c.Workers,
				"How many Services are reconciled at the same time.")},
		{name: "LBSYNC_SPREAD_GRACE", fallback: "2m",
			field: into(duration(0), &c.SpreadGrace,
				"How long all endpoints of a Service may sit on one Node before it is reported.")},
		{name: "LBSYNC_DRY_RUN", fallback: "false", local: true,
			field: into(boolean, &c.DryRun,
				"Log every change and make none, at Hetzner or in Kubernetes.")},
		{name: "LBSYNC_LEADER_ELECT", local: true,
			field: into(boolean, &c.LeaderElect,
				"Hold a Lease while working; by default on inside a cluster.")},
		{name: "LBSYNC_NAMESPACE",
			field: into(namespaceName, &c.Namespace,
				"The namespace of the Lease and the records; by default the pod's, else the kubeconfig's.")},
		{name: "LBSYNC_HTTP_ADDRESS", fallback: ":8234", blank: true, local: true,
			field: into(listenAddress, &c.HTTPAddress,
				"Where `/healthz`, `/readyz` and `/metrics` are served. An empty value turns the server off.")},
		{name: "LBSYNC_LOG_LEVEL", fallback: "info", local: true,
			field: into(oneOf("debug", "info", "warn", "error").alias("warning", "warn"), &c.LogLevel,
				"The lowest level that is logged.")},
		{name: "LBSYNC_LOG_FORMAT", fallback: "json", local: true,
			field: into(oneOf("json", "console"), &c.LogFormat,
				"The format of the log.")},
	}
}

var className = kind[string]{"a class name", func(text string) (string, error) {
	return check(text, len(validation.IsQualifiedName(text)) == 0)
}}

var endpoint = kind[string]{"an http or https URL", func(text string) (string, error) {
	u, err := url.Parse(text)
	return check(strings.TrimRight(text, "/"), err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https"))
}}

var listenAddress = kind[string]{"host:port, :port or a port", func(text string) (string, error) {
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	_, port, err := net.SplitHostPort(text)
	_, badPort := integer(0, 65535).parse(port)
	return check(text, err == nil && badPort == nil)
}}

// Load reads an environment as os.Environ gives it. The error lists every bad value.
func Load(environ []string, needToken bool) (Config, error) {
	env := map[string]string{}
	for _, pair := range environ {
		name, text, _ := strings.Cut(pair, "=")
		env[name] = strings.TrimSpace(text)
	}
	c := Config{Stated: lo.OmitByValues(env, []string{""})}
	c.LeaderElect = env["KUBERNETES_SERVICE_HOST"] != "" && env["KUBECONFIG"] == ""
	var problems []error
	for _, row := range c.table() {
		text, set := env[row.name]
		if text == "" && (!set || !row.blank) {
			text = row.fallback
		}
		if text == "" {
			continue
		}
		if err := row.field.set(text, Variable); err != nil {
			if row.secret {
				text = "<hidden>"
			}
			problems = append(problems, invalid(row.name, text, row.field.accepts, err))
		}
	}
	if needToken && c.Token == "" && c.TokenFile == "" {
		problems = append(problems, errors.New("HCLOUD_TOKEN is not set; set it, or HCLOUD_TOKEN_FILE, to a read and write token of the project"))
	}

	var layer Layer
	for _, row := range annotations {
		if text := env[row.variable]; row.variable != "" && text != "" {
			layer = append(layer, Entry{row.key, row.variable, text})
		}
	}
	var mistakes []Mistake
	c.Defaults.Standard, mistakes = tableDefaults.With(layer, Variable)
	legacy, _ := tableDefaults.With(robotlbDefaults, Default)
	c.Defaults.Robotlb, _ = legacy.With(layer, Variable)
	for _, mistake := range mistakes {
		problems = append(problems, mistake)
	}
	c.Unknown = unknownVariables(env, c.Defaults.Standard.DisablePublic.Value)
	if slices.ContainsFunc(c.Unknown, func(m Mistake) bool { return m.Restricts }) {
		c.Defaults.Standard.DisablePublic.KeepLive, c.Defaults.Robotlb.DisablePublic.KeepLive = true, true
	}
	return c, errors.Join(problems...)
}

const hccmVariable = "HCLOUD_LOAD_BALANCERS_"

// replacements say what to do with the variables of other controllers that the daemon does not read.
var replacements = map[string]string{
	hccmVariable + "ENABLED":                "set it to false in HCCM, not here",
	"ROBOTLB_HCLOUD_TOKEN":                  "use HCLOUD_TOKEN",
	"ROBOTLB_CLUSTER_NAME":                  "remove it; balancers keep their names, and new ones are named after the Service's UID",
	"ROBOTLB_DEFAULT_NETWORK":               "use HCLOUD_NETWORK",
	"ROBOTLB_DYNAMIC_NODE_SELECTOR":         "use the annotation hcloud-lb-sync/targets",
	"ROBOTLB_DEFAULT_LB_RETRIES":            "use HCLOUD_LOAD_BALANCERS_HEALTH_CHECK_RETRIES",
	"ROBOTLB_DEFAULT_LB_TIMEOUT":            "use HCLOUD_LOAD_BALANCERS_HEALTH_CHECK_TIMEOUT",
	"ROBOTLB_DEFAULT_LB_INTERVAL":           "use HCLOUD_LOAD_BALANCERS_HEALTH_CHECK_INTERVAL",
	"ROBOTLB_DEFAULT_LB_LOCATION":           "use HCLOUD_LOAD_BALANCERS_LOCATION",
	"ROBOTLB_DEFAULT_LB_TYPE":               "use HCLOUD_LOAD_BALANCERS_TYPE",
	"ROBOTLB_DEFAULT_LB_ALGORITHM":          "use HCLOUD_LOAD_BALANCERS_ALGORITHM_TYPE",
	"ROBOTLB_DEFAULT_LB_PROXY_MODE_ENABLED": "use HCLOUD_LOAD_BALANCERS_USES_PROXYPROTOCOL",
	"ROBOTLB_IPV6_INGRESS":                  "use HCLOUD_LOAD_BALANCERS_DISABLE_IPV6, with the opposite value",
	"ROBOTLB_RESYNC_INTERVAL":               "use LBSYNC_RESYNC_INTERVAL",
	"ROBOTLB_LOG_LEVEL":                     "use LBSYNC_LOG_LEVEL",
}

func unknownVariables(env map[string]string, isPrivate bool) (unknowns []Mistake) {
	known := lo.Map(allVariables(), func(row variable, _ int) string { return row.name })
	for _, name := range slices.Sorted(maps.Keys(env)) {
		text, isForBalancers := env[name], strings.HasPrefix(name, hccmVariable)
		value, err := boolean.parse(text)
		isOff := err == nil && !value
		switch {
		case slices.Contains(known, name):
		case name == hccmVariable+"ENABLED" && isOff: // HCCM may share our environment, and this is what it needs
		case replacements[name] != "":
			message := name + " is a variable of another controller, and has no effect"
			unknowns = append(unknowns, Mistake{Name: name, Message: message, Remedy: replacements[name]})
		// Kubernetes sets variables for the namespace's Services, so the prefix LBSYNC_ does not show that one is for us.
		case !isPrivate && !isOff && meantRestriction(name, text, isForBalancers) == DisablePublicNetworkKey.Name():
			unknowns = append(unknowns, misspelt(name, DisablePublicNetworkKey.Variable()))
		case isForBalancers, strings.HasPrefix(name, "LBSYNC_"):
			unknowns = append(unknowns, unknown(name, known, len(unknowns)))
		}
	}
	return unknowns
}

// allVariables adds the variables that stand for an annotation's default.
func allVariables() []variable {
	all := new(Config).table()
	for _, row := range annotations {
		if row.variable != "" {
			row.field.help = "The default of `" + row.name + "`."
			all = append(all, variable{name: row.variable, fallback: row.fallback, field: row.field})
		}
	}
	return all
}

// SharedVariables returns the variables that plan may take from the running daemon.
// None of them says where a request or the token goes.
func SharedVariables() (names []string) {
	for _, row := range allVariables() {
		if !row.local {
			names = append(names, row.name)
		}
	}
	return names
}
