package cli

import (
	"context"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/status"
)

// impact is what applying manifests would change at Hetzner. It is the JSON of plan -f.
type impact struct {
	*planResult
	Risks     []risk          `json:"risks"`
	Balancers []*balancerPlan `json:"balancers"`
	// Problems are those that the Services would have afterwards.
	Problems []finding `json:"problems"`
	// MonthlyPrice is the sum for Balancers.
	MonthlyPrice priceChange `json:"monthlyPrice"`
	// NotPlanned are the parts of the input that the plan says nothing about, and why.
	NotPlanned []finding `json:"notPlanned,omitempty"`
}

// addManifests applies the manifests to cluster, which p.Caches reads, and adds the balancers of their Services.
func (p *planner) addManifests(ctx context.Context, cluster *manifestCluster, set *manifests, c *config.Config) error {
	p.impact = &impact{
		planResult: &p.planResult, Risks: []risk{}, Balancers: []*balancerPlan{}, Problems: []finding{},
		NotPlanned: set.notPlanned(),
	}
	applied, err := cluster.applyAll(ctx, set, p.Caches.Services)
	if err != nil {
		return err
	}
	var keys []string
	for _, service := range applied {
		keys = append(keys, p.Caches.KeysOf(service.key())...)
		for _, unserved := range status.Unserved(c, p.Caches.Service(service.key())) {
			found := service.findingOf(unserved)
			p.impact.Problems = append(p.impact.Problems, found)
			p.impact.NotPlanned = append(p.impact.NotPlanned, found)
		}
	}
	err = p.addBalancers(ctx, keys)
	slices.SortStableFunc(p.impact.Risks, byKind)
	return err
}

func (p *planner) addImpact(b *balancerPlan, now, final *syncer.StageResult) {
	i, before := p.impact, now.Balancer
	i.Balancers = append(i.Balancers, b)
	i.MonthlyPrice.before = i.MonthlyPrice.before.Plus(b.MonthlyPrice.before)
	i.MonthlyPrice.after = i.MonthlyPrice.after.Plus(b.MonthlyPrice.after)
	for n, key := range b.Services {
		for _, found := range now.Statuses[n].Problems {
			i.Problems = append(i.Problems, finding{Service: key, Problem: problem.InLocation(found, b.Location)})
		}
	}
	risks := findRisks(before, balancerAfter(final), final)
	if b.Retires {
		risks = withRetirement(risks, before, now.Wanted.OnDelete.Outcome == desired.Deleted)
	}
	for _, r := range risks {
		r.Services, r.Message, r.isLive = b.Services, problem.LocationPrefix(b.Location)+r.Message, before != nil
		if b.Paused {
			r.Message += ", once the balancer is no longer paused"
		}
		i.Risks = append(i.Risks, r)
	}
	if before != nil {
		p.Firewall.after[before.ID] = b.after
	}
}
