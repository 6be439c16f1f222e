package syncer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/firewall"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

const firewallKey = "firewall"

// firewallKeeper keeps our rules in LBSYNC_FIREWALL, and takes them out of all other firewalls.
// Its one key has a queue of its own, because the workers of the Services may all be waiting.
type firewallKeeper struct {
	*Syncer
	pending *queue.Queue[string]
	// shared is the copy of view that the reconciles of the Services read.
	shared atomic.Pointer[firewall.View]

	// Only run uses the rest.
	view         firewall.View
	failingSince time.Time
	// unmet has, by firewall, what was still to do after its last edit. The same plan is not tried again at once.
	unmet map[int64]unmetPlan
}

// unmetPlan is a plan that Hetzner has refused, that a dry run has logged, or that only the operator can complete.
type unmetPlan struct {
	summary string
	refusal error
}

func newFirewallKeeper(s *Syncer) *firewallKeeper {
	// The next read has to show a write whose reply was lost.
	backoff := queue.Backoff{Base: hetzner.ReadLag, Max: s.timings.ReconcileBackoff.Max}
	k := &firewallKeeper{
		Syncer: s, pending: queue.New[string](backoff, rate.NewLimiter(rate.Inf, 0)), unmet: map[int64]unmetPlan{},
	}
	k.setView(firewall.View{Name: s.config.Firewall})
	return k
}

func (k *firewallKeeper) setView(view firewall.View) {
	k.view = view
	k.shared.Store(&view)
}

// wake follows every reconcile of a balancer. The delay lets one write serve several of them.
func (k *firewallKeeper) wake() { k.pending.AddAfter(firewallKey, queue.Periodic, wait.Tick) }

// run ends with ctx, or when no firewall is kept and none has a rule of ours.
func (k *firewallKeeper) run(ctx context.Context) {
	k.pending.Add(firewallKey, queue.Periodic)
	for {
		if _, ok := k.pending.Get(ctx); !ok {
			return
		}
		reconcileCtx, cancel := context.WithTimeout(ctx, wait.ReconcileTimeout)
		err := k.reconcileRules(reconcileCtx)
		cancel()
		if ctx.Err() != nil {
			return
		}
		k.noteResult(err)
		switch {
		case err != nil:
			k.pending.Failed(firewallKey)
		case !k.hasWork():
			return
		default:
			k.pending.AddAfter(firewallKey, queue.Periodic, k.timings.MinRecheck)
			k.pending.Done(firewallKey)
		}
	}
}

func (k *firewallKeeper) hasWork() bool {
	return k.view.Name != "" || slices.ContainsFunc(k.view.All, func(f *hetzner.Firewall) bool {
		return len(firewall.OpeningsOf(f.Rules, k.config.ClusterID)) > 0
	})
}

