package status

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// stepProblems reports the planned steps that keep failing or coming back, also while they are tried again.
func stepProblems(in Input) (found problem.Problems) {
	// A step moves between Steps and Skipped. Sorting keeps the status the same when it does.
	steps := in.Plan.All()
	slices.SortFunc(steps, func(a, b diff.Step) int { return cmp.Compare(a.Description.String(), b.Description.String()) })
	var refused []diff.Step
	for _, step := range steps {
		switch a := in.Live.Memory.Attempts[step.Key]; {
		case a.RefusesMachine() && !errors.Is(a.Err, observe.ErrRolledBack) && in.nodeOf(step) != "":
			refused = append(refused, step)
		case a.KeepsFailing():
			found.Add(failingStep(step, a.Err, in))
		case a.IsReverted():
			found.Add(problem.ChangesUndone.Warning(
				"something keeps undoing our changes to the balancer, so the daemon waits longer each time "+
					"before it repeats them; the first is: "+step.Description.String(),
				revertedRemedy(in),
			))
		case in.Live.Memory.Attempts[step.PartKey()].IsFlapping() && slices.ContainsFunc(in.Plan.Skipped, step.IsSame):
			found.Add(flappingStep(step, in.nodeOf(step)))
		}
	}
	errorOf := func(step diff.Step) error { return in.Live.Memory.Attempts[step.Key].Err }
	for _, alike := range lo.PartitionBy(refused, func(step diff.Step) string { return codeOf(errorOf(step)) }) {
		err, names := errorOf(alike[0]), lo.Map(alike, func(step diff.Step, _ int) string { return in.nodeOf(step) })
		found = append(found, problem.NodeRefused.Warning(
			fmt.Sprintf("Hetzner refuses %s: %v", problem.Nodes(names), err),
			remedyFor(err, in),
		).About(codeOf(err)).OnNodes(problem.List(names)))
	}
	return found
}

// nodeOf returns "" for a step that is not about a Node.
func (in Input) nodeOf(step diff.Step) string { return in.Wanted.NodeName(step.Target) }

func failingStep(step diff.Step, err error, in Input) problem.Problem {
	switch {
	case errors.Is(err, observe.ErrRolledBack):
		return rolledBack(in.nodeOf(step))
	case hetzner.IsOutage(err):
		return problem.HetznerUnreachable.Warning(
			fmt.Sprintf("Hetzner has an outage or cannot be reached, so changes wait; the first is to %s: %v", step.Description, err),
			"no setting causes this; see Hetzner's status page; the balancer stays as it is, and the daemon tries the changes again",
		)
	}
	return problem.ChangeRefused.Warning(
		fmt.Sprintf("Hetzner did not %s: %v", step.Description, err),
		remedyForStep(step, err, in),
	).About(step.Key.String())
}

func flappingStep(step diff.Step, node string) problem.Problem {
	if node == "" {
		return problem.EditedTooOften.Warning(
			"the Service, or one that shares its balancer, keeps changing, so the daemon waits before it can "+step.Description.Action,
			"find what keeps editing it, with: kubectl get service --show-managed-fields -o yaml",
		)
	}
	return problem.NodeFlapping.Warning(
		"Node "+node+" was removed and added back several times within minutes, so its next change waits",
		"find what keeps changing the Node's labels, taints or cordon, the Service's pods there, or its node-selector",
	).About(node).OnNodes(node)
}

// revertedRemedy names HCCM only if it can be the other tool: it leaves Services with a class alone.
func revertedRemedy(in Input) string {
	if slices.ContainsFunc(in.Spec.Active, func(s *settings.Service) bool { return ownership.Class(s.Service) == "" }) {
		return "most likely HCCM still manages it: set HCLOUD_LOAD_BALANCERS_ENABLED=false there; otherwise look for robotlb, Terraform or a second installation"
	}
	return "look for Terraform, robotlb, a second installation, or a Service without a class that names this balancer"
}

func codeOf(err error) string { return hetzner.ErrorOf(err).Code }

func remedyFor(err error, in Input) string {
	switch codeOf(err) {
	case "resolve_cloud_public_targets_error", "missing_ipv4":
		if in.Wanted.Balancer.Attachment.Network != 0 {
			return "give the server a public IPv4 address, or set load-balancer.hetzner.cloud/use-private-ip to true"
		}
		return "give the server a public IPv4 address, " +
			"or attach a network and set load-balancer.hetzner.cloud/use-private-ip to true"
	case "resolve_cloud_private_targets_error", "server_not_attached_to_network":
		return "attach the server to the balancer's network"
	case "unsupported_error":
		return "a server must be in the balancer's network zone; leave others out with load-balancer.hetzner.cloud/node-selector"
	case "ip_not_owned", "ip_not_assigned_to_server", "cloud_resource_ip_not_allowed":
		return "an IP target must be a dedicated server of the project's owner; give a cloud server's Node its hcloud:// providerID"
	case "ip_not_in_vswitch_subnet", "network_has_no_vswitch_subnet":
		return "add the dedicated server's vSwitch to the balancer's network as a subnet"
	case "resource_limit_exceeded":
		return "use a larger load-balancer.hetzner.cloud/type, or ask Hetzner to raise the project's limit"
	case "protected":
		return "set hcloud-lb-sync/protect to false, or turn the protection off at Hetzner"
	case "uniqueness_error":
		return "choose a name that is free; to share another Service's balancer, recreate this Service with that name"
	case "ip_not_available", "no_subnet_available":
		return "choose a free load-balancer.hetzner.cloud/private-ipv4 or another subnet"
	}
	// These errors would be the same for any other Node or setting.
	switch kind := hetzner.KindOf(err); {
	case kind == hetzner.Locked:
		return "another action is running on the balancer; the daemon tries the change again; if it lasts, look for another tool that changes the balancer"
	case kind == hetzner.Throttled:
		return "the daemon tries again when the project's quota allows; find what else uses the quota"
	case observe.IsAboutToken(err):
		return "use a token that may read and write"
	}
	return "correct the setting or the Node that Hetzner names; the daemon tries the change again"
}

// remedyForStep is remedyFor, except where an error code means something else for the upload of a certificate.
func remedyForStep(step diff.Step, err error, in Input) string {
	if step.Part == hetzner.CertificatePart && step.Adds && !step.Certificate.Managed {
		switch codeOf(err) {
		case "invalid_input":
			return "put the certificate first in tls.crt, followed by its issuers in order; if Hetzner names the key, use an RSA key"
		case "uniqueness_error":
			return "Hetzner has this certificate with another chain, or is still listing it; if this lasts, have a new certificate issued"
		case "resource_limit_exceeded":
			return "delete certificates that are not in use, or ask Hetzner to raise the project's limit"
		}
	}
	return remedyFor(err, in)
}
