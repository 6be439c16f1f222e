package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	cloud "github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner/hetznertest"
	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/harness"
)

const warning = `"level":"warn"`

// mountToken swaps the token as a kubelet does: through a symlink, and with a newline.
func mountToken(w *World, token string) (env []string) {
	dir, err := os.MkdirTemp(w.Dir, "secret")
	w.Must(err)
	w.Must(os.WriteFile(filepath.Join(dir, "token"), []byte(token+"\n"), 0o600))
	w.Must(os.Symlink(dir, filepath.Join(w.Dir, "next")))
	w.Must(os.Rename(filepath.Join(w.Dir, "next"), filepath.Join(w.Dir, "data")))
	return []string{"HCLOUD_TOKEN=", "HCLOUD_TOKEN_FILE=" + filepath.Join(w.Dir, "data", "token")}
}

func TestHetznerOutagesGiveOneLineAndHeal(t *testing.T) {
	for reason, set := range map[string]func(w *World, broken bool){
		"HetznerUnauthorized": func(w *World, broken bool) {
			w.Cloud.SetToken(map[bool]string{true: "other", false: cloud.Token}[broken])
		},
		"HetznerUnreachable": func(w *World, broken bool) {
			w.Cloud.SetFault(func(cloud.Request) cloud.Fault {
				if broken {
					return cloud.Fault{Status: 503, Code: "unavailable"}
				}
				return cloud.Fault{}
			})
		},
	} {
		t.Run(reason, func(t *testing.T) {
			w := world(t)
			w.AddNode("node")
			set(w, true)
			w.AddService("web")
			w.AddService("api")
			d := w.Start()
			w.AwaitCondition("web", "Ready", no, reason)
			d.Resyncs(6)
			w.Expect(len(d.Warnings()) == 1 && len(d.Lines(warning, reason)) == 1, "warnings: %v", d.Warnings())
			w.Expect(len(w.Cloud.Requests()) <= 6 && len(w.Writes(0)) == 0 && len(w.Service("web").Finalizers) == 0, "requests: %v", w.Cloud.Requests())
			set(w, false)
			w.AwaitReady("web")
			d.Await("problem ended", reason)
		})
	}
}

func TestClosedHetznerPortGivesOneLine(t *testing.T) {
	w := world(t)
	w.AddService("web")
	d := w.Start("HCLOUD_ENDPOINT=http://127.0.0.1:1/v1")
	d.Resyncs(4)
	w.Expect(len(d.Warnings()) == 1 && len(d.Lines("HetznerUnreachable", "connection refused")) == 1, "warnings: %v", d.Warnings())
	d.Stop()
}

func TestKubernetesOutageGivesOneLineAndHeals(t *testing.T) {
	w := world(t)
	ids := w.AddNodes("node", 1)
	w.AddService("web")
	cut := func(cloud.Request) cloud.Fault { return cloud.Fault{Status: -1} }
	w.Proxy.SetFault(cut)
	d := w.Launch(withHTTP)
	d.Await("KubernetesUnreachable")
	ready, _ := d.Get("/readyz")
	healthy, _ := d.Get("/healthz")
	w.Expect(ready == http.StatusServiceUnavailable && healthy == http.StatusOK && len(w.Cloud.Requests()) == 0, "readyz %d, healthz %d", ready, healthy)
	w.Proxy.SetFault(noFault)
	w.AwaitReady("web")

	w.Proxy.SetFault(cut)
	w.Proxy.CutWatches()
	w.Eventually("the second outage", func() bool { return len(d.Lines(warning, "KubernetesUnreachable")) >= 2 })
	before := len(w.Cloud.Requests())
	ids = append(ids, w.AddNode("late"))
	d.Resyncs(1)
	w.Expect(len(d.Warnings()) == len(d.Lines("problem ended"))+1 && len(w.Writes(before)) == 0, "warnings: %v", d.Warnings())
	w.Proxy.SetFault(noFault)
	w.AwaitTargets("web", ids...)
}

func TestNearlyEmptyQuotaIsSpentAtTheRefillRate(t *testing.T) {
	w := worldWith(t, slow)
	ids := w.AddNodes("old", 1)
	d := w.Start()
	w.AddService("web")
	w.AwaitReady("web")
	w.Cloud.SetQuota(5)
	ids = append(ids, w.AddNodes("new", 12)...)
	d.Await("QuotaLow")
	before := len(w.Cloud.Requests())
	w.EditService("web", Set("name=renamed"))
	w.AwaitTargets("web", ids...)
	throttled := Count(w.Cloud.Requests(), func(r cloud.Request) bool { return r.Status == http.StatusTooManyRequests })
	audits := Count(w.Cloud.Requests()[before:], func(r cloud.Request) bool { return r.Path == "/load_balancers" })
	w.Expect(throttled <= 1 && audits <= len(d.Lines(`"msg":"resync"`))/30 && w.Balancer("web").Name != "renamed", "%d replies of 429, %d audits, name %s", throttled, audits, w.Balancer("web").Name)
}

