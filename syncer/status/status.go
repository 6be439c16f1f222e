// Package status is the stage that describes the balancer to each of its
// Services: addresses, readiness and problems.
package status

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/firewall"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// Input is the result of the earlier stages.
type Input struct {
	diff.Input
	// Firewall is what the balancer needs of LBSYNC_FIREWALL, and what of that it lacks.
	Firewall firewall.State
	// Work lists the writes that happen now.
	Work diff.Work
}

// Service is the status of one Service.
type Service struct {
	// Ingress is nil to leave the published addresses as they are.
	Ingress []corev1.LoadBalancerIngress
	// Serving means that the balancer has a listener for the Service, and a target.
	Serving  bool
	Problems problem.Problems
	// Unreached is nil unless the pods are on Nodes that we still have to add. It needs no new read of the balancer.
	Unreached *problem.Problem
	// OnDelete says what deleting the Service does.
	OnDelete string
	// LocationHealth is zero unless the Service has several balancers.
	LocationHealth
}

// Build returns the statuses in the order of the Services.
func Build(in Input) []Service {
	found := slices.Concat(in.Live.Problems, in.Spec.Problems, in.Wanted.Problems)
	ofSteps := stepProblems(in)
	if in.Work.HealthOverdue && !in.Plan.HasUnconfirmed() {
		ofSteps = append(ofSteps, keptTargets(in.Plan, in.Wanted)...)
	}
	if p := in.Firewall.Problem; p != nil {
		ofSteps = append(ofSteps, *p)
	}
	var staying []string
	for _, service := range in.Spec.Services {
		if !service.IsLeaving() {
			staying = append(staying, service.Key)
		}
	}
	all := make([]Service, len(in.Spec.Services))
	for i, service := range in.Spec.Services {
		o := outcome{Input: in, Service: service}
		s := Service{Problems: found.For(service.Key), OnDelete: describeDeletion(o, staying)}
		switch {
		case !service.IsActive():
		case in.Live.Phase == observe.Refused:
			s.Problems = append(s.Problems, *in.Live.Refusal)
		case in.Live.Phase.Managed():
			s = s.withBalancer(o)
			s.LocationHealth = locationHealth(o)
			s.Problems = slices.Concat(s.Problems, heldTakeover(o), rolloutAdvice(o))
		}
		s.Problems = problem.Sorted(problem.Cap(append(s.Problems, ofSteps...)))
		all[i] = s
	}
	return all
}

// withBalancer adds what the live balancer does for an active Service.
func (s Service) withBalancer(o outcome) Service {
	live, b := o.Live, &o.Live.Balancer
	namesNodes := func(p problem.Problem) bool { return p.Node != "" }
	explainedByNodes := o.Settings.NodeSelector.Invalid || slices.ContainsFunc(s.Problems, namesNodes)
	awaitsAdopted := live.Adopted() && !live.Exists()
	if !hasTargets(&o.Wanted.Balancer) && !explainedByNodes && !awaitsAdopted {
		s.Problems = append(s.Problems, noTargets(o))
	}
	s.Problems = slices.Concat(s.Problems, unmetSettings(o), deprecatedType(o))
	if !live.Exists() && live.Missing != 0 {
		s.Ingress = []corev1.LoadBalancerIngress{} // the old address is no longer ours
	}
	// An address is published only after the record names its balancer.
	if !live.Exists() || !b.HasAddress() || o.Record.AwaitsCreation() && o.Work.Records == nil && !live.Explain {
		return s
	}
	listeners := live.ListenersFor(o.Member)
	if len(listeners) > 0 || len(o.Published()) > 0 && !o.AwaitsChoice {
		s.Ingress = ingress(o)
	}
	unhealthy := unhealthyPorts(o, listeners)
	ofAddresses, usable := addressProblems(o)
	s.Problems = slices.Concat(s.Problems, unhealthy, ofAddresses)
	s.Serving = usable && len(listeners) > 0 && hasTargets(b) && len(unhealthy) == 0
	s.Unreached = unreachedPods(o)
	if s.Unreached != nil && s.Serving {
		s.Serving, s.Problems = false, append(s.Problems, *s.Unreached)
	}
	return s
}

// hasTargets counts the labelled servers of our own selectors, because Hetzner's list of their matches may be old.
func hasTargets(b *hetzner.Balancer) bool {
	return slices.ContainsFunc(b.Targets, func(t hetzner.Target) bool {
		if t.Selector != "" {
			return !observe.IsOurSelector(t) && len(b.Matches[t.Selector]) > 0
		}
		return b.Reaches(t)
	})
}

func noTargets(o outcome) problem.Problem {
	p := problem.NoTargets.Warning(
		"the balancer has no target",
		"add a Node that the Service selects",
	)
	if o.Settings.Targets.Value == config.TargetNone {
		p.Remedy = "add targets with the tool that manages them, or remove hcloud-lb-sync/targets"
	}
	return p
}

// describeDeletion takes the keys of the Services that are not leaving.
func describeDeletion(o outcome, staying []string) string {
	leaving, deletion, others := o.IsLeaving(), o.Wanted.OnDelete, len(staying)
	if !leaving {
		others--
	}
	switch {
	case o.Live.Phase == observe.Unknown:
		return ""
	case o.Live.Phase == observe.Refused && leaving:
		return "nothing happens at Hetzner: the balancer is somebody else's"
	case o.Live.Phase == observe.Refused:
		return "nothing happens at Hetzner: it has no balancer of ours"
	case o.Spec.Paused:
		return "it waits until the balancer is no longer paused"
	case others > 0:
		first := lo.Without(lo.Slice(staying, 0, problem.MostNames+1), o.Key)
		return "its ports are closed, and the balancer stays for " + problem.Sample(first, others)
	case leaving && !o.Live.Exists():
		return "no balancer is left"
	case deletion.Outcome == desired.Retained:
		return "the balancer is kept with its addresses and without our listeners, because " + deletion.Because
	case deletion.Outcome == desired.HandedBack:
		return "the balancer is handed back with its earlier settings and without our ports, targets and labels, because " + deletion.Because
	}
	return "the balancer is deleted"
}
