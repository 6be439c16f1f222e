package hetzner

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/hetznertest"
)

func deleteOne[T any](items *[]T, random *rand.Rand) {
	i := random.IntN(len(*items))
	*items = slices.Delete(*items, i, i+1)
}

func TestShiftingPagesLoseNoItem(t *testing.T) {
	for seed := range uint64(4) {
		withRig(t, hetznertest.Options{ReportLastPage: seed%2 == 0}, nil, func(r rig) {
			random, added := rand.New(rand.NewPCG(seed, 0)), 0
			add := func(s *hetznertest.State, count int) {
				for range count {
					added++
					name := fmt.Sprint("n", added)
					s.AddServer(name)
					s.AddCertificate(name)
					s.AddBalancer(name)
					s.Networks = append(s.Networks, &hetznertest.Network{ID: int64(added), Name: name})
				}
			}
			// One item of each kind is deleted after every request.
			r.faultOn(func(hetznertest.Request) bool { return true }, hetznertest.Fault{After: func() {
				r.cloud.Edit(func(s *hetznertest.State) {
					deleteOne(&s.Servers, random)
					deleteOne(&s.Certificates, random)
					deleteOne(&s.Balancers, random)
					deleteOne(&s.Networks, random)
				})
			}})
			for _, count := range []int{55 + 20*int(seed), 0, 70} {
				r.cloud.Edit(func(s *hetznertest.State) { add(s, count) })
				time.Sleep(time.Second)
				now := time.Now()
				got := r.fetch(Needs{Balancers: now, Servers: now, Networks: now, Certificates: now})
				r.cloud.View(func(s *hetznertest.State) {
					for i := range s.Servers {
						if got.Servers.Items.ByID(s.Servers[i].ID) == nil || got.Balancer(s.Balancers[i].ID) == nil ||
							!slices.ContainsFunc(got.Networks.Items, func(n Network) bool { return n.ID == s.Networks[i].ID }) ||
							!slices.ContainsFunc(got.Certificates.Items, func(c Certificate) bool { return c.ID == s.Certificates[i].ID }) {
							r.Errorf("seed %d: a listing lacks item %d", seed, i)
						}
					}
				})
			}
		})
	}
}

func TestListingCostsOneRequestPerPageOnceItsLengthIsKnown(t *testing.T) {
	withRig(t, hetznertest.Options{ReportLastPage: true}, nil, func(r rig) {
		r.addServers(220)
		r.fetch(Needs{})
		for _, step := range []struct{ servers, requests int }{{220, 6}, {220, 5}, {60, 5}, {60, 2}} {
			r.cloud.Edit(func(s *hetznertest.State) { s.Servers = s.Servers[:step.servers] })
			time.Sleep(time.Second)
			requests, _ := r.measure(func() { r.fetch(Needs{Servers: time.Now()}) })
			if listed := len(r.Project().Snapshot().Servers.Items.All); requests != step.requests || listed != step.servers {
				r.Errorf("%d servers in %d requests, want %+v", listed, requests, step)
			}
		}
	})
}

func TestSnapshotHasPricesTypesAddressesAndLabels(t *testing.T) {
	withRig(t, latency, nil, func(r rig) {
		withdrawn := time.Now().Add(time.Hour)
		r.cloud.Edit(func(s *hetznertest.State) {
			s.AddType("lb41", 300, 60)
			s.Type("lb11").UnavailableAfter = withdrawn
			s.AddNetwork("net").Labels = map[string]string{"team": "a"}
			b := s.AddBalancer("b")
			b.BlockedIPv6 = true
			s.PrimaryIPs = append(s.PrimaryIPs, &hetznertest.PrimaryIP{ID: 7, IP: b.IPv4, Location: "fsn1", Assignee: b.ID, Labels: "hcloud-lb-sync/tenant=,team=a"})
		})
		b := r.fetch(Needs{}).Balancers.Items[0]
		if BillOf(b) != (Bill{Sum: 5.39}) ||
			b.IPv4.PrimaryIP != 7 || b.IPv4.Blocked || b.IPv6.PrimaryIP != 0 || !b.IPv6.Blocked ||
			b.Type.MaxCertificates != 10 || !b.Type.Deprecated || !b.Type.UnavailableAfter.Equal(withdrawn) || len(r.cloud.Requests()) != 1 {
			r.Errorf("got %+v", b)
		}
		got := r.fetch(Needs{Types: time.Now(), Networks: AnyTime, PrimaryIPs: []string{b.IPv4.IP}, PrimaryIP: AnyTime})
		labels := got.PrimaryIPs[b.IPv4.IP].Items.Labels
		if types := got.Types.Items; len(types) != 4 || types[3].Name != "lb41" || types[3].MaxTargets != 300 || types[3].MaxListeners != 60 || types[3].Deprecated ||
			got.Networks.Items[0].Labels["team"] != "a" || len(labels) != 2 || labels["team"] != "a" {
			r.Errorf("got %+v, and the labels %v", got, labels)
		}
	})
}

func TestRefusedTargetsCostOneReadOfTheServersAMinute(t *testing.T) {
	withRig(t, latency, nil, func(r rig) {
		r.addServers(2*pageSize + 1)
		r.cloud.Edit(func(s *hetznertest.State) { s.AddBalancer("b") })
		r.fetch(Needs{Servers: AnyTime})
		r.faultOn(hetznertest.Request.IsWrite, hetznertest.Fault{Status: 422, Code: "invalid_input"})
		for minute, want := range []int{0, 0, 0, 3, 0} {
			<-r.start(r.fetch(Needs{}).Balancers.Items[0], AddTarget{Target{Server: 7}})
			if got, _ := r.measure(func() { r.fetch(Needs{Servers: AnyTime}) }); got != want {
				r.Errorf("minute %d: %d requests, want %d", minute, got, want)
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestRefusalExpiresOnlyTheReadsBehindIt(t *testing.T) {
	https := Listener{Port: 443, Protocol: "https", HTTP: ListenerHTTP{Certificates: []int64{7}}}
	for _, test := range []struct {
		change Change
		want   string
	}{
		{UpdateListener{https}, "/certificates"},
		{AddListener{Listener{Port: 80, Protocol: "tcp"}}, ""},
		{Attach{Attachment{Network: 7}}, "/networks"},
		{SetType{Type{Name: "lb41"}}, "/load_balancer_types"},
		{AddTarget{Target{Server: 7}}, "/servers"},
		{AddTarget{Target{IP: "192.0.2.1"}}, "/servers"},
	} {
		withRig(t, latency, nil, func(r rig) {
			all := Needs{Servers: AnyTime, Networks: AnyTime, Certificates: AnyTime, Types: AnyTime}
			r.cloud.Edit(func(s *hetznertest.State) { s.AddBalancer("b") })
			b := r.fetch(all).Balancers.Items[0]
			time.Sleep(minAgePerPage)
			r.faultOn(hetznertest.Request.IsWrite, hetznertest.Fault{Status: 422, Code: "invalid_input"})
			<-r.start(b, test.change)
			before := len(r.cloud.Requests())
			r.fetch(all)
			r.fetch(all)
			if got := strings.Join(mapEach(r.cloud.Requests()[before:], func(r hetznertest.Request) string { return r.Path }), " "); got != test.want {
				r.Errorf("%+v: read %q, want %q", test.change, got, test.want)
			}
		})
	}
}
