package ownership

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// randomBalancer has few possible names and labels, so that many of them match a Service.
func randomBalancer(random *rand.Rand, id int64) *hetzner.Balancer {
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	return &hetzner.Balancer{
		ID: id, Name: pick("front", "back", fmt.Sprint("name-", id)), Listeners: []hetzner.Listener{{Destination: 30000 + random.IntN(3)}},
		Labels: map[string]string{
			LabelCluster: pick("", "", ourCluster, "old"), LabelNamespace: pick("", "shop", "other"), LabelService: pick("", "web", "api"),
			LabelOwner: pick("", "", "shop"), LabelHCCM: pick("", "", "shop/web", "other/api", "unknown"),
		},
	}
}

// Each list differs a little from an earlier one, which may be older than the last, as a worker's snapshot can be.
func TestIndexFindsWhatASearchOfAllBalancersFinds(t *testing.T) {
	s := situation{services: map[string]*corev1.Service{}}
	service("shop/web", "front", "")(&s)
	service("other/api", "back", "")(&s)
	s.services["other/api"].Finalizers = []string{robotlbFinalizer}
	index := indexOf(s.services, map[string]record.Record{"shop/api": {Version: 1, Cluster: ourCluster}})

	random, lists, held := rand.New(rand.NewPCG(1, 2)), [][]*hetzner.Balancer{nil}, 0
	for round := range 5000 {
		id := 1 + random.Int64N(8)
		list := slices.DeleteFunc(slices.Clone(lists[max(0, len(lists)-1-random.IntN(3))]), func(b *hetzner.Balancer) bool { return b.ID == id })
		if random.IntN(4) > 0 {
			list = append(list, randomBalancer(random, id))
		}
		slices.SortFunc(list, func(a, b *hetzner.Balancer) int { return int(a.ID - b.ID) })
		lists = append(lists, list)

		r := Resolver{Config: &config.Config{ClusterID: ourCluster, ClaimUnclassed: true}, ServiceIndex: index, Project: &hetzner.Snapshot{}}
		r.Project.Balancers.Items = list
		if round%4 == 0 {
			r.Config.TakeOverFrom = []string{"old", unlabelled}
		}
		for _, key := range []string{"shop/web", "other/api", "shop/api"} {
			m := r.newMember(key, "")
			for _, b := range list {
				if !r.holds(m, b) {
					continue
				}
				if held++; !slices.Contains(r.possibleBalancers(m), b) {
					t.Fatalf("round %d: %s holds %+v, which is not among its possible balancers", round, key, b)
				}
			}
		}
		terms := allTerms(randomBalancer(random, id))
		value := terms[round%len(terms)]
		want := slices.DeleteFunc(slices.Clone(list), func(b *hetzner.Balancer) bool { return !slices.Contains(allTerms(b), value) })
		if got := r.balancersWith(value, value); !slices.Equal(got, want) {
			t.Fatalf("round %d: found %v for %v, want %v", round, got, value, want)
		}
	}
	if held < 1000 {
		t.Errorf("only %d balancers were held by a Service, so the lists test too little", held)
	}
}

func TestNewServiceIsNotComparedWithTheBalancersOfOthers(t *testing.T) {
	s := situation{services: map[string]*corev1.Service{}}
	service("shop/web", "", "")(&s)
	for id := range int64(500) {
		balancer(id+1, fmt.Sprint("name-", id), fmt.Sprintf("team-%d/web", id))(&s)
	}
	r := Resolver{Config: &config.Config{ClusterID: ourCluster, ClaimUnclassed: true}, ServiceIndex: indexOf(s.services, nil), Project: &s.project}
	if got := r.possibleBalancers(r.member("shop/web")); len(got) != 0 {
		t.Errorf("it is compared with %d balancers, want none", len(got))
	}
}
