package cli

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/informer"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// slowCacheSync is when a wait for the first listings is logged. Even a large cluster needs less.
const slowCacheSync = 30 * time.Second

// daemon starts the HTTP server, the caches and then the workers. They stop in reverse order.
func (a *App) daemon(ctx context.Context) error {
	if err := errors.Join(a.connectCluster(), a.connectHetzner()); err != nil {
		return err
	}
	informers, address := a.newInformers(), a.config.HTTPAddress
	a.Syncer = syncer.New(a.config, informers, a.clients, a.hetzner, a.journal)
	if address != "" {
		bound, stop, err := a.Syncer.Serve(address)
		if err != nil {
			return err
		}
		defer stop()
		address = bound
	}
	a.log.Info("starting", zap.String("version", a.process.Version), zap.String("namespace", a.config.Namespace),
		zap.String("http", address), zap.Strings("classes", a.config.Classes),
		zap.Bool("claim_unclassed", a.config.ClaimUnclassed), zap.Bool("dry_run", a.config.DryRun))

	err := a.refuseSecondDaemon(ctx)
	if err != nil {
		return err
	}

	var background sync.WaitGroup
	defer background.Wait()
	defer informers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	overdue := time.AfterFunc(slowCacheSync, func() {
		if !a.journal.ClusterIsDown() {
			a.log.Warn("waiting for the caches")
		}
	})
	synced := syncer.RetryUntilSuccess(ctx, a.journal, "identity", a.identify) && informers.Start(ctx, a.Syncer)
	overdue.Stop()
	if !synced {
		return nil // stopped before it could begin
	}
	a.Syncer.Monitor.Synced.Store(true)
	background.Go(func() { informers.RunRelist(ctx, a.config.ResyncInterval, a.relisted) })
	if !a.config.LeaderElect {
		a.lead(ctx, "")
		return nil
	}
	a.log.Info("standing by")
	return kube.Lead(ctx, a.clients.Leases, a.config.Namespace, &a.fence, a.lead)
}

func (a *App) identify(ctx context.Context) (err error) {
	if a.config.ClusterID == "" {
		a.config.ClusterID, err = a.clients.ClusterID(ctx)
	}
	return err
}

// lead does the work, and returns once all of it has stopped.
func (a *App) lead(ctx context.Context, identity string) {
	var working sync.WaitGroup
	if !a.config.DryRun {
		defer a.journal.WriteEvents(a.clients.Core)()
		a.storeSettings(ctx)
		working.Go(func() {
			for wait.Sleep(ctx, a.config.ResyncInterval) == nil { // the write may have failed, or the ConfigMap be gone
				a.storeSettings(ctx)
			}
		})
	}
	a.log.Info("leading", zap.String("cluster", a.config.ClusterID), zap.String("identity", identity))
	defer a.hetzner.Close()
	a.Syncer.Run(ctx)
	working.Wait()
}

func (a *App) relisted(missed []informer.Missed, err error) {
	a.journal.ClusterAnswered("relist", err)
	for _, m := range missed {
		a.Syncer.Monitor.MissedEvents.Add(float64(len(m.Keys)))
		a.log.Warn("missed events", zap.String("kind", m.Kind), zap.Int("count", len(m.Keys)),
			zap.String("objects", problem.List(m.Keys)))
	}
}
