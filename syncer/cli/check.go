// This file is the subcommand check. It runs the daemon's stages on the whole Services among the manifests,
// as if they were applied to an empty cluster whose project has all that they name. It sends no request.

package cli

import (
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/status"
)

// checkReport is the result of a check.
type checkReport struct {
	// Manifests counts all that were read, and Services the whole ones that are about balancers.
	Manifests int `json:"manifests"`
	Services  int `json:"services"`
	// Annotations counts ours, in Services and elsewhere.
	Annotations int `json:"annotations"`
	// Problems counts the findings that are not notices.
	Problems int       `json:"problems"`
	Findings []finding `json:"findings"`
	// Skipped are the templates, and the files that cannot be read and have none of our annotations.
	Skipped []string `json:"skipped,omitempty"`
	// Unreadable counts the other files that cannot be read.
	Unreadable int `json:"unreadable,omitempty"`
}

func (a *App) check() error {
	set := &manifests{namespace: cmp.Or(a.command.Namespace, "default"), classes: a.config.Classes}
	err := set.read(a.command.Files, a.process.In)
	if err != nil {
		return err
	}
	report := checkManifests(set, *a.config)
	if report.Problems > 0 {
		err = errors.New("check found " + problem.Count(report.Problems, "problem"))
	}
	return cmp.Or(a.print(report, report.print), set.readError(), err)
}

func checkManifests(set *manifests, daemon config.Config) *checkReport {
	daemon.ClusterID = cmp.Or(daemon.ClusterID, "check")
	findings := []finding{}
	for _, name := range daemon.Unknown {
		findings = append(findings, finding{Problem: problem.Problem{
			Reason: problem.UnknownVariable, Message: name.Message, Remedy: name.Remedy, Notice: !name.Restricts,
		}})
	}
	findings = append(findings, set.findings...)
	for _, cluster := range splitRepeats(set.services) {
		byKey := problemsIn(cluster, &daemon)
		for _, service := range cluster {
			for _, p := range byKey[service.key()] {
				isKnown := slices.ContainsFunc(service.findings, func(f finding) bool {
					return f.Same(p) || p.Reason == problem.LocationsRefused && f.Subject == config.LocationsKey.Name()
				})
				if !isKnown && !slices.Contains(needsCluster, p.Reason) {
					findings = append(findings, service.findingOf(p))
				}
			}
		}
	}
	for i := range findings {
		rate(&findings[i].Problem, &daemon)
	}
	slices.SortStableFunc(findings, func(a, b finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line)
	})
	return &checkReport{
		Manifests: set.objects, Services: len(set.services), Annotations: set.annotations,
		Problems: lo.CountBy(findings, func(f finding) bool { return !f.Notice }), Findings: findings,
		Skipped:    lo.FilterMap(set.findings, func(f finding, _ int) (string, bool) { return f.File, f.Line == 0 }),
		Unreadable: len(set.unreadable),
	}
}

// needsCluster are the reasons that only the real Nodes, or Hetzner, can decide.
var needsCluster = []problem.Reason{
	problem.NoTargets, problem.NodeNotSelected, problem.NodeWithoutPods, problem.NodeUnreachable,
	problem.TypeUnavailable,
}

// rate decides whether a finding fails the check, where that differs from the daemon's view.
func rate(p *problem.Problem, daemon *config.Config) {
	switch {
	case p.Reason == problem.Paused:
		p.Notice = true
	case p.Reason == problem.NetworkUnusable && daemon.Defaults.Standard.Network.Value == "":
		p.Notice = true
		p.Remedy = "if the daemon has HCLOUD_NETWORK, set it for check too; otherwise, " + p.Remedy
	case p.Reason == problem.UnknownAnnotation,
		p.Reason == problem.SettingIgnored && p.Subject != status.SessionAffinity:
		p.Notice = false // harmless in a cluster, but still a mistake
	}
}

// splitRepeats puts the second Service of a name into a second cluster, and so on, because
// a repository often has one for staging and one for production.
func splitRepeats(services []*manifestService) [][]*manifestService {
	seen := map[string]int{}
	return lo.PartitionBy(services, func(s *manifestService) int {
		seen[s.key()]++
		return seen[s.key()]
	})
}

func (r *checkReport) print(w io.Writer) {
	for _, f := range r.Findings {
		say(w, "%s: %s%s: %s: %s\n    %s",
			f.place(), severity(f.Problem), problem.Prefixed(" in Service ", f.Service), f.Reason, f.Message, f.Remedy)
	}
	count := problem.Count
	result := count(r.Problems, "problem") + ", " + count(len(r.Findings)-r.Problems, "notice")
	if r.Unreadable > 0 {
		result += ", " + count(r.Unreadable, "unreadable file")
	}
	if r.Services+r.Annotations+r.Problems+r.Unreadable == 0 {
		say(w, "Found nothing to check in %s: no Service of type LoadBalancer, and none of our annotations",
			count(r.Manifests, "manifest"))
	} else {
		say(w, "Checked %s and %s in %s: %s",
			count(r.Annotations, "annotation"), count(r.Services, "Service"), count(r.Manifests, "manifest"), result)
	}
}
