// Command hcloud-lb-sync keeps Hetzner Cloud Load Balancers in step with Kubernetes Services.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"time"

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

// slowCacheSync is when a wait for the first listings is logged. Even a large cluster needs less.
const slowCacheSync = 30 * time.Second

// version is set by the Makefile.
var version string

func main() {
	command, err := config.ParseCommand(os.Args[1:])
	if err != nil {
		exit(2, err)
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(version, strings.Trim(info.Main.Version, "()"))
	}
	switch command.Name {
	case config.HelpCommand:
		fmt.Print(config.Help())
		return
	case config.VersionCommand:
		fmt.Println(kube.Name, version)
		return
	}
	c, err := config.Load(os.Environ(), command.Name != config.ReleaseCommand)
	if err != nil {
		exit(2, fmt.Errorf("the environment has bad values:\n%w", err))
	}
	if err := run(command, &c); err != nil {
		exit(1, err)
	}
}

func exit(code int, err error) {
	if !errors.Is(err, errLogged) {
		fmt.Fprintf(os.Stderr, "%s: %v\n", kube.Name, err)
	}
	os.Exit(code)
}

var errLogged = errors.New("the log has the error")

// app is the parts of the program, wired together.
type app struct {
	config  *config.Config
	log     *zap.Logger
	journal *report.Journal
	fence   leader.Fence
	clients *kube.Clients
	hetzner *hetzner.Connection
	cache   *informer.Cache
	syncer  *syncer.Syncer
}

func run(command config.Command, c *config.Config) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	c.DryRun = c.DryRun || command.Name == config.PlanCommand
	c.LeaderElect = c.LeaderElect && command.Name == config.DaemonCommand && !c.DryRun
	a := &app{config: c, log: report.NewLogger(os.Stderr, c.LogLevel, c.LogFormat)}
	a.journal = report.NewJournal(a.log)
	report.RouteKlog(a.log, a.journal.ClusterIsDown)
	var unknown []problem.Problem
	for _, name := range c.Unknown {
		unknown = append(unknown, problem.Problem{Reason: problem.UnknownVariable, Subject: name.Name, Message: name.Message, Remedy: name.Remedy})
	}
	a.journal.Problems("variables", report.Subject{}, unknown...)
	switch command.Name {
	case config.ReleaseCommand:
		return a.release(ctx)
	case config.PlanCommand:
		return a.plan(ctx, command)
	case config.TeardownCommand:
		return a.teardown(ctx, command)
	}
	if err := a.daemon(ctx); err != nil {
		a.log.Error("stopped", zap.Error(err))
		return errLogged
	}
	a.log.Info("stopped")
	return nil
}

// permit is called before every request to Hetzner and every write to Kubernetes.
func (a *app) permit() error {
	if a.config.LeaderElect {
		return a.fence.Permit()
	}
	return nil
}

func (a *app) connectCluster() (err error) {
	hooks := kube.Hooks{PermitWrite: a.permit, Reached: a.journal.ClusterReached}
	if a.config.DryRun {
		hooks.PermitWrite = func() error { return errors.New("this run may not write to Kubernetes") }
	}
	if a.clients, err = kube.Connect(hooks); err == nil {
		a.config.Namespace = cmp.Or(a.config.Namespace, a.clients.Namespace)
	}
	return err
}

func (a *app) connectHetzner() (err error) {
	c := a.config
	a.hetzner, err = hetzner.Connect(hetzner.Options{
		Endpoint: c.Endpoint, Token: c.Token, TokenFile: c.TokenFile, RequestsPerHour: c.RequestsPerHour,
		Reserve: c.QuotaReserve, ReadOnly: c.DryRun, Permit: a.permit, Version: version,
	})
	return err
}

// buildSyncer follows connectCluster, and sends no request.
func (a *app) buildSyncer() error {
	err := a.connectHetzner()
	a.cache = informer.New(a.clients.Core.RESTClient(), a.clients.Discovery.RESTClient(), a.clients.Metadata, syncer.Relevant)
	a.syncer = syncer.New(a.config, a.cache, a.clients, a.hetzner, a.journal)
	return err
}

func (a *app) identify(ctx context.Context) (err error) {
	if a.config.ClusterID == "" {
		a.config.ClusterID, err = a.clients.ClusterID(ctx)
	}
	return err
}

