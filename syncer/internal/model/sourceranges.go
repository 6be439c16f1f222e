package model

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/spec"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// restrictsSources reports whether a Service asks for a filter by source address, which Hetzner does not have.
func restrictsSources(service *spec.Service) bool {
	ranges := service.Service.Spec.LoadBalancerSourceRanges
	if text := strings.TrimSpace(service.Service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]); len(ranges) == 0 && text != "" {
		ranges = strings.Split(text, ",")
	}
	allowsEverybody := func(text string) bool {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		return err == nil && prefix.Bits() == 0 && prefix.Addr().Is4()
	}
	return len(ranges) > 0 && !service.Settings.IgnoreSourceRanges.Value && !slices.ContainsFunc(ranges, allowsEverybody)
}

func sourceRangesProblem(alreadyOpen bool) problem.Problem {
	consequence := "its ports are not opened to the internet"
	if alreadyOpen {
		consequence = "its ports stay open to everybody"
	}
	return problem.Problem{
		Reason:  problem.SourceRangesUnenforced,
		Message: "Hetzner's balancers cannot enforce the Service's loadBalancerSourceRanges, so " + consequence,
		Remedy:  "filter clients in the application or the ingress controller and set " + annotation.IgnoreSourceRanges.Name() + " to true, or make the balancer private",
	}
}

func guestSourceRangesProblem(guest *spec.Service) problem.Problem {
	return problem.Problem{
		Reason: problem.SourceRangesUnenforced, Subject: guest.Key,
		Message: "the balancer stays private, because Service " + guest.Key + " shares it and has loadBalancerSourceRanges, which Hetzner's balancers cannot enforce",
		Remedy:  "have that Service set " + annotation.IgnoreSourceRanges.Name() + " to true, or remove " + guest.Namespace() + " from " + annotation.ShareWith.Name(),
	}
}

func privateSourceRangesNotice() problem.Problem {
	return problem.Problem{
		Reason: problem.SourceRangesUnenforced, Notice: true,
		Message: "Hetzner's balancers cannot enforce the Service's loadBalancerSourceRanges, so everybody in the private network can connect",
		Remedy:  "if that is intended, set " + annotation.IgnoreSourceRanges.Name() + " to true",
	}
}
