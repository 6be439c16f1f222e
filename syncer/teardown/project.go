package teardown

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

// deletionsPerRound are sent at once, while the listing is fresh. A later one would have to read its balancer again.
const deletionsPerRound = 200

// list reads the project anew.
func list(ctx context.Context, project *hetzner.Project) (listing, error) {
	now := time.Now()
	if err := project.Fetch(ctx, hetzner.Needs{Balancers: now, Certificates: now, Servers: now}); err != nil {
		return listing{}, err
	}
	s := project.Snapshot()
	if s.Certificates.At.Before(now) { // Fetch keeps an old listing of them when it gets no answer
		return listing{}, &hetzner.Error{Kind: hetzner.Unanswered, Message: "Hetzner did not list the certificates"}
	}
	firewalls, err := project.Firewalls(ctx)
	return listing{s.Balancers.Items, s.Certificates.Items, s.Servers.Items, firewalls}, err
}

// deleteUnused tries the items that are neither in use nor refused, and notes the result in each.
func (r *Teardown) deleteUnused(ctx context.Context, pending []item) {
	ready := lo.Reject(lo.ToSlicePtr(pending), func(it *item, _ int) bool { return it.inUse || it.isRefused() })
	byKind := lo.GroupBy(ready, func(it *item) kind { return it.kind })
	var running sync.WaitGroup
	for _, it := range lo.Slice(append(byKind[balancerKind], byKind[certificateKind]...), 0, deletionsPerRound) {
		running.Go(func() { it.failure = deleteOne(ctx, r.Project, *it) })
	}
	running.Wait()
	removeLabels(ctx, r.Project, byKind[serverLabelKind])
	r.removeRules(ctx, byKind[firewallRulesKind])
}

func deleteOne(ctx context.Context, project *hetzner.Project, it item) error {
	if it.kind == certificateKind {
		return apply(ctx, project, nil, hetzner.DeleteCertificate{Certificate: it.certificate})
	}
	for _, ip := range it.balancer.PrimaryIPs() {
		if err := apply(ctx, project, nil, hetzner.KeepPrimaryIP{ID: ip.PrimaryIP, Address: ip.IP}); err != nil {
			return fmt.Errorf("turn off auto_delete of its Primary IP %s: %w", ip.IP, err)
		}
	}
	return apply(ctx, project, it.balancer, hetzner.Delete{})
}

// apply makes one change, and waits until its action has ended.
func apply(ctx context.Context, project *hetzner.Project, base *hetzner.Balancer, change hetzner.Change) error {
	ended := make(chan error, 1)
	if err := project.Start(ctx, base, change, func(_ int64, err error) { ended <- err }); err != nil {
		return err
	}
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// removeLabels asks for all labels at once, so that each server is written once.
func removeLabels(ctx context.Context, project *hetzner.Project, labels []*item) {
	var removals []hetzner.LabelChange
	type outcome struct {
		label  *item
		server int64
		err    error
	}
	ended := make(chan outcome, lo.SumBy(labels, func(it *item) int { return len(it.servers) }))
	for _, it := range labels {
		it.failure = nil
		for _, server := range it.servers {
			removals = append(removals, hetzner.LabelChange{
				Target: hetzner.Target{Server: server, Via: it.label},
				Done:   func(err error) { ended <- outcome{it, server, err} },
			})
		}
	}
	project.Label("teardown", removals)
	for range removals {
		select {
		case o := <-ended:
			// A transient failure wins, so that the label is tried again.
			if o.err != nil && (o.label.failure == nil || isTransient(o.err)) {
				o.label.failure = fmt.Errorf("server %d: %w", o.server, o.err)
			}
		case <-ctx.Done(): // the caller sees that too
		}
	}
}

// isTransient reports whether the same request may succeed later.
func isTransient(err error) bool {
	kind := hetzner.KindOf(err)
	return kind != hetzner.Refused && kind != hetzner.Unauthorized && !errors.Is(err, context.Canceled)
}
