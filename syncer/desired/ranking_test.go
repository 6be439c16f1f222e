package desired

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// The shortcuts for large clusters have to agree with a look at every Node.
func TestLargeClustersAreRankedLikeSmallOnes(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		oneIn := func(n int) bool { return random.IntN(n) == 0 }
		var nodes, eligible []*Node
		var live []int64
		pods, score := Pods{}, map[*Node]int{}
		for id := range 60 + random.Int64N(500) {
			n := node(id + 1)
			n.Leaving, n.Excluded = oneIn(15), oneIn(15)
			isLive, hasPod := len(live) < 25 && oneIn(25), oneIn(30)
			if isLive {
				live, score[n] = append(live, n.Server), 1
			}
			if hasPod {
				pods[n.Name], score[n] = Presence{Present: true, Serving: true}, score[n]+2
			}
			if nodes = append(nodes, n); !n.Leaving && !n.Excluded {
				eligible = append(eligible, n)
			}
		}
		slices.SortStableFunc(eligible, func(a, b *Node) int { return cmp.Compare(score[b], score[a]) })
		var want []int64
		for _, n := range eligible[:25] {
			want = append(want, n.Server)
		}
		slices.Sort(want)
		surplus := fmt.Sprintf("and %d more: an lb11", len(eligible)-25-problem.MostNames)

		for _, annotations := range []map[string]string{nil, {"load-balancer.hetzner.cloud/node-selector": "!absent"}} {
			in := input(t, nodes, live...)
			in.Services[key].Annotations, in.Pods = annotations, map[string]Pods{key: pods}
			result := Build(in)
			if got, told := servers(result), fmt.Sprint(result.Members[0].Problems); !slices.Equal(got, want) || !strings.Contains(told, surplus) {
				t.Fatalf("seed %d, %v: want %v and %q, got %v and %s", seed, annotations, want, surplus, got, told)
			}
		}
	}
}
