package hetzner

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/hetznertest"
)

func (r rig) fetch(needs Needs) Snapshot {
	r.Helper()
	if err := r.Project().Fetch(r.Context(), needs); err != nil {
		r.Fatal(err)
	}
	return r.Project().Snapshot()
}

func (r rig) withBalancers(count int) []*Balancer {
	r.cloud.Edit(func(s *hetznertest.State) {
		for i := range count {
			s.AddBalancer(fmt.Sprint("b", i))
		}
	})
	time.Sleep(time.Minute) // for reads that lag
	return r.fetch(Needs{}).Balancers.Items
}

// change makes the same change on each balancer, side by side, and waits for the ends.
func (r rig) change(change Change, balancers ...*Balancer) {
	var running sync.WaitGroup
	for _, b := range balancers {
		running.Go(func() {
			done := make(chan error, 1)
			err := r.Project().Start(r.Context(), b, change, func(_ int64, err error) { done <- err })
			if err == nil {
				err = <-done
			}
			if err != nil {
				r.Error(err)
			}
		})
	}
	running.Wait()
}

var leastConnections = SetAlgorithm{To: "least_connections"}

func TestOnePollCoversTwentyFiveActions(t *testing.T) {
	withRig(t, hetznertest.Options{ActionTime: 900 * time.Millisecond, OwnPollQuota: true}, nil, func(r rig) {
		r.change(leastConnections, r.withBalancers(60)...)
		if polls := r.count(hetznertest.Request.IsPoll); polls != 3 || len(r.cloud.Requests()) != 3+60+3 || r.spent() != 66 {
			r.Errorf("%d polls in %d requests", polls, len(r.cloud.Requests()))
		}
		if left := r.Usage().Left; left > 3600-60 {
			r.Errorf("a poll's own quota was taken for ours: %d left", left)
		}
	})
}

func TestSlowActionIsPolledEverMoreRarely(t *testing.T) {
	withRig(t, hetznertest.Options{ActionTime: 5 * time.Minute}, nil, func(r rig) {
		r.change(SetType{Types[1]}, r.withBalancers(1)...)
		if polls := r.count(hetznertest.Request.IsPoll); polls > 30 {
			r.Errorf("%d polls", polls)
		}
	})
}

func TestOneChangeIsInFlightAndOnlyOnWhatWasSeen(t *testing.T) {
	withRig(t, hetznertest.Options{ActionTime: time.Second}, nil, func(r rig) {
		seen := r.withBalancers(1)[0]
		start := func(base *Balancer) error {
			return r.Project().Start(r.Context(), base, leastConnections, func(int64, error) {})
		}
		first, whileBusy := start(seen), start(r.inventory.get(seen.ID))
		time.Sleep(time.Minute)
		if outdated := start(seen); first != nil || !errors.Is(whileBusy, ErrSuperseded) || !errors.Is(outdated, ErrSuperseded) {
			r.Errorf("got %v, %v, %v", first, whileBusy, outdated)
		}
	})
}

func TestOldListingDoesNotUndoAWrite(t *testing.T) {
	withRig(t, hetznertest.Options{}, nil, func(r rig) {
		b := r.withBalancers(1)[0]
		r.cloud.SetFault(func(request hetznertest.Request) hetznertest.Fault {
			if request.IsWrite() {
				return hetznertest.Fault{}
			}
			return hetznertest.Fault{After: func() { time.Sleep(10 * time.Second) }}
		})
		var listing sync.WaitGroup
		listing.Go(func() { r.fetch(Needs{Balancers: time.Now().Add(1)}) })
		synctest.Wait()
		time.Sleep(5 * time.Second)
		r.change(leastConnections, b)
		listing.Wait()
		if got := r.inventory.get(b.ID).Algorithm; got != leastConnections.To {
			r.Errorf("the algorithm is back at %s", got)
		}
	})
}

func TestLaggingReadIsNotAcceptedButDriftIs(t *testing.T) {
	withRig(t, hetznertest.Options{ReadLag: 2 * time.Second}, nil, func(r rig) {
		b := r.withBalancers(1)[0]
		r.change(leastConnections, b)
		r.cloud.Edit(func(s *hetznertest.State) { s.Balancers[0].Algorithm = "round_robin" })
		for _, want := range []string{"least_connections", "least_connections", "round_robin"} {
			time.Sleep(ReadLag / 3)
			if r.fetch(Needs{Balancers: time.Now()}); r.inventory.get(b.ID).Algorithm != want {
				r.Errorf("got %s, want %s", r.inventory.get(b.ID).Algorithm, want)
			}
		}
	})
}

func TestManyReadersShareOneListingAndOneProbe(t *testing.T) {
	withRig(t, latency, nil, func(r rig) {
		readAll := func() {
			var readers sync.WaitGroup
			for range 20 {
				readers.Go(func() { _ = r.Project().Fetch(r.Context(), Needs{Servers: AnyTime}) })
			}
			readers.Wait()
		}
		r.cloud.SetToken("another")
		if readAll(); len(r.cloud.Requests()) != 1 || KindOf(r.Project().Outage()) != Unauthorized {
			r.Errorf("%d requests, outage %v", len(r.cloud.Requests()), r.Project().Outage())
		}
		r.cloud.SetToken(hetznertest.Token)
		time.Sleep(maxReadBackoff)
		if readAll(); len(r.cloud.Requests()) != 3 || r.Project().Outage() != nil {
			r.Errorf("%d requests, outage %v", len(r.cloud.Requests()), r.Project().Outage())
		}
	})
}

func TestOneWritePerServerCoversAllOwners(t *testing.T) {
	withRig(t, latency, nil, func(r rig) {
		var servers []*hetznertest.Server
		r.cloud.Edit(func(s *hetznertest.State) {
			for i := range 20 {
				servers = append(servers, s.AddServer(fmt.Sprint("s", i)))
			}
		})
		r.fetch(Needs{Servers: AnyTime})
		r.cloud.Edit(func(*hetznertest.State) { servers[0].Labels = map[string]string{"set": "since-the-listing"} })
		before := len(r.cloud.Requests())
		for owner := range 10 {
			var labels []LabelChange
			for _, server := range servers {
				labels = append(labels, LabelChange{Target: Target{Server: server.ID, Via: fmt.Sprint("lb-", owner, "=ours")}, Carry: true})
			}
			r.label(fmt.Sprint(owner), labels, func(err error) {
				if err != nil {
					r.Error(err)
				}
			})
		}
		time.Sleep(time.Minute)
		r.cloud.View(func(*hetznertest.State) {
			if len(servers[0].Labels) != 11 || len(servers[19].Labels) != 10 {
				r.Errorf("labels: %v", servers[0].Labels)
			}
		})
		if spent := len(r.cloud.Requests()) - before; spent != 21 {
			r.Errorf("%d requests, want one listing and one write for each server", spent)
		}
	})
}

// spent counts the requests that have ended.
func (r rig) spent() int { return lo.Sum(lo.Values(r.Requests())) }

// label asks for labels, and calls done for each.
func (r rig) label(owner string, labels []LabelChange, done func(error)) {
	for i := range labels {
		labels[i].Done = done
	}
	r.Project().Label(owner, labels)
}
