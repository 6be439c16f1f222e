package hetzner

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/hetznertest"
)

// tokenFile returns an option for a token in a file, and a function that replaces the token.
func tokenFile(t *testing.T) (option func(*Options), write func(token string)) {
	path := filepath.Join(t.TempDir(), "token")
	write = func(token string) {
		if err := os.WriteFile(path, []byte(token), 0o600); err != nil {
			t.Error(err)
		}
	}
	write(hetznertest.Token)
	return func(o *Options) { o.Token, o.TokenFile = "", path }, write
}

func TestTokenRotationKeepsChangesInFlight(t *testing.T) {
	option, writeToken := tokenFile(t)
	withRig(t, hetznertest.Options{ActionTime: 5 * time.Second, ReadLag: 2 * time.Second}, option, func(r rig) {
		b, old := r.withBalancers(1)[0], r.Project()
		changed, created := r.start(b, leastConnections), r.start(nil, newBalancer)
		r.cloud.SetToken("second")
		writeToken("second")
		// The listing lags, so it lacks the new balancer.
		if all := r.fetch(Needs{}).Balancers.Items; len(all) != 2 || !all[0].Busy() || !all[1].Busy() {
			r.Fatalf("after the rotation: %+v", all)
		}
		if err := errors.Join(<-changed, <-created); err != nil {
			r.Error(err)
		}
		if got := r.inventory.get(b.ID); got.Busy() || got.Algorithm != leastConnections.To {
			r.Errorf("got %+v", got)
		}
		if err := old.Fetch(r.Context(), Needs{}); !errors.Is(err, ErrSuperseded) || !errors.Is(old.Start(r.Context(), nil, newBalancer, nil), ErrSuperseded) {
			r.Errorf("the old token is still used: %v", err)
		}
	})
}

func TestTokenOfAnotherProjectShowsNothingOfTheFirst(t *testing.T) {
	option, writeToken := tokenFile(t)
	withRig(t, hetznertest.Options{ActionTime: 5 * time.Second}, option, func(r rig) {
		b := r.withBalancers(2)[0]
		done := r.start(b, leastConnections)
		writeToken(hetznertest.OtherProjectToken)
		during := r.fetch(Needs{BalancerID: b.ID, Balancer: time.Now()})
		<-done
		if after := r.Project().Snapshot(); len(during.Balancers.Items)+len(after.Balancers.Items) > 0 || r.inventory.get(b.ID) != nil {
			r.Errorf("got %+v, then %+v", during.Balancers, after.Balancers)
		}
		writeToken(hetznertest.Token)
		if back := r.fetch(Needs{}); len(back.Balancers.Items) != 2 || len(back.Gone) > 0 || back.Balancer(b.ID).Algorithm != leastConnections.To {
			r.Errorf("back in the first project: %+v", back)
		}
	})
}

func TestTokenRotationKeepsRequestedLabels(t *testing.T) {
	option, writeToken := tokenFile(t)
	withRig(t, latency, option, func(r rig) {
		id, done := r.addServers(1)[0], make(chan error, 1)
		r.Project().Label("web", []LabelChange{{Target{Server: id, Via: "lb=web"}, true, func(err error) { done <- err }}})
		r.cloud.SetToken("second")
		writeToken("second")
		if !r.fetch(Needs{Servers: AnyTime}).ComingLabels["lb=web"] {
			r.Error("the label is not announced")
		}
		if err := <-done; err != nil || !r.Project().Snapshot().Servers.Items.ByID(id).Carries("lb=web") {
			r.Errorf("the label is not set: %v", err)
		}
	})
}

func TestWaitsForAnotherReadEndWithTheirContext(t *testing.T) {
	for name, needs := range map[string]func() Needs{
		"balancers":    func() Needs { return Needs{Balancers: time.Now()} },
		"servers":      func() Needs { return Needs{Servers: AnyTime} },
		"certificates": func() Needs { return Needs{Certificates: AnyTime} },
	} {
		withRig(t, hetznertest.Options{Latency: 2 * time.Second}, nil, func(r rig) {
			r.fetch(Needs{})
			var slow sync.WaitGroup
			slow.Go(func() { r.fetch(needs()) })
			synctest.Wait()
			ctx, cancel := context.WithTimeout(r.Context(), 100*time.Millisecond)
			defer cancel()
			began := time.Now()
			if err := r.Project().Fetch(ctx, needs()); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != 100*time.Millisecond {
				r.Errorf("%s: %v after %v", name, err, time.Since(began))
			}
			slow.Wait()
		})
	}
}

func TestOneCallersDeadlineIsNoOutage(t *testing.T) {
	withRig(t, hetznertest.Options{Latency: 2 * time.Second}, nil, func(r rig) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		if err := r.Project().Fetch(ctx, Needs{}); err == nil || r.Project().Outage() != nil {
			r.Errorf("got %v, with the outage %v", err, r.Project().Outage())
		}
	})
}

func TestRequestsAreCountedByKindAndResult(t *testing.T) {
	withRig(t, hetznertest.Options{ActionTime: 900 * time.Millisecond}, nil, func(r rig) {
		r.change(leastConnections, r.withBalancers(1)...)
		for _, status := range []int{401, 404, 422, 429, 503} {
			r.faultOn(hetznertest.Request.IsWrite, hetznertest.Fault{Status: status, Code: "any"})
			<-r.start(nil, newBalancer)
		}
		want := map[RequestClass]int{{Read, "success"}: 1, {Write, "success"}: 1, {Poll, "success"}: 1}
		for _, result := range []string{"unauthorized", "not_found", "refused", "throttled", "server_error"} {
			want[RequestClass{Write, result}] = 1
		}
		if got := lo.OmitByValues(r.Requests(), []int{0}); !maps.Equal(got, want) {
			r.Errorf("got %v", got)
		}
	})
}
