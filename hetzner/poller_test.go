package hetzner

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/hetznertest"
)

// start starts a change, and returns where its outcome will arrive.
func (r rig) start(base *Balancer, change Change) <-chan error {
	done := make(chan error, 1)
	if err := r.Project().Start(r.Context(), base, change, func(_ int64, err error) { done <- err }); err != nil {
		done <- err
	}
	return done
}

func (r rig) addServers(count int) (ids []int64) {
	r.cloud.Edit(func(s *hetznertest.State) {
		for i := range count {
			ids = append(ids, s.AddServer(fmt.Sprint("s", i)).ID)
		}
	})
	return ids
}

// measure returns the requests and the time that work takes.
func (r rig) measure(work func()) (requests int, took time.Duration) {
	before, began := len(r.cloud.Requests()), time.Now()
	work()
	return len(r.cloud.Requests()) - before, time.Since(began)
}

func (r rig) faultOn(matches func(hetznertest.Request) bool, fault hetznertest.Fault) {
	r.cloud.SetFault(func(request hetznertest.Request) hetznertest.Fault {
		if matches(request) {
			return fault
		}
		return hetznertest.Fault{}
	})
}

var (
	unavailable = hetznertest.Fault{Status: 503, Code: "unavailable"}
	newBalancer = Create{Balancer: Balancer{Name: "new", Type: Types[0], Location: "fsn1", Algorithm: "round_robin", Public: true}}
)

func TestPollerLearnsHowLongActionsTake(t *testing.T) {
	for _, test := range []struct {
		actionTime, maxTime time.Duration
		maxRequests         int
	}{
		{900 * time.Millisecond, 8400 * time.Millisecond, 16},
		{4 * time.Second, 37 * time.Second, 28},
		{4400 * time.Millisecond, 40 * time.Second, 28},
		{7 * time.Second, 61 * time.Second, 28},
	} {
		withRig(t, hetznertest.Options{Latency: 20 * time.Millisecond, ActionTime: test.actionTime}, nil, func(r rig) {
			id, servers := r.withBalancers(1)[0].ID, r.addServers(8)
			requests, took := r.measure(func() {
				for _, server := range servers {
					r.change(AddTarget{Target{Server: server}}, r.inventory.get(id))
				}
			})
			r.Logf("8 actions of %v: %d requests in %v", test.actionTime, requests, took)
			if requests > test.maxRequests || took > test.maxTime {
				r.Errorf("want at most %d in %v", test.maxRequests, test.maxTime)
			}
		})
	}
}

func TestQuickActionsThatOverlapStayQuick(t *testing.T) {
	for _, stagger := range []time.Duration{time.Millisecond, 30 * time.Millisecond, 130 * time.Millisecond} {
		withRig(t, hetznertest.Options{Latency: 20 * time.Millisecond, ActionTime: 900 * time.Millisecond}, nil, func(r rig) {
			balancers, servers := r.withBalancers(10), r.addServers(20)
			requests, took := r.measure(func() {
				var running sync.WaitGroup
				for _, b := range balancers {
					running.Go(func() {
						for _, server := range servers {
							r.change(AddTarget{Target{Server: server}}, r.inventory.get(b.ID))
						}
					})
					time.Sleep(stagger)
				}
				running.Wait()
			})
			r.Logf("10 balancers that start %v apart: %d requests in %v", stagger, requests, took)
			if expected := r.poller.durations.expected("add_target"); requests > 245 || took > 22*time.Second+10*stagger || expected != minFirstPoll {
				r.Errorf("the first poll now comes after %v", expected)
			}
		})
	}
}

func TestSlowActionsDelayOnlyTheirOwnKindAndNotForLong(t *testing.T) {
	durations := actionDurations{}
	durations.add("attach_to_network", 5*time.Minute)
	if slow, other := durations.expected("attach_to_network"), durations.expected("add_target"); slow != maxFirstPoll || other != minFirstPoll {
		t.Errorf("expected %v and %v", slow, other)
	}
	durations.add("attach_to_network", 2*time.Second)
	if got := durations.expected("attach_to_network"); got != 2*time.Second {
		t.Errorf("after a quick one, expected %v", got)
	}
}

