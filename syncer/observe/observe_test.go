package observe_test

import (
	"net/netip"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/stagetest"
)

func TestOwnsListener(t *testing.T) {
	is := Table(t, func(r *Result) bool { return r.Live.OwnListener(r.Group.Members[0], 80).Port != 0 })
	otherNodePort := func(f *Fixture) { f.Balancer.Listeners[0].Destination = 31000 }
	older := func(f *Fixture) { f.Service.CreationTimestamp = metav1.NewTime(Now.Add(time.Hour)) }
	is("recorded", true)
	is("recorded, with another node port", true, otherNodePort)
	is("not recorded", false, func(f *Fixture) { f.Record.Ports = nil })
	is("taken over, and leads to the Service", true, FromHCCM, older)
	is("taken over, with another node port", true, FromHCCM, otherNodePort)
	is("the same on a balancer that is older than the Service", false, FromHCCM, older, otherNodePort)
}

func TestTargetOfNode(t *testing.T) {
	is := Table(t, func(r *Result) hetzner.Target {
		node := r.Live.Nodes.All[0]
		target, ok := r.Live.TargetOf(node)
		if ok && r.Live.NodeOf(target) != node {
			t.Errorf("NodeOf(%s) is not the Node", target)
		}
		return target
	})
	private, address := hetzner.Target{Server: 7, Private: true}, hetzner.Target{IP: "203.0.113.7"}
	withAddress := func(n *kube.Node) { n.PublicIP = netip.MustParseAddr(address.IP) }
	is("its server", hetzner.Target{Server: 7})
	is("its server in the network", private, Targets(private))
	is("another server", hetzner.Target{}, Targets(Servers(8)...))
	is("a cloud server by address", address, Node(7, withAddress), Targets(address))
	is("a dedicated server", address, Node(7, Dedicated(address.IP)), Targets(address))
	is("another address", hetzner.Target{}, Node(7, Dedicated("203.0.113.8")), Targets(address))
}

func TestUsesPrivateTargets(t *testing.T) {
	type answer struct{ private, known bool }
	is := Table(t, func(r *Result) (a answer) { a.private, a.known = r.Live.UsesPrivateTargets(); return a })
	private, public := hetzner.Target{Server: 7, Private: true}, hetzner.Target{Server: 8}
	is("no targets", answer{}, Targets())
	is("a foreign selector", answer{}, Targets(hetzner.Target{Selector: "a=b", Private: true}))
	is("public", answer{false, true})
	is("a tie", answer{false, true}, Targets(private, public))
	is("an address breaks a tie", answer{true, true}, Targets(private, public, hetzner.Target{IP: "10.0.1.1"}))
	is("addresses do not outvote a server", answer{true, true},
		Targets(private, hetzner.Target{IP: "203.0.113.1"}, hetzner.Target{IP: "203.0.113.2"}))
}

func TestServerLabels(t *testing.T) {
	const key = observe.ServerLabelPrefix + "a"
	selector := hetzner.Target{Selector: key + "=ours"}
	recorded := func(f *Fixture) { f.Record.Balancer.ServerLabel = key }
	labelled := Server(hetzner.Server{ID: 7, Labels: map[string]string{key: "ours"}})
	ofOther := func(f *Fixture) { f.Project.Balancers.Items = List(&hetzner.Balancer{ID: 2, Targets: List(selector)}) }
	coming := func(f *Fixture) { f.Project.ComingLabels = map[string]bool{selector.Selector: true} }

	is := Table(t, func(r *Result) observe.ServerLabels { return r.Live.ServerLabels })
	is("recorded only", observe.ServerLabels{}, recorded)
	is("a live selector", observe.ServerLabels{KeysInUse: List(key)}, Targets(selector))
	is("left on a server", observe.ServerLabels{KeysInUse: List(key)}, recorded, labelled)
	is("another balancer selects by it", observe.ServerLabels{}, recorded, labelled, ofOther)
	is("being written", observe.ServerLabels{Pending: List(selector)}, recorded, coming)

	via := Table(t, func(r *Result) string { target, _ := r.Live.TargetOf(r.Live.Nodes.All[0]); return target.Via })
	via("a labelled server is a target", selector.Selector, Targets(selector), labelled)
	via("another cluster's value is not", "", Targets(selector),
		Server(hetzner.Server{ID: 7, Labels: map[string]string{key: "theirs"}}))
}
