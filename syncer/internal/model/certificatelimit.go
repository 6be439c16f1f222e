package model

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/spec"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

func certificatesOf(listeners []ownedListener) sets.Set[int64] {
	ids := sets.New[int64]()
	for _, l := range listeners {
		ids.Insert(l.HTTP.Certificates...)
	}
	return ids
}

// fitCertificates keeps the certificates that are in use, and adds new ones while the type has room.
// A live listener whose certificates do not fit keeps its own, and a new one is not opened.
func fitCertificates(wanted []ownedListener, size size, live *observe.State) (fitting []ownedListener, found Findings) {
	count := len(certificatesOf(wanted))
	if size.maxCertificates == 0 || count <= size.maxCertificates {
		return wanted, found
	}
	why := fmt.Sprintf("an %s takes %d certificates, and %d are asked for", size.balancerType.Name, size.maxCertificates, count)
	remedy := size.growthRemedy(demand{certificates: count}) + "use fewer certificates"
	assigned := sets.New[int64]()
	for _, l := range live.Balancer.Listeners {
		assigned.Insert(l.HTTP.Certificates...)
	}
	for _, l := range wanted {
		current, isLive := live.Balancer.Listener(l.Port)
		switch with := assigned.Clone().Insert(l.HTTP.Certificates...); {
		case len(with) <= max(size.maxCertificates, len(assigned)):
			assigned = with
		case !isLive:
			found.skipListener(l.owner, l.Port, problem.TooManyCertificates, why, remedy)
			continue
		default:
			found.Problems.Add(l.owner.Key, problem.Problem{
				Reason: problem.TooManyCertificates, Subject: fmt.Sprint(l.Port), Remedy: remedy,
				Message: fmt.Sprintf("port %d does not get its new certificates: %s", l.Port, why),
			})
			if l.HTTP.Certificates = current.HTTP.Certificates; current.Protocol != "https" {
				l.Listener = spec.WithDestination(current, l.Destination)
			}
		}
		fitting = append(fitting, l)
	}
	return fitting, found
}
