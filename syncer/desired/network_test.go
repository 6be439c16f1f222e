package desired_test

import (
	"testing"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/stagetest"
)

var (
	inNetwork      = All(Network(5, "net", "eu-central", 7), Set(config.NetworkKey, "net"))
	private        = Set(config.DisablePublicNetworkKey, "true")
	privateTargets = Set(config.UsePrivateIPKey, "true")
	privateTarget  = hetzner.Target{Server: 7, Private: true}
)

func TestNetwork(t *testing.T) {
	is, unusable := table(t, func(r *Result) int64 { return r.Wanted.Balancer.Attachment.Network }), problem.NetworkUnusable
	is("attached", 5, "", inNetwork)
	is("detached", 0, "", Attached(4), func(f *Fixture) { f.Record.Defaults = record.Values{} })
	is("its variable is gone", 5, "", Attached(5), Network(5, "net", "eu-central"), func(f *Fixture) { f.Record.Defaults = record.Values{"network": "net"} })
	is("it went with the upgrade", 5, "", Attached(5), Network(5, "net", "eu-central"))
	is("moved", 5, "", Attached(4), inNetwork)
	is("not found", 4, unusable, Attached(4), Set(config.NetworkKey, "net"))
	is("in another zone", 0, unusable, Network(5, "net", "us-east"), Set(config.NetworkKey, "net"))
	is("an address in the subnet", 5, "", inNetwork, Set(config.PrivateIPv4Key, "10.0.0.9"))
	is("an address outside", 0, unusable, inNetwork, Set(config.PrivateIPv4Key, "10.0.1.9"))
	is("an address that is taken", 4, unusable, Attached(4), inNetwork, Set(config.PrivateIPv4Key, "10.0.0.9"),
		Server(hetzner.Server{ID: 9, Private: List(hetzner.Attachment{Network: 5, IP: "10.0.0.9"})}))
	is("an invalid address", 4, "", Attached(4), inNetwork, Set(config.PrivateIPv4Key, "x"))
	is("an address without a network", 0, unusable, Set(config.PrivateIPv4Key, "10.0.0.9"))
	is("private targets need their network", 4, unusable, Attached(4), privateTargets)
	is("a move that keeps the targets", 5, "", Attached(4), Targets(privateTarget), privateTargets, inNetwork)
	is("a move that would lose one", 4, unusable, Attached(4), Targets(privateTarget), privateTargets,
		Network(5, "net", "eu-central"), Set(config.NetworkKey, "net"))
	is("adopted, not stated", 4, "", Adopted, Attached(4))
	is("adopted, stated", 4, unusable, Adopted, Attached(4), inNetwork)
}

func TestPublicInterface(t *testing.T) {
	is := table(t, func(r *Result) bool { return r.Wanted.Balancer.Public })
	isPrivate := All(inNetwork, Attached(5), Targets(privateTarget), func(f *Fixture) { f.Balancer.Public = false })
	mistyped := Set(config.DisablePublicNetworkKey, "ture")
	is("turned off", false, "", inNetwork, private)
	is("not without a network", true, problem.NetworkUnusable, private)
	is("turned on", true, "", isPrivate, Set(config.DisablePublicNetworkKey, "false"))
	is("not by the default", false, "", isPrivate)
	is("not by a variable", false, "", isPrivate, Variable("HCLOUD_LOAD_BALANCERS_DISABLE_PUBLIC_NETWORK=false"))
	is("not by a typo", false, "", isPrivate, mistyped)
	is("not if adopted", false, "", isPrivate, Adopted)
	is("not with source ranges", false, problem.SourceRangesUnenforced, isPrivate, sourceRanges("203.0.113.0/24"))
}
