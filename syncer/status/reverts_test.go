package status

import (
	"strings"
	"testing"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/diff"
)

func TestRevertedNamesTheAnnotationThatKeepsTheValue(t *testing.T) {
	live := hetzner.Balancer{
		ID: 1, Name: "renamed", Type: hetzner.Types[0], Attachment: hetzner.Attachment{Network: 7},
		IPv4:      hetzner.Address{IP: "192.0.2.1", ReverseDNS: "a.example"},
		Listeners: []hetzner.Listener{{Port: 80, Destination: 8080}},
	}
	moved := hetzner.UpdateListener{Listener: hetzner.Listener{Port: 80, Destination: 30000}}
	grown, added := hetzner.SetType{To: hetzner.Types[1]}, hetzner.AddTarget{Target: hetzner.Target{Server: 1}}
	for _, test := range []struct {
		change hetzner.Change
		remedy string
	}{
		{hetzner.Rename{To: "front"}, `name: "renamed"`},
		{hetzner.SetPublic{To: true}, `disable-public-network: "true"`},
		{hetzner.Detach{From: live.Attachment}, `network: "7"`},
		{hetzner.SetReverseDNS{To: hetzner.Address{IP: "192.0.2.1", ReverseDNS: "b.example"}}, `ipv4-rdns: "a.example"`},
		{hetzner.SetLabels{To: map[string]string{"hcloud-lb-sync/cluster": "ours"}}, ""},
		{moved, `destination-port: "8080"`},
		{grown, `type: "lb11"`},
		{added, "targets to none"},
	} {
		got, reverts := Reverted(diff.Step{Change: test.change, Traits: hetzner.TraitsOf(test.change)}, live)
		if reverts != (test.remedy != "") || !strings.Contains(got.Remedy, test.remedy) {
			t.Errorf("%#v: got %q, want %q", test.change, got.Remedy, test.remedy)
		}
	}
}
