package syncer_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/harness"
	cloud "github.com/hcloud-lb-sync/hcloud-lb-sync/test/hetznertest"
)

// within fails the test if something takes too long on the simulated clock.
func within(w *World, limit time.Duration, what string, await func()) {
	w.Helper()
	began := time.Now()
	await()
	w.Expect(time.Since(began) <= limit, "%s took %v, want at most %v", what, time.Since(began), limit)
}

// faultOn returns a fault for the requests whose method and path have all the parts.
func faultOn(fault cloud.Fault, parts ...string) func(cloud.Request) cloud.Fault {
	return func(r cloud.Request) cloud.Fault {
		if ContainsAll(r.Method+" "+r.Path+" ", parts...) {
			return fault
		}
		return cloud.Fault{}
	}
}

var unavailable = cloud.Fault{Status: http.StatusServiceUnavailable, Code: "unavailable"}

// servingWeb starts a daemon whose Service "web" is ready on one Node, and waits until reads no longer lag.
func servingWeb(w *World, env ...string) (d *Daemon, ids []int64) {
	ids = w.AddNodes("old", 1)
	w.AddService("web")
	d = w.Start(env...)
	w.AwaitReady("web")
	w.Wait(5 * time.Second)
	return d, ids
}

func TestWorkGoesOnWhilePollsFail(t *testing.T) {
	simulateWith(t, slow, func(w *World) {
		_, ids := servingWeb(w, noAudits)
		w.Cloud.SetFault(faultOn(unavailable, "GET /actions"))
		ids = append(ids, w.AddNodes("new", 2)...)
		w.AddService("api")
		within(w, 15*time.Second, "two targets and a balancer", func() {
			w.AwaitTargets("web", ids...)
			w.AwaitReady("api")
		})
	})
}

// Neither a poll nor a read can show the end of an action that stays "running" and whose change is gone.
func TestWorkGoesOnWhenTheChangeOfARunningActionIsGone(t *testing.T) {
	for name, undo := range map[string]func(w *World, server int64){
		"the server is deleted": func(w *World, server int64) {
			w.Cloud.Edit(func(s *cloud.State) { s.RemoveServer(server) })
		},
		"the target is removed in the console": func(w *World, _ int64) {
			w.Console("web", func(b *cloud.Balancer) { b.Targets = b.Targets[:1] })
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulateWith(t, slow, func(w *World) {
				w.AllowLongWaits()
				_, ids := servingWeb(w)
				w.Cloud.SetFault(faultOn(cloud.Fault{HideActionEnd: true}, "add_target"))
				brief := w.AddNode("brief")
				w.AwaitTargets("web", append(ids, brief)...)
				w.Cloud.SetFault(noFault)
				w.DeleteNode("brief")
				undo(w, brief)
				within(w, 80*time.Second, "the next target", func() { w.AwaitTargets("web", append(ids, w.AddNode("new"))...) })
				w.AwaitReady("web")
			})
		})
	}
}

func TestStalledActionThatHoldsItsLockStaysReportedAndCostsLittle(t *testing.T) {
	simulate(t, func(w *World) {
		w.AllowLongWaits()
		servingWeb(w, noAudits)
		w.Cloud.SetFault(faultOn(cloud.Fault{StallAction: true}, "add_target"))
		before := len(w.Cloud.Requests())
		w.AddNode("new")
		w.AwaitProblem("web", "Overdue")
		for range 90 {
			w.Wait(10 * time.Second)
			degraded := Condition(w.Service("web"), "Degraded")
			w.Expect(degraded.Status == "True", "the problem is no longer reported: %+v", degraded)
		}
		spent := len(w.Cloud.Requests()) - before
		w.Expect(spent <= 50, "%d requests in 15 minutes", spent)
	})
}

