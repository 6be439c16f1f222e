package ownership

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

const ourCluster = "ours"

var epoch = time.Unix(1e9, 0)

// situation is the input of a Resolver, made by a list of parts.
type situation struct {
	services map[string]*corev1.Service
	records  map[string]record.Record
	project  hetzner.Snapshot
	admit    func(Claim) *problem.Problem
}

type part func(*situation)

// service is one second younger than the one before. Its node port is 30000 and its position.
func service(key, balancerName, shareWith string) part {
	return func(s *situation) {
		namespace, name, _ := strings.Cut(key, "/")
		s.services[key] = &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace, Name: name, UID: types.UID(key), CreationTimestamp: metav1.NewTime(epoch.Add(time.Duration(len(s.services)) * time.Second)),
				Annotations: map[string]string{config.NameKey.Name(): balancerName, config.ShareWithKey.Name(): shareWith},
			},
			Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80, NodePort: int32(30000 + len(s.services))}}},
		}
	}
}

// recorded gives a Service a record that names balancer 1.
func recorded(key string, origin record.Origin, host types.UID) part {
	return func(s *situation) {
		r := record.Record{Version: 1, Cluster: ourCluster, UID: types.UID(key), Host: host, Since: epoch.Add(time.Duration(len(s.records))), Balancer: record.Balancer{ID: 1, Origin: origin}}
		if origin == record.Adopted {
			r.Named = "front"
		}
		s.records[key] = r
	}
}

// balancer is an hour older than the Services, and is labelled for the Service with a key unless that is empty.
func balancer(id int64, name, key string, edits ...func(*hetzner.Balancer)) part {
	return func(s *situation) {
		b := &hetzner.Balancer{ID: id, Name: name, Created: epoch.Add(-time.Hour), Labels: map[string]string{}}
		if key != "" {
			b.Labels = Labels(ourCluster, key)
			b.Labels[LabelOrigin] = string(record.Created)
		}
		for _, edit := range edits {
			edit(b)
		}
		s.project.Balancers.Items = append(s.project.Balancers.Items, b)
	}
}

func label(key, value string) func(*hetzner.Balancer) {
	return func(b *hetzner.Balancer) { b.Labels[key] = value }
}

// gone confirms that balancer 1 is deleted.
func gone(s *situation) { s.project.Gone = []int64{1} }

// limited lets namespace a have so many balancers, and adopt none.
func limited(most int) part {
	return func(s *situation) {
		s.admit = func(c Claim) *problem.Problem {
			if c.Namespace == "a" && (c.Balancer != nil || c.HasAtLeast(most)) {
				return &problem.Problem{Reason: problem.PolicyRefused}
			}
			return nil
		}
	}
}

func describe(g Group) string {
	switch {
	case len(g.Members) == 0:
		return "nothing"
	case g.Refusal != nil:
		return string(g.Refusal.Reason)
	}
	which := "new"
	if g.Balancer != nil {
		which = fmt.Sprint(g.Balancer.ID)
	} else if g.Missing != 0 {
		which = "missing"
	}
	text := fmt.Sprintf("%s %s of %s:", g.Origin, which, g.Owner())
	for _, m := range g.Members {
		if text += " " + m.Key; m.Role == Leaving {
			text += "(leaving)"
		}
	}
	return text
}

