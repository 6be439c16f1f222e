package status

import (
	"fmt"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/spec"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// addressProblems reports why clients cannot find or reach the balancer. usable is false if most of them cannot.
func addressProblems(service *spec.Service, in Input) (found []problem.Problem, usable bool) {
	s, b := &service.Settings, &in.Live.Balancer
	if !b.Public && !in.Wanted.Balancer.Public && s.HidePrivateIP.Or(false) && s.Hostname.Value == "" && !s.Hostname.Invalid {
		return []problem.Problem{{
			Reason: problem.AddressHidden,
			Message: fmt.Sprintf("the status has no address: the balancer has no public interface (%s), and %s hides the private address %s",
				annotation.DisablePublicNetwork.Name(), spec.Origin(annotation.DisablePrivateIngress, s.HidePrivateIP.Source, service.Stated), b.Attachment.IP),
			Remedy: "set " + annotation.DisablePrivateIngress.Name() + " to false on this Service, or set " + annotation.Hostname.Name(),
		}}, false
	}
	blocked := func(address string) problem.Problem {
		return problem.Problem{
			Reason: problem.AddressBlocked, Subject: address, Message: "Hetzner has blocked the balancer's address " + address + ", and drops its traffic",
			Remedy: "answer Hetzner's abuse report, and ask its support to unblock the address",
		}
	}
	ipv4Blocked := b.Public && b.IPv4Info.Blocked
	if ipv4Blocked {
		found = append(found, blocked(b.IPv4.IP))
	}
	if b.Public && b.IPv6Info.Blocked && !s.HideIPv6.Value {
		found = append(found, blocked(b.IPv6.IP))
	}
	return found, !ipv4Blocked
}

// deprecatedType is a notice while the balancer could still be created again.
func deprecatedType(in Input) []problem.Problem {
	t := in.Live.Balancer.TypeInfo
	if !t.Deprecated || t.Name != in.Wanted.Balancer.Type.Name {
		return nil
	}
	p := problem.Problem{
		Reason: problem.TypeDeprecated, Notice: t.UnavailableAfter.IsZero() || in.Live.Now.Before(t.UnavailableAfter),
		Message: "Hetzner has deprecated the type " + t.Name,
		Remedy:  "set " + annotation.Type.Name() + " to another type from: hcloud load-balancer-type list",
	}
	if !t.UnavailableAfter.IsZero() {
		p.Message += ", and creates no balancer of it after " + t.UnavailableAfter.UTC().Format(time.DateOnly)
	}
	return []problem.Problem{p}
}
