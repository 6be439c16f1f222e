package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// applyAll applies the Services that have or ask for a balancer, and returns them. It fails if Kubernetes would
// refuse one. It reads the existing ones again, because the cache does not know who has set their annotations.
func (c *manifestCluster) applyAll(
	ctx context.Context, set *manifests, services *kube.Services,
) (applied []*manifestService, err error) {
	refusals := lo.Filter(set.findings, func(f finding, _ int) bool { return f.Reason == Invalid })
	for _, service := range set.services {
		live := c.Service(service.key())
		if !service.isAboutBalancers() && (live == nil || !syncer.Relevant(live)) {
			continue
		}
		if live != nil {
			if live, err = services.Live(ctx, service.key()); err != nil {
				return nil, fmt.Errorf("read Service %s: %w", service.key(), err)
			}
		}
		if changesClass(live, c.apply(service, live)) {
			refusals = append(refusals, service.findingOf(problem.NotServed.Warning(
				fmt.Sprintf("spec.loadBalancerClass cannot change from %q, so Kubernetes refuses the Service",
					ownership.Class(live)),
				"keep the class: recreating the Service can delete its balancer and lose its addresses",
			)))
		}
		applied = append(applied, service)
	}
	for _, f := range refusals {
		err = errors.Join(err, fmt.Errorf("%s: Service %s: %s", f.place(), f.Service, printable(f.String())))
	}
	return applied, err
}

func changesClass(live, applied *corev1.Service) bool {
	staysBalancer := live != nil && ownership.WantsBalancer(live) && ownership.WantsBalancer(applied)
	return staysBalancer && ownership.Class(live) != ownership.Class(applied)
}
