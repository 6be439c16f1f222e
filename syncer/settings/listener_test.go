package settings_test

import (
	"testing"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/stagetest"
)

func listener(r *Result) hetzner.Listener {
	s := r.Spec.Active[0]
	return s.Ports[0].Listener(s.Service)
}

func TestWhatIsChecked(t *testing.T) {
	type check struct {
		protocol string
		port     int
		path     string
	}
	is := Table(t, func(r *Result) check { c := listener(r).Check; return check{c.Protocol, c.Port, c.HTTP.Path} })
	plain, http := check{"tcp", 30080, ""}, Set(config.ProtocolKey, "http")
	is("by default", plain)
	is("an http listener", plain, http)
	is("an http listener with a check setting", check{"http", 30080, "/"}, http, Set(config.HealthCheckRetriesKey, "2"))
	is("https", check{"http", 30080, "/"}, Set(config.HealthCheckProtocolKey, "https"))
	is("a port", check{"tcp", 9000, ""}, Set(config.HealthCheckPortKey, "9000"))
	is("a destination", check{"tcp", 443, ""}, Set(config.PortsKey, "80: {destination-port: 443}"))
	is("Local asks kube-proxy", check{"http", 32000, "/healthz"}, Local)
	is("Local with PROXY", plain, Local, Set(config.UsesProxyProtocolKey, "true"))
	is("Local with a destination", check{"tcp", 443, ""}, Local, Set(config.PortsKey, "80: {destination-port: 443}"))
	is("Local with a protocol", plain, Local, Set(config.HealthCheckProtocolKey, "tcp"))
	is("an invalid port keeps the live check", check{"tcp", 9000, ""}, Set(config.HealthCheckPortKey, "x"),
		func(f *Fixture) { f.Balancer.Listeners[0].Check.Port = 9000 })
}

func TestCheckTimes(t *testing.T) {
	type times struct{ interval, timeout, retries int }
	is := Table(t, func(r *Result) times { c := listener(r).Check; return times{c.Interval, c.Timeout, c.Retries} })
	interval := func(s string) Edit { return Set(config.HealthCheckIntervalKey, s) }
	timeout := func(s string) Edit { return Set(config.HealthCheckTimeoutKey, s) }
	standard, quick := times{15, 10, 3}, times{3, 2, 2}
	is("new under Cluster", standard, IsNew)
	is("new under Local", quick, IsNew, Local)
	is("live under Local", quick, Local)
	is("taken over under Local", quick, Local, FromHCCM)
	is("no longer Local", standard, func(f *Fixture) { f.Record.QuickChecks = List(80) })
	is("quick, with an interval", times{20, 2, 2}, IsNew, Local, interval("20"))
	is("quick, with a long timeout", times{15, 8, 2}, IsNew, Local, timeout("8"))
	is("the timeout is cut to fit", times{5, 4, 3}, interval("5"))
	is("it equals the interval by default", times{10, 9, 3}, interval("10"))
	is("it equals the interval as asked", times{10, 10, 3}, interval("10"), timeout("10"))
	is("an invalid interval keeps the live one", times{30, 10, 3}, interval("x"),
		func(f *Fixture) { f.Balancer.Listeners[0].Check.Interval = 30 })
}
