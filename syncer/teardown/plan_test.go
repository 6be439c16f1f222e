package teardown

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// labels turns "key=value" pairs into labels under the daemon's prefix.
func labels(pairs ...string) map[string]string {
	all := map[string]string{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		all["hcloud-lb-sync/"+key] = value
	}
	return all
}

func created(more ...string) map[string]string {
	return labels(append([]string{"cluster=prod", "origin=created"}, more...)...)
}

func verdicts(items []item) (all []string) {
	for _, it := range items {
		verdict := "delete"
		if !it.isDeleted() {
			verdict = "keep, " + it.keptBecause
		} else if it.inUse {
			verdict = "delete later"
		}
		all = append(all, fmt.Sprintf("%s %s: %s", it.kind, it.name, verdict))
	}
	return all
}

func TestOnlyPlainCreatedBalancersAreDeleted(t *testing.T) {
	for name, c := range map[string]struct {
		balancer hetzner.Balancer
		want     []string
	}{
		"created":          {hetzner.Balancer{Labels: created()}, []string{"balancer b: delete"}},
		"adopted":          {hetzner.Balancer{Labels: created("origin=adopted")}, []string{"balancer b: keep, it was adopted"}},
		"no origin":        {hetzner.Balancer{Labels: labels("cluster=prod")}, []string{"balancer b: keep, its labels do not say that the daemon created it"}},
		"protected":        {hetzner.Balancer{Labels: created(), Protected: true}, []string{"balancer b: keep, it is protected"}},
		"retained":         {hetzner.Balancer{Labels: created("retained=true")}, []string{"balancer b: keep, it is retained"}},
		"to be retained":   {hetzner.Balancer{Labels: created("on-delete=retain")}, []string{"balancer b: keep, its Service has on-delete: retain"}},
		"paused":           {hetzner.Balancer{Labels: created("paused=True")}, []string{"balancer b: keep, it is paused"}},
		"mistyped pause":   {hetzner.Balancer{Labels: created("paused=ture")}, []string{"balancer b: keep, it is paused"}},
		"no longer paused": {hetzner.Balancer{Labels: created("paused=false")}, []string{"balancer b: delete"}},
		"other cluster":    {hetzner.Balancer{Labels: created("cluster=prod-2")}, nil},
		"no cluster":       {hetzner.Balancer{}, nil},
		"Primary IP": {
			hetzner.Balancer{Labels: created(), IPv4: hetzner.Address{IP: "192.0.2.1", PrimaryIP: 9}, IPv6: hetzner.Address{IP: "2001:db8::1"}},
			[]string{"balancer b: delete", "Primary IP 192.0.2.1: keep, Primary IPs are never deleted"},
		},
	} {
		c.balancer.ID, c.balancer.Name = 1, "b"
		if diff := cmp.Diff(c.want, verdicts(decide(listing{balancers: []*hetzner.Balancer{&c.balancer}}, "prod", clusterView{}))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestCertificatesAndServerLabelsFollowTheirBalancers(t *testing.T) {
	l := listing{
		balancers: []*hetzner.Balancer{
			{ID: 1, Name: "going", Labels: created(), Targets: []hetzner.Target{{Selector: "hcloud-lb-sync/lb-a=prod"}}},
			{ID: 2, Name: "staying", Labels: created(), Protected: true, Targets: []hetzner.Target{{Selector: "hcloud-lb-sync/lb-b-private=prod"}}},
			{
				ID: 3, Name: "foreign", Targets: []hetzner.Target{{Selector: "env=x,hcloud-lb-sync/lb-c in (prod)"}},
				Listeners: []hetzner.Listener{{Port: 443, HTTP: hetzner.ListenerHTTP{Certificates: []int64{14}}}},
			},
		},
		certificates: []hetzner.Certificate{
			{ID: 11, Name: "unused", Labels: labels("cluster=prod")},
			{ID: 12, Name: "on-going", Labels: labels("cluster=prod"), UsedBy: []int64{1}},
			{ID: 13, Name: "on-both", Labels: labels("cluster=prod"), UsedBy: []int64{1, 2}},
			{ID: 14, Name: "on-foreign", Labels: labels("cluster=prod")},
			{ID: 15, Name: "on-unlisted", Labels: labels("cluster=prod"), UsedBy: []int64{99}},
			{ID: 16, Name: "the owner's", UsedBy: []int64{1}},
			{ID: 17, Name: "another cluster's", Labels: labels("cluster=test")},
		},
		servers: hetzner.Servers{All: []*hetzner.Server{
			{ID: 21, Labels: labels("lb-a=prod", "lb-b=prod", "lb-b-private=prod", "lb-c=prod", "lb-d=staging", "tenant=prod")},
			{ID: 22, Labels: map[string]string{"env": "dev"}},
		}},
	}
	want := []string{
		"balancer going: delete",
		"balancer staying: keep, it is protected",
		"certificate unused: delete",
		"certificate on-going: delete later",
		`certificate on-both: keep, balancer "staying" uses it`,
		`certificate on-foreign: keep, balancer "foreign" uses it`,
		"certificate on-unlisted: delete later",
		"server label hcloud-lb-sync/lb-a: delete later",
		"server label hcloud-lb-sync/lb-b: delete",
		`server label hcloud-lb-sync/lb-b-private: keep, balancer "staying" uses it`,
		`server label hcloud-lb-sync/lb-c: keep, balancer "foreign" uses it`,
	}
	if diff := cmp.Diff(want, verdicts(decide(l, "prod", clusterView{}))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got := clusterIDs(l); !slices.Equal(got, []string{"prod", "staging", "test"}) {
		t.Errorf("cluster IDs: %v", got)
	}
}

func TestServicesThatCanBeSeenKeepTheirBalancers(t *testing.T) {
	recorded := &hetzner.Balancer{ID: 1, Labels: created()}
	labelled := &hetzner.Balancer{ID: 2, Labels: created()}
	labelled.Labels["hcloud-ccm/service-uid"] = "u"
	namesake := &hetzner.Balancer{ID: 3, Labels: created("namespace=shop", "service=web")}
	for annotation, keeps := range map[string]bool{
		"on-delete=retain": true, "on-delete= Retain": true, "on-delete=keep": true, "paused=true": true, "paused=ture": true, "protect=true": true,
		"on-delete=delete": false, "paused=false": false, "protect=false": false, "on-delete=": false,
	} {
		v := clusterView{
			services:      []corev1.Service{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "u", Annotations: labels(annotation)}}},
			installations: []installation{{records: map[string]record.Record{"shop/web": {UID: "u", Balancer: record.Balancer{ID: 1}}}}},
		}
		for b, want := range map[*hetzner.Balancer]bool{recorded: keeps, labelled: keeps, namesake: false} {
			if reason := v.keepReasons([]*hetzner.Balancer{b})[b.ID]; strings.HasPrefix(reason, "Service shop/web has hcloud-lb-sync/") != want {
				t.Errorf("%s, balancer %d: got %q", annotation, b.ID, reason)
			}
		}
	}
}

func TestOnlyTheDaemonOfThatClusterCounts(t *testing.T) {
	for name, c := range map[string]struct {
		uid, configuredID, holder string
		recorded                  []string
		want                      bool
	}{
		"default ID":                       {uid: "prod", holder: "pod", recorded: []string{"prod"}, want: true},
		"default ID, no records":           {uid: "prod", holder: "pod", want: true},
		"own ID":                           {uid: "u", holder: "pod", recorded: []string{"prod"}, want: true},
		"own ID, no records":               {uid: "u", configuredID: "prod", holder: "pod", want: true},
		"in the middle of a takeover":      {uid: "u", holder: "pod", recorded: []string{"new", "prod"}, want: true},
		"records of a later release":       {uid: "prod", holder: "pod", recorded: []string{""}, want: true},
		"stopped":                          {uid: "prod", recorded: []string{"prod"}},
		"another cluster":                  {uid: "u", holder: "pod", recorded: []string{"u"}},
		"another cluster, no records":      {uid: "u", holder: "pod"},
		"another cluster, variable is set": {uid: "u", configuredID: "prod", holder: "pod", recorded: []string{"u"}},
		"same cluster under a new ID":      {uid: "prod", holder: "pod", recorded: []string{"new"}},
	} {
		records := map[string]record.Record{}
		for i, cluster := range c.recorded {
			records[fmt.Sprint("shop/", i)] = record.Record{Cluster: cluster}
		}
		v := clusterView{uid: c.uid, installations: []installation{{namespace: "default"}, {namespace: "lb", lease: kube.Lease{Holder: c.holder, Running: c.holder != ""}, records: records}}}
		if _, got := v.runningDaemon("prod", c.configuredID); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestPricesAreSummedForWhatGoesAndWhatStays(t *testing.T) {
	l := listing{
		balancers: []*hetzner.Balancer{
			{ID: 1, Name: "small", Labels: created(), Type: hetzner.Type{MonthlyPrices: map[string]float64{"": 5.39}}},
			{ID: 2, Name: "large", Labels: created(), Type: hetzner.Type{MonthlyPrices: map[string]float64{"": 32.9}}},
			{ID: 3, Name: "kept", Labels: created(), Protected: true, Type: hetzner.Type{MonthlyPrices: map[string]float64{"": 5.39}}},
			{ID: 4, Name: "unpriced", Labels: created("retained=true")},
		},
		servers: hetzner.Servers{All: []*hetzner.Server{{Labels: labels("lb-a=prod")}}},
	}
	const want = `KIND          NAME                            ID  PER MONTH  ACTION
balancer      small                           1   5.39       delete
balancer      large                           2   32.90      delete
balancer      kept                            3   5.39       keep: it is protected
balancer      unpriced                        4   unknown    keep: it is retained
server label  hcloud-lb-sync/lb-a (1 server)  -   -          delete

To delete: 2 balancers, 38.29 a month. To keep: 2 balancers, at least 5.39 a month.
Prices are for balancers only, before VAT, in the currency of the Hetzner account.
`
	var out strings.Builder
	printItems(&out, decide(l, "prod", clusterView{}))
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
