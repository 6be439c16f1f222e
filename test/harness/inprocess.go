package harness

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"go.uber.org/zap"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/informer"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/leader"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/monitor"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/spread"
)

// simulatedEndpoint stands for the World's Cloud. Each program gets an address of its own in its place.
const simulatedEndpoint = "http://127.0.0.0" + memoryPort + "/v1"

// program is hcloud-lb-sync inside the test's process. A main package cannot be
// imported, so this file repeats the wiring of main.go and must follow it.
type program struct {
	command config.Command
	config  config.Config
	log     *zap.Logger
	journal *report.Journal
	fence   leader.Fence
	clients *kube.Clients
	hetzner *hetzner.Connection
	cache   *informer.Cache
	syncer  *syncer.Syncer
	monitor *monitor.Monitor

	// disconnect cuts the program off from Kubernetes and Hetzner.
	disconnect func()
}

func (w *World) newProgram(env, args []string, log io.Writer) (p *program, err error) {
	p = &program{}
	if p.command, err = config.ParseCommand(args); err != nil {
		return nil, err
	}
	if p.config, err = config.Load(env, p.command.Name != config.ReleaseCommand); err != nil {
		return nil, err
	}
	c := &p.config
	c.DryRun = c.DryRun || p.command.Name == config.PlanCommand
	c.LeaderElect = c.LeaderElect && p.command.Name == config.DaemonCommand && !c.DryRun
	p.log = report.NewLogger(log, c.LogLevel, c.LogFormat)
	p.journal = report.NewJournal(p.log)

	api, cloud := serveInMemory(w.Proxy), serveInMemory(takingTime(w.Cloud))
	p.disconnect = func() { api.stop(); cloud.stop() }
	w.Cleanup(p.disconnect)
	if c.Endpoint == simulatedEndpoint {
		c.Endpoint = cloud.url() + "/v1"
	}
	hooks := kube.Hooks{PermitWrite: p.permit, Reached: p.journal.ClusterReached}
	if c.DryRun {
		hooks.PermitWrite = func() error { return errors.New("this run may not write to Kubernetes") }
	}
	if p.clients, err = connectCluster(filepath.Join(w.Dir, "kubeconfig"), api.url(), hooks); err != nil {
		return nil, err
	}
	c.Namespace = cmp.Or(c.Namespace, p.clients.Namespace)
	if p.command.Name == config.ReleaseCommand {
		return p, nil
	}
	p.hetzner, err = hetzner.Connect(hetzner.Options{
		Endpoint: c.Endpoint, Token: c.Token, TokenFile: c.TokenFile, RequestsPerHour: c.RequestsPerHour,
		Reserve: c.QuotaReserve, ReadOnly: c.DryRun, Permit: p.permit,
	})
	p.cache = informer.New(p.clients.Core.RESTClient(), p.clients.Discovery.RESTClient(), p.clients.Metadata, syncer.Relevant)
	p.syncer = syncer.New(c, p.cache, p.clients, p.hetzner, p.journal)
	p.monitor = &monitor.Monitor{Syncer: p.syncer}
	return p, err
}

// kubeconfigMu guards KUBECONFIG, which parallel tests share.
var kubeconfigMu sync.Mutex

func connectCluster(kubeconfig, url string, hooks kube.Hooks) (*kube.Clients, error) {
	kubeconfigMu.Lock()
	defer kubeconfigMu.Unlock()
	if err := errors.Join(writeKubeconfig(kubeconfig, url, "", "kube-system"), os.Setenv("KUBECONFIG", kubeconfig)); err != nil {
		return nil, err
	}
	return kube.Connect(hooks)
}

func (p *program) permit() error {
	if p.config.LeaderElect {
		return p.fence.Permit()
	}
	return nil
}

func (p *program) identify(ctx context.Context) (err error) {
	if p.config.ClusterID == "" {
		p.config.ClusterID, err = p.clients.ClusterID(ctx)
	}
	return err
}

