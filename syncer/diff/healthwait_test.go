package diff_test

import (
	"testing"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/stagetest"
)

// replaced has a healthy target that waits for its replacement, which is added and not checked yet.
var replaced = All(LiveNodes(8), Set(config.NodeSelectorKey, "new"),
	Node(8, func(n *kube.Node) { n.Labels = map[string]string{"new": ""} }),
	func(f *Fixture) {
		f.Balancer.Health = map[int]hetzner.PortHealth{80: {Healthy: 1, Unknown: 1}}
		f.Balancer.TargetHealth = map[hetzner.Target]map[int]hetzner.HealthStatus{{Server: 7}: {80: hetzner.Healthy}}
		f.Record.Balancer.NewTargets = Servers(8)
	})

func TestRemovalWaitsForHealth(t *testing.T) {
	is := Table(t, func(r *Result) []*wait.Reason { return Reasons(r.Memory.Waits) })
	is("unchecked", List(wait.Health, wait.Replacement, wait.HealthRead), replaced)
	is("healthy", nil, replaced, func(f *Fixture) {
		f.Balancer.TargetHealth[add8.Target] = map[int]hetzner.HealthStatus{80: hetzner.Healthy}
	})
}

func TestHealthIsOverdue(t *testing.T) {
	const checkTime = (3*15+10)*time.Second + wait.ProgressDeadline
	is := Table(t, func(r *Result) bool { return r.Work.HealthOverdue })
	is("in time", false, replaced, After(checkTime-1))
	is("late", true, replaced, After(checkTime))
	is("another reconcile does not restart the time", true, replaced, After(checkTime-1), After(1))
	is("the time begins when it is added", false, replaced, Targets(Servers(7)...), After(checkTime))
}

func TestHealthIsReadLessOftenTheLongerItTakes(t *testing.T) {
	pause := Table(t, func(r *Result) time.Duration {
		if w := r.Memory.Waits.Find(wait.HealthRead); w.Reason != nil {
			return w.Until.Sub(r.Live.Now)
		}
		return 0
	})
	pause("at first", 7500*time.Millisecond, replaced)
	pause("after a minute", 20*time.Second, replaced, After(time.Minute))
	pause("audits are enough", 0, replaced, After(3*time.Minute))
	pause("nothing is awaited", 0)
}
