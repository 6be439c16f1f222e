package ownership

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// recordRefusal returns why a member's record keeps it from having any balancer, or nil.
func (r Resolver) recordRefusal(m Member) *problem.Problem {
	switch {
	case m.Record.Version > record.Version:
		return new(problem.RecordTooNew.Warning(
			fmt.Sprintf("the Service's record has format %d, and this release knows only up to %d",
				m.Record.Version, record.Version),
			"run the release that wrote it, or a later one",
		))
	case r.isRestored(m) && (!m.IsActive() || !slices.Contains(r.Config.TakeOverFrom, m.Record.Cluster)):
		return new(problem.OtherCluster.Warning(
			fmt.Sprintf("the Service's record was restored from cluster %s, and this is cluster %s",
				config.Quote(m.Record.Cluster), r.Config.ClusterID),
			takeOverRemedy(m.Record.Cluster)+"; for a balancer of its own, delete and recreate the Service",
		))
	}
	return nil
}

func takeOverRemedy(cluster string) string {
	return "to move that cluster's balancers here, set LBSYNC_TAKE_OVER_FROM to " + config.Quote(cluster)
}

func ofOtherCluster(b *hetzner.Balancer, cluster, alternative string) *problem.Problem {
	owner := fmt.Sprintf("Service %s in cluster %s", KeyIn(b.Labels), cluster)
	if cluster == unlabelled {
		owner = fmt.Sprintf("a Service with UID %s, which this cluster does not have", uidIn(b))
	}
	return new(problem.OtherCluster.Warning(
		fmt.Sprintf("balancer %s belongs to %s", config.Quote(b.Name), owner),
		takeOverRemedy(cluster)+"; "+alternative,
	))
}

// restoredWithoutRecord stops a second balancer for a Service that came here with its finalizer.
func (r Resolver) restoredWithoutRecord(m Member) *problem.Problem {
	if m.Recorded() || !HasFinalizer(m.Service) {
		return nil
	}
	for _, b := range r.possibleBalancers(m) {
		if r.isForSameService(m, b) && r.otherCluster(b) != "" {
			return ofOtherCluster(b, r.otherCluster(b), "for a balancer of its own, delete and recreate the Service")
		}
	}
	return nil
}

// balancerRefusal returns why the Service self may not use b, or nil.
func (r Resolver) balancerRefusal(b *hetzner.Balancer, self Member, holders []Member) *problem.Problem {
	name, cluster := config.Quote(b.Name), r.otherCluster(b)
	isServed := slices.ContainsFunc(holders, Member.IsActive)
	other, ofOtherController := lo.Find(holders, func(m Member) bool { return m.IsDormant() && !m.Recorded() })
	withSeveral, hasSeveral := lo.Find(holders, Member.UsesLocations)
	switch {
	case cluster != "" && (!isServed || !r.mayTakeOver(b)):
		return ofOtherCluster(b, cluster,
			"for a balancer of its own, recreate the Service with another load-balancer.hetzner.cloud/name")
	case ofOtherController:
		return taken("balancer %s belongs to Service %s, which another controller serves", name, other.Key)
	case self.balancer == nil && hasSeveral:
		return cannotShare(b.Name, withSeveral)
	case len(holders) > 0 || r.HasClusterLabel(b):
		return nil
	case r.Config.Adopt || r.isTakenOver(self, b):
		return r.awaitedByOther(b.Name, "")
	}
	return new(problem.AdoptionDisabled.Warning(
		fmt.Sprintf("a balancer named %s exists already, and adoption is turned off", name),
		"choose another load-balancer.hetzner.cloud/name, or set LBSYNC_ADOPT=true; "+
			"a Service whose status has the balancer's address must be recreated to get another one",
	))
}

// awaitedByOther keeps the name of a deleted adopted balancer for the Services that had it, except in one namespace.
func (r Resolver) awaitedByOther(name, except string) *problem.Problem {
	waiting := r.membersWith(func(m Member) bool {
		return m.IsActive() && m.Record.Balancer.Origin == record.Adopted && m.balancer == nil &&
			m.Namespace() != except
	}, term{byAdoptedName, name})
	if len(waiting) == 0 {
		return nil
	}
	return taken("the adopted balancer %s was deleted, and Service %s waits for it to come back",
		config.Quote(name), waiting[0].Key)
}

// renameRefusal keeps a member from giving b a name that a retained balancer has, or another namespace waits for.
func (r Resolver) renameRefusal(m Member, b *hetzner.Balancer) *problem.Problem {
	if !m.IsActive() || m.BalancerName() == b.Name {
		return nil
	}
	name := m.BalancerName()
	old := r.balancerNamed(name)
	if old != nil && !isInUse(old) && b.Name == NameInLocation(name, b.Location) {
		// A move has left it behind, and then the annotation "locations" was removed.
		return new(problem.BalancerTaken.Notice(
			fmt.Sprintf("balancer %s keeps its name, because the retained one in %s is named %s",
				config.Quote(b.Name), old.Location, config.Quote(name)),
			"rename or delete the retained balancer",
		))
	}
	return r.awaitedByOther(name, m.Namespace())
}

func cannotShare(name string, holder Member) *problem.Problem {
	return taken("the name %s belongs to Service %s, which has hcloud-lb-sync/locations and so cannot share it",
		config.Quote(name), holder.Key)
}

func keptFor(b *hetzner.Balancer) *problem.Problem {
	p := taken("balancer %s is kept for namespace %s, and was last used by Service %s",
		config.Quote(b.Name), OwnerIn(b.Labels), KeyIn(b.Labels))
	p.Remedy += ", or remove the balancer's hcloud-lb-sync/ labels so that it can be adopted"
	return p
}

func takenBy(host, self Member) *problem.Problem {
	p := taken("balancer %s belongs to Service %s, which does not share it with this namespace",
		config.Quote(self.BalancerName()), host.Key)
	p.Remedy += fmt.Sprintf(", or have %s added to that Service's hcloud-lb-sync/share-with", self.Namespace())
	return p
}

func taken(format string, args ...any) *problem.Problem {
	return new(problem.BalancerTaken.Warning(
		fmt.Sprintf(format, args...),
		"choose another load-balancer.hetzner.cloud/name",
	))
}
