// This file is the subcommand plan. It runs the stages of a reconcile, and writes nothing.

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// planResult is what the results of plan and plan -f have in common.
type planResult struct {
	Cluster string `json:"cluster"`
	// Firewall is left out without LBSYNC_FIREWALL.
	Firewall firewallPreview `json:"firewall,omitzero"`
	settingsOrigin
}

// preview is what the daemon would do now. With manifests, it is what the daemon would do after they are applied.
type preview struct {
	planResult
	// Records were read from Namespace. If a daemon runs and there are none, the namespace is probably wrong.
	Namespace string            `json:"namespace"`
	Records   int               `json:"records"`
	Services  []servicePreview  `json:"services"`
	Orphans   problem.Problems  `json:"orphans"`
	Retained  []balancerPreview `json:"retained"`

	// impact is nil without manifests.
	impact *impact
}

// planner has what a plan reads.
type planner struct {
	preview
	command Command
	*syncer.Syncer
	project *hetzner.Project
}

func (a *App) plan(ctx context.Context) error {
	if err := a.connectCluster(); err != nil {
		return err
	}
	namespace := cmp.Or(a.command.Namespace, a.clients.Namespace) // as in kubectl
	set := &manifests{namespace: namespace, forPlan: true}
	err := set.read(a.command.Files, a.process.In)
	if err != nil || len(set.unreadable) > 0 {
		return cmp.Or(err, set.readError())
	}
	// Read the ID even if it is set. If the API server is down, this fails at once, and an informer would not.
	id, err := a.clients.ClusterID(ctx)
	if err != nil {
		return err
	}
	origin, err := a.useDaemonSettings(ctx)
	if err != nil {
		return err
	}
	a.config.ClusterID = cmp.Or(a.config.ClusterID, id)
	if err := a.connectHetzner(); err != nil {
		return err
	}
	defer a.hetzner.Close()
	informers := a.newInformers()
	cluster := newManifestCluster(informers)
	p := planner{
		command: a.command, Syncer: syncer.New(a.config, cluster, a.clients, a.hetzner, a.journal), project: a.hetzner.Project(),
		preview: preview{
			planResult: planResult{Cluster: a.config.ClusterID, settingsOrigin: origin}, Namespace: a.config.Namespace,
			Services: []servicePreview{}, Orphans: problem.Problems{}, Retained: []balancerPreview{},
		},
	}
	if !informers.Start(ctx, p.Syncer) { // a Syncer that does not run queues nothing
		return ctx.Err()
	}
	if err := p.read(ctx, a.config.Firewall); err != nil {
		return err
	}
	switch {
	case len(a.command.Files) > 0:
		err = p.addManifests(ctx, cluster, set, a.config)
	case a.command.Service != "":
		err = p.addService(ctx, namespace+"/"+a.command.Service, a.config.Classes)
	default:
		err = p.addAll(ctx)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%w\n%s", err, origin.describe())
	case p.impact == nil:
		return a.print(p.preview, p.print)
	}
	err = a.print(p.impact, p.print)
	if a.command.FailOnRisk && slices.ContainsFunc(p.impact.Risks, func(r risk) bool { return r.isLive }) {
		return errors.New("the manifests would lose an address, interrupt traffic, or open a port of a live balancer")
	}
	return err
}

// read gets what every plan needs.
func (p *planner) read(ctx context.Context, firewall string) error {
	if err := p.Caches.Records.Load(ctx); err != nil {
		return err
	}
	needs := hetzner.Needs{Certificates: hetzner.AnyTime}
	if len(p.command.Files) > 0 {
		needs = hetzner.Needs{Types: time.Now()} // the built-in estimate has no prices
	}
	if err := p.project.Fetch(ctx, needs); err != nil {
		return problem.WithRemedy(err)
	}
	p.Records, p.Firewall = len(p.Caches.Records.All()), readFirewall(ctx, p.project, firewall)
	return nil
}

// addAll adds the Services of one namespace, or else all that the cluster has.
func (p *planner) addAll(ctx context.Context) error {
	keys, known := p.Caches.Keys(), p.project.Snapshot()
	if p.command.Namespace != "" {
		inNamespace := func(key string, _ int) bool { return strings.HasPrefix(key, p.command.Namespace+"/") }
		return p.addBalancers(ctx, lo.Filter(keys, inNamespace))
	}
	p.Orphans = append(p.Orphans, p.Caches.Orphans(known).Problems...)
	for _, b := range ownership.Retained(known.Balancers.Items, p.Cluster) {
		p.Retained = append(p.Retained, previewBalancer(b, ownership.OriginOf(b), known.Certificates.Items))
	}
	return p.addBalancers(ctx, keys)
}

func (p *planner) addService(ctx context.Context, key string, classes []string) error {
	err := p.addBalancers(ctx, p.Caches.KeysOf(key))
	switch {
	case err != nil || len(p.Services) > 0:
		return err
	case p.Caches.Service(key) == nil:
		return fmt.Errorf("there is no Service %q; see those that exist with: kubectl get services -A", key)
	}
	return fmt.Errorf("%s is not served: it must be of type LoadBalancer, and have a class from LBSYNC_CLASSES (%s); "+
		"a Service without a class is served only with LBSYNC_CLAIM_UNCLASSED", key, strings.Join(classes, ", "))
}

// addBalancers runs the stages once for each balancer, also if Services share it.
func (p *planner) addBalancers(ctx context.Context, keys []string) error {
	asked, done := sets.New(keys...), sets.New[string]()
	for _, key := range keys {
		if done.Has(key) {
			continue
		}
		now, final, err := p.evaluate(ctx, key)
		if err != nil {
			return fmt.Errorf("%s: %w", key, problem.WithRemedy(err))
		}
		if now.Live == nil {
			continue
		}
		p.Firewall.note(final)
		known := p.project.Snapshot()
		b := planBalancer(now, final, known)
		if p.impact != nil {
			p.addImpact(b, now, final)
		}
		for i, member := range now.Members {
			done.Insert(member.BalancerKey())
			if asked.Has(member.BalancerKey()) || p.impact != nil { // manifests affect all who share the balancer
				p.Services = append(p.Services, p.previewService(b, now, i))
			}
		}
	}
	slices.SortStableFunc(p.Services, func(a, b servicePreview) int { return strings.Compare(a.Service, b.Service) })
	p.Firewall.finish(p.project, p.Cluster)
	return nil
}

// evaluate returns what the daemon would do now. For manifests, final is what it would do once all certificates are
// ready. Without that, a port that opens a minute later would be missed, and so would its balancer's price.
func (p *planner) evaluate(ctx context.Context, key string) (now, final *syncer.StageResult, err error) {
	now, err = p.Preview(ctx, key, p.Firewall.explain)
	if err != nil || now.Live == nil || p.impact == nil {
		return now, now, err
	}
	var facts assumedFacts
	final, err = facts.settle(func() (*syncer.StageResult, error) {
		return p.Preview(ctx, key, func(in *syncer.StageInput) {
			p.Firewall.explain(in)
			facts.into(in)
		})
	})
	if err == nil && final.Live == nil {
		final = now
	}
	return now, final, err
}
