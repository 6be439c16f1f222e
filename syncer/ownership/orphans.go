package ownership

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// isOrphan reports whether all of a created balancer's Services vanished. It then
// loses its listeners, and keeps all else.
func (r Resolver) isOrphan(g Group) bool {
	exists := func(m Member) bool {
		// A Service that was restored with its finalizer has to be released too.
		again := Member{Key: m.Key, Service: r.Services[m.Key]}
		return m.Service != nil || again.Service != nil && (Serves(r.Config, again.Service) || r.ownsFinalizer(again))
	}
	return g.Origin == record.Created && isInUse(g.Balancer) && !slices.ContainsFunc(g.Members, exists)
}

// recordedPorts returns the live listeners that the members' records list.
func recordedPorts(g Group) []int {
	recorded := lo.FlatMap(g.Members, func(m Member, _ int) []int { return m.Record.Ports })
	return lo.Intersect(recorded, Site{Balancer: g.Balancer}.Ports())
}

// Orphans are the balancers and certificates that carry this cluster's label, have no Service and were not retained.
type Orphans struct {
	Problems problem.Problems
	// Balancers counts the created balancers among them. Hetzner bills those.
	Balancers int
}

// Orphans finds them in the project.
func (r Resolver) Orphans() (orphans Orphans) {
	report := func(kind string, id int64, name string, labels map[string]string, command string) {
		p := problem.Problem{Reason: problem.Orphan, Subject: fmt.Sprint(kind, id)}
		p.Remedy = "run: " + fmt.Sprintf(command, id)
		why := "came from a Secret in namespace " + labels[LabelNamespace] + ", and nothing uses it"
		if !kube.IsUpload(hetzner.Certificate{Labels: labels}) {
			why = "was for Service " + KeyIn(labels) + ", which is gone"
			p.Remedy = "recreate the Service to get it back, or " + p.Remedy
		}
		p.Message = fmt.Sprintf("%s %s (ID %d) %s", kind, config.Quote(name), id, why)
		orphans.Problems = append(orphans.Problems, p)
	}
	// accountedFor has the Services that are reconciled or have a retained balancer.
	// tidied has the namespaces in which one of them will delete unused uploads.
	inUse, accountedFor, tidied := sets.New[*hetzner.Balancer](), sets.New[string](), sets.New[string]()
	for key := range sets.KeySet(r.Services).Union(sets.KeySet(r.recordKeys)) {
		for _, m := range r.usableMembers(key) {
			isServed := m.Service != nil && (!m.IsDormant() || m.Recorded())
			if isServed || m.Record.Balancer.Origin != record.Created {
				inUse.Insert(m.balancer)
				accountedFor.Insert(key)
				if m.Record.Certificates {
					tidied.Insert(m.Namespace())
				}
			}
		}
	}
	for _, b := range r.Project.Balancers.Items {
		switch {
		case !r.HasClusterLabel(b):
		case !isInUse(b) || inUse.Has(b):
			accountedFor.Insert(KeyIn(b.Labels))
		case OriginOf(b) == record.Adopted:
			report("adopted balancer", b.ID, b.Name, b.Labels, "hcloud load-balancer remove-label %d "+LabelCluster)
		default:
			orphans.Balancers++
			report("balancer", b.ID, b.Name, b.Labels, "hcloud load-balancer delete %d")
		}
	}
	for _, c := range r.Project.Certificates.Items {
		users := lo.Filter(r.Project.Balancers.Items, func(b *hetzner.Balancer, _ int) bool {
			return b.HasCertificate(c.ID)
		})
		isNeeded := accountedFor.Has(KeyIn(c.Labels)) || inUse.HasAny(users...)
		if kube.IsUpload(c) {
			isNeeded = len(users) > 0 || tidied.Has(c.Labels[LabelNamespace])
		}
		if c.Labels[LabelCluster] == r.Config.ClusterID && !isNeeded {
			report("certificate", c.ID, c.Name, c.Labels, "hcloud certificate delete %d")
		}
	}
	return orphans
}

// HasRetained reports whether a balancer is retained for a member.
func (r Resolver) HasRetained(m Member) bool {
	return slices.ContainsFunc(r.labelledFor(m.Key), func(b *hetzner.Balancer) bool {
		return !isInUse(b) && b.Labels[LabelLocation] == m.Location
	})
}

// withRetainedSettings gives a member without a record what a retained balancer has inherited under its last Service.
func (r Resolver) withRetainedSettings(m Member, b *hetzner.Balancer) Member {
	if !isInUse(b) && m.Record.Defaults == nil && m.IsActive() {
		m.Record = m.Record.WithSettingsOf(r.Records[record.BalancerKey(KeyIn(b.Labels), b.Labels[LabelLocation])])
	}
	return m
}

// Retained returns the balancers that a cluster has kept after their Services were deleted.
func Retained(balancers []*hetzner.Balancer, clusterID string) []*hetzner.Balancer {
	return lo.Filter(balancers, func(b *hetzner.Balancer, _ int) bool {
		return ClusterOf(b) == clusterID && !isInUse(b)
	})
}
