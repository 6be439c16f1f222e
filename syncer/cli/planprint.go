package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// print writes one line for each Service, and then the details that a person has to look at.
func (p *planner) print(w io.Writer) {
	if p.Source == nil || len(p.Source.Overrides) > 0 {
		fmt.Fprintf(w, "%s\n\n", p.describe())
	}
	p.printTable(w)
	if p.impact != nil {
		p.printImpact(w)
	}
	isNamed, shown := p.command.Service != "", map[*balancerPlan]bool{}
	for _, s := range p.Services {
		showsChanges := s.hasChanges() && !shown[s.plan] // once for all who share the balancer
		if !isNamed && !showsChanges && !s.hasProblem() && (p.impact == nil || len(s.Problems) == 0) {
			continue
		}
		balancer := "no balancer"
		if b := s.Balancer; b != nil {
			balancer = fmt.Sprintf("balancer %q (ID %d, %s)", b.Name, b.ID, b.Origin)
		}
		say(w, "\nService %s: %s", s.title(), balancer)
		printProblems(w, s.Problems)
		if showsChanges {
			s.plan.printChanges(w)
			shown[s.plan] = true
		} else if !s.hasChanges() {
			say(w, "  No changes")
		}
		if isNamed {
			s.printDetails(w)
		}
	}
	p.Firewall.print(w)
	if len(p.Orphans) > 0 {
		say(w, "\nOrphans")
		printProblems(w, p.Orphans)
	}
	if p.impact == nil {
		say(w, "\nCluster %s; %s in namespace %s", p.Cluster, problem.Count(p.Records, "record"), p.Namespace)
	}
}

func (p *planner) printTable(out io.Writer) {
	if len(p.Services)+len(p.Retained) == 0 {
		say(out, "There is nothing to plan: found no Service that the daemon serves.")
		return
	}
	const row = "%s\t%s\t%s\t%s\t%s\t%s"
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	say(w, row, "SERVICE", "BALANCER", "ADDRESS", "HEALTHY", "PER MONTH", "STATE")
	for _, s := range p.Services {
		b := lo.FromPtr(s.Balancer)
		price := cmp.Or(b.MonthlyPrice, "-")
		if p.impact != nil {
			price = s.plan.MonthlyPrice.String()
		}
		say(w, row, s.title(), cmp.Or(b.Name, "-"), lo.FirstOr(b.Addresses, "-"), s.healthyTargets(), price, s.state())
	}
	for _, b := range p.Retained {
		say(w, row, "-", b.Name, lo.FirstOr(b.Addresses, "-"), "-", b.MonthlyPrice, "retained")
	}
	_ = w.Flush() // App.print gets the error
}

// printImpact gives an all-clear only for what was planned.
func (p *planner) printImpact(w io.Writer) {
	i := p.impact
	if len(p.Services) > 0 {
		say(w, "\nNet price per month of these balancers: %s", i.MonthlyPrice)
	}
	if len(i.Risks) > 0 {
		say(w, "\nTake care")
	} else if len(p.Services) > 0 {
		say(w, "For these Services, no port becomes public, no address is lost, and traffic has no gap.")
	}
	for _, r := range i.Risks {
		say(w, "  %s: %s", problem.List(r.Services), r.Message)
	}
	if len(i.NotPlanned) > 0 {
		say(w, "\nNot planned")
	}
	for _, f := range i.NotPlanned {
		say(w, "  %s: %s\n    %s", f.place(), f.Message, f.Remedy)
	}
}

func (s servicePreview) title() string { return s.Service + problem.Prefixed(" in ", s.Location) }

// healthyTargets counts those that pass the checks of all the Service's ports.
func (s servicePreview) healthyTargets() string {
	all, failing := map[string]bool{}, map[string]bool{}
	for _, h := range s.Health {
		all[h.Node] = true
		if h.Status != hetzner.Healthy {
			failing[h.Node] = true
		}
	}
	return fmt.Sprintf("%d/%d", len(all)-len(failing), len(all))
}

