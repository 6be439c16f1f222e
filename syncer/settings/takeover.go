package settings

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// addLiveValues adds to the inherited values of a Service that is being taken over
// the live values that our defaults would change.
func (s *Spec) addLiveValues(live *observe.State) {
	b := &live.Balancer
	for _, service := range s.Active {
		if !service.TakenOver {
			continue
		}
		service.inheritListeners()
		service.inheritStatus(b)
		// Since robotlb labels its balancers, it follows the pods only under policy Local.
		if b.Labels[ownership.LabelRobotlb] != "" && !service.IsLocal() && !service.Settings.Targets.Stated() {
			service.Inherited[config.TargetsKey] = string(config.TargetNodes)
		}
		if !live.Adopted() {
			inherit(service.Inherited, config.DisablePublicNetworkKey, service.Settings.DisablePublic, !b.Public)
		}
	}
	if live.Record.ID != b.ID {
		s.inheritBalancer(live)
	}
}

// inherit stores a live value, unless the setting is stated or has that value already.
func inherit[T comparable](values record.Values, key config.Key, setting config.Setting[T], live T) {
	if !setting.Stated() && setting.Value != live {
		values[key] = fmt.Sprint(live)
	}
}

func (s *Service) inheritListeners() {
	byPort := map[int32]record.Values{}
	for _, port := range s.Ports {
		if port.Live.Port != 0 {
			byPort[port.Port] = unstatedDifferences(s.Service, *port)
		}
	}
	// A value that all listeners have is stored for the Service, so that new listeners get it too.
	for port, differences := range byPort {
		for key, text := range differences {
			name := key
			for _, other := range byPort {
				if theirs, ok := other[key]; !ok || theirs != text {
					name = config.Key(fmt.Sprint(port, "/")) + key
				}
			}
			s.Inherited[name] = text
		}
	}
}

var checkTimeKeys = []config.Key{
	config.HealthCheckIntervalKey, config.HealthCheckTimeoutKey, config.HealthCheckRetriesKey,
}

// unstatedDifferences returns the settings that must be added to the stated ones to get the live listener.
func unstatedDifferences(service *corev1.Service, port Port) record.Values {
	found := record.Values{}
	// The check's protocol and port depend on each other, so the fields are compared twice.
	for _, entry := range slices.Repeat(ListenerValues(port.Live), 2) {
		_, stated := port.Stated.Find(entry.Key)
		// Under policy Local, Hetzner's default checks are so slow that every rolling update loses requests.
		isSlowDefault := ownership.IsLocal(service) && slices.Contains(checkTimeKeys, entry.Key) && entry.IsDefault()
		if !stated && !isSlowDefault && !slices.Contains(ListenerValues(port.Listener(service)), entry) {
			found[entry.Key] = entry.Text
			port.Settings, _ = port.Settings.With(config.Layer{entry}, config.Inherited)
		}
	}
	s := &port.Settings
	namesCertificates := s.Certificates.Stated() || s.TLSSecrets.Stated() || s.CertificateType.Value == config.Managed
	if ids := port.Live.HTTP.Certificates; len(ids) > 0 && !namesCertificates {
		found[config.HTTPCertificatesKey] = JoinIDs(ids...)
	}
	return found
}

// inheritStatus keeps the addresses out of the status that the earlier controller left out.
func (s *Service) inheritStatus(b *hetzner.Balancer) {
	isHidden := func(ip string) bool {
		return !slices.ContainsFunc(s.Published(), func(i corev1.LoadBalancerIngress) bool { return i.IP == ip })
	}
	if b.Public && b.IPv4.IP != "" && !isHidden(b.IPv4.IP) {
		inherit(s.Inherited, config.IPv6DisabledKey, s.Settings.HideIPv6, isHidden(b.IPv6.IP))
		if b.Attachment.IP != "" && s.Settings.HidePrivateIP.Given() { // the default follows the status anyway
			inherit(s.Inherited, config.DisablePrivateIngressKey, s.Settings.HidePrivateIP, isHidden(b.Attachment.IP))
		}
	}
}

func (s *Spec) inheritBalancer(live *observe.State) {
	values, asked, b := s.Services[0].Inherited, &s.Balancer, &live.Balancer
	if private, known := live.UsesPrivateTargets(); known && b.Public {
		inherit(values, config.UsePrivateIPKey, asked.PrivateTargets, private)
	}
	if live.Adopted() {
		return // on an adopted balancer, settings that are not stated are not applied
	}
	inherit(values, config.AlgorithmTypeKey, asked.Algorithm, b.Algorithm)
	if asked.Type.Source == config.Variable {
		inherit(values, config.TypeKey, asked.Type, b.Type.Name)
	}
	if !asked.Network.Stated() && !isLiveNetwork(asked.Network.Value, live) {
		values[config.NetworkKey] = JoinIDs(b.Attachment.Network)
	}
	ip, err := netip.ParseAddr(b.Attachment.IP)
	if err == nil && asked.PrivateRange.Source == config.Variable && !asked.PrivateRange.Value.Contains(ip) {
		values[config.PrivateSubnetIPRangeKey] = ""
	}
}

func isLiveNetwork(reference string, live *observe.State) bool {
	attached := live.Balancer.Attachment.Network
	if attached == 0 || reference == "" {
		return attached == 0 && reference == ""
	}
	network, _ := live.Catalog.Network(reference)
	return network.ID == attached
}
