package hetzner

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/hetznertest"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/simclock"
)

// inProcess serves the real SDK's requests without a socket, so that time can be simulated.
type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	served := request.Clone(request.Context())
	if served.Body == nil {
		served.Body = http.NoBody
	}
	p.ServeHTTP(recorder, served)
	return recorder.Result(), request.Context().Err()
}

type rig struct {
	*testing.T
	*Connection
	cloud *hetznertest.Cloud
}

func withRig(t *testing.T, behaviour hetznertest.Options, edit func(*Options), test func(rig)) {
	simclock.Test(t, func(t *testing.T) {
		options := Options{Endpoint: "http://127.0.0.1/v1", Token: hetznertest.Token, RequestsPerHour: 3600, Reserve: 0.1, Permit: func() error { return nil }}
		if edit != nil {
			edit(&options)
		}
		cloud := hetznertest.New(behaviour)
		connection, err := connect(options, inProcess{cloud})
		if err != nil {
			t.Fatal(err)
		}
		defer connection.Close()
		test(rig{t, connection, cloud})
	})
}

// sendTogether sends requests at the same time, and returns how long they took in all.
func (r rig) sendTogether(count int) time.Duration {
	began := time.Now()
	var senders sync.WaitGroup
	for range count {
		senders.Go(func() { _, _, _ = r.Project().api.LoadBalancer.GetByID(r.Context(), 1) })
	}
	senders.Wait()
	return time.Since(began)
}

func (r rig) count(matches func(hetznertest.Request) bool) (count int) {
	for _, request := range r.cloud.Requests() {
		if matches(request) {
			count++
		}
	}
	return count
}

func throttled(r hetznertest.Request) bool { return r.Status == http.StatusTooManyRequests }

var latency = hetznertest.Options{Latency: 20 * time.Millisecond}

func TestLowQuotaIsFoundOutBeforeItIsSpent(t *testing.T) {
	withRig(t, latency, nil, func(r rig) {
		r.cloud.SetQuota(5)
		took := r.sendTogether(30)
		if r.count(throttled) > 0 || took < 24*time.Second || took > 27*time.Second || !r.Usage().Low {
			r.Errorf("%d replies of 429, in %v, with %+v", r.count(throttled), took, r.Usage())
		}
		r.cloud.SetQuota(3600)
		if took := r.sendTogether(30); took > 2*time.Second || r.Usage().Low {
			r.Errorf("with the quota back it took %v", took)
		}
	})
}

func TestA429PausesEverybodyForSeconds(t *testing.T) {
	withRig(t, latency, nil, func(r rig) {
		r.cloud.SetQuota(0)
		r.sendTogether(2)
		requests := r.cloud.Requests()
		if gap := requests[1].At.Sub(requests[0].At); len(requests) != 2 || r.count(throttled) != 1 || gap < minPause || gap > 2*minPause {
			r.Errorf("requests: %+v", requests)
		}
	})
}

func TestOwnAllowanceLimitsAndTheWaitIsNoTimeout(t *testing.T) {
	withRig(t, latency, func(o *Options) { o.RequestsPerHour = 60 }, func(r rig) {
		if took := r.sendTogether(62); took < 119*time.Second || took > 121*time.Second || r.spent() != 62 || len(r.cloud.Requests()) != 62 {
			r.Errorf("%d requests in %v", len(r.cloud.Requests()), took)
		}
	})
}

func TestPermitIsAskedAfterTheWaitForTheBudget(t *testing.T) {
	var deadline time.Time
	permit := func(o *Options) {
		deadline, o.RequestsPerHour = time.Now().Add(10*time.Second), 1
		o.Permit = func() error {
			if time.Now().After(deadline) {
				return errors.New("too late")
			}
			return nil
		}
	}
	withRig(t, latency, permit, func(r rig) {
		if r.sendTogether(2); len(r.cloud.Requests()) != 1 {
			r.Errorf("%d requests were sent", len(r.cloud.Requests()))
		}
	})
}

func TestReadOnlyConnectionSendsNoWrite(t *testing.T) {
	withRig(t, latency, func(o *Options) { o.ReadOnly = true }, func(r rig) {
		if err := r.Project().Start(r.Context(), nil, Create{}, nil); !errors.Is(err, errReadOnly) || len(r.cloud.Requests()) > 0 {
			r.Errorf("got %v", err)
		}
	})
}

func TestFailuresAreNotRetriedAndReadTheSameEachTime(t *testing.T) {
	withRig(t, latency, nil, func(r rig) {
		r.cloud.SetFault(func(hetznertest.Request) hetznertest.Fault { return hetznertest.Fault{Status: 504, Code: "timeout"} })
		first, second := r.Project().Start(r.Context(), nil, Create{}, nil), r.Project().Start(r.Context(), nil, Create{}, nil)
		if KindOf(first) != Unanswered || first.Error() != second.Error() || len(r.cloud.Requests()) != 2 {
			r.Errorf("%d requests: %v, %v", len(r.cloud.Requests()), first, second)
		}
	})
}

func TestRepliesAreBoundedInSizeAndTime(t *testing.T) {
	for want, handle := range map[string]http.HandlerFunc{
		"64 MiB":            func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, maxReplySize+1)) },
		"deadline exceeded": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		withRig(t, latency, nil, func(r rig) {
			r.transport.next = inProcess{handle}
			if err := r.Project().Fetch(r.Context(), Needs{}); KindOf(err) != Unanswered || !strings.Contains(fmt.Sprint(err), want) {
				r.Errorf("got %v, want %s", err, want)
			}
		})
	}
}
