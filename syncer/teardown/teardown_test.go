package teardown

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	cloud "github.com/hcloud-lb-sync/hcloud-lb-sync/test/hetznertest"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/simclock"
)

// fixture is a project in which cluster "prod" has left one of everything, beside things that must stay.
type fixture struct {
	*testing.T
	cloud    *cloud.Cloud
	endpoint string
	token    string
	config   config.Config
	view     clusterView
	viewErr  error
	// web is the balancer that has a certificate, a server label and a Primary IP.
	web int64
}

const (
	everything = "web plain protected other; certificates site other; labels env hcloud-lb-sync/lb-other hcloud-lb-sync/lb-web; 1 Primary IP"
	survivors  = "protected other; certificates other; labels env hcloud-lb-sync/lb-other; 1 Primary IP"
)

// simulate runs a test on synctest's clock.
func simulate(t *testing.T, options cloud.Options, test func(*fixture)) {
	simclock.Test(t, func(t *testing.T) { test(newFixture(t, options)) })
}

func newFixture(t *testing.T, options cloud.Options) *fixture {
	options.Latency = 20 * time.Millisecond
	f := &fixture{T: t, cloud: cloud.New(options), token: cloud.Token}
	f.endpoint = serveOverPipes(t, f.cloud) + "/v1"
	t.Cleanup(func() { time.Sleep(time.Minute) }) // for the requests and actions that an interrupted run leaves behind
	f.cloud.Edit(func(s *cloud.State) {
		for _, name := range []string{"node-1", "node-2"} {
			server := s.AddServer(name)
			server.Labels = labels("lb-web=prod", "lb-other=test")
			server.Labels["env"] = "prod"
		}
		site := s.AddCertificate("site")
		site.Labels, s.AddCertificate("other").Labels = labels("cluster=prod"), labels("cluster=test")
		web := s.AddBalancer("web")
		web.Labels, web.IPv4, web.Targets = created(), "192.0.2.1", []cloud.Target{{Selector: "hcloud-lb-sync/lb-web=prod"}}
		web.Services = []cloud.Service{cloud.TCP(443, 30443)}
		web.Services[0].Protocol, web.Services[0].HTTP = "https", &cloud.ServiceHTTP{Certificates: []int64{site.ID}}
		s.PrimaryIPs = []*cloud.PrimaryIP{{ID: 1, IP: web.IPv4, Location: "fsn1", Assignee: web.ID, AutoDelete: true}}
		plain := s.AddBalancer("plain")
		plain.Labels, plain.Type = created(), "lb21"
		protected := s.AddBalancer("protected")
		protected.Labels, protected.Protected = created(), true
		s.AddBalancer("other").Labels = created("cluster=test")
		f.web = web.ID
		s.Unhealthy = func(cloud.Target, int) string { return "layer4_timeout" } // the servers are stopped
	})
	time.Sleep(options.ReadLag)
	return f
}

func (f *fixture) teardown(ctx context.Context, cluster string, yes bool) (string, error) {
	connection, err := hetzner.Connect(hetzner.Options{Endpoint: f.endpoint, Token: f.token, RequestsPerHour: 3600, Permit: func() error { return nil }})
	if err != nil {
		f.Fatal(err)
	}
	defer connection.Close()
	var out strings.Builder
	r := &Teardown{Cluster: cluster, Delete: yes, Config: &f.config, Out: &out, Project: connection.Project()}
	f.view.err = f.viewErr
	err = r.run(ctx, f.view)
	return out.String(), err
}

func (f *fixture) mustFinish() string {
	f.Helper()
	out, err := f.teardown(f.Context(), "prod", true)
	if err != nil {
		f.Fatalf("%v\n%s", err, out)
	}
	f.expectLeft(survivors)
	return out
}

func (f *fixture) mustFail(parts ...string) {
	f.Helper()
	out, err := f.teardown(f.Context(), "prod", true)
	if err == nil {
		f.Fatalf("no error:\n%s", out)
	}
	f.expectIn(err.Error(), parts...)
}

func (f *fixture) expectIn(text string, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			f.Errorf("%q is missing in:\n%s", part, text)
		}
	}
}

func (f *fixture) expectLeft(want string) {
	f.Helper()
	f.cloud.View(func(s *cloud.State) {
		var balancers, certificates, keys []string
		for _, b := range s.Balancers {
			balancers = append(balancers, b.Name)
		}
		for _, c := range s.Certificates {
			certificates = append(certificates, c.Name)
		}
		for _, server := range s.Servers {
			for key := range server.Labels {
				keys = append(keys, key)
			}
		}
		slices.Sort(keys)
		got := fmt.Sprintf("%s; certificates %s; labels %s; %d Primary IP", strings.Join(balancers, " "), strings.Join(certificates, " "), strings.Join(slices.Compact(keys), " "), len(s.PrimaryIPs))
		if got != want {
			f.Errorf("left: %s\nwant: %s", got, want)
		}
	})
}

func (f *fixture) writes() (writes []cloud.Request) {
	return slices.DeleteFunc(slices.Clone(f.cloud.Requests()), func(r cloud.Request) bool { return !r.IsWrite() })
}

