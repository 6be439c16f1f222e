package ownership

import (
	"fmt"
	"testing"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

func resolverFor(parts ...part) Resolver {
	s := &situation{services: map[string]*corev1.Service{}, records: map[string]record.Record{}}
	for _, add := range parts {
		add(s)
	}
	c := &config.Config{ClusterID: ourCluster, ClaimUnclassed: true, Adopt: true}
	return Resolver{Config: c, ServiceIndex: indexOf(s.services, s.records), Project: &s.project, Admit: s.admit}
}

func annotated(key string, annotation config.Key, value string) part {
	return func(s *situation) { s.services[key].Annotations[annotation.Name()] = value }
}

func TestWhoseBalancerItIs(t *testing.T) {
	const key, ip = "a/web", "192.0.2.1"
	web := service(key, "", "")
	published := func(s *situation) {
		s.services[key].Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: ip}}
	}
	ofRobotlb := func(s *situation) { s.services[key].Finalizers = []string{robotlbFinalizer} }
	serves := func(b *hetzner.Balancer) {
		b.Created, b.IPv4.IP, b.Listeners = epoch, ip, []hetzner.Listener{{Port: 80, Destination: 30000}}
	}
	in := func(location string) func(*hetzner.Balancer) {
		return func(b *hetzner.Balancer) { b.Location = location }
	}
	retained := func(id int64, location, value string) part {
		return balancer(id, location, key, in(location), label(LabelRetained, value))
	}
	for name, c := range map[string]struct {
		parts []part
		want  string
	}{
		"HCCM's UID, with no status":     {[]part{web, balancer(1, "x", "", serves, label(LabelHCCM, key))}, "created 1"},
		"robotlb's UID":                  {[]part{web, balancer(1, "web.a", "", serves, label(LabelRobotlb, key))}, "created 1"},
		"robotlb's, with only a status":  {[]part{web, ofRobotlb, published, balancer(1, "web.a", "", serves)}, "created 1"},
		"robotlb's of another cluster":   {[]part{web, ofRobotlb, balancer(1, "web", "", label(LabelRobotlb, "x"))}, "OtherCluster"},
		"a node port alone":              {[]part{web, balancer(1, "x", "", serves)}, "created new"},
		"the address alone":              {[]part{web, published, balancer(1, "x", "", serves)}, "adopted 1"},
		"the address before the name":    {[]part{service(key, "y", ""), published, balancer(1, "y", ""), balancer(2, "x", "", serves)}, "adopted 2"},
		"the address, for a tenant":      {[]part{limited(9), web, published, balancer(1, "x", "", serves)}, "PolicyRefused"},
		"the address of another cluster": {[]part{web, published, balancer(1, "x", "b/api", serves, label(LabelCluster, "theirs"))}, "OtherCluster"},
		"that of another namespace":      {[]part{web, published, balancer(1, "x", "b/api", serves)}, "created new"},
		"the address, and a list":        {[]part{web, published, annotated(key, config.LocationsKey, "fsn1"), balancer(1, "x", "", serves)}, "LocationsRefused"},

		"the retained one that was used last": {[]part{web, retained(1, "hel1", "100"), retained(2, "nbg1", "200"), retained(3, "fsn1", "0")}, "created 2"},
		"the retained one in its location":    {[]part{web, annotated(key, config.LocationKey, "nbg1"), retained(1, "hel1", "true"), retained(2, "nbg1", "true")}, "created 2"},
		"one in use before a retained one":    {[]part{web, annotated(key, config.LocationKey, "hel1"), retained(1, "hel1", "true"), balancer(2, "x", key)}, "created 2"},
		"of two in use, the published one":    {[]part{web, published, balancer(1, "y", key), balancer(2, "x", key, serves)}, "created 2"},
	} {
		got := describe(resolverFor(c.parts...).Resolve(key))
		if got != c.want && got != c.want+" of a: a/web" {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// An earlier release moved a balancer to the Service's own key, and was stopped before it removed the other record.
func TestBalancerThatTwoRecordsNameIsNotRetired(t *testing.T) {
	both := func(s *situation) { s.records["a/web@nbg1"] = s.records["a/web"] }
	r := resolverFor(service("a/web", "", ""), recorded("a/web", record.Created, ""), both,
		balancer(1, "front", "a/web", label(LabelLocation, "nbg1")))
	for key, want := range map[string]string{"a/web": "created 1 of a: a/web", "a/web@nbg1": "created new of a: a/web(leaving)"} {
		if got := describe(r.Resolve(key)); got != want {
			t.Errorf("%s: got %q, want %q", key, got, want)
		}
	}
}

// Allocations stand for work here, because they do not depend on the machine.
func TestRefusalCostsNoMoreWithMoreRivals(t *testing.T) {
	for name, rival := range map[string]func(i int) (key string, parts []part){
		"one name, half with locations": func(i int) (string, []part) {
			key := fmt.Sprint("a/s", i)
			if i%2 == 0 {
				return key, []part{service(key, "front", "")}
			}
			return key + "@fsn1", []part{service(key, "front", ""), annotated(key, config.LocationsKey, "fsn1")}
		},
		"one tenant": func(i int) (string, []part) {
			key := fmt.Sprint("a/s", i)
			return key, []part{limited(5), service(key, fmt.Sprint("name-", i), "")}
		},
		"one name in each namespace": func(i int) (string, []part) {
			key := fmt.Sprintf("n%d/web", i)
			return key, []part{service(key, "front", "")}
		},
	} {
		cost := func(count int) float64 {
			var all []part
			var last string
			for i := range count {
				key, parts := rival(i)
				last, all = key, append(all, parts...)
			}
			r := resolverFor(all...)
			var refusal *problem.Problem
			allocations := testing.AllocsPerRun(3, func() { refusal = r.Resolve(last).Refusal })
			if refusal == nil {
				t.Errorf("%s: %s is not refused", name, last)
			}
			return allocations
		}
		if few, many := cost(50), cost(500); many > 1.2*few {
			t.Errorf("%s: %.0f allocations with 50 Services, and %.0f with 500", name, few, many)
		}
	}
}

func indexOf(services map[string]*corev1.Service, records map[string]record.Record) *ServiceIndex {
	index := NewServiceIndex()
	for _, key := range lo.Union(lo.Keys(services), lo.Keys(records)) {
		serviceKey, _ := record.SplitKey(key)
		index.Set(key, services[serviceKey], records[key])
	}
	return index
}