// daemon starts the HTTP server, the caches and then the workers. They stop in reverse order.
func (a *app) daemon(ctx context.Context) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50) // the heap is small and mostly cache, so this is cheap
	}
	if err := a.connectCluster(); err != nil {
		return err
	}
	if err := a.buildSyncer(); err != nil {
		return err
	}
	status, address := &monitor.Monitor{Syncer: a.syncer}, a.config.HTTPAddress
	if address != "" {
		bound, stop, err := status.Serve(address)
		if err != nil {
			return err
		}
		defer stop()
		address = bound
	}
	a.log.Info("starting", zap.String("version", version), zap.String("namespace", a.config.Namespace), zap.String("http", address),
		zap.Strings("classes", a.config.Classes), zap.Bool("claim_unclassed", a.config.ClaimUnclassed), zap.Bool("dry_run", a.config.DryRun))

	var background sync.WaitGroup
	defer background.Wait()
	defer a.cache.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	overdue := time.AfterFunc(slowCacheSync, func() {
		if !a.journal.ClusterIsDown() {
			a.log.Warn("waiting for the caches")
		}
	})
	synced := syncer.RetryUntilSuccess(ctx, a.journal, "identity", a.identify) && a.cache.Start(ctx, a.syncer)
	if overdue.Stop(); !synced {
		return nil // stopped before it could begin
	}
	status.Synced.Store(true)
	background.Go(func() {
		a.cache.RunRelist(ctx, a.config.ResyncInterval, func(missed []informer.Missed, err error) { a.relisted(status, missed, err) })
	})
	work := func(ctx context.Context, identity string) {
		status.Leading.Store(true)
		a.lead(ctx, identity)
	}
	if !a.config.LeaderElect {
		work(ctx, "")
		return nil
	}
	a.log.Info("standing by")
	return leader.Lead(ctx, a.clients.Leases, a.config.Namespace, &a.fence, work)
}

// lead does the work, and returns once all of it has stopped.
func (a *app) lead(ctx context.Context, identity string) {
	a.log.Info("leading", zap.String("cluster", a.config.ClusterID), zap.String("identity", identity))
	if !a.config.DryRun {
		defer a.journal.WriteEvents(a.clients.Core)()
	}
	defer a.hetzner.Close()
	var working sync.WaitGroup
	working.Go(func() { a.syncer.Run(ctx) })
	working.Go(func() {
		(&spread.Watcher{Config: a.config, Cluster: a.cache, Client: a.clients.Core, Journal: a.journal}).Run(ctx)
	})
	working.Wait()
}

func (a *app) relisted(status *monitor.Monitor, missed []informer.Missed, err error) {
	a.journal.ClusterAnswered("relist", err)
	for _, m := range missed {
		status.MissedEvents.Add(int64(len(m.Keys)))
		a.log.Warn("missed events", zap.String("kind", m.Kind), zap.Int("count", len(m.Keys)), zap.String("objects", problem.List(m.Keys)))
	}
}

func (a *app) plan(ctx context.Context, command config.Command) error {
	if err := a.connectCluster(); err != nil {
		return err
	}
	// Read the ID even if it is set. If the API server is down, this fails at once, but an informer would wait for ever.
	id, err := a.clients.ClusterID(ctx)
	if err != nil {
		return err
	}
	settings := syncer.FindSettings(ctx, a.clients, os.Environ(), a.config)
	a.config = settings.Config()
	a.config.ClusterID = cmp.Or(a.config.ClusterID, id)
	if err := a.buildSyncer(); err != nil {
		return err
	}
	if !a.cache.Start(ctx, a.syncer) {
		return ctx.Err()
	}
	preview, err := a.syncer.PreviewWith(ctx, command.Service, settings)
	if err != nil {
		return err
	}
	if !command.JSON {
		return preview.Print(os.Stdout)
	}
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	return out.Encode(preview)
}

func (a *app) release(ctx context.Context) error {
	if err := a.connectCluster(); err != nil {
		return err
	}
	if err := leader.EnsureNone(ctx, a.clients.Leases, a.config.Namespace); err != nil {
		return err
	}
	return syncer.Release(ctx, a.config, a.clients, os.Stdout)
}

func (a *app) teardown(ctx context.Context, command config.Command) error {
	if err := a.connectHetzner(); err != nil {
		return err
	}
	defer a.hetzner.Close()
	return syncer.Teardown(ctx, a.config, command, a.hetzner.Project(), os.Stdout)
}
