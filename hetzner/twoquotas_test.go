package hetzner

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/hetznertest"
)

var (
	twoQuotas = hetznertest.Options{Latency: 20 * time.Millisecond, OwnActionQuota: true}
	pollQuota = hetznertest.Options{Latency: 20 * time.Millisecond, OwnPollQuota: true}

	everyQuotaLayout = map[string]hetznertest.Options{"one quota": latency, "polls": pollQuota, "actions": twoQuotas}
	everyPath        = []pathKind{mainPath, actionPath, pollPath}
)

// send sends requests to one kind of path at the same time, and returns how long they took in all.
func (r rig) send(ctx context.Context, path pathKind, count int) time.Duration {
	began, api := time.Now(), r.Project().api
	var senders sync.WaitGroup
	for range count {
		senders.Go(func() {
			switch path {
			case mainPath:
				_, _, _ = api.LoadBalancer.GetByID(ctx, 1)
			case actionPath:
				_, _, _ = api.LoadBalancer.RemoveIPTarget(ctx, &hcloud.LoadBalancer{ID: 1}, []byte{192, 0, 2, 1})
			case pollPath:
				_, _, _ = api.Action.List(ctx, hcloud.ActionListOpts{ID: []int64{1}})
			}
		})
	}
	senders.Wait()
	return time.Since(began)
}

func (r rig) learnQuotas() {
	for _, path := range everyPath {
		r.send(r.Context(), path, 1)
	}
}

// sendInBackground returns once the requests are under way or wait. stop cancels them.
func (r rig) sendInBackground(count int) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	var sending sync.WaitGroup
	sending.Go(func() { r.send(ctx, mainPath, count) })
	synctest.Wait()
	return func() {
		cancel()
		sending.Wait()
	}
}

// atOnce is longer than a few round trips, and shorter than any wait for a token.
const atOnce = 200 * time.Millisecond

func TestEachQuotaHasItsOwnEstimate(t *testing.T) {
	for name, behaviour := range everyQuotaLayout {
		withRig(t, behaviour, nil, func(r rig) {
			r.cloud.SetQuota(10)
			r.cloud.SetActionQuota(100)
			r.learnQuotas()
			want := map[string][2]int{"one quota": {7, 7}, "polls": {8, 8}, "actions": {9, 98}}[name]
			if usage := r.Usage(); usage.Left != want[0] || usage.ActionsLeft != want[1] || !usage.Low {
				r.Errorf("%s: got %+v, want %v left", name, usage, want)
			}
		})
	}
}

func TestTargetIsAddedWhileTheMainQuotaIsUsedUp(t *testing.T) {
	behaviour := twoQuotas
	behaviour.ActionTime = 900 * time.Millisecond
	withRig(t, behaviour, nil, func(r rig) {
		ids, b := r.addServers(2), r.withBalancers(1)[0]
		r.change(AddTarget{Target: Target{Server: ids[0]}}, b)
		r.useUpQuota()
		defer r.sendInBackground(30)()
		if usage := r.Usage(); usage.Left != 0 || usage.ActionsLeft < 3000 {
			r.Errorf("got %+v", usage)
		}
		began := time.Now()
		r.change(AddTarget{Target: Target{Server: ids[1]}}, r.inventory.get(b.ID))
		if took := time.Since(began); took > 2*time.Second || r.count(throttled) > 0 {
			r.Errorf("it took %v, with %d replies of 429", took, r.count(throttled))
		}
	})
}

func TestRequestsWaitOnlyForTheirOwnQuota(t *testing.T) {
	for name, waits := range map[string][3]bool{
		"one quota": {true, true, true}, "polls": {true, true, false}, "actions": {true, false, false},
	} {
		for _, path := range everyPath {
			withRig(t, everyQuotaLayout[name], nil, func(r rig) {
				r.learnQuotas()
				r.useUpQuota()
				defer r.sendInBackground(5)()
				took := r.send(r.Context(), path, 3)
				if waits[path] && took < 3*time.Second || !waits[path] && took > atOnce || r.count(throttled) > 0 {
					r.Errorf("%s, path %d: took %v, with %d replies of 429", name, path, took, r.count(throttled))
				}
			})
		}
	}
}