// failRequests gives a fault to the first so many requests that begin with a method and a path. -1 means all.
func (f *fixture) failRequests(prefix string, times int, fault cloud.Fault) {
	f.cloud.SetFault(func(r cloud.Request) cloud.Fault {
		if times == 0 || !strings.HasPrefix(r.Method+" "+r.Path, prefix) {
			return cloud.Fault{}
		}
		times--
		return fault
	})
}

func (f *fixture) deleteWeb() string { return fmt.Sprint("DELETE /load_balancers/", f.web) }

func TestWithoutYesItOnlyLists(t *testing.T) {
	simulate(t, cloud.Options{}, func(f *fixture) {
		out, err := f.teardown(f.Context(), "prod", false)
		if err != nil || len(f.writes()) > 0 || strings.Contains(out, " other ") || strings.Contains(out, "lb-other") {
			f.Fatalf("error %v, writes %v:\n%s", err, f.writes(), out)
		}
		f.expectIn(out, "balancer web", "To delete: 2 balancers", "another cluster", "keep: it is protected", "Primary IP 192.0.2.1", "never deleted", "certificate site", "hcloud-lb-sync/lb-web (2 servers)", "teardown prod --yes")
	})
}

func TestItDeletesAndWaitsUntilAllIsGone(t *testing.T) {
	for name, options := range map[string]cloud.Options{
		"at once": {}, "slow actions": {ActionTime: 20 * time.Second}, "lagging reads": {ReadLag: hetzner.ReadLag},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, options, func(f *fixture) {
				f.cloud.Observe(func(s *cloud.State) {
					if web := s.Balancer("web"); web != nil && len(s.Reached(web)) != 2 {
						f.Error("a balancer lost its targets before it was deleted")
					}
				})
				f.expectIn(f.mustFinish(), `deleted balancer "web"`, `deleted certificate "site"`, "deleted server label hcloud-lb-sync/lb-web=prod", "Done.")
				time.Sleep(options.ReadLag)
				// One each for the Primary IP, two balancers, the certificate and two servers. The second run adds none.
				if f.mustFinish(); len(f.writes()) != 6 {
					f.Errorf("writes: %v", f.writes())
				}
			})
		})
	}
}

func TestPassingFaultsAreRetried(t *testing.T) {
	for name, fault := range map[string]cloud.Fault{
		"outage": {Status: 503, Code: "unavailable"}, "lock": {Status: 423, Code: "locked"}, "lost reply": {LoseReply: true},
		"rate limit": {Status: 429, Code: "rate_limit_exceeded"},
	} {
		for _, request := range []string{"DELETE /load_balancers/", "DELETE /certificates/", "PUT /servers/", "PUT /primary_ips/", "GET /load_balancers", "GET /certificates", "GET /servers"} {
			if name == "lock" && strings.HasPrefix(request, "GET") {
				continue
			}
			t.Run(name+" "+request, func(t *testing.T) {
				simulate(t, cloud.Options{}, func(f *fixture) {
					f.failRequests(request, 1, fault)
					f.mustFinish()
				})
			})
		}
	}
	t.Run("failed action", func(t *testing.T) {
		simulate(t, cloud.Options{}, func(f *fixture) {
			f.failRequests(f.deleteWeb(), 1, cloud.Fault{FailAction: true})
			f.expectIn(f.mustFinish(), `could not delete balancer "web"`)
		})
	})
}

func TestLastingFaultStopsOnlyItsPartAndASecondRunFinishes(t *testing.T) {
	refused, locked := cloud.Fault{Status: 422, Code: "invalid_input"}, cloud.Fault{Status: 423, Code: "locked"}
	const withWeb = "web protected other; certificates site other; labels env hcloud-lb-sync/lb-other hcloud-lb-sync/lb-web; 1 Primary IP"
	for name, c := range map[string]struct {
		request    string // web's deletion if empty
		fault      cloud.Fault
		says, left string
	}{
		"balancer refused": {"", refused, `delete balancer "web"`, withWeb},
		"balancer locked":  {"", locked, `certificate "site" (ID 1003) is still in use`, withWeb},
		"Primary IP":       {"PUT /primary_ips/", refused, "auto_delete of its Primary IP 192.0.2.1", withWeb},
		"certificate":      {"DELETE /certificates/", refused, `delete certificate "site"`, strings.Replace(survivors, "certificates", "certificates site", 1)},
		"server":           {"PUT /servers/1002", refused, "server 1002", strings.Replace(survivors, "lb-other", "lb-other hcloud-lb-sync/lb-web", 1)},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, cloud.Options{}, func(f *fixture) {
				if c.request == "" {
					c.request = f.deleteWeb()
				}
				f.failRequests(c.request, -1, c.fault)
				f.mustFail(c.says, c.fault.Code, "run it again")
				f.expectLeft(c.left)
				f.failRequests("", 0, cloud.Fault{})
				f.mustFinish()
			})
		})
	}
}