func TestEveryWaitIsReportedAfterItsDeadline(t *testing.T) {
	// hang keeps a request from being answered, until the returned function is called.
	hang := func(w *World, parts ...string) func() {
		end := make(chan struct{})
		w.Cloud.SetGate(func(r cloud.Request) {
			if ContainsAll(r.Method+" "+r.Path, parts...) {
				<-end
			}
		})
		release := sync.OnceFunc(func() { close(end) })
		w.Cleanup(release)
		return release
	}
	hetznerFault := func(w *World, fault cloud.Fault, parts ...string) func() {
		w.Cloud.SetFault(faultOn(fault, parts...))
		return func() { w.Cloud.SetFault(noFault) }
	}
	for name, c := range map[string]struct {
		// begin starts the wait, and returns what ends it, if anything does.
		begin func(*World) (end func())
		says  []string
	}{
		"an action that never ends": {func(w *World) func() {
			hetznerFault(w, cloud.Fault{StallAction: true}, "add_target")
			w.AddNode("new")
			return nil
		}, []string{"Overdue", "Hetzner to add target"}},
		"an address": {func(w *World) func() {
			w.Console("web", func(b *cloud.Balancer) { b.IPv4, b.IPv6 = "", "" })
			w.Wait(time.Minute) // until an audit has seen it
			return nil
		}, []string{"Overdue", "an address"}},
		"a request that hangs": {func(w *World) func() {
			defer w.AddNode("new")
			return hang(w, "add_target")
		}, []string{"Overdue", "add target"}},
		"a server's labels": {func(w *World) func() {
			defer w.EditService("web", Set("target-mode=label"))
			return hang(w, "PUT /servers")
		}, []string{"Overdue"}},
		"a lock": {func(w *World) func() {
			defer w.AddNode("new")
			return hetznerFault(w, cloud.Fault{Status: http.StatusLocked, Code: "locked"}, "add_target")
		}, []string{"SyncFailed", "another action is running"}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *World) {
				w.AllowLongWaits()
				d, _ := servingWeb(w)
				end := c.begin(w)
				within(w, 36*time.Second, "the report", func() { w.AwaitProblem("web", c.says...) })
				d.Await(append(c.says, warning, w.Key("web"))...)
				if end != nil {
					end()
					w.AwaitReady("web")
					d.Await("problem ended", c.says[0])
				}
			})
		})
	}
}

func TestSteadyProgressIsNotOverdue(t *testing.T) {
	simulateWith(t, cloud.Options{ActionTime: 10 * time.Second}, func(w *World) {
		w.AllowLongWaits()
		d, ids := servingWeb(w)
		w.AwaitTargets("web", append(ids, w.AddNodes("new", 8)...)...)
		w.Expect(len(d.Warnings()) == 0, "warnings: %v", d.Warnings())
	})
}

func TestCertificateThatStaysPendingIsReported(t *testing.T) {
	simulateWith(t, cloud.Options{IssueTime: 20 * time.Minute}, func(w *World) {
		w.AllowLongWaits()
		d, _ := servingWeb(w, noAudits)
		w.EditService("web", Set("protocol=https", "certificate-type=managed", "http-managed-certificate-domains=a.example"))
		w.Wait(14 * time.Minute)
		w.Expect(len(d.Lines("Overdue")) == 0, "too early: %v", d.Lines("Overdue"))
		w.AwaitProblem("web", "Overdue", "is not issued")
		w.AwaitReady("web")
	})
}

func TestStatusThatCannotBeWrittenIsLoggedAndStopsNoChange(t *testing.T) {
	simulate(t, func(w *World) {
		d, ids := servingWeb(w)
		w.Proxy.SetFault(faultOn(cloud.Fault{Status: http.StatusForbidden}, "PATCH", "/status"))
		w.EditService("web", Set("hostname=lb.example"))
		within(w, 10*time.Second, "the report", func() { d.Await(warning, "SyncFailed", "ClusterRole") })
		w.AwaitTargets("web", append(ids, w.AddNode("new"))...)
	})
}

