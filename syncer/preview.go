package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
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
}

type balancerPreview struct {
	ID     int64         `json:"id"`
	Name   string        `json:"name"`
	Origin record.Origin `json:"origin"`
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
	if err := s.records.Load(ctx); err != nil {
		return nil, err
	}
	if err := s.fetch(ctx, hetzner.Needs{Certificates: hetzner.AnyTime}); err != nil {
		return nil, errors.New(outageProblem(err).String())
	}
	preview := &Preview{Cluster: s.config.ClusterID, Namespace: s.config.Namespace, Records: len(s.records.All()), Services: []servicePreview{}, Orphans: []problem.Problem{}}
	keys := []string{only}
	if only == "" {
		keys, preview.Orphans = s.allKeys(), append(preview.Orphans, s.orphans()...)
	}
	for _, key := range keys {
		r, err := s.evaluate(ctx, key, forPreview)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		if len(r.group.Members) > 0 {
			preview.Services = append(preview.Services, previewOf(r, key))
		}
	}
	if only != "" && len(preview.Services) == 0 {
		if s.cluster.Service(only) == nil {
			return nil, fmt.Errorf("there is no Service %q; name one as namespace/name", only)
		}
		return nil, fmt.Errorf("%s is not served: it must be of type LoadBalancer, with a class from LBSYNC_CLASSES (%s) or, with LBSYNC_CLAIM_UNCLASSED, none", only, strings.Join(s.config.Classes, ", "))
	}
	return preview, nil
}

func previewOf(r *result, key string) servicePreview {
	s := r.statuses[slices.IndexFunc(r.group.Members, func(m ownership.Member) bool { return m.Key == key })]
	p := servicePreview{
		Service: key, Paused: r.spec.Paused, OnDelete: s.OnDelete, Changes: []changePreview{},
		Problems: append([]problem.Problem{}, s.Problems...), Nodes: append([]model.Verdict{}, r.wanted.Verdicts(key)...),
	}
	if b := r.group.Balancer; b != nil {
		p.Balancer = &balancerPreview{b.ID, b.Name, r.group.Origin}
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

// Print writes the preview for a person.
func (p *Preview) Print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Cluster %s; %d records in namespace %s (LBSYNC_NAMESPACE)\n", p.Cluster, p.Records, p.Namespace)
	for _, service := range p.Services {
		service.print(w)
	}
	if len(p.Orphans) > 0 {
		fmt.Fprintln(w, "\nOrphans")
		printProblems(w, p.Orphans)
	}
	return w.Flush()
}

func (p servicePreview) print(w io.Writer) {
	balancer := "no balancer"
	if b := p.Balancer; b != nil {
		balancer = fmt.Sprintf("balancer %q (ID %d, %s)", b.Name, b.ID, b.Origin)
	}
	fmt.Fprintf(w, "\nService %s: %s\n", p.Service, balancer)
	switch {
	case len(p.Changes) == 0:
		fmt.Fprintln(w, "  No changes")
	case p.Paused:
		fmt.Fprintln(w, "  Changes, once it is no longer paused")
	default:
		fmt.Fprintln(w, "  Changes")
	}
	for _, change := range p.Changes {
		line := change.Description.String() + prefixed(" for Node ", change.Node) + prefixed(": ", string(change.Reason)) + prefixed("; note: ", change.Gap)
		if change.WaitsForHealth {
			line += "; waits until another target is healthy"
		}
		fmt.Fprintln(w, "    "+line)
	}
	if p.OnDelete != "" {
		fmt.Fprintf(w, "  If the Service is deleted, %s\n", p.OnDelete)
	}
	if len(p.Problems) > 0 {
		fmt.Fprintln(w, "  Problems and notices")
		printProblems(w, p.Problems)
	}
	if len(p.Nodes) > 0 {
		fmt.Fprintln(w, "  Nodes")
	}
	for _, v := range p.Nodes {
		verdict := "left out"
		if v.Target != "" {
			verdict = "target"
		}
		fmt.Fprintf(w, "    %s\t%s\t%s\n", v.Node, verdict, strings.TrimSpace(v.Target+prefixed(" ", string(v.Reason))+prefixed(": ", v.Message)))
	}
}

func printProblems(w io.Writer, problems []problem.Problem) {
	for _, p := range problems {
		fmt.Fprintf(w, "    %s: %s\n      %s\n", p.Reason, p.Message, p.Remedy)
	}
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}