func TestReadShowsTheChangeWhenPollsDoNot(t *testing.T) {
	for name, test := range map[string]struct {
		on      func(hetznertest.Request) bool
		fault   hetznertest.Fault
		maxTime time.Duration
	}{
		"polls fail":            {hetznertest.Request.IsPoll, unavailable, 2 * time.Second},
		"the action vanishes":   {hetznertest.Request.IsWrite, hetznertest.Fault{LoseAction: true}, 2 * time.Second},
		"the action never ends": {hetznertest.Request.IsWrite, hetznertest.Fault{HideActionEnd: true}, 2 * checkAfter},
	} {
		withRig(t, hetznertest.Options{Latency: 20 * time.Millisecond, ActionTime: 900 * time.Millisecond}, nil, func(r rig) {
			server := r.addServers(1)[0]
			r.fetch(Needs{})
			r.faultOn(test.on, test.fault)
			for _, change := range []Change{newBalancer, AddTarget{Target{Server: server}}, SetType{Types[1]}, RemoveTarget{Target{Server: server}}, Delete{}} {
				var base *Balancer
				if all := r.fetch(Needs{Balancers: time.Now()}).Balancers.Items; len(all) > 0 {
					base = all[0]
				}
				if requests, took := r.measure(func() { r.change(change, base) }); requests > 12 || took > test.maxTime {
					r.Errorf("%s: %T took %d requests and %v", name, change, requests, took)
				}
			}
			if snapshot := r.Project().Snapshot(); len(snapshot.Gone) != 1 || r.Project().Outage() != nil {
				r.Errorf("%s: %+v", name, snapshot)
			}
		})
	}
}

func TestChangeThatDidNotHappenIsNotReportedAsDone(t *testing.T) {
	for name, fault := range map[string]func(hetznertest.Request) hetznertest.Fault{
		"stalled": func(hetznertest.Request) hetznertest.Fault { return hetznertest.Fault{StallAction: true} },
		"lost": func(hetznertest.Request) hetznertest.Fault {
			return hetznertest.Fault{StallAction: true, LoseAction: true}
		},
		"failed while polls fail": func(request hetznertest.Request) hetznertest.Fault {
			if request.IsPoll() {
				return unavailable
			}
			return hetznertest.Fault{FailAction: true}
		},
	} {
		withRig(t, hetznertest.Options{ActionTime: time.Second}, nil, func(r rig) {
			b := r.withBalancers(1)[0]
			r.cloud.SetFault(fault)
			err := <-r.start(b, leastConnections)
			if b = r.inventory.get(b.ID); KindOf(err) != Unanswered || IsOutage(err) || b.Busy() || !b.Stale || len(r.cloud.Requests()) > 90 {
				r.Errorf("%s: %v after %d requests, with %+v", name, err, len(r.cloud.Requests()), b)
			}
		})
	}
}

func TestOnlySlowKindsOfChangeAreAwaitedForLong(t *testing.T) {
	withRig(t, hetznertest.Options{ActionTime: 6 * time.Minute}, nil, func(r rig) {
		server, balancers := r.addServers(1)[0], r.withBalancers(2)
		began := time.Now()
		quick, slow := r.start(balancers[0], AddTarget{Target{Server: server}}), r.start(balancers[1], SetType{Types[1]})
		if err := <-quick; KindOf(err) != Unanswered || time.Since(began) > 75*time.Second {
			r.Errorf("the wait for a target ended with %v after %v", err, time.Since(began))
		}
		if err := <-slow; err != nil {
			r.Errorf("the wait for a new type ended with %v after %v", err, time.Since(began))
		}
	})
}

func TestBalancersAreListedWhileActionsCannotBeRead(t *testing.T) {
	withRig(t, latency, nil, func(r rig) {
		r.cloud.Edit(func(s *hetznertest.State) { s.AddBalancer("no address yet").IPv4 = "" })
		r.faultOn(hetznertest.Request.IsPoll, unavailable)
		if all := r.fetch(Needs{}).Balancers.Items; len(all) != 1 || all[0].HasAddress() || all[0].CreateFailed {
			r.Errorf("got %+v", all)
		}
	})
}