func TestDeletionDoesNotWaitForAnAddress(t *testing.T) {
	for name, c := range map[string]struct {
		fault   cloud.Fault
		restart bool
		within  time.Duration
	}{
		"the action vanishes":             {cloud.Fault{StallAction: true, LoseAction: true}, false, 90 * time.Second},
		"the action vanishes, a restart":  {cloud.Fault{StallAction: true, LoseAction: true}, true, 36 * time.Second},
		"the action stays and never ends": {cloud.Fault{StallAction: true}, false, 17 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			simulateWith(t, cloud.Options{DeleteWhileBusy: true}, func(w *World) {
				w.AllowLongWaits()
				w.AddNode("node")
				w.Cloud.SetFault(faultOn(c.fault, "POST /load_balancers "))
				d := w.Start(noAudits)
				w.AddService("web")
				w.Wait(time.Second)
				w.Expect(len(w.Balancers()) == 1, "balancers: %v", w.Balancers())
				if c.restart {
					d.Stop()
					w.Start(noAudits)
				}
				within(w, c.within, "the deletion", func() { w.Remove("web") })
				w.Expect(len(w.Balancers()) == 0, "balancers: %v", w.Balancers())
			})
		})
	}
}

func TestDeletionDoesNotWaitForTheQuotaReserve(t *testing.T) {
	simulate(t, func(w *World) {
		w.AddNode("node")
		w.Cloud.Edit(func(s *cloud.State) { s.AddBalancer("theirs").Created = time.Now().Add(-time.Hour) })
		w.AddService("web", Set("name=theirs", "ipv4-rdns=lb.example"))
		w.Start()
		w.AwaitBalancer("web", "to have the name", func(b *cloud.Balancer) bool { return countWrites(w, 0, "dns_ptr") > 0 })
		w.AwaitReady("web")
		w.Cloud.SetQuota(50)
		within(w, 20*time.Second, "the deletion", func() { w.Remove("web") })
	})
}

func TestReadOfTheSameReconcileShowsThatTheQuotaIsLow(t *testing.T) {
	simulate(t, func(w *World) {
		servingWeb(w)
		w.Cloud.SetQuota(50)
		before := len(w.Cloud.Requests())
		w.EditService("web", Set("name=other", "max-type=lb41")) // an unknown type makes it list the types
		w.Wait(10 * time.Second)
		w.Expect(countWrites(w, before) == 0, "a new name was paid from the reserve")
	})
}

func TestServicesSayThatTheyWaitForTheQuota(t *testing.T) {
	simulate(t, func(w *World) {
		w.AddService("api")
		w.AddService("idle", Set("node-selector=pool=idle"))
		w.AddNode("pool", Label("pool", "idle"))
		servingWeb(w, "LBSYNC_WORKERS=1")
		w.Cloud.SetQuota(0)
		w.Cloud.SetFault(func(cloud.Request) cloud.Fault {
			return cloud.Fault{Status: http.StatusTooManyRequests, Code: "rate_limit_exceeded"}
		})
		w.AddNode("new")
		w.Wait(20 * time.Second)
		for service, want := range map[string]string{"web": "QuotaLow", "api": "QuotaLow", "idle": "AsExpected"} {
			got := Condition(w.Service(service), "Degraded")
			w.Expect(got.Reason == want, "%s says %s: %s", service, got.Reason, got.Message)
		}
		w.Cloud.SetFault(noFault)
		w.AwaitReady("web")
		w.AwaitReady("api")
	})
}

func TestOneThrottledRequestCostsSecondsAndNoWarning(t *testing.T) {
	simulate(t, func(w *World) {
		d, ids := servingWeb(w)
		throttled := false
		w.Cloud.SetFault(func(r cloud.Request) (fault cloud.Fault) {
			if !throttled && strings.HasSuffix(r.Path, "add_target") {
				throttled, fault = true, cloud.Fault{Status: http.StatusTooManyRequests, Code: "rate_limit_exceeded"}
			}
			return fault
		})
		within(w, 5*time.Second, "the target", func() { w.AwaitTargets("web", append(ids, w.AddNode("new"))...) })
		w.Wait(10 * time.Second)
		w.Expect(len(d.Warnings()) == 0, "warnings: %v", d.Warnings())
	})
}
