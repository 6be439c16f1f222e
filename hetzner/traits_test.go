package hetzner

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

func TestKeyTellsChangesApartByWhatTheyAsk(t *testing.T) {
	listener := func(port, destination int) Listener {
		return Listener{Port: port, Destination: destination}
	}
	for name, c := range map[string]struct {
		a, b Change
		same bool
	}{
		"add and remove":       {AddTarget{Target: Target{Server: 1}}, RemoveTarget{Target: Target{Server: 1}}, false},
		"public and private":   {AddTarget{Target: Target{Server: 1}}, AddTarget{Target: Target{Server: 1, Private: true}}, false},
		"other destination":    {UpdateListener{Listener: listener(80, 1)}, UpdateListener{Listener: listener(80, 2)}, false},
		"removal of one port":  {RemoveListener{Listener: listener(80, 1)}, RemoveListener{Listener: listener(80, 2)}, true},
		"retry of one failure": {RetryCertificate{Certificate: Certificate{ID: 1, Failure: "a"}}, RetryCertificate{Certificate: Certificate{ID: 1, Failure: "b"}}, true},
	} {
		if got := TraitsOf(c.a).Key == TraitsOf(c.b).Key; got != c.same {
			t.Errorf("%s: same key is %v", name, got)
		}
	}
}

// effects says what a change does to a balancer that serves, as the guard would see it.
func effects(before, after Balancer) (cutsTraffic, exposes bool) {
	cutsTraffic = before.Public && !after.Public || !sets.New(after.Targets...).HasAll(before.Targets...)
	for _, l := range before.Listeners {
		kept, _ := after.Listener(l.Port)
		cutsTraffic = cutsTraffic || !reflect.DeepEqual(kept, l)
	}
	exposes = after.Public && !before.Public
	for _, l := range after.Listeners {
		old, _ := before.Listener(l.Port)
		exposes = exposes || after.Public && !slices.Equal(old.Occupies(), l.Occupies())
	}
	return cutsTraffic, exposes
}

// The guard skips a change that claims to be harmless, so each claim is compared with what the change does.
func TestTraitsSayWhatEachKindDoes(t *testing.T) {
	listener, target := Listener{Port: 443, Destination: 30443}, Target{Server: 1, Private: true}
	public := Balancer{ID: 1, Public: true, Attachment: Attachment{Network: 1}, Listeners: []Listener{listener}, Targets: []Target{target}}
	private := public
	private.Public = false
	const adds, removes, fresh = "adds", "removes", "fresh"
	tested := sets.New[string]()
	for _, c := range []struct {
		change Change
		before Balancer
		part   Part
		flags  []string
	}{
		{Create{Balancer: public}, Balancer{}, BalancerPart, []string{adds}},
		{Create{Balancer: private}, Balancer{}, BalancerPart, []string{adds}},
		{Delete{}, public, BalancerPart, []string{removes, fresh}},
		{Rename{To: "new"}, public, MetadataPart, nil},
		{SetLabels{}, public, MetadataPart, []string{fresh}},
		{SetReverseDNS{}, public, MetadataPart, nil},
		{SetType{To: Types[1]}, public, SettingPart, nil},
		{SetAlgorithm{To: "round_robin"}, public, SettingPart, nil},
		{SetProtection{To: true}, public, SettingPart, nil},
		{SetProtection{To: false}, public, SettingPart, []string{fresh}},
		{SetPublic{To: true}, private, NetworkPart, nil},
		{SetPublic{To: false}, public, NetworkPart, nil},
		{Attach{To: Attachment{Network: 1}}, public, NetworkPart, []string{adds}},
		{Detach{From: public.Attachment}, public, NetworkPart, []string{removes}},
		{AddListener{Listener{Port: 22}}, public, ListenerPart, []string{adds}},
		{UpdateListener{Listener{Port: 443, HTTP: ListenerHTTP{Redirect: true}}}, public, ListenerPart, nil},
		{RemoveListener{listener}, public, ListenerPart, []string{removes}},
		{AddTarget{Target{Server: 2}}, public, TargetPart, []string{adds}},
		{RemoveTarget{target}, public, TargetPart, []string{removes, fresh}},
		{IssueCertificate{}, public, CertificatePart, []string{adds}},
		{UploadCertificate{}, public, CertificatePart, []string{adds}},
		{RetryCertificate{}, public, CertificatePart, nil},
		{LabelCertificate{}, public, CertificatePart, nil},
		{DeleteCertificate{}, public, CertificatePart, []string{removes}},
		{KeepPrimaryIP{}, public, PrimaryIPPart, nil},
	} {
		tested.Insert(reflect.TypeOf(c.change).Name())
		got, has := TraitsOf(c.change), sets.New(c.flags...).Has
		cutsTraffic, exposes := effects(c.before, c.change.Apply(c.before))
		if got.CutsTraffic != cutsTraffic || got.Exposes != exposes {
			t.Errorf("%#v: it cuts traffic: %v, and exposes: %v, but its traits are %+v", c.change, cutsTraffic, exposes, got)
		}
		if got.Part != c.part || got.Adds != has(adds) || got.Removes != has(removes) || got.NeedsFreshRead != has(fresh) {
			t.Errorf("%T: want part %d %v, got %+v", c.change, c.part, c.flags, got)
		}
	}
	if untested := kindsInSource(t).Difference(tested); len(untested) > 0 {
		t.Errorf("add a row for %v", sets.List(untested))
	}
}

// kindsInSource only makes sure that a new kind gets a row, because Go cannot list the types of an interface.
func kindsInSource(t *testing.T) sets.Set[string] {
	kinds := sets.New[string]()
	paths, _ := filepath.Glob("*.go")
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile(`(\w+)\) traits\(\) Traits`).FindAllSubmatch(source, -1) {
			kinds.Insert(string(match[1]))
		}
	}
	return kinds
}

func TestOnlyWhatWasLookedUpCountsAsNewer(t *testing.T) {
	early, late := time.Unix(10, 0), time.Unix(20, 0)
	seen := Snapshot{Balancers: Listed[[]*Balancer]{At: early}}
	now := Snapshot{Balancers: Listed[[]*Balancer]{At: late}, Networks: Listed[[]Network]{At: late}}
	for i, c := range []struct {
		needs Needs
		want  bool
	}{{Needs{}, false}, {Needs{Servers: AnyTime}, false}, {Needs{Networks: early}, true}, {Needs{Balancers: late}, true}} {
		if got := now.DiffersFrom(&seen, c.needs); got != c.want {
			t.Errorf("case %d: got %v", i, got)
		}
	}
	if !now.DiffersFrom(&Snapshot{}, Needs{}) {
		t.Error("the first listing of balancers must count")
	}
}
