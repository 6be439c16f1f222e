package hetzner

import (
	"errors"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/hetznertest"
)

func TestOneReplyWithASmallLimitIsCorrectedWithinSeconds(t *testing.T) {
	for _, status := range []int{http.StatusTooManyRequests, http.StatusBadGateway, http.StatusOK} {
		withRig(t, latency, nil, func(r rig) {
			r.sendTogether(1)
			r.transport.next = inProcess{http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("RateLimit-Limit", "10")
				w.Header().Set("RateLimit-Remaining", "0")
				w.WriteHeader(status)
			})}
			r.sendTogether(1)
			r.transport.next = inProcess{r.cloud}
			if took := r.sendTogether(30); took > 3*time.Second || r.Usage().Left < 3500 {
				r.Errorf("after a %d, 30 requests took %v and left %+v", status, took, r.Usage())
			}
		})
	}
}

func TestQuotaThatIsReallySmallIsKept(t *testing.T) {
	withRig(t, hetznertest.Options{Latency: 20 * time.Millisecond, Quota: 120}, nil, func(r rig) {
		if r.sendTogether(130); r.count(throttled) > 0 || r.Usage().Refill != 120.0/3600 {
			r.Errorf("%d replies of 429, with %+v", r.count(throttled), r.Usage())
		}
	})
}

func TestWritesAndReadsThatAreMarkedGoAheadOfTheLine(t *testing.T) {
	withRig(t, latency, nil, func(r rig) {
		b := r.withBalancers(1)[0]
		r.useUpQuota()
		var waiting sync.WaitGroup
		waiting.Go(func() { r.sendTogether(9) })
		synctest.Wait()
		before := len(r.cloud.Requests())
		waiting.Go(func() { _, _ = r.Project().getBalancer(First(r.Context()), b.ID) })
		synctest.Wait()
		if left := r.Usage().Left; left != 0 {
			r.Errorf("%d requests are left behind ten others", left)
		}
		if err := <-r.start(b, Rename{To: "new"}); err != nil {
			r.Error(err)
		}
		waiting.Wait()
		sent := r.cloud.Requests()[before:]
		if !sent[0].IsWrite() || sent[1].Path != sent[0].Path || r.count(throttled) > 0 {
			r.Errorf("sent: %v", sent)
		}
	})
}

func (r rig) useUpQuota() {
	r.cloud.SetQuota(1)
	r.sendTogether(1)
}

func TestServerLabelsAreWrittenSoonAfterTheirRead(t *testing.T) {
	for _, left := range []int{1, 5} {
		withRig(t, latency, nil, func(r rig) {
			ids := r.addServers(12)
			r.fetch(Needs{Servers: AnyTime})
			r.cloud.SetQuota(left)
			r.sendTogether(1)
			var labels []LabelChange
			for _, id := range ids {
				labels = append(labels, LabelChange{Target: Target{Server: id, Via: "lb=web"}, Carry: true})
			}
			var running sync.WaitGroup
			running.Add(len(ids))
			r.label("web", labels, func(err error) {
				if running.Done(); err != nil {
					r.Error(err)
				}
			})
			running.Go(func() { r.sendTogether(10) })
			running.Wait()
			readAt, writes := map[string]time.Time{}, 0
			for _, request := range r.cloud.Requests() {
				if !request.IsWrite() {
					readAt[request.Path] = request.At
					continue
				}
				writes++
				if gap := min(request.At.Sub(readAt[request.Path]), request.At.Sub(readAt["/servers"])); gap > maxReadAge {
					r.Errorf("with %d requests left, %s was written %v after it was read", left, request.Path, gap)
				}
			}
			if writes != len(ids) || r.count(throttled) > 0 {
				r.Errorf("%d writes, %d replies of 429", writes, r.count(throttled))
			}
		})
	}
}

func TestChangeIsNotSentOnAnOldRead(t *testing.T) {
	for _, change := range []Change{SetLabels{map[string]string{"ours": "1"}}, Delete{}} {
		withRig(t, latency, nil, func(r rig) {
			b := r.withBalancers(1)[0]
			r.useUpQuota()
			time.Sleep(maxReadAge - time.Since(b.ReadAt) - 100*time.Millisecond)
			r.useUpQuota()
			if err := <-r.start(b, change); !errors.Is(err, ErrSuperseded) || r.count(hetznertest.Request.IsWrite) > 0 {
				r.Fatalf("%T: got %v", change, err)
			}
			r.fetch(Needs{BalancerID: b.ID, Balancer: time.Now()})
			if err := <-r.start(r.inventory.get(b.ID), change); err != nil {
				r.Errorf("%T after a new read: %v", change, err)
			}
		})
	}
}

func TestCertificateKeepsLabelsSetSinceTheListing(t *testing.T) {
	withRig(t, latency, nil, func(r rig) {
		r.cloud.Edit(func(s *hetznertest.State) {
			s.AddCertificate("web").Labels = map[string]string{"kept": "1"}
		})
		certificate := r.fetch(Needs{Certificates: AnyTime}).Certificates.Items[0]
		r.cloud.Edit(func(s *hetznertest.State) { s.Certificates[0].Labels["theirs"] = "1" })
		r.change(LabelCertificate{Certificate: certificate, Add: map[string]string{"ours": "1"}}, nil)
		if got := r.fetch(Needs{Certificates: AnyTime}).Certificates.Items[0].Labels; !maps.Equal(got, map[string]string{"kept": "1", "ours": "1", "theirs": "1"}) {
			r.Errorf("got %v", got)
		}
	})
}

func TestListingDuringALabelWriteNeitherWaitsNorUndoesIt(t *testing.T) {
	withRig(t, latency, nil, func(r rig) {
		id, done := r.addServers(1)[0], make(chan error, 1)
		r.faultOn(func(request hetznertest.Request) bool { return strings.HasSuffix(request.Path, "/servers") },
			hetznertest.Fault{After: func() { time.Sleep(5 * time.Second) }})
		r.Project().Label("web", []LabelChange{{Target{Server: id, Via: "lb=web"}, true, func(err error) { done <- err }}})
		server := r.fetch(Needs{Servers: AnyTime}).Servers.Items.ByID(id)
		if len(done) != 1 || !server.Carries("lb=web") {
			r.Errorf("the server has %v", server.Labels)
		}
	})
}
