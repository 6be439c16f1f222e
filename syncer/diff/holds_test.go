package diff_test

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/stagetest"
)

func quotaLow(f *Fixture)   { f.In.Holds.QuotaLow = true }
func unrecorded(f *Fixture) { f.In.Holds.Unrecorded = true }

// flapping lets a change have succeeded some times, each for another wanted state.
func flapping(change hetzner.Change, times int) func(*Fixture) {
	return func(f *Fixture) {
		result := observe.StepResult{Traits: hetzner.TraitsOf(change), At: Now}
		for range times {
			f.In.Memory.Generation++
			f.In.Memory = f.In.Memory.After(List(result), wait.TimingsFor(time.Minute))
		}
	}
}

func TestHolds(t *testing.T) {
	type work struct {
		starts []string
		waits  []*wait.Reason
	}
	is := Table(t, func(r *Result) work { return work{started(r), Reasons(r.Memory.Waits)} })
	starts := func(kind string) work { return work{starts: List(kind)} }
	waits := func(reason *wait.Reason) work { return work{waits: List(reason)} }

	is("low quota: a rename", waits(wait.Reserve), quotaLow, rename)
	is("low quota: a target", starts("AddTarget"), quotaLow, Node(8))

	is("a Node that was added three times", starts("AddTarget"), Node(8), flapping(add8, 3))
	is("a Node that flaps", waits(wait.Backoff), Node(8), flapping(add8, 4))
	is("a Node that flaps, and is to be put back", starts("AddTarget"), Node(8), flapping(add8, 4), Local, ReadyPod(8), func(f *Fixture) { f.In.Memory.TakenOut = sets.New(add8.Target) })
	is("a Node that flapped a minute ago", starts("AddTarget"), Node(8), flapping(add8, 4), After(time.Minute))

	is("no record: a create", waits(wait.Records), unrecorded, IsNew)
	is("no record: a move", waits(wait.Records), unrecorded, move)
	is("no record: a new port", starts("AddListener"), unrecorded, Port(81))
	is("no record: a new port, adopted", waits(wait.Records), unrecorded, Adopted, Port(81))
	is("no record: a removed port", starts("RemoveListener"), unrecorded, noPorts)

	refused := All(Node(8), Failed(add8, hetzner.Refused, 1))
	is("refused", waits(wait.Backoff), refused)
	is("refused: the plan goes on", work{List("Rename"), List(wait.Backoff)}, refused, rename)
	is("refused a while ago", starts("AddTarget"), refused, After(5*time.Second))
	is("refused before an edit", starts("AddTarget"), refused, func(f *Fixture) { f.In.EditedAt = Now.Add(1) })
	is("locked: the plan waits", waits(wait.Change), oldLeader, Node(8), rename, Failed(add8, hetzner.Locked, 1))
}

// An overdue Service names its first wait.
func TestUnwantedServerLabelIsTheFirstWait(t *testing.T) {
	const key = observe.ServerLabelPrefix + "a"
	is := Table(t, func(r *Result) []*wait.Reason { return Reasons(r.Memory.Waits) })
	is("with a step behind it", List(wait.ServerLabels, wait.Change), Node(8), func(f *Fixture) {
		f.Record.Balancer.ServerLabel, f.Project.ComingLabels = key, map[string]bool{key + "=ours": true}
		f.In.LeaderSince = Now.Add(-time.Hour)
	})
}
