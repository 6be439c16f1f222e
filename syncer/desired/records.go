package desired

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// Records are the records of one Service.
type Records struct {
	// Next is stored before any change. A part is in it from before it is added until after it is removed.
	Next record.Record
	// Final replaces Next when the Service has left. If it is nil, the record is deleted.
	Final *record.Record
}

// BuildRecords returns the records in the order of the Services.
func BuildRecords(s *settings.Spec, live *observe.State, w *Wanted) []Records {
	all := make([]Records, len(s.Services))
	for i, service := range s.Services {
		if !live.Phase.Managed() || len(live.OrphanedPorts) > 0 {
			all[i].Next = service.Record
			all[i].Next.Balancer.Copy = live.IsCopy
			continue
		}
		next := nextRecord(service, i, s, live, w)
		all[i] = Records{next, finalRecord(service, next, s, live, w)}
	}
	return all
}

// finalRecord returns what outlasts a Service: that it has certificates to delete later, and what its retained
// balancer has inherited. It returns nil if there is neither.
func finalRecord(service *settings.Service, next record.Record, s *settings.Spec, live *observe.State, w *Wanted) *record.Record {
	if !service.IsLeaving() {
		return nil
	}
	final := record.Record{Version: next.Version, Cluster: next.Cluster, UID: next.UID, Class: next.Class, Left: cmp.Or(next.Left, live.Now.UTC())}
	isRetained := len(s.Active) == 0 && w.OnDelete.Outcome == Retained
	final.Certificates = w.HasCertificates.Has(service.Key) && !isRetained
	if !service.Retired && service.KeepsSettings() && live.HasRetained(service.Member) {
		final = final.WithSettingsOf(next)
	} else if !final.Certificates {
		return nil
	}
	return &final
}

func nextRecord(service *settings.Service, position int, s *settings.Spec, live *observe.State, w *Wanted) record.Record {
	next, active := service.Record, service.IsActive()
	if service.Service != nil && !service.IsDormant() && (active || !service.Recorded()) {
		next.UID, next.Class, next.Robotlb, next.Left = service.Service.UID, ownership.Class(service.Service), service.HasRobotlbDefaults(), time.Time{}
	}
	next.Version, next.Cluster = record.Version, live.Config.ClusterID
	if active && (next.Since.IsZero() || next.Balancer.ID != live.Balancer.ID) {
		next.Since = live.Now.UTC().Add(time.Duration(position)) // a nanosecond apart, to keep the order
	}
	next.Inherited, next.Ports = service.Inherited, recordedPorts(service, live, w)
	if active {
		next.Retiring, next.Retired = w.Retirement.Since, w.Retirement.Over
		next.Defaults, next.Private, next.NodePorts = service.KeptDefaults, service.Private, recordedNodePorts(service, live, w)
		next.QuickChecks = nil
		if service.IsLocal() {
			next.QuickChecks = next.Ports
		}
	}
	next.Certificates = w.HasCertificates.Has(service.Key) || next.Certificates && !active
	// In these cases the old record must stay. It shows that there was a balancer, or that no Service ever got it.
	if !live.Exists() && (len(s.Active) == 0 || live.Adopted()) || live.Abandoned {
		return next
	}
	switch {
	case !live.Adopted():
		next.Named = ""
	case active:
		next.Named = ownership.BalancerName(service.Service)
	case len(s.Active) == 0:
		next.Named = w.Balancer.Name // once our labels are gone, only the name confirms the record
	}
	b := w.Owned
	b.ID, b.Origin, b.Token, b.Undo = live.Balancer.ID, live.Origin, live.Project.Token, live.Record.Undo
	b.Labels, b.ReverseDNS, b.FormerLabels = hetzner.SortedSet(b.Labels), hetzner.SortedSet(b.ReverseDNS), hetzner.SortedSet(b.FormerLabels)
	next.Balancer = b
	return next
}

// recordedPorts returns a Service's wanted ports, and its live ones that do not pass to another Service.
func recordedPorts(service *settings.Service, live *observe.State, w *Wanted) (ports []int) {
	ofOthers := sets.New[int]()
	for key, listeners := range w.Listeners {
		for _, listener := range listeners {
			if key == service.Key {
				ports = append(ports, listener.Occupies()...)
			} else {
				ofOthers.Insert(listener.Port)
			}
		}
	}
	for _, listener := range live.Balancer.Listeners {
		if live.OwnsListener(service.Member, listener) && !ofOthers.Has(listener.Port) {
			ports = append(ports, listener.Port)
		}
	}
	return hetzner.SortedSet(ports)
}

// recordedNodePorts keeps a node port that the Service has given up for as long as a listener leads there.
func recordedNodePorts(service *settings.Service, live *observe.State, w *Wanted) (ports []int) {
	for _, listener := range slices.Concat(live.ListenersFor(service.Member), w.Listeners[service.Key]) {
		if service.HasNodePort(listener.Destination) || slices.Contains(service.Record.NodePorts, listener.Destination) {
			ports = append(ports, listener.Destination)
		}
	}
	return hetzner.SortedSet(ports)
}
