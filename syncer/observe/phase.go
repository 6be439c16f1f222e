package observe

import (
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// Phase says what can be done with a group's balancer now.
type Phase int

// The phases.
const (
	// Refused means that the Service may not use the balancer that it names.
	Refused Phase = iota + 1
	// Unknown means that it is not certain yet whether the group has a balancer.
	Unknown
	// Absent means that the group certainly has no balancer.
	Absent
	// Provisioning means that the balancer exists and has no address yet.
	Provisioning
	// CreateFailed means that the create action failed and left the balancer behind.
	CreateFailed
	// Updating means that a change of ours is running.
	Updating
	// Stale means that the balancer must be read again before it is changed.
	Stale
	// Ready means that the balancer is known and no change is running.
	Ready
)

// Managed reports whether it is certain that the balancer, or creating one, is our job.
func (p Phase) Managed() bool { return p != Refused && p != Unknown }

// AcceptsChanges reports whether a step may start.
func (p Phase) AcceptsChanges() bool { return p == Absent || p == CreateFailed || p == Ready }

func findPhase(s *State) Phase {
	b, catalog := s.Group.Balancer, s.Catalog
	switch {
	case s.Refusal != nil:
		return Refused
	case b == nil && catalog.confirmAbsence(s.Missing):
		return Absent
	case b == nil:
		return Unknown
	}
	catalog.Needs.BalancerID = b.ID
	switch {
	case b.Busy():
		return Updating
	case b.Stale:
		catalog.wait(wait.Reread, "", catalog.poll(&catalog.Needs.Balancer, s.Now))
		return Stale
	case b.CreateFailed:
		return CreateFailed
	case !b.HasAddress():
		catalog.wait(wait.Address, "", catalog.poll(&catalog.Needs.Balancer, b.Created))
		return Provisioning
	}
	return Ready
}

// hadAddress reports whether another controller gave a Service of the group an address.
func hadAddress(group ownership.Group) bool {
	return slices.ContainsFunc(group.Members, func(m ownership.Member) bool {
		isUnknown := !m.Recorded() && m.Service != nil
		return isUnknown && ownership.HasFinalizer(m.Service) && len(m.Published()) > 0
	})
}

var projectUnconfirmed = problem.ProjectUnconfirmed.Warning(
	"the token shows none of this cluster's balancers and none of its servers, so it is probably for another project",
	"put back a token of the cluster's project; if the balancers really are gone, see docs/troubleshooting.md",
)

// isClusterProject detects a token for another project, in which every balancer would seem to be deleted.
// It need not look if the records name the balancer, or if there is none and none was ever made or is wanted.
func isClusterProject(s *State) bool {
	project, expectsBalancers := s.Project, !s.Exists() && hadAddress(s.Group)
	isWanted := slices.ContainsFunc(s.Members, ownership.Member.IsActive)
	isSettled := s.Record.ID == s.Balancer.ID && (s.Exists() || !isWanted && !expectsBalancers)
	if isSettled || slices.ContainsFunc(project.Balancers.Items, s.HasClusterLabel) {
		return true
	}
	for _, known := range s.Records {
		if id := known.Balancer.ID; id != 0 {
			if known.Balancer.Token == project.Token || project.Balancer(id) != nil {
				return true
			}
			expectsBalancers = true
		}
	}
	hasServer := func(n *kube.Node) bool {
		servers := s.Catalog.Servers()
		return servers.ByID(n.Server) != nil || len(servers.ByAddress(n.PublicIP)) > 0
	}
	if !expectsBalancers || slices.ContainsFunc(s.Nodes.All, hasServer) {
		return true
	}
	s.Catalog.RecheckServers()
	return false
}
