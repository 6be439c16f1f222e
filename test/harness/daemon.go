package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/hetznertest"
)

// Line is one line of the daemon's log.
type Line struct {
	Msg                             string
	Service, Node                   string
	Reason, Detail, Remedy          string
	Action, Old, New, Trigger, HTTP string
	Backlog                         int
	BacklogTime                     string `json:"backlog_time"`
	// Text is the whole line.
	Text string `json:"-"`
}

// Daemon is a running hcloud-lb-sync.
type Daemon struct {
	*Process
	w       *World
	program *program // nil unless the World is simulated

	mu     sync.Mutex
	parsed int
	lines  []Line
}

// Launch starts a daemon and returns at once.
func (w *World) Launch(env ...string) *Daemon {
	w.Helper()
	start := w.startBinary
	if w.simulated {
		start = w.startInProcess
	}
	d, err := start(slices.Concat(w.Env, env))
	w.Must(err)
	w.daemons = append(w.daemons, d)
	return d
}

func (w *World) startBinary(env []string) (*Daemon, error) {
	process, err := StartProcess(w.Binary, env)
	return &Daemon{Process: process, w: w}, err
}

// Start starts a daemon and waits until it leads.
func (w *World) Start(env ...string) *Daemon {
	w.Helper()
	d := w.Launch(env...)
	d.Await(`"msg":"leading"`)
	return d
}

// Run runs a subcommand to its end. The error has its standard error in it.
func (w *World) Run(env []string, args ...string) (string, error) {
	if w.simulated {
		return w.runInProcess(slices.Concat(w.Env, env), args)
	}
	var errors bytes.Buffer
	command := exec.Command(w.Binary, args...)
	command.Env, command.Dir, command.Stderr = slices.Concat(w.Env, env), w.Dir, &errors
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &errors)
	}
	return string(output), err
}

// Stop sends SIGTERM and expects a clean end.
func (d *Daemon) Stop() {
	d.w.Helper()
	d.Signal(syscall.SIGTERM)
	if code, ended := d.ExitCode(Patience); !ended || code != 0 || len(d.Lines(`"msg":"stopped"`)) != 1 {
		d.w.Fatalf("after SIGTERM: ended %v, exit code %d", ended, code)
	}
}

// Lines returns the lines that contain all the given texts.
func (d *Daemon) Lines(parts ...string) (found []Line) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for text := range strings.Lines(d.Output(d.parsed)) {
		if !strings.HasSuffix(text, "\n") {
			break
		}
		line := Line{Text: strings.TrimSpace(text)}
		_ = json.Unmarshal([]byte(text), &line) // checkDaemons finds a line that is not JSON by its empty Msg
		d.lines, d.parsed = append(d.lines, line), d.parsed+len(text)
	}
	for _, line := range d.lines {
		if ContainsAll(line.Text, parts...) {
			found = append(found, line)
		}
	}
	return found
}

// Warnings leaves out missed events, which a busy machine can cause by delaying a watch.
func (d *Daemon) Warnings() []Line {
	return slices.DeleteFunc(d.Lines(`"level":"warn"`), func(l Line) bool { return l.Msg == "missed events" })
}

// ContainsAll reports whether a text has all the parts.
func ContainsAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// Await returns the first line that contains all the given texts.
func (d *Daemon) Await(parts ...string) Line {
	d.w.Helper()
	d.w.Eventually(fmt.Sprintf("a log line with %q", parts), func() bool { return len(d.Lines(parts...)) > 0 })
	return d.Lines(parts...)[0]
}

// Resyncs waits until the daemon has logged count more resyncs.
func (d *Daemon) Resyncs(count int) {
	d.w.Helper()
	const summary = `"msg":"resync"`
	want := len(d.Lines(summary)) + count
	var expected time.Duration
	if d.program != nil {
		expected = time.Duration(count) * d.program.resyncInterval
	}
	d.w.poll(expected, func() string { return Unless(len(d.Lines(summary)) >= want, "more resyncs") })
}

// Quiet waits for two resyncs, and fails if the daemon writes to Hetzner meanwhile.
func (d *Daemon) Quiet() {
	d.w.Helper()
	before := len(d.w.Cloud.Requests())
	d.Resyncs(2)
	if writes := d.w.Writes(before); len(writes) > 0 {
		d.w.Errorf("the daemon still writes: %v", writes)
	}
}

// Settled waits until the backlog is empty, and then calls Quiet. Use it when low-priority changes, such as labels, may still be due.
func (d *Daemon) Settled() {
	d.w.Helper()
	d.w.Eventually("the backlog to end", func() bool {
		d.Resyncs(1)
		summaries := d.Lines(`"msg":"resync"`)
		return summaries[len(summaries)-1].Backlog == 0
	})
	d.Quiet()
}

// Get fetches one of the daemon's routes. A real daemon needs LBSYNC_HTTP_ADDRESS for it.
func (d *Daemon) Get(path string) (status int, body string) {
	d.w.Helper()
	address := d.Await(`"msg":"starting"`).HTTP
	if d.program != nil {
		// An open socket stops the simulated clock, so it is open for this request only.
		bound, stop, err := d.program.Syncer.Serve("127.0.0.1:0")
		d.w.Must(err)
		defer stop()
		address = bound
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + address + path)
	d.w.Must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	d.w.Must(err)
	return response.StatusCode, string(text)
}

// Metric returns the value of one series.
func (d *Daemon) Metric(series string) (value float64) {
	d.w.Helper()
	_, body := d.Get("/metrics")
	_, rest, _ := strings.Cut(body, "\n"+series+" ")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		d.w.Fatalf("no metric %s: %v", series, err)
	}
	return value
}

// checkDaemons kills the daemons, and makes the checks that apply to every test.
func (w *World) checkDaemons() {
	for _, d := range w.daemons {
		d.Kill()
		if strings.Contains(d.Output(0), hetznertest.Token) {
			w.Errorf("the log has the token in it")
		}
		if i := slices.IndexFunc(d.Lines(), func(l Line) bool { return l.Msg == "" }); i >= 0 {
			w.Errorf("the log has a line that is not JSON, such as a panic or a data race: %s", d.Lines()[i].Text)
		}
	}
	for _, request := range w.Proxy.Requests() {
		// The rights to Pods and Secrets are opt-in. Only subcommands look for the daemon in all namespaces.
		optional := strings.Contains(request.Path, "/pods/") || strings.Contains(request.Path, "/secrets/") ||
			strings.HasSuffix(request.Path, "/v1/leases") || strings.HasSuffix(request.Path, "/v1/configmaps")
		if request.Status == http.StatusForbidden && !optional {
			w.Errorf("the shipped RBAC denies %s %s", request.Method, request.Path)
		}
	}
	if w.Failed() {
		w.logDiagnostics()
	}
}

func (w *World) logDiagnostics() {
	for i, d := range w.daemons {
		var log strings.Builder
		for _, line := range d.Lines() {
			if line.Msg != "resync" {
				log.WriteString(line.Text + "\n")
			}
		}
		w.Logf("log of daemon %d:\n%s", i, log.String())
	}
	var writes strings.Builder
	for _, r := range w.Writes(0) {
		fmt.Fprintf(&writes, "%s %d %s %s %.200s\n", r.At.Format(time.TimeOnly+".000"), r.Status, r.Method, r.Path, strings.TrimSpace(r.Body))
	}
	w.Logf("writes to Hetzner:\n%s", writes.String())
}
