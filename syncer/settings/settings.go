// Package settings turns annotations, inherited values and defaults into typed
// settings, and then applies the policy: what a namespace may have.
package settings

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// Spec is what the Services on one balancer ask for. Stages after the policy do not modify it.
type Spec struct {
	// Balancer holds the settings that all Services on the balancer have in common.
	Balancer config.Settings
	// Services are in the order of the group's members. Active holds those that are served.
	Services, Active []*Service
	// RetainsAddress means that spec.loadBalancerIP, and no setting, has made on-delete "retain".
	RetainsAddress bool
	// BlocksCreate means that no balancer may be created, because it could never get what is asked for.
	BlocksCreate bool
	// Paused means that no write to the balancer is allowed.
	Paused   bool
	Problems problem.ByService
}

// Service is what one Service asks for.
type Service struct {
	ownership.Member
	// Stated are its own annotations.
	Stated   config.Layer
	Settings config.Settings
	// Ports are its TCP ports, and OtherPorts the rest. Both are empty unless the Service is active.
	Ports      []*Port
	OtherPorts []corev1.ServicePort
	// Inherited maps "key" or "port/key" to a value that the Service does not state.
	Inherited record.Values

	// KeptDefaults are the defaults that stay when their variables go missing.
	KeptDefaults record.Values
	// Defaults are the settings that it would have without annotations and inherited values.
	Defaults config.Settings
	// Private means that only its own annotation can make it public.
	Private bool
	// AwaitsChoice means that another controller has given it a private address, and it has not said what it wants from us.
	AwaitsChoice bool

	// Pods are its pods by Node.
	Pods kube.Pods
	// unknown are the annotations with a name that is not known.
	unknown []config.Mistake
	// hasNodesOut means that Nodes which we took out of the balancer are not back yet.
	hasNodesOut bool
}

// Port is a port of a Service with its listener settings.
type Port struct {
	corev1.ServicePort
	Settings config.Settings
	// Live is the Service's listener on the port, or zero.
	Live hetzner.Listener
	// Problems are those of the port's entry in the annotation "ports".
	Problems problem.Problems
	// Stated are the listener annotations of the Service, and after them the port's entries in "ports".
	Stated config.Layer
}

// TCPPort returns the port behind a listen port. It is zero if there is none.
func (s *Service) TCPPort(number int) *Port {
	return lo.FindOrElse(s.Ports, &Port{}, func(p *Port) bool { return int(p.Port) == number })
}

// HasNodePort reports whether a port on the Nodes leads to the Service.
func (s *Service) HasNodePort(port int) bool {
	return ownership.LeadsTo(hetzner.Listener{Destination: port}, s.Service)
}

// GaveUp reports whether a port on the Nodes was the Service's node port. Kubernetes gives it to another Service.
func (s *Service) GaveUp(port int) bool {
	return slices.Contains(s.Record.NodePorts, port) && !s.HasNodePort(port)
}

// ManagesTargets is also false for an invalid value, which may be a mistyped "none", once our Nodes are back.
func (s *Service) ManagesTargets() bool {
	return s.Settings.Targets.Or(config.TargetNone) != config.TargetNone || s.Settings.Targets.Invalid && s.hasNodesOut
}

// ManagesTargets reports whether any active Service does.
func (s *Spec) ManagesTargets() bool { return slices.ContainsFunc(s.Active, (*Service).ManagesTargets) }

// HasTakenOver reports whether the balancer served any of the Services before we had a record of it.
func (s *Spec) HasTakenOver() bool { return slices.ContainsFunc(s.Services, isTakenOver) }

func isTakenOver(service *Service) bool { return service.TakenOver }

// Build reads the settings of a group. It needs the live balancer because a
// Service that is taken over inherits the live values.
func Build(live *observe.State) *Spec {
	s := &Spec{}
	for _, m := range live.Members {
		service := newService(m)
		service.Pods, service.hasNodesOut = live.Pods[m.Key], len(live.Memory.TakenOut) > 0
		s.Services = append(s.Services, service)
	}
	if !live.Phase.Managed() {
		return s
	}
	s.Active = lo.Filter(s.Services, func(service *Service, _ int) bool { return service.IsActive() })
	s.inheritFromLeaving(live.Group)
	s.keepDefaults(live)
	s.merge(live)
	if slices.ContainsFunc(s.Active, isTakenOver) {
		s.addLiveValues(live)
		s.merge(live)
	}
	s.narrowToLocation(live)
	for _, service := range s.Services {
		s.Problems.Add(service.Key, service.keepClosedOnTypos(live.Config)...)
	}
	s.choosePublic(live)
	s.choosePrivateTargets(live)
	s.retainNamedAddress(live)
	s.pruneInherited(live.Group)
	s.pruneDefaults(live)
	return s
}

func newService(m ownership.Member) *Service {
	s := &Service{Member: m, Inherited: lo.Assign(m.Record.Inherited)} // a copy
	s.Stated, s.unknown = config.ReadAnnotations(lo.FromPtr(m.Service).Annotations)
	return s
}

