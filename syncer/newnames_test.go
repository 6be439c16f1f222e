package syncer_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/harness"
	cloud "github.com/hcloud-lb-sync/hcloud-lb-sync/test/hetznertest"
)

const (
	publicIPv4  = "load-balancer.hetzner.cloud/public-net-ipv4="
	publicIPv6  = "load-balancer.hetzner.cloud/public-net-ipv6="
	ignorePorts = "hcloud-lb-sync/ignore-ports="
)

func addPrimaryIPs(w *World) {
	w.Cloud.Edit(func(s *cloud.State) {
		s.PrimaryIPs = []*cloud.PrimaryIP{
			{ID: 4711, IP: "192.0.2.1", Location: "hel1", AutoDelete: true},
			{ID: 4712, IP: "2001:db8::", Location: "hel1", AutoDelete: true},
			{ID: 4713, IP: "192.0.2.3", Location: "nbg1"},
		}
	})
}

func TestPrimaryIPsByIDCountAtCreationAndOutliveTheBalancer(t *testing.T) {
	simulate(t, func(w *World) {
		w.AddNode("node")
		addPrimaryIPs(w)
		w.Start()
		w.AddService("web", Set(publicIPv4+" 4711", publicIPv6+"4712"))
		w.Expect(Addresses(w.AwaitReady("web"))[0] == "192.0.2.1", "wrong address")
		b := w.Balancer("web")
		w.Expect(b.Location == "hel1" && primaryIPs(w)[1].Assignee == b.ID, "got %+v", b)

		w.EditService("web", Set(publicIPv4+"4713"), Ports(80, 81))
		w.AwaitProblem("web", "AddressUnavailable", "public-net-ipv4", "for life")
		w.AwaitPorts("web", 80, 81)
		w.Cloud.Edit(func(s *cloud.State) { s.PrimaryIPs[1].AutoDelete = true })
		w.Remove("web")
		w.Expect(len(primaryIPs(w)) == 3 && len(w.Balancers()) == 0, "Primary IPs: %v", primaryIPs(w))
		noRefusals(w)
	})
}

func TestUnusablePrimaryIPCreatesNoBalancer(t *testing.T) {
	simulate(t, func(w *World) {
		w.AddNode("node")
		addNetwork(w, "net")
		addPrimaryIPs(w)
		w.Start("LBSYNC_TRUSTED_NAMESPACES=shop")
		for name, c := range map[string]struct {
			edits serviceEdits
			want  string
		}{
			"missing":      {serviceEdits{Set(publicIPv4 + "9")}, "not a Primary IP"},
			"address":      {serviceEdits{Set(publicIPv4 + "192.0.2.1")}, "numeric ID"},
			"family":       {serviceEdits{Set(publicIPv4 + "4712")}, "other IP family"},
			"apart":        {serviceEdits{Set(publicIPv4+"4713", publicIPv6+"4712")}, "is in hel1, not in nbg1"},
			"twice":        {serviceEdits{Set(publicIPv4 + "4711"), at("192.0.2.3")}, "only one of them"},
			"private":      {serviceEdits{Set(publicIPv4+"4711", "network=net", "disable-public-network=true")}, "makes the balancer private"},
			"other/tenant": {serviceEdits{Set(publicIPv6 + "4712")}, "rule primary-ip"},
		} {
			w.AddService(name, c.edits...)
			w.AwaitCondition(name, "Ready", no, c.want)
		}
		w.Expect(len(w.Writes(0)) == 0, "writes: %v", w.Writes(0))
	})
}

