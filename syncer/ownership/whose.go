package ownership

import (
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// Whose balancer is it? Resolve in group.go follows this order, and this file has the evidence for each step:
//  1. A Service has the balancer that its record names, unless the evidence contradicts the record.
//  2. Without such a record, it has the balancer that it holds by labels, ours or an earlier controller's.
//  3. Otherwise it asks to join the balancer that has its address, or else the one with its name. See group.go.
//  4. Only if there is none of these, a balancer is created.
//
// A Service can still be refused the balancer that is found: by refusals.go, by the tenant rules in claims.go, and by
// copyRefusal in package observe, which needs the Nodes.

// evidence is all that ties a balancer to a Service, apart from the Service's record.
type evidence struct {
	// The Service's author cannot forge these three.
	label   bool // our labels, of this or another cluster, name the Service
	uid     bool // HCCM's or robotlb's label has its UID
	address bool // its status has the balancer's public address

	// The author can choose these, or they are not unique.
	name          bool // the balancer has the name that it asks for
	weakAddress   bool // its status has the balancer's private address, or a hostname
	nodePort      bool // a listener leads to it
	onlyNodePorts bool // every listener does
	age           bool // the balancer is not older than the Service, so it can have been made for it
}

func evidenceFor(m Member, b *hetzner.Balancer) evidence {
	uid := types.UID(uidIn(b))
	e := evidence{
		label: KeyIn(b.Labels) == m.Key,
		uid:   uid != "" && uid == m.Record.UID,
		name:  b.Name == m.Record.Named,
	}
	service := m.Service
	if service == nil {
		return e
	}
	name := BalancerName(service)
	e.name = e.name || b.Name == name || b.Name == NameInLocation(name, m.Location)
	e.uid = e.uid || uid != "" && uid == service.UID
	e.age = !b.Created.Add(wait.ClockSkew).Before(service.CreationTimestamp.Time)
	for _, entry := range m.Published() {
		e.address = e.address || entry.IP != "" && entry.IP == b.IPv4.IP
		e.weakAddress = e.weakAddress || entry.IP == "" || entry.IP == b.Attachment.IP
	}
	leading := lo.CountBy(b.Listeners, func(l hetzner.Listener) bool { return LeadsTo(l, service) })
	e.nodePort, e.onlyNodePorts = leading > 0, leading > 0 && leading == len(b.Listeners)
	return e
}

// WasServedBy reports whether evidence that cannot be forged shows that b served the Service.
func (m Member) WasServedBy(b *hetzner.Balancer) bool {
	e := evidenceFor(m, b)
	return m.Service != nil && (e.label || e.uid || e.address)
}

// contradicts reports whether b shows no sign of belonging to a member, although its record says so. Missing
// labels alone do not show that: tools such as Terraform remove labels that they do not know.
func (r Resolver) contradicts(b *hetzner.Balancer, m Member) bool {
	switch e := evidenceFor(m, b); {
	case e.label, e.uid, e.address, e.nodePort:
		return false
	case slices.ContainsFunc(r.labelledFor(m.Key), isInUse):
		return true
	case ClusterOf(b) != "": // it is labelled for another Service, which may share it
		return !e.name && m.Record.Host == "" && OwnerIn(b.Labels) != m.Namespace()
	default:
		return !e.name || m.Record.Balancer.Origin != record.Adopted && !e.age
	}
}

// balancerOf returns the balancer that a member has, or nil.
func (r Resolver) balancerOf(m Member) *hetzner.Balancer {
	if id := m.Record.Balancer.ID; id != 0 || m.Service == nil && !m.Record.Left.IsZero() {
		return r.Project.Balancer(id)
	}
	held := lo.Filter(r.possibleBalancers(m), func(b *hetzner.Balancer, _ int) bool { return r.holds(m, b) })
	slices.SortStableFunc(held, func(a, b *hetzner.Balancer) int { return lastUsed(b) - lastUsed(a) })
	return lo.MaxBy(held, func(a, b *hetzner.Balancer) bool { return r.preference(m, a) > r.preference(m, b) })
}

// possibleBalancers returns those that have any evidence for a member.
func (r Resolver) possibleBalancers(m Member) []*hetzner.Balancer {
	terms := []term{{byService, m.Key}}
	if m.Service != nil {
		terms = append(terms, termsOfService(m.Service)...)
	}
	return r.balancersWith(terms...)
}

// holds reports whether b is the balancer of a member whose record names none.
func (r Resolver) holds(m Member, b *hetzner.Balancer) bool {
	switch e, cluster := evidenceFor(m, b), ClusterOf(b); {
	case cluster != "" && !r.fitsKey(m, b):
		return false
	case cluster == r.Config.ClusterID:
		return e.label
	case m.Service == nil, cluster == "" && m.Location != "":
		return false
	case e.uid, r.isServedByName(m, b):
		return true
	case cluster == "" && uidIn(b) == "": // robotlb has not always set a label
		return fromRobotlb(m.Service) && (e.name || e.address) && e.onlyNodePorts && (e.address || r.mayAdopt(m, b))
	default:
		mayClaim := cluster != "" || e.address || r.mayAdopt(m, b)
		return m.IsActive() && r.mayTakeOver(b) && r.isForSameService(m, b) && mayClaim
	}
}

// fitsKey reports whether a balancer with our labels belongs under this one of a Service's keys.
// A balancer in use stays under the key of its location label. A retained one may move to another key.
func (r Resolver) fitsKey(m Member, b *hetzner.Balancer) bool {
	isRecorded := func(key string) bool { return r.Records[key].Balancer.ID == b.ID }
	switch {
	case slices.ContainsFunc(r.recordKeys[m.Key], isRecorded):
		return false
	case isInUse(b):
		return b.Labels[LabelLocation] == m.Location
	case !m.IsActive():
		return false
	case HasLocations(m.Service.Annotations):
		listed, _ := ReadLocations(m.Service)
		return b.Location == m.Location && slices.Contains(listed, b.Location)
	}
	isLive := func(location string) bool { return r.Records[record.BalancerKey(m.Key, location)].Left.IsZero() }
	return m.Location == "" && !slices.ContainsFunc(r.heldLocations(m.Key), isLive)
}

// preference is highest for the balancer that a Service keeps if it has several and may have one.
func (r Resolver) preference(m Member, b *hetzner.Balancer) int {
	switch {
	case b == nil:
		return 0
	case r.otherCluster(b) != "", m.Service == nil:
		return 1
	}
	stated, _ := config.LocationKey.Read(m.Service.Annotations)
	points := 2
	if isInUse(b) {
		points += 8
	}
	if b.Location == stated.Location.Value {
		points += 4
	}
	if slices.ContainsFunc(m.Published(), Site{Balancer: b}.Has) {
		points += 2
	}
	if m.Record.Retiring.IsZero() {
		points++
	}
	return points
}

// RetainedLabel returns the value of LabelRetained. If the Service has other balancers too, the value
// shows which one clients used last: it is when the Service was created, or 0 if they have left this one.
func (r Resolver) RetainedLabel(m Member) string {
	if m.Service == nil || len(r.labelledFor(m.Key)) <= 1 {
		return "true"
	}
	set := Locations{Published: m.Published()}
	isWithdrawn := len(set.Published) > 0 && !set.HasHostname() && !set.IsPublished(m.site())
	if isWithdrawn || !m.Record.Retiring.IsZero() {
		return "0"
	}
	return strconv.FormatInt(m.Service.CreationTimestamp.Unix(), 10)
}

func lastUsed(b *hetzner.Balancer) int {
	seconds, _ := strconv.Atoi(b.Labels[LabelRetained])
	return seconds
}

// balancerToJoin returns the existing balancer that a Service without one asks for, or nil.
func (r Resolver) balancerToJoin(m Member) *hetzner.Balancer {
	for _, b := range r.balancersWith(addressTerms(m.Service)...) {
		if r.keepsAddress(m, b) {
			return b
		}
	}
	return r.balancerNamed(BalancerName(m.Service))
}

// keepsAddress reports whether a Service asks for b because its status has b's address. It does not ask for a
// balancer that it could never get, so that it can leave that one by stating another name.
func (r Resolver) keepsAddress(m Member, b *hetzner.Balancer) bool {
	switch e := evidenceFor(m, b); {
	case r.otherCluster(b) != "":
		return e.address
	case ClusterOf(b) != "":
		return e.nodePort && OwnerIn(b.Labels) == m.Namespace()
	default:
		return uidIn(b) == "" && (e.address || e.nodePort)
	}
}

// isServedByName reports whether HCCM serves the Service with b, although b's label has the UID of a
// Service that is gone.
func (r Resolver) isServedByName(m Member, b *hetzner.Balancer) bool {
	if ClusterOf(b) != "" || uidIn(b) == "" || r.hasServiceOf(b) || m.Record.Balancer.ID != 0 {
		return false
	}
	e := evidenceFor(m, b)
	return e.name && e.nodePort && (e.address || e.weakAddress && r.mayAdopt(m, b))
}

// hasServiceOf reports whether the UID in b's label is that of a Service in this cluster.
func (r Resolver) hasServiceOf(b *hetzner.Balancer) bool {
	return len(r.places[term{byUID, uidIn(b)}]) > 0
}

// isForSameService reports whether another cluster's balancer was made for the same Service in that cluster.
func (r Resolver) isForSameService(m Member, b *hetzner.Balancer) bool {
	e := evidenceFor(m, b)
	if ClusterOf(b) != "" {
		return e.label
	}
	return e.address || e.name || e.onlyNodePorts
}

// otherCluster returns whose b is, as LBSYNC_TAKE_OVER_FROM would name it, or "" if it is ours or nobody's.
func (r Resolver) otherCluster(b *hetzner.Balancer) string {
	usesIt := func(p place) bool {
		m := Member{Key: p.key, Service: r.Services[p.key], Record: r.Records[p.key]}
		return m.Record.Balancer.ID == b.ID && m.Record.Cluster == r.Config.ClusterID || r.isServedByName(m, b)
	}
	switch cluster := ClusterOf(b); {
	case cluster == r.Config.ClusterID:
		return ""
	case cluster != "":
		return cluster
	case uidIn(b) == "", r.hasServiceOf(b), slices.ContainsFunc(r.servicesWith(termsOfBalancer(b)...), usesIt):
		return ""
	}
	return unlabelled
}

func (r Resolver) mayTakeOver(b *hetzner.Balancer) bool {
	return len(r.Config.TakeOverFrom) > 0 && slices.Contains(r.Config.TakeOverFrom, r.otherCluster(b))
}

// origin returns whether b counts as created for its members, so that it is deleted with them.
func (r Resolver) origin(b *hetzner.Balancer, members []Member) record.Origin {
	recorded, isRecorded := lo.Find(members, func(m Member) bool { return m.Record.Balancer.ID == b.ID })
	first, labelled := members[0], OriginOf(b)
	switch uid := types.UID(b.Labels[LabelHCCM]); {
	case labelled == record.Adopted: // it stays adopted whatever the record says, because it may be somebody else's
	case isRecorded:
		return recorded.Record.Balancer.Origin
	case ClusterOf(b) != "":
		if labelled == record.Created {
			return record.Created
		}
	case r.Config.Tenants.IsTenant(first.Namespace()) && !first.WasServedBy(b):
		// Only the tenant label lets it have the balancer, and that label allows no more than an adoption.
	case uid != "" && b.Name == defaultName(uid),
		first.balancer == b && r.otherCluster(b) == "" && evidenceFor(first, b).age:
		return record.Created
	}
	return record.Adopted
}

// isTakenOver reports whether b served the Service before we had a record of it.
func (r Resolver) isTakenOver(m Member, b *hetzner.Balancer) bool {
	switch {
	case m.Service == nil || m.Record.Balancer.ID == b.ID:
		return false
	case r.HasClusterLabel(b):
		return (!m.Recorded() || m.Contradicted != 0) && HasFinalizer(m.Service) // its record was lost, or is wrong
	case m.balancer == b:
		return true
	}
	// A finalizer does not prove that the Service has used this balancer. A listener that leads to it does.
	hadController := HasFinalizer(m.Service) && !m.Recorded() && (fromRobotlb(m.Service) || uidIn(b) != "")
	return hadController && evidenceFor(m, b).nodePort
}

// isAbandoned reports whether b was created for a Service that vanished before it got the address. The API
// server lets a deletion that has started ignore a finalizer added meanwhile, so this can happen without any mistake.
func isAbandoned(m Member, b *hetzner.Balancer) bool {
	switch {
	case m.Service != nil || m.Contradicted != 0 || !m.Record.AwaitsCreation():
		return false
	case m.Location == "":
		return evidenceFor(m, b).uid
	}
	return b.Created.Add(wait.ClockSkew).After(m.Record.Since)
}

// LeadsTo reports whether a listener sends its traffic to the Service.
func LeadsTo(listener hetzner.Listener, service *corev1.Service) bool {
	return slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool {
		return int(port.NodePort) == listener.Destination
	})
}
