package hetzner

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/hetznertest"
)

func TestOutagesAndTheBalancerLimitAreToldFromOtherRefusals(t *testing.T) {
	for _, test := range []struct {
		status        int
		code          string
		outage, limit bool
	}{
		{503, "maintenance", true, false},
		{403, "maintenance", true, false},
		{500, "server_error", true, false},
		{403, "resource_limit_exceeded", false, true},
		{403, "forbidden", false, false},
		{422, "invalid_input", false, false},
		{429, "rate_limit_exceeded", false, false},
	} {
		withRig(t, latency, nil, func(r rig) {
			b := r.withBalancers(1)[0]
			r.faultOn(hetznertest.Request.IsWrite, hetznertest.Fault{Status: test.status, Code: test.code})
			create, other := <-r.start(nil, newBalancer), <-r.start(b, AddTarget{Target{Server: 1}})
			if IsOutage(create) != test.outage || IsOutage(other) != test.outage || IsBalancerLimit(create) != test.limit || IsBalancerLimit(other) {
				r.Errorf("%+v: got %v and %v", test, create, other)
			}
		})
	}
}

func TestLimitOfATypeIsNotTheAccountsLimit(t *testing.T) {
	withRig(t, latency, nil, func(r rig) {
		r.addServers(26)
		r.cloud.Edit(func(s *hetznertest.State) {
			for _, server := range s.Servers {
				server.Labels = map[string]string{"pool": "web"}
			}
		})
		tooLarge := newBalancer
		tooLarge.Balancer.Targets = []Target{{Selector: "pool=web"}}
		ofType := <-r.start(nil, tooLarge)
		r.cloud.Edit(func(s *hetznertest.State) { s.AddBalancer("b"); s.BalancerLimit = 1 })
		if ofAccount := <-r.start(nil, newBalancer); KindOf(ofType) != Refused || IsBalancerLimit(ofType) || !IsBalancerLimit(ofAccount) {
			r.Errorf("got %v and %v", ofType, ofAccount)
		}
	})
}

func TestUploadIsCheckedAndListed(t *testing.T) {
	for _, duplicates := range []bool{false, true} {
		withRig(t, hetznertest.Options{DuplicateUploads: duplicates}, nil, func(r rig) {
			upload := func(name string, chain, key []byte) error {
				return <-r.start(nil, UploadCertificate{Name: name, PEM: string(chain), Key: NewPrivateKey(key)})
			}
			expiry := time.Now().Add(time.Hour)
			chain, key := hetznertest.NewKeyPair(expiry, "Shop.example")
			expired, expiredKey := hetznertest.NewKeyPair(time.Now().Add(-time.Hour), "shop.example")
			r.fetch(Needs{Certificates: AnyTime})
			for name, err := range map[string]error{
				"another key": upload("a", chain, expiredKey), "expired": upload("a", expired, expiredKey),
				"not PEM": upload("a", []byte("text"), key), "broken chain": upload("a", append(chain, expired...), key),
			} {
				if KindOf(err) != Refused {
					r.Errorf("%s: %v", name, err)
				}
			}
			if first, second := upload("a", chain, key), upload("b", chain, key); first != nil || (second == nil) != duplicates {
				r.Errorf("got %v and %v", first, second)
			}
			if got := r.fetch(Needs{Certificates: AnyTime}).Certificates.Items[0]; !got.NotValidAfter.Equal(expiry) || len(got.Fingerprint) != 95 || got.Domains[0] != "shop.example" {
				r.Errorf("got %#v", got)
			}
		})
	}
}

func TestPrivateKeyIsNeverPrinted(t *testing.T) {
	withRig(t, latency, nil, func(r rig) {
		chain, key := hetznertest.NewKeyPair(time.Now().Add(time.Hour), "shop.example")
		upload := UploadCertificate{Name: "web", PEM: string(chain), Key: NewPrivateKey(key)}
		r.transport.next = inProcess{http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			body, _ := io.ReadAll(request.Body)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"error":{"code":"json_error","message":%q}}`, body)
		})}
		encoded, err := json.Marshal(upload)
		if err != nil {
			r.Fatal(err)
		}
		texts := []string{string(encoded), upload.Describe(Balancer{}).String(), (<-r.start(nil, upload)).Error()}
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
			texts = append(texts, fmt.Sprintf(verb+verb+verb, upload, &upload, struct{ hidden Change }{upload}))
		}
		for _, text := range texts {
			if strings.Contains(text, strings.Split(string(key), "\n")[2]) {
				r.Errorf("the key is in %s", text)
			}
		}
	})
}