// startInProcess runs the daemon in goroutines.
func (w *World) startInProcess(env []string) (*Daemon, error) {
	process := &Process{exited: make(chan struct{})}
	p, err := w.newProgram(env, nil, process)
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(ctx)
	process.signal = func(signal syscall.Signal) {
		if signal == syscall.SIGKILL {
			// The goroutines have to unwind, but nothing that they do from now on has an effect.
			process.discardOutput()
			p.disconnect()
		} else if signal != syscall.SIGTERM {
			w.Errorf("a simulated daemon cannot take the signal %q", signal)
		}
		stop()
	}
	go func() {
		defer close(process.exited)
		if err := p.daemon(running); err != nil {
			p.log.Error("stopped", zap.Error(err))
			process.code = 1
			return
		}
		p.log.Info("stopped")
	}()
	return &Daemon{Process: process, w: w, program: p}, nil
}

func (p *program) daemon(ctx context.Context) error {
	p.log.Info("starting")
	var background sync.WaitGroup
	defer background.Wait()
	defer p.cache.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if !syncer.RetryUntilSuccess(ctx, p.journal, "identity", p.identify) || !p.cache.Start(ctx, p.syncer) {
		return nil
	}
	p.monitor.Synced.Store(true)
	background.Go(func() { p.cache.RunRelist(ctx, p.config.ResyncInterval, p.relisted) })
	if !p.config.LeaderElect {
		p.lead(ctx, "")
		return nil
	}
	p.log.Info("standing by")
	return leader.Lead(ctx, p.clients.Leases, p.config.Namespace, &p.fence, p.lead)
}

func (p *program) lead(ctx context.Context, identity string) {
	p.monitor.Leading.Store(true)
	p.log.Info("leading", zap.String("cluster", p.config.ClusterID), zap.String("identity", identity))
	if !p.config.DryRun {
		defer p.journal.WriteEvents(p.clients.Core)()
	}
	defer p.hetzner.Close()
	var working sync.WaitGroup
	working.Go(func() { p.syncer.Run(ctx) })
	working.Go(func() {
		(&spread.Watcher{Config: &p.config, Cluster: p.cache, Client: p.clients.Core, Journal: p.journal}).Run(ctx)
	})
	working.Wait()
}

func (p *program) relisted(missed []informer.Missed, err error) {
	p.journal.ClusterAnswered("relist", err)
	for _, m := range missed {
		p.monitor.MissedEvents.Add(int64(len(m.Keys)))
		p.log.Warn("missed events", zap.String("kind", m.Kind), zap.Int("count", len(m.Keys)), zap.String("objects", problem.List(m.Keys)))
	}
}

// runInProcess runs a subcommand and returns its standard output.
func (w *World) runInProcess(env, args []string) (string, error) {
	p, err := w.newProgram(env, args, io.Discard)
	if err != nil {
		return "", err
	}
	running, stop := context.WithTimeout(ctx, simulatedTimeout)
	defer stop()
	var out bytes.Buffer
	switch p.command.Name {
	case config.PlanCommand:
		err = p.plan(running, &out)
	case config.ReleaseCommand:
		err = p.release(running, &out)
	default:
		err = fmt.Errorf("a simulated World cannot run %q", args)
	}
	return out.String(), err
}

func (p *program) plan(ctx context.Context, out io.Writer) error {
	defer p.hetzner.Close()
	if err := p.identify(ctx); err != nil {
		return err
	}
	if !p.cache.Start(ctx, p.syncer) {
		return ctx.Err()
	}
	preview, err := p.syncer.Preview(ctx, p.command.Service)
	if err != nil {
		return err
	}
	if p.command.JSON {
		return json.NewEncoder(out).Encode(preview)
	}
	return preview.Print(out)
}

func (p *program) release(ctx context.Context, out io.Writer) error {
	if err := leader.EnsureNone(ctx, p.clients.Leases, p.config.Namespace); err != nil {
		return err
	}
	return syncer.Release(ctx, &p.config, p.clients, out)
}
