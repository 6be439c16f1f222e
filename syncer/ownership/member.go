package ownership

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// World is everything that ownership is decided from.
type World struct {
	Config *config.Config
	*Roster
	Project *hetzner.Snapshot
}

// Role is what a Service wants from its balancer.
type Role int

// The roles.
const (
	// Active Services are served.
	Active Role = iota + 1
	// Leaving Services are cleaned up after.
	Leaving
	// Dormant Services want a balancer, but not from us as we are set up now.
	Dormant
)

// Member is a Service, or the record of one, in its relation to a balancer.
type Member struct {
	Key  string
	Role Role
	// Service is nil if it vanished without cleanup.
	Service *corev1.Service
	// Record is zero if there is none.
	Record record.Record
	// TakenOver means that the balancer served the Service before we had a record of it.
	TakenOver bool
	// ShutOut means that it is Leaving because the owner no longer shares with it.
	ShutOut bool

	holds bool // as opposed to only naming the balancer
}

// Recorded reports whether the member has a record.
func (m Member) Recorded() bool { return m.Record.Version != 0 }

// HasRobotlbDefaults reports whether the Service has, or has had, robotlb's marks.
func (m Member) HasRobotlbDefaults() bool {
	return m.Service != nil && (fromRobotlb(m.Service) || m.Record.Robotlb && m.Record.UID == m.Service.UID)
}

// Namespace returns the Service's namespace.
func (m Member) Namespace() string {
	namespace, _, _ := strings.Cut(m.Key, "/")
	return namespace
}

// member returns a zero Role for a key that is of no concern.
func (w World) member(key string) Member {
	m := Member{Key: key, Service: w.Services[key], Record: w.Records[key]}
	service := m.Service
	switch {
	case service != nil && Serves(w.Config, service):
		m.Role = Active
		if m.Recorded() && m.Record.UID != service.UID && !w.succeeds(m) {
			m.Role, m.Service = Leaving, nil
		}
	case m.Recorded() && (service == nil || service.UID != m.Record.UID):
		m.Role, m.Service = Leaving, nil
	case service == nil:
	case WantsBalancer(service) && (!m.Recorded() || m.Record.Class == Class(service)):
		m.Role = Dormant
	case m.Recorded() || HasOwnFinalizer(service) || HasFinalizer(service) && classIsOurs(w.Config, service):
		m.Role = Leaving
	}
	return m
}

// succeeds reports whether a Service carries on where the last one of its name left off.
func (w World) succeeds(m Member) bool {
	b := w.Project.Balancer(m.Record.Balancer.ID)
	return b == nil || w.isRestored(m) || b.Name == BalancerName(m.Service) ||
		m.Record.Balancer.Origin == record.Created && KeyIn(b.Labels) == m.Key
}

// members returns those whose record has one of the given balancers, 0 standing for none.
func (w World) members(balancers ...int64) (found []Member) {
	for _, id := range balancers {
		for _, key := range w.onBalancer[id] {
			if m := w.member(key); m.Role != 0 && w.barred(m) == nil {
				found = append(found, m)
			}
		}
	}
	return found
}

func (w World) isRestored(m Member) bool {
	return m.Recorded() && m.Record.Cluster != w.Config.ClusterID
}

// holds reports whether b is the member's by a record or by marks on it.
func (w World) holds(m Member, b *hetzner.Balancer) bool {
	if id := m.Record.Balancer.ID; id != 0 || m.Service == nil && !m.Record.Left.IsZero() {
		return id == b.ID
	}
	cluster, uid := b.Labels[LabelCluster], b.Labels[LabelHCCM]
	switch {
	case cluster == w.Config.ClusterID:
		return KeyIn(b.Labels) == m.Key && (m.Role == Active || b.Labels[LabelRetained] == "")
	case m.Service == nil:
		return false
	case uid == string(m.Service.UID):
		return true
	case cluster == "" && uid == "":
		return fromRobotlb(m.Service) && b.Name == BalancerName(m.Service) && leadsOnlyTo(b, m.Service)
	}
	return m.Role == Active && w.mayTakeOver(b) && w.looksAlike(m, b)
}

// looksAlike reports whether another cluster's balancer was made for this Service's counterpart.
func (w World) looksAlike(m Member, b *hetzner.Balancer) bool {
	if b.Labels[LabelCluster] != "" {
		return KeyIn(b.Labels) == m.Key
	}
	published := slices.ContainsFunc(m.Service.Status.LoadBalancer.Ingress, func(i corev1.LoadBalancerIngress) bool { return i.IP != "" && i.IP == b.IPv4.IP })
	return w.otherCluster(b) == unlabelled && (published || b.Name == BalancerName(m.Service) || leadsOnlyTo(b, m.Service))
}

// otherCluster returns whose b is, as LBSYNC_TAKE_OVER_FROM would name it, or
// "" if it is ours or nobody's.
func (w World) otherCluster(b *hetzner.Balancer) string {
	cluster, uid := b.Labels[LabelCluster], b.Labels[LabelHCCM]
	if cluster == w.Config.ClusterID {
		return ""
	}
	if cluster != "" || uid == "" {
		return cluster
	}
	for _, service := range w.Services {
		if string(service.UID) == uid {
			return ""
		}
	}
	for _, key := range w.onBalancer[b.ID] {
		if w.Records[key].Cluster == w.Config.ClusterID {
			return ""
		}
	}
	return unlabelled
}

func (w World) mayTakeOver(b *hetzner.Balancer) bool {
	return len(w.Config.TakeOverFrom) > 0 && slices.Contains(w.Config.TakeOverFrom, w.otherCluster(b))
}

// held returns the member's balancer. Our own marks go before a takeover.
func (w World) held(m Member) (found *hetzner.Balancer) {
	if id := m.Record.Balancer.ID; id != 0 {
		return w.Project.Balancer(id)
	}
	for _, b := range w.Project.Balancers.Items {
		if w.holds(m, b) && (found == nil || w.otherCluster(found) != "") {
			found = b
		}
	}
	return found
}
