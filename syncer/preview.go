package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/daemonenv"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/model"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// Preview is what the daemon would do now.
type Preview struct {
	Cluster string `json:"cluster"`
	// Records were read from Namespace. If a daemon runs and there are none, the namespace is probably wrong.
	Namespace string            `json:"namespace"`
	Records   int               `json:"records"`
	Services  []servicePreview  `json:"services"`
	Orphans   []problem.Problem `json:"orphans"`
	Retained  []balancerPreview `json:"retained"`
	// Warning says why the daemon's settings, or some of them, could not be read.
	Warning string `json:"warning,omitempty"`
	// Settings is set if they were read from the daemon's Pod.
	Settings *daemonenv.Source `json:"settings,omitempty"`
}

type servicePreview struct {
	Service  string           `json:"service"`
	Balancer *balancerPreview `json:"balancer"`
	// Changes are those of the whole balancer, which other Services may share.
	Changes  []changePreview   `json:"changes"`
	Paused   bool              `json:"paused"`
	OnDelete string            `json:"onDelete"`
	Problems []problem.Problem `json:"problems"`
	Nodes    []model.Verdict   `json:"nodes"`
	Health   []nodeHealth      `json:"health,omitempty"`
}

type changePreview struct {
	hetzner.Description
	Node string `json:"node,omitempty"`
	// Reason says why a Node's target is removed.
	Reason problem.Reason `json:"reason,omitempty"`
	Gap    string         `json:"gap,omitempty"`
	// WaitsForHealth means that the change is made only when another target has passed its health check.
	WaitsForHealth bool `json:"waitsForHealth,omitempty"`
}

// Preview runs the stages of a reconcile, and writes nothing. An empty key stands for all Services.
func (s *Syncer) Preview(ctx context.Context, only string) (*Preview, error) {
	return s.preview(ctx, only, s.config)
}

// preview takes the running daemon's settings too, or nil if it is unknown which Services the daemon serves.
func (s *Syncer) preview(ctx context.Context, only string, daemon *config.Config) (*Preview, error) {
	if err := s.records.Load(ctx); err != nil {
		return nil, err
	}
	if err := s.fetch(ctx, hetzner.Needs{Certificates: hetzner.AnyTime}); err != nil {
		return nil, errors.New(outageProblem(err).String())
	}
	preview := &Preview{Cluster: s.config.ClusterID, Namespace: s.config.Namespace, Records: len(s.records.All()), Services: []servicePreview{}, Orphans: []problem.Problem{}, Retained: []balancerPreview{}}
	keys := []string{only}
	if only == "" {
		keys, preview.Orphans = s.allKeys(), append(preview.Orphans, s.orphans().Problems...)
		project := s.hetzner.Project().Snapshot()
		for _, b := range ownership.Retained(project.Balancers.Items, s.config.ClusterID) {
			preview.Retained = append(preview.Retained, previewBalancer(b, record.Origin(b.Labels[ownership.LabelOrigin]), project.Certificates.Items))
		}
	}
	for _, key := range keys {
		r, err := s.evaluate(ctx, key, forPreview)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		if len(r.group.Members) > 0 {
			preview.Services = append(preview.Services, previewOf(r, key, daemon))
		}
	}
	if only != "" && len(preview.Services) == 0 {
		if s.cluster.Service(only) == nil {
			return nil, fmt.Errorf("there is no Service %q; see those that exist with: kubectl get services -A", only)
		}
		return nil, fmt.Errorf("%s is not served: it must be of type LoadBalancer, with a class from LBSYNC_CLASSES (%s) or, with LBSYNC_CLAIM_UNCLASSED, none", only, strings.Join(s.config.Classes, ", "))
	}
	return preview, nil
}

func previewOf(r *result, key string, daemon *config.Config) servicePreview {
	member := slices.IndexFunc(r.group.Members, func(m ownership.Member) bool { return m.Key == key })
	s := withoutFalsePromise(r, member, daemon)
	p := servicePreview{
		Service: key, Paused: r.spec.Paused, OnDelete: s.OnDelete, Changes: []changePreview{},
		Problems: append([]problem.Problem{}, s.Problems...), Nodes: append([]model.Verdict{}, r.wanted.Verdicts(key)...), Health: previewHealth(r, key),
	}
	if b := r.group.Balancer; b != nil {
		p.Balancer = new(previewBalancer(b, r.group.Origin, r.project.Snapshot().Certificates.Items))
	}
	for i, step := range slices.Concat(r.plan.Steps, r.plan.Waiting) {
		target, _ := step.Target()
		removal := r.wanted.Removals[target.Machine()]
		p.Changes = append(p.Changes, changePreview{
			Description: step.Description, Node: cmp.Or(r.wanted.NodeOf[target.Machine()], removal.Node), Reason: removal.Reason,
			Gap: step.Gap, WaitsForHealth: i >= len(r.plan.Steps),
		})
	}
	return p
}
