package observe_test

import (
	"testing"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/stagetest"
)

var (
	https      = Set(config.ProtocolKey, "https")
	fromSecret = All(https, Set(config.TLSSecretsKey, "tls"))
)

func editedAgo(d time.Duration) Edit { return func(f *Fixture) { f.In.EditedAt = Now.Add(-d) } }

func TestCatalogAsksOnlyForWhatAStageUses(t *testing.T) {
	is := Table(t, func(r *Result) (listings []string) {
		n := r.Needs
		if n.Types.Equal(hetzner.AnyTime) { // the estimate is that new, so this costs no request
			n.Types = time.Time{}
		}
		for name, at := range map[string]time.Time{
			"networks": n.Networks, "certificates": n.Certificates, "servers": n.Servers, "types": n.Types,
			"balancer": n.Balancer, "primary IP": n.PrimaryIP,
		} {
			if !at.IsZero() {
				listings = append(listings, name)
			}
		}
		return listings
	})
	is("nothing differs", nil)
	is("a new Node", nil, Node(8))
	is("a known type", nil, Set(config.TypeKey, "lb21"))
	is("an unknown type", List("types"), Set(config.TypeKey, "lb41"))
	is("a network", List("networks"), Set(config.NetworkKey, "net"))
	is("a certificate", List("certificates"), https, Set(config.HTTPCertificatesKey, "site"))
	is("label mode", List("servers"), Set(config.TargetModeKey, "label"))
	is("a Node without a providerID", List("servers"), Node(0))
	is("an address", List("primary IP"), IsNew, func(f *Fixture) { f.Service.Spec.LoadBalancerIP = "192.0.2.9" })
	is("a balancer that is not listed", List("balancer"), unlisted)
}

func TestCatalogAcceptsOlderListingsThatShowNoProblem(t *testing.T) {
	age := Table(t, func(r *Result) time.Duration { return Now.Sub(r.Needs.Networks) })
	named := Set(config.NetworkKey, "net")
	age("found", time.Hour, named, Network(5, "net", "eu-central"), editedAgo(time.Second))
	age("missing, just edited", time.Second, named, editedAgo(time.Second))
	age("missing for a while", 2*time.Minute, named, editedAgo(8*time.Minute))
	age("missing for long", 10*time.Minute, named, editedAgo(24*time.Hour))
}

func TestCatalogPrefersAnIDToAName(t *testing.T) {
	found, _ := Run(t, Network(1, "2", ""), Network(2, "b", ""), Network(3, "2", "")).Live.Catalog.Network("2")
	Equal(t, 2, found.ID)
}

func TestCatalogWaits(t *testing.T) {
	is := Table(t, func(r *Result) []*wait.Reason { return Reasons(r.Live.Catalog.Waits) })
	is("nothing", nil)
	is("not listed", List(wait.Listing), unlisted)
	is("an unanswered create", List(wait.Listing), createUnanswered)
	is("stale", List(wait.Reread), stale)
	is("no address", List(wait.Address), withoutAddress)
	is("a pending certificate", List(wait.Certificate), https, Set(config.HTTPCertificatesKey, "site"),
		Certificate(hetzner.Certificate{ID: 3, Name: "site", Pending: true}))
	is("a Secret", List(wait.Secret), fromSecret, Secret(kube.Secret{State: kube.Missing, ReadAt: Now}))
}

func TestSecretIsReadAgain(t *testing.T) {
	is := Table(t, func(r *Result) bool { return len(r.Needs.Secrets) > 0 })
	read := func(state kube.SecretState, ago time.Duration) Edit {
		return All(fromSecret, Secret(kube.Secret{State: state, ReadAt: Now.Add(-ago)}))
	}
	is("never read", true, fromSecret)
	is("read lately", false, read(kube.Valid, 44*time.Second))
	is("read long ago", true, read(kube.Valid, 45*time.Second))
	is("read before an edit", true, read(kube.Valid, 2*time.Second), editedAgo(time.Second))
	is("valid soon after an edit", false, read(kube.Valid, 5*time.Second), editedAgo(10*time.Second))
	is("missing soon after an edit", true, read(kube.Missing, 5*time.Second), editedAgo(10*time.Second))
	is("missing long after an edit", false, read(kube.Missing, 5*time.Second), editedAgo(time.Hour))
}
