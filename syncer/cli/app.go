// Package cli has the subcommands, and wires the parts of the daemon together. main.go and the tests both run it.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.uber.org/zap"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/informer"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/teardown"
)

// Process is what the program gets from the process that it runs in.
type Process struct {
	Version  string
	Environ  []string
	In       io.Reader
	Out, Log io.Writer
	Connect  func(kube.Kubeconfig, kube.Hooks) (*kube.Clients, error)
}

// App is one run of the daemon or of a subcommand.
type App struct {
	process Process
	command Command
	config  *config.Config
	log     *zap.Logger
	journal *report.Journal
	fence   kube.Fence
	clients *kube.Clients
	hetzner *hetzner.Connection
	// Syncer can serve the daemon's routes once it has logged "starting".
	Syncer *syncer.Syncer
}

const namespaceVariable = "LBSYNC_NAMESPACE"

// New reads the environment, and sends no request.
func New(command Command, process Process) (*App, error) {
	environ := slices.Clone(process.Environ)
	switch {
	case command.Name == "check": // unless told otherwise, it also looks at Services without a class
		environ = slices.Insert(environ, 0, "LBSYNC_CLAIM_UNCLASSED=true")
	case command.Name == "plan":
		environ = append(environ, "LBSYNC_DRY_RUN=true")
	case command.Namespace != "":
		environ = append(environ, namespaceVariable+"="+command.Namespace)
	}
	needsToken := command.Name != "check" && command.Name != "release"
	c, err := config.Load(environ, needsToken)
	if err != nil {
		return nil, fmt.Errorf("the environment has bad values:\n%w", err)
	}
	c.LeaderElect = c.LeaderElect && command.Name == kube.Name && !c.DryRun
	log := report.NewLogger(process.Log, c.LogLevel, c.LogFormat)
	return &App{
		process: process, command: command, config: &c, log: log, journal: report.NewJournal(log),
	}, nil
}

// states reports whether the environment gives a variable a value.
func (a *App) states(variable string) bool { return a.config.Stated[variable] != "" }

// RouteKlog sends the lines of client-go, for the whole process, to this program's log.
func (a *App) RouteKlog() { report.RouteKlog(a.log, a.journal.ClusterIsDown) }

// Run returns when the command is done, or ctx has ended. The daemon also logs its error.
func (a *App) Run(ctx context.Context) error {
	if a.command.Name == "check" {
		return a.check()
	}
	unknown := problem.OfMistakes(problem.UnknownVariable, a.config.Unknown)
	a.journal.Problems("variables", report.Subject{}, unknown...)
	switch a.command.Name {
	case "release":
		return a.release(ctx)
	case "plan":
		return a.plan(ctx)
	case "teardown":
		return a.teardown(ctx)
	}
	if err := a.daemon(ctx); err != nil {
		a.log.Error("stopped", zap.Error(err))
		return err
	}
	a.log.Info("stopped")
	return nil
}

// permit is called before every request to Hetzner and every write to Kubernetes.
func (a *App) permit() error {
	if a.config.LeaderElect {
		return a.fence.Permit()
	}
	return nil
}

func (a *App) connectCluster() (err error) {
	hooks := kube.Hooks{PermitWrite: a.permit, Reached: a.journal.ClusterReached}
	if a.config.DryRun {
		hooks.PermitWrite = func() error { return errors.New("this run may not write to Kubernetes") }
	}
	a.clients, err = a.process.Connect(a.command.Kubeconfig, hooks)
	if err == nil {
		a.config.Namespace = cmp.Or(a.config.Namespace, a.clients.Namespace)
	}
	return err
}

func (a *App) connectHetzner() (err error) {
	c := a.config
	a.hetzner, err = hetzner.Connect(hetzner.Options{
		Endpoint: c.Endpoint, Token: c.Token, TokenFile: c.TokenFile, RequestsPerHour: c.RequestsPerHour,
		Reserve: c.QuotaReserve, ReadOnly: c.DryRun, Permit: a.permit, Version: a.process.Version,
	})
	return err
}

func (a *App) newInformers() *informer.Cache {
	c := a.clients
	return informer.New(c.Core.RESTClient(), c.Discovery.RESTClient(), c.Metadata, syncer.Relevant)
}

func (a *App) teardown(ctx context.Context) error {
	if err := a.connectHetzner(); err != nil {
		return err
	}
	defer a.hetzner.Close()
	// The cluster may be gone, so teardown can do without one. But a mistake in a flag must not pass for that.
	err := a.connectCluster()
	if err != nil && a.command.Kubeconfig != (kube.Kubeconfig{}) {
		return err
	}
	run := teardown.Teardown{
		Project: a.hetzner.Project(), Cluster: a.command.Cluster, Delete: a.command.Yes, Config: a.config, Out: a.process.Out,
	}
	return run.Run(ctx, a.clients, err)
}