// findPauses reports each annotation or label that stops all writes.
func (s *Spec) findPauses(b *hetzner.Balancer) {
	add := func(cause, command string) {
		s.Paused = true
		s.Problems.AddForAll(problem.Paused.Warning(
			"the balancer is left as it is, because "+cause,
			"to resume, run: "+command,
		))
	}
	label, _ := config.PausedKey.Read(b.Labels) // the label has the annotation's name
	if label.Paused.Or(true) {
		add("it has the label hcloud-lb-sync/paused", fmt.Sprintf("hcloud load-balancer remove-label %d hcloud-lb-sync/paused", b.ID))
	}
	for _, service := range s.Services {
		// If the annotation does not parse, block a deletion but keep applying updates.
		if service.Settings.Paused.Or(service.IsLeaving()) && !service.ShutOut {
			add("Service "+service.Key+" is paused",
				fmt.Sprintf("kubectl -n %s annotate service %s hcloud-lb-sync/paused-", service.Namespace(), service.Service.Name))
		}
	}
}

// Origin names a setting for a message, with the layer that its value came from.
func Origin(key config.Key, source config.Source, stated config.Layer) string {
	if entry, ok := stated.Find(key); ok && source == config.Annotation {
		return entry.Name
	}
	return key.Name() + map[config.Source]string{
		config.Default: " (by default)", config.Variable: " (from the daemon's variable)", config.Inherited: " (inherited)",
	}[source]
}

// Address returns spec.loadBalancerIP of an active Service.
func (s *Service) Address() string {
	if !s.IsActive() {
		return ""
	}
	return NormalAddress(s.Service.Spec.LoadBalancerIP)
}

// retainNamedAddress keeps a balancer by default if a Service names an address that would be lost with it.
func (s *Spec) retainNamedAddress(live *observe.State) {
	namesAddress := func(service *Service) bool {
		return service.Service != nil && !live.IsGuest(service.Member) &&
			s.WouldLose(NormalAddress(service.Service.Spec.LoadBalancerIP), &live.Balancer)
	}
	if !live.Adopted() && !s.Balancer.OnDelete.Stated() && slices.ContainsFunc(s.Services, namesAddress) {
		s.Balancer.OnDelete.Value, s.RetainsAddress = config.Retain, true
	}
}

// WouldLose reports whether an address is one that Hetzner chose, and that goes when the balancer is deleted.
func (s *Spec) WouldLose(address string, b *hetzner.Balancer) bool {
	isPublic := address == b.IPv4.IP && b.IPv4.PrimaryIP == 0 || address == b.IPv6.IP && b.IPv6.PrimaryIP == 0
	isPrivate := address == b.Attachment.IP && address != s.Balancer.PrivateIP.Value.String()
	return address != "" && (isPublic && b.Public || isPrivate)
}

// PrimaryIPRequest is a Primary IP that the balancer is asked to have.
type PrimaryIPRequest struct {
	// Field is the annotation or the field of the Service, and Reference its value: an address or an ID.
	Field, Reference string
	IPv6             bool
}

// LoadBalancerIP is the Field of a request by address.
const LoadBalancerIP = "spec.loadBalancerIP"

func (r PrimaryIPRequest) String() string { return r.Field + ": " + config.Quote(r.Reference) }

// IsOn reports whether a balancer has the Primary IP.
func (r PrimaryIPRequest) IsOn(b *hetzner.Balancer) bool {
	address := b.IPv4
	if r.IPv6 {
		address = b.IPv6
	}
	return address.PrimaryIP != 0 && (r.Reference == address.IP || r.Reference == fmt.Sprint(address.PrimaryIP))
}

// PrimaryIPs returns what the annotations ask for, and spec.loadBalancerIP of the oldest Service that has one.
func (s *Spec) PrimaryIPs() []PrimaryIPRequest {
	all := []PrimaryIPRequest{
		{config.PublicNetIPv4Key.Name(), s.Balancer.PrimaryIPv4.Value, false},
		{config.PublicNetIPv6Key.Name(), s.Balancer.PrimaryIPv6.Value, true},
	}
	for _, service := range s.Active {
		if address := service.Address(); address != "" && address != s.Balancer.PrivateIP.Value.String() {
			all = append(all, PrimaryIPRequest{LoadBalancerIP, address, strings.Contains(address, ":")})
			break
		}
	}
	return slices.DeleteFunc(all, func(r PrimaryIPRequest) bool { return r.Reference == "" })
}

// IsMalformed reports whether spec.loadBalancerIP has a text that is not an address.
func (r PrimaryIPRequest) IsMalformed() bool {
	return r.Field == LoadBalancerIP && net.ParseIP(r.Reference) == nil
}

// NormalAddress writes an IP address as Hetzner does, and only trims any other text.
func NormalAddress(text string) string {
	text = strings.TrimSpace(text)
	if ip, err := netip.ParseAddr(text); err == nil {
		return ip.String()
	}
	return text
}

// TLSSecretsOf returns the Secrets that a Service names for its HTTPS listeners.
// Unlike Build, it works for a Service of any group.
func TLSSecretsOf(m ownership.Member, c *config.Config) (names []string) {
	if m.Service == nil || config.OwnAnnotations(m.Service.Annotations) == nil {
		return nil
	}
	for _, port := range alone(m, c.Defaults.Standard).Ports {
		if port.Settings.Protocol.Value == "https" {
			names = append(names, port.Settings.TLSSecrets.Value...)
		}
	}
	return hetzner.SortedSet(names)
}

// OthersUploadRemedy is for a Service that names the upload of another namespace.
func OthersUploadRemedy(namespace string) string {
	return fmt.Sprintf("remove it from load-balancer.hetzner.cloud/http-certificates, "+
		"put a certificate and its key into a TLS Secret in namespace %s, "+
		"and name that Secret in hcloud-lb-sync/tls-secrets",
		namespace)
}