func (s servicePreview) state() string {
	state := "ready"
	switch {
	case s.Paused:
		state = "paused"
	case s.leaving:
		state = "leaving"
	case !s.serving:
		state = "not ready"
	case s.hasProblem():
		state = "degraded"
	}
	problems := lo.CountBy(s.Problems, problem.Problem.IsWarning)
	count := func(n int, noun string) {
		if n > 0 {
			state += ", " + problem.Count(n, noun)
		}
	}
	count(problems, "problem")
	count(len(s.Problems)-problems, "notice")
	count(len(s.Changes)+len(s.plan.Later), "change")
	return state
}

func printProblems(w io.Writer, problems problem.Problems) {
	for _, p := range problems {
		say(w, "  %s %s: %s\n    %s", strings.ToUpper(severity(p)), p.Reason, p.Message, p.Remedy)
	}
}

func severity(p problem.Problem) string { return lo.Ternary(p.Notice, "notice", "problem") }

func (b *balancerPlan) printChanges(w io.Writer) {
	switch {
	case b.Paused:
		say(w, "  Changes, once it is no longer paused")
	case b.ID == 0:
		say(w, "  Changes; a name or a node port that is not given yet is an example")
	default:
		say(w, "  Changes")
	}
	for _, c := range b.Changes {
		line := c.String() + problem.Prefixed(" for Node ", c.Node) + problem.Prefixed(": ", string(c.Reason))
		line += problem.Prefixed("; note: ", c.Gap)
		if c.WaitsForHealth {
			line += "; waits until another target is healthy"
		}
		say(w, "    %s", line)
	}
	for _, change := range b.Later {
		say(w, "    %s; waits for a certificate", change)
	}
	if b.Retires {
		say(w, "    it retires once the listed locations serve, and is billed until then")
	}
}

func (s servicePreview) printDetails(out io.Writer) {
	if s.Balancer != nil {
		s.Balancer.print(out)
	}
	for _, waits := range s.Waits {
		say(out, "  Waits for %s", waits.For)
	}
	if s.OnDelete != "" {
		say(out, "  If the Service is deleted, %s", s.OnDelete)
	}
	say(out, "  Nodes")
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	health := lo.GroupBy(s.Health, func(h nodeHealth) string { return h.Node })
	for _, v := range s.Nodes {
		why := string(v.Reason) + problem.Prefixed(": ", v.Message)
		say(w, "    %s\t%s\t%s", v.Node, cmp.Or(v.Target, "left out"), describeNode(health[v.Node], why))
		delete(health, v.Node)
	}
	for _, name := range slices.Sorted(maps.Keys(health)) {
		say(w, "    %s\tother target\t%s", name, describeNode(health[name], ""))
	}
	_ = w.Flush() // App.print gets the error
}

func (b balancerPreview) print(w io.Writer) {
	say(w, "  %s in %s", b.Type, b.Location)
	say(w, "  Addresses: %s", cmp.Or(strings.Join(b.Addresses, ", "), "none"))
	for _, listener := range b.Listeners {
		say(w, "  Listener %s", listener)
	}
	for _, c := range b.Certificates {
		validity := "not issued yet"
		if !c.Expires.IsZero() {
			validity = "valid until " + c.Expires.UTC().Format(time.DateOnly)
		}
		say(w, "  Certificate %q (ID %s) for %s, %s", c.Name, c.ID, problem.List(c.Domains), validity)
	}
}

func describeNode(health []nodeHealth, why string) string {
	parts := lo.Map(health, func(h nodeHealth, _ int) string {
		if h.withoutPod && h.Status != hetzner.Healthy {
			return "no pod here"
		}
		return fmt.Sprintf("port %d %s", h.Port, h.Status)
	})
	return strings.Join(lo.Uniq(lo.Compact(append(parts, why))), "; ")
}