// reconcileRules sends no request while the last listing is recent and has the wanted rules.
func (k *firewallKeeper) reconcileRules(ctx context.Context) error {
	project, view := k.hetzner.Project(), k.view
	if err := project.Outage(); err != nil {
		return err
	}
	if !k.failingSince.IsZero() || view.ListedAt.Before(k.listAfter()) {
		view.ListedAt = time.Now()
		all, err := project.Firewalls(ctx)
		if err != nil {
			return err
		}
		k.setView(view.With(all))
		if !k.config.DryRun {
			clear(k.unmet)
		}
	}
	if !k.hasWork() {
		return nil
	}
	known := project.Snapshot()
	for id := range k.input(project).Needs {
		if known.Balancer(id) == nil {
			// Only a read by ID proves that it is deleted. If that fails, its address stays.
			_ = k.fetch(ctx, hetzner.Needs{BalancerID: id, Balancer: hetzner.AnyTime})
		}
	}
	var failure error
	for _, f := range k.view.All {
		plan := firewall.Build(k.input(project), f)
		if summarize(plan) == k.unmet[f.ID].summary {
			continue
		}
		if len(plan.Removed) > 0 {
			if err := k.listBeforeClosing(ctx); err != nil {
				return err
			}
		}
		delete(k.unmet, f.ID)
		left, err := k.edit(ctx, project, f, firewall.Build)
		unmet := unmetPlan{summary: summarize(left)}
		if hetzner.KindOf(err) == hetzner.Refused && view.Failure != nil {
			// The refusal has lasted, so the firewall may be full. Addresses must still be able to leave it.
			unmet.refusal = err
			_, err = k.edit(ctx, project, f, firewall.Shrink)
		}
		if err == nil {
			k.unmet[f.ID] = unmet
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

// listBeforeClosing lists the balancers, so that no rule is removed for a listener that an older read lacks.
// The previous leader may have just added one. In a restored copy, the original may have just created a balancer.
func (k *firewallKeeper) listBeforeClosing(ctx context.Context) error {
	trustedFrom := k.leaderSince.Add(hetzner.ReadLag)
	if err := wait.Sleep(ctx, time.Until(trustedFrom)); err != nil {
		return err
	}
	return k.fetch(ctx, hetzner.Needs{Balancers: wait.Latest(k.view.ListedAt, trustedFrom)})
}

// summarize returns "" for a plan with nothing to do and nothing to say.
func summarize(p firewall.Plan) string {
	if !p.Changes && len(p.NotApplied) == 0 {
		return ""
	}
	return fmt.Sprint(p.Added, p.Removed, p.NotApplied) // maps are printed in order
}

// edit plans on a fresh read of a firewall, and writes the plan. It returns what is left of it.
func (k *firewallKeeper) edit(
	ctx context.Context, project *hetzner.Project, f *hetzner.Firewall,
	build func(firewall.Input, *hetzner.Firewall) firewall.Plan,
) (plan firewall.Plan, err error) {
	dryRun := k.config.DryRun
	after, err := project.EditFirewall(ctx, f.ID, func(read *hetzner.Firewall) ([]hetzner.FirewallRule, bool) {
		view := k.view.Updated(read)
		plan = build(k.input(project), read)
		if view.IsKept(read) {
			view.Closing, view.NotApplied = plan.Removed, plan.NotApplied
		}
		k.setView(view)
		return plan.Rules, plan.Changes && !dryRun
	})
	if err != nil {
		return plan, fmt.Errorf("firewall %q: %w", f.Name, err)
	}
	k.setView(k.view.Updated(after))
	if !plan.Changes {
		return plan, nil
	}
	log := k.journal.Log(report.Subject{}).With(
		zap.String("firewall", after.Name), zap.String("action", "set firewall rules"),
		zap.String("old", strings.Join(firewall.Describe(plan.Removed), "; ")),
		zap.String("new", strings.Join(firewall.Describe(plan.Added), "; ")))
	if dryRun {
		log.Info("would change")
		return plan, nil
	}
	log.Info("changed")
	k.wake() // a former firewall may no longer be needed
	// The next read has to show this write, and more changes share the next one.
	return firewall.Plan{NotApplied: plan.NotApplied}, wait.Sleep(ctx, hetzner.ReadLag)
}

func (k *firewallKeeper) input(project *hetzner.Project) firewall.Input {
	in := firewall.Input{Cluster: k.config.ClusterID, View: k.view, Needs: map[int64]firewall.Need{}}
	for _, known := range k.Caches.Records.All() {
		if id := known.Balancer.ID; id != 0 && known.Left.IsZero() {
			in.Needs[id] = firewall.Need{Balancer: id, MayRollBack: true} // until it is reconciled
		}
	}
	k.states.forEachBalancer(func(b *balancerState) {
		if b.need.Balancer != 0 {
			in.Needs[b.need.Balancer] = b.need
		}
	})
	listed := project.Snapshot() // after the needs, so that it has their balancers
	in.Balancers, in.Incomplete = listed.Balancers.Items, listed.Balancers.At.IsZero() || project.Outage() != nil
	for id := range in.Needs {
		in.Incomplete = in.Incomplete || listed.Balancer(id) == nil && !slices.Contains(listed.Gone, id)
	}
	return in
}

// listAfter returns how new the last listing has to be. When all checks of a port
// begin to fail, the cause may be that another tool has removed our rules.
func (k *firewallKeeper) listAfter() time.Time {
	at := time.Now().Add(-k.timings.MaxRecheck)
	k.states.forEachBalancer(func(b *balancerState) {
		for _, w := range b.memory.Waits {
			if w.Reason == wait.AnyHealthy && len(b.need.Ports) > 0 {
				at = wait.Latest(at, w.Since)
			}
		}
	})
	return at
}

// noteResult reports how a reconcile has ended.
func (k *firewallKeeper) noteResult(err error) {
	if err == nil {
		k.failingSince = time.Time{}
		for _, f := range k.view.All {
			err = cmp.Or(err, k.unmet[f.ID].refusal)
		}
	} else {
		k.journal.Log(report.Subject{}).Debug("change failed", zap.String("firewall", k.view.Name), zap.Error(err))
		k.failingSince = cmp.Or(k.failingSince, time.Now())
	}
	if k.failingSince.IsZero() || time.Since(k.failingSince) >= wait.FirewallRetries && k.hasWork() {
		k.setView(k.view.Failing(err))
	}
	k.journal.Problems("firewall", report.Subject{}, k.view.Problems()...)
}
