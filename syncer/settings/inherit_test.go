package settings_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/stagetest"
)

type values = record.Values

// inheritedByYoungest returns what the last active Service inherits.
func inheritedByYoungest(r *Result) values { return r.Spec.Active[len(r.Spec.Active)-1].Inherited }

func TestInheritedValuesLastUntilStated(t *testing.T) {
	is, notice := table(t, inheritedByYoungest), problem.SettingsInherited
	retries, retain := inherits("80/health-check-retries", "2"), inherits("on-delete", "retain")
	retained := values{"on-delete": "retain"}
	is("not stated", values{"80/health-check-retries": "2"}, notice, retries)
	is("stated for the Service", nil, "", retries, Set(config.HealthCheckRetriesKey, "4"))
	is("stated for the port", nil, "", retries, Set(config.PortsKey, "80: {health-check-retries: 5}"))
	is("copied to a Service that joins", retained, notice, retain, Joined("shop/api"))
	is("stated by a Service that joins", nil, "", retain, Joined("shop/api", Set(config.OnDeleteKey, "delete")))
	is("left by a Service that goes", retained, notice, Set(config.OnDeleteKey, "retain"), Deleting, Joined("shop/api"))
	is("only some are left", nil, "", Set(config.AlgorithmTypeKey, "least_connections"), Deleting, Joined("shop/api"))
	is("a guest leaves none", nil, "", Joined("blog/api", Set(config.OnDeleteKey, "retain"), Deleting))

	only := Table(t, inheritedByYoungest)
	only("stated wrongly", retained, retain, Set(config.OnDeleteKey, "delte"))
	only("stated by a guest", retained, retain, Joined("blog/api", Set(config.OnDeleteKey, "delete")))
}

func TestTakeoverKeepsWhatDefaultsWouldChange(t *testing.T) {
	is := Table(t, inheritedByYoungest)
	proxy := func(f *Fixture) { f.Balancer.Listeners[0].Proxy = true }
	least := func(f *Fixture) { f.Balancer.Algorithm = "least_connections" }
	is("all defaults", nil, FromHCCM)
	is("drift is no takeover", nil, proxy, least)
	is("on every listener", values{"uses-proxyprotocol": "true"}, FromHCCM, proxy)
	is("on one of two listeners", values{"80/uses-proxyprotocol": "true"}, LivePort(81), FromHCCM, proxy)
	is("stated", nil, FromHCCM, proxy, Set(config.UsesProxyProtocolKey, "false"))
	is("the check's port", values{"health-check-port": "10256"}, FromHCCM,
		func(f *Fixture) { f.Balancer.Listeners[0].Check.Port = 10256 })
	is("the algorithm", values{"algorithm-type": "least_connections"}, FromHCCM, least)
	is("a type against the variable", values{"type": "lb11"}, FromHCCM, Variable("HCLOUD_LOAD_BALANCERS_TYPE=lb21"))
	is("a network", values{"network": "5"}, FromHCCM, Attached(5))
	is("the variable's network", nil, FromHCCM, Attached(5), Network(5, "net", ""), Variable("HCLOUD_NETWORK=net"))
	is("no network against the variable", values{"network": ""}, FromHCCM, Variable("HCLOUD_NETWORK=net"))
	is("private targets", values{"network": "5", "use-private-ip": "true"}, FromHCCM, Attached(5),
		Targets(hetzner.Target{Server: 7, Private: true}))
	is("an address that was not published", values{"ipv6-disabled": "true"}, FromHCCM, func(f *Fixture) {
		f.Balancer.IPv6.IP = "2001:db8::1"
		f.Service.Status.LoadBalancer.Ingress = List(corev1.LoadBalancerIngress{IP: "192.0.2.1"})
	})
}