func TestInterruptedRunCanBeRepeated(t *testing.T) {
	simulate(t, cloud.Options{ActionTime: 20 * time.Second}, func(f *fixture) {
		ctx, interrupt := context.WithCancel(f.Context())
		f.failRequests(f.deleteWeb(), 1, cloud.Fault{After: interrupt})
		if out, err := f.teardown(ctx, "prod", true); !errors.Is(err, context.Canceled) {
			f.Fatalf("got %v:\n%s", err, out)
		}
		f.mustFinish()
	})
}

func TestUnusableTokenOrListingDeletesNothing(t *testing.T) {
	for name, prepare := range map[string]func(*fixture) (says string){
		"wrong token":     func(f *fixture) string { f.token = "wrong"; return "HCLOUD_TOKEN" },
		"read-only token": func(f *fixture) string { f.token = cloud.ReadOnlyToken; return "read and write token" },
		"no certificates": func(f *fixture) string {
			f.failRequests("GET /certificates", -1, cloud.Fault{Status: 503, Code: "unavailable"})
			return "read the Hetzner project"
		},
		"cluster read in part": func(f *fixture) string {
			f.view, f.viewErr = clusterView{answers: true}, errors.New("list the Services: timeout")
			return "could not be read in full: list the Services"
		},
		"running daemon": func(f *fixture) string {
			f.view = clusterView{uid: "prod", installations: []installation{{namespace: "lb", lease: kube.Lease{Holder: "pod-1", Running: true}}}}
			return "as pod-1 in namespace lb"
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, cloud.Options{}, func(f *fixture) {
				f.mustFail(prepare(f))
				f.expectLeft(everything)
			})
		})
	}
}

func TestDryRunWinsOverYes(t *testing.T) {
	simulate(t, cloud.Options{}, func(f *fixture) {
		f.config.DryRun = true
		if out, err := f.teardown(f.Context(), "prod", true); err != nil || len(f.writes()) > 0 || !strings.Contains(out, "LBSYNC_DRY_RUN") {
			f.Errorf("error %v, writes %v:\n%s", err, f.writes(), out)
		}
	})
}

func TestUnknownOrMissingIDShowsTheKnownOnes(t *testing.T) {
	simulate(t, cloud.Options{}, func(f *fixture) {
		out, err := f.teardown(f.Context(), "Prod", true)
		if err != nil {
			f.Error(err)
		}
		f.expectIn(out, `cluster "Prod"`, "cluster IDs: prod, test")
		_, err = f.teardown(f.Context(), "", true)
		f.expectIn(fmt.Sprint(err), "needs a cluster ID", "prod, test")
		f.expectLeft(everything)
	})
}

func TestChangesDuringTheRunAreRespected(t *testing.T) {
	t.Run("paused meanwhile", func(t *testing.T) {
		simulate(t, cloud.Options{}, func(f *fixture) {
			f.failRequests(f.deleteWeb(), 1, cloud.Fault{Status: 423, Code: "locked", After: func() {
				f.cloud.Edit(func(s *cloud.State) { s.Balancer("web").Labels = created("paused=true") })
			}})
			out, err := f.teardown(f.Context(), "prod", true)
			f.expectIn(fmt.Sprint(out, err), `kept balancer "web"`, `kept certificate "site"`, "Done. <nil>")
			f.expectLeft(strings.Replace(everything, " plain", "", 1))
		})
	})
	t.Run("created meanwhile", func(t *testing.T) {
		simulate(t, cloud.Options{}, func(f *fixture) {
			f.failRequests(f.deleteWeb(), 1, cloud.Fault{After: func() {
				f.cloud.Edit(func(s *cloud.State) { s.AddBalancer("new").Labels = created() })
			}})
			f.mustFail(`balancer "new"`, "daemon is stopped")
			f.expectLeft(strings.Replace(survivors, "other;", "other new;", 1))
		})
	})
}

func TestBalancerThatServesAnUnseenClusterIsKept(t *testing.T) {
	simulate(t, cloud.Options{}, func(f *fixture) {
		var server int64
		f.cloud.Edit(func(s *cloud.State) {
			server, s.Unhealthy = s.Servers[0].ID, nil
			s.Balancer("plain").Targets = []cloud.Target{{Server: server}} // without a listener it passes no check
		})
		for _, reporting := range [][]*kube.Node{nil, {{NodeTraits: kube.NodeTraits{Name: "copy", Server: 999}}}} {
			f.view.reporting = reporting
			f.mustFail("still serve", "pass the kubeconfig", "stop the servers")
			f.expectLeft(everything)
		}
		f.view.reporting = []*kube.Node{{NodeTraits: kube.NodeTraits{Server: server}}}
		f.mustFinish()
	})
}

func TestManyBalancersCostLittleMoreThanOneRequestEach(t *testing.T) {
	simulate(t, cloud.Options{ActionTime: 900 * time.Millisecond}, func(f *fixture) {
		f.cloud.Edit(func(s *cloud.State) {
			for i := range 498 {
				s.AddBalancer(fmt.Sprint("many-", i)).Labels = created()
			}
		})
		f.mustFinish()
		if requests := len(f.cloud.Requests()); requests > 600 {
			f.Errorf("500 balancers took %d requests", requests)
		}
	})
}
