package cli

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/firewall"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// firewallPreview has the cluster's rules in LBSYNC_FIREWALL.
type firewallPreview struct {
	Name  string   `json:"name"`
	Rules []string `json:"rules"`
	// Add and Remove are the changes to Rules. Later waits for the address of a new balancer.
	Add      []string         `json:"add,omitempty"`
	Remove   []string         `json:"remove,omitempty"`
	Later    []string         `json:"later,omitempty"`
	Problems problem.Problems `json:"problems,omitempty"`

	view  firewall.View
	needs map[int64]firewall.Need
	// after has, by ID, what becomes of the balancers that manifests change.
	after map[int64]*hetzner.Balancer
}

// readFirewall sends no request if no firewall is kept.
func readFirewall(ctx context.Context, project *hetzner.Project, name string) firewallPreview {
	f := firewallPreview{
		Name: name, Rules: []string{}, view: firewall.View{Name: name},
		needs: map[int64]firewall.Need{}, after: map[int64]*hetzner.Balancer{},
	}
	if name != "" {
		all, err := project.Firewalls(ctx)
		f.view = f.view.With(all).Failing(err)
	}
	return f
}

// IsZero is true if no firewall is kept.
func (f firewallPreview) IsZero() bool { return f.Name == "" }

func (f firewallPreview) explain(in *syncer.StageInput) { in.Explain, in.Firewall = true, f.view }

// note takes what a balancer needs. Services that share one have the same result.
func (f *firewallPreview) note(r *syncer.StageResult) {
	need, writer := r.Firewall.Need, r.Writer()
	if need.Source != "" {
		f.needs[need.Balancer] = need
		return
	}
	for _, port := range need.Ports {
		rule := fmt.Sprintf("tcp %s from the new balancer of %s%s",
			firewall.PortsFor(port), writer.Key, problem.Prefixed(" in ", writer.Location))
		f.Later = lo.Uniq(append(f.Later, rule))
	}
}

// finish plans the rules for the balancers that were noted.
func (f *firewallPreview) finish(project *hetzner.Project, cluster string) {
	if found := f.view.Firewall; found != nil {
		in := firewall.Input{Cluster: cluster, View: f.view, Needs: f.needs}
		for _, b := range project.Snapshot().Balancers.Items {
			switch after, changes := f.after[b.ID]; {
			case !changes:
				in.Balancers = append(in.Balancers, b)
			case after != nil:
				need := f.needs[b.ID]
				need.Ports = lo.Intersect(need.Ports, firewall.PortsOf(after.Listeners...))
				in.Balancers, in.Needs[b.ID] = append(in.Balancers, after), need
			}
		}
		plan := firewall.Build(in, found)
		f.Rules = firewall.Describe(firewall.OpeningsOf(found.Rules, cluster))
		f.Add, f.Remove = firewall.Describe(plan.Added), firewall.Describe(plan.Removed)
		f.view.NotApplied = plan.NotApplied
	}
	f.Problems = f.view.Problems()
}

func (f firewallPreview) print(w io.Writer) {
	if f.IsZero() {
		return
	}
	say(w, "\nFirewall %q: %s of this cluster", f.Name, problem.Count(len(f.Rules), "rule"))
	list := func(prefix string, rules []string) {
		for _, rule := range rules {
			fmt.Fprintln(w, prefix+rule)
		}
	}
	list("  Rule ", f.Rules)
	list("  Add ", slices.Concat(f.Add, f.Later))
	list("  Remove ", f.Remove)
	printProblems(w, f.Problems)
}