func TestA429PausesOnlyItsQuota(t *testing.T) {
	for _, c := range []struct {
		empty          func(*hetznertest.Cloud, int)
		known          bool
		paused, others pathKind
	}{
		{(*hetznertest.Cloud).SetQuota, true, mainPath, actionPath},
		{(*hetznertest.Cloud).SetActionQuota, true, actionPath, mainPath},
		{(*hetznertest.Cloud).SetActionQuota, true, pollPath, mainPath},
		{(*hetznertest.Cloud).SetActionQuota, false, actionPath, mainPath},
	} {
		withRig(t, twoQuotas, nil, func(r rig) {
			if c.known {
				r.learnQuotas()
			}
			c.empty(r.cloud, 0)
			r.send(r.Context(), c.paused, 1)
			others := r.send(r.Context(), c.others, 5)
			paused := others + r.send(r.Context(), c.paused, 1)
			if others > atOnce || paused < minPause || r.count(throttled) != 1 {
				r.Errorf("%+v: paused for %v, the others for %v, %d replies of 429", c, paused, others, r.count(throttled))
			}
		})
	}
}

func TestWaitingRequestsMoveToTheSecondQuotaWhenItIsFound(t *testing.T) {
	withRig(t, twoQuotas, nil, func(r rig) {
		r.useUpQuota()
		if took := r.send(r.Context(), actionPath, 30); took > time.Second+atOnce {
			r.Errorf("it took %v", took)
		}
	})
}

func TestWritesCountAgainstTheMainQuotaUntilAReplySaysOtherwise(t *testing.T) {
	for name, waits := range map[string]bool{"actions": false, "polls": true} {
		withRig(t, everyQuotaLayout[name], nil, func(r rig) {
			r.send(r.Context(), pollPath, 1)
			r.useUpQuota()
			took := r.send(r.Context(), actionPath, 10)
			if waited := took > time.Second+atOnce; waited != waits || r.count(throttled) > 0 {
				r.Errorf("%s: took %v, with %d replies of 429", name, took, r.count(throttled))
			}
		})
	}
}

func TestSecondQuotaIsUnlearned(t *testing.T) {
	for _, size := range []int{projectQuota, actionQuota} {
		withRig(t, twoQuotas, nil, func(r rig) {
			r.learnQuotas()
			r.cloud = hetznertest.New(hetznertest.Options{Latency: latency.Latency, Quota: size})
			r.transport.next = inProcess{r.cloud}
			r.cloud.SetQuota(5)
			r.learnQuotas()
			if usage := r.Usage(); usage.Left != 2 || usage.ActionsLeft != usage.Left {
				r.Errorf("one quota of %d: got %+v", size, usage)
			}
			r.send(r.Context(), actionPath, 20)
			if r.count(throttled) > 0 {
				r.Errorf("one quota of %d: %d replies of 429", size, r.count(throttled))
			}
		})
	}
}

func TestQuotasOfAnySizeAreNeverOverdrawn(t *testing.T) {
	for name, behaviour := range everyQuotaLayout {
		for _, behaviour.Quota = range []int{120, 1800, 3600, 7200} {
			withRig(t, behaviour, nil, func(r rig) {
				r.learnQuotas()
				r.learnQuotas()
				r.cloud.SetQuota(5)
				r.cloud.SetActionQuota(5)
				r.learnQuotas()
				var senders sync.WaitGroup
				for _, path := range everyPath {
					senders.Go(func() { r.send(r.Context(), path, 20) })
				}
				senders.Wait()
				if r.count(throttled) > 0 {
					r.Errorf("%s, size %d: %d replies of 429", name, behaviour.Quota, r.count(throttled))
				}
			})
		}
	}
}

func TestOwnAllowanceBoundsBothQuotasTogether(t *testing.T) {
	withRig(t, twoQuotas, func(o *Options) { o.RequestsPerHour = 60 }, func(r rig) {
		took := r.send(r.Context(), mainPath, 30) + r.send(r.Context(), actionPath, 20) + r.send(r.Context(), pollPath, 12)
		if took < 119*time.Second || took > 121*time.Second {
			r.Errorf("62 requests took %v", took)
		}
		defer r.sendInBackground(2)()
		if usage := r.Usage(); usage.ActionsLeft != 0 {
			r.Errorf("behind two others: %+v", usage)
		}
	})
}

func TestCancelledRequestsLeaveTheLine(t *testing.T) {
	withRig(t, latency, nil, func(r rig) {
		r.useUpQuota()
		r.sendInBackground(10)()
		if took := r.sendTogether(1); took > time.Second+atOnce || len(r.cloud.Requests()) != 2 {
			r.Errorf("%d requests, the last after %v", len(r.cloud.Requests()), took)
		}
	})
}
