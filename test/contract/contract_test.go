// Package contract states what the daemon assumes about Hetzner. It runs
// against the fake, and with -live against the project of HCLOUD_TOKEN.
//
// Hetzner runs the acceptance tests of its Terraform provider on the real API. Of those for balancers, their reverse
// DNS and certificates (commit f81c9af4), 26 pass against the fake, with a front that adds servers and subnets. Two
// more need fields of a type that the daemon does not read, Hetzner skips the one for IP targets, and one needs an
// older provider.
package contract

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/hetznertest"
)

var live = flag.Bool("live", false, "run against the project of HCLOUD_TOKEN")

const (
	name = "hcloud-lb-sync-contract"
	bill = `This creates a Load Balancer (lb11, for a moment lb21), a Network, a Certificate and a Firewall,
all named "` + name + `", and deletes them again, also on Ctrl-C. Hetzner bills the
balancer for about an hour. Server targets are checked only if the project has a
server in eu-central, to which nothing is written.`
)

// session makes changes through the daemon's own client, one at a time.
type session struct {
	*testing.T
	ctx             context.Context
	endpoint, token string
	project         *hetzner.Project
	id              int64
}

func (s *session) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *session) snapshot() hetzner.Snapshot {
	s.Helper()
	now := time.Now()
	err := s.project.Fetch(s.ctx, hetzner.Needs{Balancers: now, Networks: now, Servers: now, Certificates: now, Types: now})
	s.must(err)
	return s.project.Snapshot()
}

// read waits until reads may be expected to show the last write, and then reads.
func (s *session) read() *hetzner.Balancer {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); ; <-time.After(500 * time.Millisecond) {
		snapshot := s.snapshot()
		if b := snapshot.Balancer(s.id); b == nil || !b.Stale {
			return b
		}
		if time.Now().After(deadline) {
			s.Fatal("reads do not settle")
		}
	}
}

func (s *session) try(change hetzner.Change) error {
	var base *hetzner.Balancer
	switch change.(type) {
	case hetzner.Create, hetzner.UploadCertificate, hetzner.DeleteCertificate:
	default:
		base = s.read()
	}
	done := make(chan error, 1)
	if err := s.project.Start(s.ctx, base, change, func(id int64, err error) { s.id = cmp.Or(id, s.id); done <- err }); err != nil {
		return err
	}
	return <-done
}

// fresh reads with a client that has never written, so that it cannot predict.
func (s *session) fresh() *hetzner.Balancer {
	other := *s
	other.project = connect(s.T, s.endpoint, s.token)
	return other.read()
}

// settles checks that a change is accepted, and reads back just as the daemon predicts. Otherwise it would write for ever.
func (s *session) settles(change hetzner.Change) {
	s.Helper()
	s.must(s.try(change))
	for deadline := time.Now().Add(30 * time.Second); ; <-time.After(time.Second) {
		got := s.fresh()
		want := change.Apply(*got)
		if want.Health, want.TargetHealth = got.Health, got.TargetHealth; reflect.DeepEqual(*got, want) {
			return
		}
		if time.Now().After(deadline) {
			s.Fatalf("after %v:\n got %+v\nwant %+v", change.Describe(*got), *got, want)
		}
	}
}

func (s *session) fails(change hetzner.Change, kinds ...hetzner.Kind) {
	s.Helper()
	if err := s.try(change); !slices.Contains(kinds, hetzner.KindOf(err)) {
		s.Errorf("%v: got %v, of kind %d; want one of %v", change.Describe(hetzner.Balancer{}), err, hetzner.KindOf(err), kinds)
	}
}