func TestResolve(t *testing.T) {
	web, guest := service("a/web", "front", "b"), service("b/guest", "front", "")
	created, adopted := recorded("a/web", record.Created, ""), recorded("a/web", record.Adopted, "")
	invited := recorded("b/guest", record.Created, "a/web")
	leadsToFirst := func(b *hetzner.Balancer) { b.Listeners = []hetzner.Listener{{Port: 80, Destination: 30000}} }
	madeByHCCM := func(early time.Duration) part {
		return balancer(1, "front", "", label(LabelHCCM, "a/web"), func(b *hetzner.Balancer) { b.Created = epoch.Add(-early) })
	}
	for name, c := range map[string]struct {
		parts     []part
		key, want string
	}{
		"an unknown key":                    {nil, "a/web", "nothing"},
		"a new Service":                     {[]part{web}, "a/web", "created new of a: a/web"},
		"a name that exists":                {[]part{web, balancer(1, "front", "")}, "a/web", "adopted 1 of a: a/web"},
		"a lost record":                     {[]part{web, balancer(1, "renamed", "a/web")}, "a/web", "created 1 of a: a/web"},
		"an orphan":                         {[]part{created, balancer(1, "front", "a/web")}, "a/web", "nothing"},
		"another cluster's balancer":        {[]part{web, balancer(1, "front", "a/web", label(LabelCluster, "theirs"))}, "a/web", "OtherCluster"},
		"another namespace's retained one":  {[]part{guest, balancer(1, "front", "a/web", label(LabelRetained, "true"))}, "b/guest", "BalancerTaken"},
		"HCCM's, with clock skew":           {[]part{web, madeByHCCM(2 * time.Second)}, "a/web", "created 1 of a: a/web"},
		"HCCM's, older than the Service":    {[]part{web, madeByHCCM(time.Minute)}, "a/web", "adopted 1 of a: a/web"},
		"an invited guest":                  {[]part{web, guest}, "b/guest", "created new of a: a/web b/guest"},
		"an uninvited guest":                {[]part{service("a/web", "front", ""), guest}, "b/guest", "BalancerTaken"},
		"a guest that is no longer invited": {[]part{service("a/web", "front", ""), guest, created, invited, balancer(1, "front", "a/web")}, "a/web", "created 1 of a: a/web b/guest(leaving)"},
		"a guest without the owner":         {[]part{guest, invited, balancer(1, "front", "b/guest", label(LabelOwner, "a"))}, "b/guest", "created 1 of a: b/guest"},
		"the owner comes back":              {[]part{guest, web, invited, balancer(1, "front", "b/guest", label(LabelOwner, "a"))}, "a/web", "created 1 of a: b/guest a/web"},
		"an older guest, without labels":    {[]part{guest, web, invited, created}, "a/web", "created missing of a: b/guest a/web"},
		"a guest of an earlier release":     {[]part{guest, invited, balancer(1, "front", "b/guest")}, "b/guest", "created 1 of b: b/guest"},

		"a deleted created balancer":      {[]part{web, created, gone}, "a/web", "created missing of a: a/web"},
		"a deleted adopted balancer":      {[]part{web, adopted, gone}, "a/web", "adopted missing of a: a/web"},
		"it is back":                      {[]part{web, adopted, gone, balancer(2, "front", "")}, "a/web", "adopted 2 of a: a/web"},
		"its deletion is not confirmed":   {[]part{web, adopted, balancer(2, "front", "")}, "a/web", "adopted missing of a: a/web"},
		"meanwhile another Service asks":  {[]part{web, guest, adopted, balancer(2, "front", "")}, "b/guest", "BalancerTaken"},
		"the Service asks for a new name": {[]part{service("a/web", "mine", ""), adopted, gone}, "a/web", "created new of a: a/web"},

		"labels were removed":                {[]part{web, created, balancer(1, "renamed", "", leadsToFirst)}, "a/web", "created 1 of a: a/web"},
		"a record names a foreign balancer":  {[]part{web, created, balancer(1, "api", ""), balancer(2, "front", "a/web")}, "a/web", "created 2 of a: a/web"},
		"the same, and its own is gone":      {[]part{web, created, balancer(1, "api", "")}, "a/web", "created new of a: a/web"},
		"the same, and it states that name":  {[]part{web, created, balancer(1, "front", "")}, "a/web", "adopted 1 of a: a/web"},
		"the same, and the Service vanished": {[]part{adopted, balancer(1, "api", "")}, "a/web", "created new of a: a/web(leaving)"},
		"a record names another Service's":   {[]part{web, service("b/web", "api", ""), created, recorded("b/web", record.Created, ""), balancer(1, "api", "b/web")}, "b/web", "created 1 of b: b/web"},
		"a record has the wrong origin":      {[]part{web, created, balancer(1, "front", "a/web", label(LabelOrigin, "adopted"))}, "a/web", "adopted 1 of a: a/web"},

		"an adoption is refused":          {[]part{limited(9), web, balancer(1, "front", "")}, "a/web", "PolicyRefused"},
		"a refused Service owns nothing":  {[]part{limited(9), web, guest, balancer(1, "front", "")}, "b/guest", "adopted 1 of b: b/guest"},
		"the oldest claim is admitted":    {[]part{limited(1), web, service("a/second", "", "")}, "a/web", "created new of a: a/web"},
		"a later claim is refused":        {[]part{limited(1), web, service("a/second", "", "")}, "a/second", "PolicyRefused"},
		"sharing is one claim":            {[]part{limited(1), web, service("a/second", "front", "")}, "a/second", "created new of a: a/web a/second"},
		"a refused adoption is no claim":  {[]part{limited(1), web, service("a/second", "", ""), balancer(1, "front", "")}, "a/second", "created new of a: a/second"},
		"a retained balancer is counted":  {[]part{limited(1), web, balancer(1, "old", "a/old", label(LabelRetained, "true"))}, "a/web", "PolicyRefused"},
		"a missing balancer is counted":   {[]part{limited(1), service("a/second", "", ""), web, created}, "a/second", "PolicyRefused"},
		"a recorded balancer is not lost": {[]part{limited(0), web, adopted, balancer(1, "front", "")}, "a/web", "adopted 1 of a: a/web"},
	} {
		s := &situation{services: map[string]*corev1.Service{}, records: map[string]record.Record{}}
		for _, add := range c.parts {
			add(s)
		}
		r := Resolver{
			Config: &config.Config{ClusterID: ourCluster, ClaimUnclassed: true, Adopt: true}, ServiceIndex: indexOf(s.services, s.records), Project: &s.project, Admit: s.admit,
		}
		if got := describe(r.Resolve(c.key)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
