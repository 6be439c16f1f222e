package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/harness"
)

// contender is our daemon, or with a binary HCCM.
type contender struct {
	name   string
	binary string
	flags  []string
}

func (c contender) isOurs() bool { return c.binary == "" }

func (c contender) start(w *harness.World, env ...string) *harness.Process {
	if c.isOurs() {
		return w.Launch(append([]string{"LBSYNC_RESYNC_INTERVAL=1m", "LBSYNC_HTTP_ADDRESS=127.0.0.1:0"}, env...)...).Process
	}
	env = slices.Concat(w.Env, []string{"HCLOUD_METRICS_ENABLED=false", "HCLOUD_NETWORK_ROUTES_ENABLED=false", "HCLOUD_NETWORK_DISABLE_ATTACHED_CHECK=true"})
	process, err := harness.StartProcess(c.binary, env, append([]string{
		"--kubeconfig=" + filepath.Join(w.Dir, "kubeconfig"), "--cloud-provider=hcloud", "--allow-untagged-cloud", "--leader-elect=false",
		"--secure-port=0", "--webhook-secure-port=0", "--controllers=service-lb-controller",
	}, c.flags...)...)
	w.Must(err)
	w.Cleanup(process.Kill)
	return process
}

// peakMiB returns the most memory that a process has had resident.
func peakMiB(w *harness.World, p *harness.Process) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	w.Must(err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	w.Must(err)
	return kib / 1024
}

// cpuTime returns how long a process's threads have run.
func cpuTime(w *harness.World, p *harness.Process) (total time.Duration) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.PID()))
	w.Must(err)
	for _, path := range threads {
		var ran time.Duration
		text, err := os.ReadFile(path)
		if err == nil {
			_, err = fmt.Sscan(string(text), &ran)
		}
		w.Must(err)
		total += ran
	}
	return total
}
