package syncer

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/schedule"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/topology"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// maxRounds limits how often the stages run in one reconcile. Each read can show that one more is needed.
const maxRounds = 12

var errTooManyRounds = errors.New("the balancer or its listings changed at every read, so this reconcile made no plan")

// purpose is what a result is used for.
type purpose int

const (
	forReconcile purpose = iota
	// forUnrecorded plans only the steps that are safe although the records cannot be written.
	forUnrecorded
	// forPreview gives a verdict on every Node, and a result for every member of a group.
	forPreview
)

// stageInput is all that runStages reads.
type stageInput struct {
	observe     observe.Input
	attempts    schedule.Attempts
	healthWait  schedule.HealthWait
	leaderSince time.Time
	holds       schedule.Holds
	explain     bool
}

// evaluate resolves the key's group and runs the stages on what is known of
// Hetzner. If they needed something newer, it reads that and runs them again.
func (s *Syncer) evaluate(ctx context.Context, key string, use purpose) (*result, error) {
	project, now := s.hetzner.Project(), time.Now()
	for range maxRounds {
		known := project.Snapshot()
		r, needs := s.decide(key, &known, now, use), hetzner.Needs{}
		switch {
		case len(r.group.Members) == 0 && !known.Balancers.At.IsZero():
			return r, nil
		case r.live != nil:
			r.project, needs = project, r.live.Catalog.Needs()
			needs.Balancer = timing.Latest(needs.Balancer, r.work.ReadAfter)
			if r.live.Balancer.ReadAt.Before(r.work.ReadAfter) && s.freshReads.preferListing(len(known.Balancers.Items), now) {
				needs.Balancers = timing.Latest(needs.Balancers, r.work.ReadAfter)
			}
		}
		changed, err := s.fetchWhenAdmitted(ctx, project, r, needs, &known, use)
		s.reportOutage(project)
		if err == nil && r.live != nil && s.readSecrets(ctx, r.live.Secrets) {
			continue
		}
		if err != nil || !changed {
			return r, err
		}
	}
	return nil, errTooManyRounds
}

// decide resolves the key's group. It runs the other stages only if the group is reconciled under this key.
func (s *Syncer) decide(key string, known *hetzner.Snapshot, now time.Time, use purpose) (r *result) {
	s.index.markChanged(key) // the cache can be ahead of its events
	s.withResolver(known, func(resolver ownership.Resolver) {
		r = &result{group: resolver.Resolve(key)}
		if len(r.group.Members) > 0 && (r.key() == key || use == forPreview) {
			r = runStages(s.stageInput(resolver, r.group, now, use))
		}
	})
	return r
}

func (s *Syncer) stageInput(resolver ownership.Resolver, group ownership.Group, now time.Time, use purpose) stageInput {
	pods, withoutNode := map[string]topology.Pods{}, sets.New[string]()
	for _, m := range group.Members {
		endpoints := s.cluster.EndpointSlices(m.Key)
		if pods[m.Key] = topology.NewPods(endpoints...); topology.OnlyEndpointsWithoutNode(endpoints) {
			withoutNode.Insert(m.Key)
		}
	}
	history, attempts := s.states.history(group, now)
	in := stageInput{
		observe: observe.Input{
			Resolver: resolver, Group: group, Nodes: s.nodes.get(s.cluster), Pods: pods, EndpointsWithoutNode: withoutNode,
			Secrets: s.secrets.all(), History: history, Now: now,
		},
		attempts: attempts, explain: use == forPreview,
	}
	if use != forPreview {
		in.holds = schedule.Holds{QuotaLow: s.hetzner.Usage().Low, EditsUntil: s.states.editsHeldUntil(group), Unrecorded: use == forUnrecorded}
	}
	in.healthWait = s.states.healthWait(group.Writer().Key)
	if !s.config.DryRun {
		in.leaderSince = s.leaderSince
	}
	return in
}
