package e2e

import (
	"net/http"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/harness"
)

const (
	elect   = "LBSYNC_LEADER_ELECT=true"
	leading = `"msg":"leading"`
)

func requestsOf(d *Daemon) (sum float64) {
	for _, kind := range []string{"read", "write", "poll"} {
		sum += d.Metric(`lbsync_hetzner_requests_total{kind="` + kind + `"}`)
	}
	return sum
}

func standBy(w *World) *Daemon {
	d := w.Launch(elect, withHTTP)
	d.Await("standing by")
	return d
}

func TestStandbyTakesOver(t *testing.T) {
	w := world(t)
	ids := w.AddNodes("node", 1)
	first := w.Start(elect, withHTTP)
	second := standBy(w)
	w.AddService("web")
	w.AwaitReady("web")
	w.Eventually("the Service to be counted", func() bool { return first.Metric(`lbsync_services{state="ready"}`) == 1 })
	ready, _ := second.Get("/readyz")
	w.Expect(ready == http.StatusOK && requestsOf(second) == 0 && second.Metric("lbsync_leader") == 0, "the standby is not ready, or at work")
	w.Expect(first.Metric("lbsync_quota_remaining") > 3000 && first.Metric("lbsync_queue_depth") <= 1 && requestsOf(first) > 0, "the leader's metrics are off")

	// The Lease is handed on, so nobody has to wait for it to run out.
	second.Signal(syscall.SIGSTOP)
	first.Stop()
	lease, err := w.CoordinationV1().Leases(w.Name("kube-system")).Get(t.Context(), "hcloud-lb-sync", metav1.GetOptions{})
	w.Must(err)
	w.Expect(*lease.Spec.HolderIdentity == "", "the Lease is still held by %s", *lease.Spec.HolderIdentity)
	second.Signal(syscall.SIGCONT)
	ids = append(ids, w.AddNode("after-sigterm"))
	w.AwaitTargets("web", ids...)

	third := standBy(w)
	second.Kill()
	w.AwaitTargets("web", append(ids, w.AddNode("after-kill"))...)
	w.Expect(len(third.Lines(leading)) == 1 && len(w.Writes(0)) == 3, "writes: %v", w.Writes(0))
}

func TestFrozenLeaderSendsNothingWhenItWakes(t *testing.T) {
	w := world(t)
	ids := w.AddNodes("node", 1)
	first := w.Start(elect, noAudits)
	second := standBy(w)
	w.AddService("web")
	w.AwaitReady("web")
	first.Signal(syscall.SIGSTOP)
	second.Await(leading)
	w.AwaitTargets("web", append(ids, w.AddNode("late"))...)
	second.Kill()

	// Somebody else holds the Lease, and the old leader has a Node event waiting.
	before := len(w.Cloud.Requests())
	first.Signal(syscall.SIGCONT)
	code, ended := first.ExitCode(Patience)
	w.Expect(ended && code == 1 && len(first.Lines(`"msg":"stopped"`, "Lease")) == 1, "ended %v with %d", ended, code)
	w.Expect(len(w.Writes(before)) == 0, "a deposed leader sent %v", w.Writes(before))
}