// raw sends a request that the daemon has no use for.
func (s *session) raw(method, path, body string) (http.Header, []byte) {
	s.Helper()
	request, err := http.NewRequestWithContext(s.ctx, method, s.endpoint+path, bytes.NewBufferString(body))
	s.must(err)
	request.Header.Set("Authorization", "Bearer "+s.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	s.must(err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	s.must(err)
	if response.StatusCode >= 300 {
		s.Fatalf("%s %s: %s", method, path, response.Status)
	}
	return response.Header, reply
}

func quotaIn(header http.Header) (size, left int) {
	size, _ = strconv.Atoi(header.Get("RateLimit-Limit"))
	left, _ = strconv.Atoi(header.Get("RateLimit-Remaining"))
	return size, left
}

// isBusy reports whether an action runs on the balancer.
func (s *session) isBusy() bool {
	var running struct{ Actions []struct{} }
	_, reply := s.raw(http.MethodGet, fmt.Sprintf("/load_balancers/%d/actions?status=running", s.id), "")
	s.must(json.Unmarshal(reply, &running))
	return len(running.Actions) > 0
}

func connect(t *testing.T, endpoint, token string) *hetzner.Project {
	connection, err := hetzner.Connect(hetzner.Options{Endpoint: endpoint, Token: token, RequestsPerHour: 3600, Permit: func() error { return nil }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(connection.Close)
	return connection.Project()
}

func open(t *testing.T) (s *session, network int64) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	t.Cleanup(stop)
	s = &session{T: t, ctx: ctx, endpoint: cmp.Or(os.Getenv("HCLOUD_ENDPOINT"), "https://api.hetzner.cloud/v1"), token: os.Getenv("HCLOUD_TOKEN")}
	if *live {
		fmt.Println(bill)
		if s.token == "" {
			t.Fatal("HCLOUD_TOKEN is not set; set it to a read and write token of an empty project")
		}
	} else {
		cloud := hetznertest.New(hetznertest.Options{OwnActionQuota: true})
		cloud.Edit(func(state *hetznertest.State) { state.AddServer("spare") })
		server := httptest.NewServer(cloud)
		t.Cleanup(server.Close)
		s.endpoint, s.token = server.URL+"/v1", hetznertest.Token
	}
	s.project = connect(t, s.endpoint, s.token)
	if found := s.snapshot(); len(found.Balancers.Items)+len(found.Networks.Items) > 0 {
		t.Fatal("the project has balancers or networks; use an empty one")
	}
	t.Cleanup(s.cleanUp)
	var created struct{ Network struct{ ID int64 } }
	body := `{"name":"` + name + `","ip_range":"10.0.0.0/16","subnets":[
		{"type":"cloud","ip_range":"10.0.0.0/24","network_zone":"eu-central"},
		{"type":"cloud","ip_range":"10.0.1.0/24","network_zone":"eu-central"}]}`
	_, reply := s.raw(http.MethodPost, "/networks", body)
	s.must(json.Unmarshal(reply, &created))
	return s, created.Network.ID
}

// cleanUp goes by name, in case a creation's reply was lost.
func (s *session) cleanUp() {
	s.ctx, s.project = context.Background(), connect(s.T, s.endpoint, s.token)
	found := s.snapshot()
	for _, b := range found.Balancers.Items {
		if s.id = b.ID; b.Labels["contract"] == name {
			s.must(s.try(hetzner.SetProtection{To: false}))
			s.must(s.try(hetzner.Delete{}))
		}
	}
	for _, certificate := range found.Certificates.Items {
		if certificate.Labels["contract"] == name {
			s.must(s.try(hetzner.DeleteCertificate{Certificate: certificate}))
		}
	}
	firewalls, err := s.project.Firewalls(s.ctx)
	s.must(err)
	for _, firewall := range firewalls {
		if firewall.Name == name {
			s.raw(http.MethodDelete, fmt.Sprint("/firewalls/", firewall.ID), "")
		}
	}
	for _, network := range found.Networks.Items {
		if network.Name == name {
			s.raw(http.MethodDelete, fmt.Sprint("/networks/", network.ID), "")
		}
	}
}

func TestContract(t *testing.T) {
	s, network := open(t)
	tcp := hetzner.Listener{Port: 80, Destination: 30080, Protocol: "tcp", Check: hetzner.Check{Protocol: "tcp", Port: 30080, Interval: 15, Timeout: 10, Retries: 3}}
	web := hetzner.Listener{
		Port: 80, Destination: 30081, Protocol: "http", Proxy: true,
		HTTP:  hetzner.ListenerHTTP{Sticky: true, CookieName: "c", CookieLifetime: 60, IdleTimeout: 30},
		Check: hetzner.Check{Protocol: "http", Port: 30082, Interval: 3, Timeout: 3, Retries: 1, HTTP: hetzner.CheckHTTP{Path: "/healthz", StatusCodes: []string{"2??", "3??"}}},
	}
	selector := hetzner.Target{Selector: "hcloud-lb-sync/lb-0-private=" + name, Private: true}
	create := hetzner.Create{Balancer: hetzner.Balancer{
		Name: name, Type: hetzner.Types[0], Zone: "eu-central", Algorithm: "round_robin", Public: true, Labels: map[string]string{"contract": name},
		Attachment: hetzner.Attachment{Network: network}, Listeners: []hetzner.Listener{tcp}, Targets: []hetzner.Target{selector},
	}}
	// Each assumption builds on the state that those before it leave.
	for _, assumption := range []struct {
		text  string
		check func()
	}{
		{"replies tell the quota", func() {
			header, _ := s.raw(http.MethodGet, "/load_balancers", "")
			if size, left := quotaIn(header); left < 1 || left > size {
				t.Errorf("headers: %v", header)
			}
		}},
		{"one request creates a balancer with its network, ports and private targets", func() {
			s.must(s.try(create))
			if b := s.read(); !b.HasAddress() || b.Attachment.IP == "" || !hasLimitsOf(b.Type, hetzner.Types[0]) || !reflect.DeepEqual(b.Listeners, create.Balancer.Listeners) || !slices.Equal(b.Targets, create.Balancer.Targets) {
				t.Fatalf("got %+v", b)
			}
		}},
		{"a balancer tells its price and limits, and its own address is no Primary IP", func() {
			b := s.read()
			if hetzner.BillOf(b).Sum <= 0 || b.Type.MaxCertificates < 1 || b.IPv4.PrimaryIP != 0 || b.IPv4.Blocked {
				t.Errorf("got %+v", b)
			}
			if types := s.snapshot().Types.Items; len(types) < len(hetzner.Types) || !hasLimitsOf(types[0], hetzner.Types[0]) {
				t.Errorf("the types are %+v", types)
			}
		}},
		{"a second quota for actions, if there is one, has another size than the main one", func() {
			balancer := fmt.Sprint("/load_balancers/", s.id)
			const reads = 5
			for range reads { // so that the main quota is not full
				s.raw(http.MethodGet, balancer, "")
			}
			write, _ := s.raw(http.MethodPost, balancer+"/actions/change_protection", `{"delete":false}`)
			poll, _ := s.raw(http.MethodGet, balancer+"/actions", "")
			main, _ := s.raw(http.MethodGet, balancer, "")
			for _, header := range []http.Header{write, poll} {
				size, left := quotaIn(header)
				mainSize, mainLeft := quotaIn(main)
				t.Logf("%d of %d are left there, and %d of %d in the main quota", left, size, mainLeft, mainSize)
				if size < 1 || size == mainSize && left-mainLeft >= reads {
					t.Errorf("headers: %v", header)
				}
			}
			for s.isBusy() {
				<-time.After(time.Second)
			}
		}},
		{"a page beyond the end of a listing is no error", func() {
			s.raw(http.MethodGet, "/load_balancers?sort=id:asc&per_page=50&page=3", "")
		}},
		{"a repeated write is recognised, so a lost reply doubles nothing", func() {
			s.fails(create, hetzner.Outdated)
			s.fails(hetzner.AddTarget{Target: selector}, hetzner.Outdated)
			s.fails(hetzner.AddListener{Listener: tcp}, hetzner.Outdated)
		}},
		{"listeners change in place and read back as they were sent", func() {
			s.settles(hetzner.UpdateListener{Listener: web})
			s.settles(hetzner.UpdateListener{Listener: tcp})
			s.settles(hetzner.RemoveListener{Listener: tcp})
			s.settles(hetzner.AddListener{Listener: web})
		}},
		{"a check's timeout may equal its interval, but not exceed it", func() {
			slow := web
			slow.Check.Timeout++
			s.fails(hetzner.UpdateListener{Listener: slow}, hetzner.Refused, hetzner.Failed)
		}},
		{"an uploaded certificate needs its own key and name, tells its expiry, and cannot be deleted while in use", func() {
			expiry := time.Now().Add(48 * time.Hour).Truncate(time.Second)
			chain, key := hetznertest.NewKeyPair(expiry, "contract.example.com")
			otherChain, otherKey := hetznertest.NewKeyPair(expiry, "contract.example.com")
			upload := func(chain, key []byte) hetzner.Change {
				return hetzner.UploadCertificate{Name: name, Labels: create.Balancer.Labels, PEM: string(chain), Key: hetzner.NewPrivateKey(key)}
			}
			s.fails(upload(chain, otherKey), hetzner.Refused)
			s.must(s.try(upload(chain, key)))
			s.fails(upload(otherChain, otherKey), hetzner.Outdated)
			all := s.snapshot().Certificates.Items
			i := slices.IndexFunc(all, func(c hetzner.Certificate) bool { return c.Name == name })
			if i < 0 || !all[i].NotValidAfter.Equal(expiry) || all[i].Fingerprint == "" || all[i].Managed {
				t.Fatalf("the certificates are %#v", all)
			}
			secure := web
			secure.Port, secure.Protocol, secure.HTTP.Certificates = 443, "https", []int64{all[i].ID}
			s.settles(hetzner.AddListener{Listener: secure})
			s.fails(hetzner.DeleteCertificate{Certificate: all[i]}, hetzner.Refused)
			s.settles(hetzner.RemoveListener{Listener: secure})
			s.must(s.try(hetzner.DeleteCertificate{Certificate: all[i]}))
		}},
		{"a server is a target by its ID", func() {
			for _, server := range s.snapshot().Servers.Items.All {
				if hetzner.ZoneOf(server.Location) == "eu-central" && server.IPv4 != "" {
					s.settles(hetzner.AddTarget{Target: hetzner.Target{Server: server.ID}})
					s.settles(hetzner.RemoveTarget{Target: hetzner.Target{Server: server.ID}})
					return
				}
			}
			t.Log("not checked: the project has no server in eu-central")
		}},
		{"a target that cannot be is refused for good", func() {
			s.fails(hetzner.AddTarget{Target: hetzner.Target{IP: "192.0.2.1"}}, hetzner.Refused, hetzner.Failed)
		}},
		{"the other settings read back as they were sent", func() {
			s.settles(hetzner.SetLabels{To: map[string]string{"contract": name, "hcloud-lb-sync/cluster": "a"}})
			s.settles(hetzner.SetAlgorithm{To: "least_connections"})
			s.settles(hetzner.SetPublic{To: false})
			s.settles(hetzner.SetPublic{To: true})
			s.settles(hetzner.SetType{To: hetzner.Types[1]})
			if got := s.read().Type; !hasLimitsOf(got, hetzner.Types[1]) {
				t.Errorf("the limits are %+v", got)
			}
		}},
		{"a balancer can leave a network with private targets, and come back at a chosen address", func() {
			s.must(s.try(hetzner.Detach{From: hetzner.Attachment{Network: network}}))
			wanted := hetzner.Attachment{Network: network, IP: "10.0.0.77"}
			if s.must(s.try(hetzner.Attach{To: wanted})); s.read().Attachment != wanted {
				t.Errorf("attached at %v", s.read().Attachment)
			}
		}},
		{"a balancer can have the first address of a subnet, but not that of the network", func() {
			s.must(s.try(hetzner.Detach{From: hetzner.Attachment{Network: network}}))
			s.fails(hetzner.Attach{To: hetzner.Attachment{Network: network, IP: "10.0.0.1"}}, hetzner.Refused, hetzner.Failed)
			s.must(s.try(hetzner.Attach{To: hetzner.Attachment{Network: network, Range: "10.0.1.0/24"}}))
			if got := s.read().Attachment.IP; got != "10.0.1.1" {
				t.Errorf("attached at %s", got)
			}
		}},
		{"protection stops a deletion, and its end allows it", func() {
			s.settles(hetzner.SetProtection{To: true})
			s.fails(hetzner.Delete{}, hetzner.Refused)
			s.settles(hetzner.SetProtection{To: false})
			s.must(s.try(hetzner.Delete{}))
		}},
	} {
		t.Log(assumption.text)
		assumption.check()
	}
}

// hasLimitsOf reports whether the API's type agrees with the built-in one.
func hasLimitsOf(got, want hetzner.Type) bool {
	return got.Name == want.Name && got.MaxTargets == want.MaxTargets && got.MaxListeners == want.MaxListeners
}