func TestTheAPIDecidesWhichTypesAndLocationsExist(t *testing.T) {
	simulate(t, func(w *World) {
		// Its name comes before lb21, and it is larger than that.
		w.Cloud.Edit(func(s *cloud.State) { s.AddType("lb12", 100, 20) })
		w.AddNode("node")
		w.Start("HCLOUD_LOAD_BALANCERS_TYPE=lb12", "HCLOUD_LOAD_BALANCERS_LOCATION="+cloud.LaterLocation,
			"LBSYNC_TRUSTED_NAMESPACES=shop", "LBSYNC_TENANT_MAX_TYPE=lb21")
		w.AddService("web")
		w.AddService("other/web")
		w.AddService("listed", Set("locations=fsn1,"+cloud.LaterLocation))
		w.AwaitReady("web")
		w.AwaitReady("other/web")
		w.AwaitLocations("listed", "fsn1", cloud.LaterLocation)
		b := w.Balancer("web")
		w.Expect(b.Type == "lb12" && b.Location == cloud.LaterLocation && w.Balancer("other/web").Type == "lb21", "got %v", w.Balancers())

		before := len(w.Cloud.Requests())
		for name, c := range map[string]struct {
			typo   []string
			choice string
		}{
			"type":     {[]string{"type=lb13"}, "lb11, lb21, lb12, lb31"},
			"location": {[]string{"location=fsn"}, cloud.LaterLocation},
			"zone":     {[]string{"location=", "network-zone=eu-centrl"}, "eu-central"},
			"list":     {[]string{"locations=fsn1,nbg"}, cloud.LaterLocation},
		} {
			w.AddService(name, Set(c.typo...))
			w.AwaitCondition(name, "Ready", no, c.choice)
		}
		w.Expect(len(w.Writes(before)) == 0, "writes: %v", w.Writes(before))
	})
}

func TestWithdrawnDefaultTypeIsNamed(t *testing.T) {
	simulate(t, func(w *World) {
		w.Cloud.Edit(func(s *cloud.State) { s.Type("lb11").UnavailableAfter = time.Now().Add(-time.Hour) })
		w.AddNode("node")
		w.Start()
		w.AddService("web")
		w.AwaitCondition("web", "Ready", no, "TypeUnavailable", "(by default)", `"lb11"`, "one of lb21, lb31")
		w.EditService("web", Set("type=lb21"))
		w.AwaitReady("web")
	})
}

func TestBalancerThatIsNotCreatedHasNoNoticeAboutItsSize(t *testing.T) {
	simulate(t, func(w *World) {
		w.Cloud.Edit(func(s *cloud.State) { s.Type("lb11").UnavailableAfter = time.Now().Add(-time.Hour) })
		w.AddNode("node")
		d := w.Start()
		w.AddService("web", Set("type=lb11", "max-type=lb31"))
		w.AwaitCondition("web", "Ready", no, "TypeUnavailable")
		w.Expect(len(d.Lines("does not shrink")) == 0, "a notice names a balancer that does not exist")
	})
}

func withUDPPort(s *corev1.Service) {
	s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Name: "dns", Port: 53, Protocol: corev1.ProtocolUDP})
}

func TestIgnoredPortGetsNoListenerAndNoWarning(t *testing.T) {
	simulate(t, func(w *World) {
		w.AddNode("node")
		w.Start()
		w.AddService("web", Ports(80, 81), withUDPPort)
		w.AwaitProblem("web", "UnsupportedProtocol", "add dns to hcloud-lb-sync/ignore-ports")
		w.AwaitPorts("web", 80, 81)
		w.EditService("web", Set(ignorePorts+"DNS, 81"))
		w.AwaitPorts("web", 80)
		w.AwaitCondition("web", "Degraded", no)
		w.AddService("nothing", Set(ignorePorts+"80"))
		w.AwaitCondition("nothing", "Ready", no, "names every port")
		w.EditService("web", Set(ignorePorts+"53/UDP"))
		w.AwaitPorts("web", 80, 81)
		w.AwaitCondition("web", "Degraded", no)
	})
}

func TestTypoInIgnorePortsOpensNoPort(t *testing.T) {
	for name, typo := range map[string][]string{
		"no such port": {ignorePorts + "9009"},
		"invalid":      {ignorePorts + "9090;9091"},
		"misspelt":     {"hcloud-lb-sync/ignore-ports-", "hcloud-lb-sync/ignore-port=9090"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *World) {
				w.AddNode("node")
				d := w.Start()
				w.AddService("web", Ports(80, 9090), Set(ignorePorts+"9090"))
				w.AwaitReady("web")
				w.EditService("web", Set(typo...))
				w.AwaitProblem("web", "ignore-port", "port 9090 is not opened")
				d.Resyncs(2)
				isIgnored := func(l cloud.Service) bool { return l.ListenPort == 9090 }
				w.Expect(!slices.ContainsFunc(w.AwaitPorts("web", 80).Services, isIgnored), "the port is open")
			})
		})
	}
}
