package progress

import (
	"strings"
	"testing"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/model"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
)

func TestUnfinishedWorkIsOverdueAtItsDeadline(t *testing.T) {
	began := time.Unix(1000, 0)
	for says, live := range map[string]*observe.State{
		"whether it has a balancer": {Phase: observe.Unknown},
		"shows our last change":     {Phase: observe.Stale},
		"an address":                {Phase: observe.Provisioning},
		"Hetzner to rename":         {Phase: observe.Updating, Balancer: hetzner.Balancer{BusyWith: hetzner.Rename{}}},
		"a server's labels":         {Phase: observe.Ready, ServerLabels: observe.ServerLabels{Pending: []hetzner.Target{{Selector: "old"}}}},
	} {
		var tracker Tracker
		tracker.Begin(began)
		tracker.Planned(WaitOf(live, &model.Wanted{}, diff.Plan{}, nil), began)
		tracker.End(nil, began.Add(timing.ProgressDeadline/2)) // another reconcile is no progress
		if p := tracker.Overdue(Project{}, began.Add(timing.ProgressDeadline-time.Second)); p != nil {
			t.Errorf("%s: too early: %v", says, p)
		}
		if p := tracker.Overdue(Project{}, began.Add(timing.ProgressDeadline)); p == nil || !strings.Contains(p.Message, says) {
			t.Errorf("%s: got %v", says, p)
		}
		tracker.Planned(Wait{}, began)
		tracker.End(nil, began)
		if p := tracker.Overdue(Project{QuotaShort: true}, began.Add(time.Hour)); p != nil {
			t.Errorf("%s: finished work is overdue: %v", says, p)
		}
	}
}

func TestKeyThatNoWorkerTakesIsOverdue(t *testing.T) {
	var tracker Tracker
	began := time.Unix(1000, 0)
	tracker.Begin(began)
	if p := tracker.Overdue(Project{}, began.Add(timing.ProgressDeadline)); p == nil || !strings.Contains(p.Message, "a free worker") {
		t.Errorf("got %v", p)
	}
}