func TestEmptyBalancersGoFirstWhenWorkExceedsTheBudget(t *testing.T) {
	w := world(t)
	services := []string{"a", "b", "c", "y", "z"}
	ids := w.AddNodes("old", 1)
	d := w.Start()
	for _, service := range services {
		w.AddService(service)
	}
	for _, service := range services {
		w.AwaitReady(service)
	}
	d.Stop()
	for _, service := range services[3:] {
		w.Console(service, func(b *cloud.Balancer) { b.Targets = nil })
	}
	ids = append(ids, w.AddNodes("new", 2)...)
	w.Cloud.SetQuota(2)
	d = w.Start("LBSYNC_WORKERS=1")
	for _, service := range services {
		w.AwaitTargets(service, ids...)
	}
	first := d.Lines(`"msg":"changed"`)
	w.Expect(first[0].Service == w.Key("y") && first[1].Service == w.Key("z"), "the first changes: %v", first[:2])
	w.Expect(slices.ContainsFunc(d.Lines("resync"), func(l Line) bool { return l.Backlog > 0 && l.BacklogTime != "0s" }), "no summary tells of the backlog")
}

func TestTokenFileIsFollowed(t *testing.T) {
	w := world(t)
	ids := w.AddNodes("node", 1)
	d := w.Start(append(mountToken(w, cloud.Token), noAudits)...)
	w.AddService("web")
	w.AwaitReady("web")
	w.Cloud.SetToken("second")
	ids = append(ids, w.AddNode("late"))
	d.Await("HetznerUnauthorized")
	mountToken(w, "second")
	w.AwaitTargets("web", ids...)

	w.Cloud.SetToken("third")
	mountToken(w, "third")
	w.AwaitTargets("web", append(ids, w.AddNode("later"))...)
	w.Expect(len(d.Warnings()) == 1 && len(w.Balancers()) == 1, "warnings: %v", d.Warnings())
}

func TestTokenOfAnotherProjectCreatesNothing(t *testing.T) {
	w := world(t)
	w.AddNode("node")
	d := w.Start(mountToken(w, cloud.Token)...)
	w.AddService("web")
	w.AddService("going")
	old := Addresses(w.AwaitReady("web"))
	w.AwaitReady("going")
	before := len(w.Cloud.Requests())
	mountToken(w, cloud.OtherProjectToken)
	w.AddService("new")
	w.DeleteService("going")
	for _, service := range []string{"web", "new", "going"} {
		w.AwaitProblem(service, "ProjectUnconfirmed", "another project")
	}
	d.Resyncs(2)
	w.Expect(len(w.Writes(before)) == 0 && slices.Equal(Addresses(w.Service("web")), old), "writes: %v", w.Writes(before))

	mountToken(w, cloud.Token)
	w.Remove("going")
	w.AwaitReady("new")
	w.Expect(slices.Equal(Addresses(w.AwaitReady("web")), old) && len(w.Balancers()) == 2, "balancers: %v", w.Balancers())
}

func TestReadOnlyTokenIsExplained(t *testing.T) {
	w := world(t)
	w.AddNode("node")
	w.Start("HCLOUD_TOKEN=" + cloud.ReadOnlyToken)
	w.AddService("web")
	w.AwaitCondition("web", "Ready", no, "ChangeRefused", "read and write")
	w.Remove("web")
}

func TestSigtermEndsWorkInFlight(t *testing.T) {
	w := worldWith(t, cloud.Options{ActionTime: time.Hour})
	w.AddNode("node")
	d := w.Start()
	w.AddService("web")
	w.AwaitBalancer("web", "to be ordered", func(*cloud.Balancer) bool { return true })
	w.Cloud.SetQuota(-3600)
	w.AddService("waits-for-the-quota")
	w.Eventually("a 429", func() bool {
		return slices.ContainsFunc(w.Cloud.Requests(), func(r cloud.Request) bool { return r.Status == http.StatusTooManyRequests })
	})
	d.Stop()
	lines := d.Lines()
	w.Expect(lines[len(lines)-1].Msg == "stopped", "something was logged after the end: %s", lines[len(lines)-1].Text)
}
