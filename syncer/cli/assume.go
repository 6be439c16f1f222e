// This file adds to the input of the stages what does not exist yet, or cannot be looked up.
// The stages then show what a Service comes to in the end.

package cli

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// assumedLocation is where things are while no setting says it.
const assumedLocation = "fsn1"

// firstID is above the IDs that Hetzner gives out.
const firstID = 1 << 53

// forEveryTenant assumes that the operator has allowed a resource.
var forEveryTenant = map[string]string{ownership.LabelTenant: ""}

// assumedFacts are the assumptions for one balancer. With any, a certificate that is being issued is ready.
type assumedFacts struct {
	secrets      []types.NamespacedName
	certificates []hetzner.Certificate
	networks     []hetzner.Network
	primaryIPs   map[string]hetzner.Listed[*hetzner.PrimaryIP]
}

// into edits only the input, not the caches behind it.
func (f *assumedFacts) into(in *syncer.StageInput) {
	project := *in.Project
	project.Networks.Items = slices.Concat(project.Networks.Items, f.networks)
	project.Certificates.Items = slices.Concat(project.Certificates.Items, f.certificates)
	for i := range project.Certificates.Items {
		project.Certificates.Items[i].Pending = false
	}
	if f.primaryIPs != nil {
		project.PrimaryIPs = f.primaryIPs
	}
	secrets := lo.Assign(in.Secrets) // a copy
	for _, name := range f.secrets {
		if state := secrets[name].State; state != kube.Valid && state != kube.Invalid {
			pair := kube.KeyPair{Digest: name.String(), NotAfter: in.Now.Add(time.Hour)}
			secrets[name] = kube.Secret{State: kube.Valid, Pair: pair, ReadAt: in.Now}
		}
	}
	in.Project, in.Secrets = &project, secrets
}

// settle assumes that the Secrets get their certificates, and that each order and upload succeeds.
// run must call into. It is called again for as long as its result asks for more.
func (f *assumedFacts) settle(run func() (*syncer.StageResult, error)) (r *syncer.StageResult, err error) {
	for range maxRuns {
		r, err = run()
		if err != nil || r.Live == nil || !f.addCertificates(r) {
			break
		}
	}
	return r, err
}

// maxRuns is enough to learn of the Secrets, then of their uploads, and then to use those.
const maxRuns = 3

func (f *assumedFacts) addCertificates(r *syncer.StageResult) (added bool) {
	before := len(f.secrets) + len(f.certificates)
	for _, service := range r.Spec.Active {
		for _, port := range service.Ports {
			for _, name := range port.Settings.TLSSecrets.Value {
				f.secrets = append(f.secrets, types.NamespacedName{Namespace: service.Namespace(), Name: name})
			}
		}
	}
	for _, change := range r.Wanted.Related {
		traits := hetzner.TraitsOf(change)
		if traits.Part == hetzner.CertificatePart && traits.Adds {
			f.addCertificate(traits.Certificate)
		}
	}
	f.secrets = lo.Uniq(f.secrets)
	return len(f.secrets)+len(f.certificates) > before
}

func (f *assumedFacts) addCertificate(c hetzner.Certificate) {
	if !slices.ContainsFunc(f.certificates, func(other hetzner.Certificate) bool { return other.Name == c.Name }) {
		c.ID = firstID + int64(len(f.certificates))
		f.certificates = append(f.certificates, c)
	}
}

// addNamed assumes that the network, the certificates and the Primary IP that the Services name exist, and suit them.
func (f *assumedFacts) addNamed(r *syncer.StageResult) {
	settings := &r.Spec.Balancer
	location := cmp.Or(settings.Location.Value, assumedLocation)
	if services := r.Spec.Active; len(services) > 0 && len(services[0].Settings.Locations.Value) > 0 {
		location = services[0].Settings.Locations.Value[0] // its balancers use one network, which is in one zone
	}
	if settings.Network.Value != "" {
		f.networks = append(f.networks, networkFor(settings, location))
	}
	f.primaryIPs = map[string]hetzner.Listed[*hetzner.PrimaryIP]{}
	for _, request := range r.Spec.PrimaryIPs() {
		if ip, err := netip.ParseAddr(request.Reference); err != nil || ip.Is4() && !ip.IsPrivate() {
			free := &hetzner.PrimaryIP{ID: firstID, IPv6: request.IPv6, Location: location, Labels: forEveryTenant}
			f.primaryIPs[request.Reference] = hetzner.Listed[*hetzner.PrimaryIP]{Items: free}
		}
	}
	for _, service := range r.Spec.Active {
		for _, port := range service.Ports {
			for _, name := range port.Settings.Certificates.Value {
				f.addCertificate(hetzner.Certificate{Name: name, Labels: forEveryTenant})
			}
		}
	}
}

func networkFor(settings *config.Settings, location string) hetzner.Network {
	network := hetzner.Network{ID: firstID, Name: settings.Network.Value, Labels: forEveryTenant}
	for _, zone := range []string{hetzner.ZoneOf(location), settings.Zone.Value} {
		network.Subnets = append(network.Subnets,
			hetzner.Subnet{Zone: zone, Range: settings.PrivateRange.Value},
			hetzner.Subnet{Zone: zone, Range: netip.PrefixFrom(netip.IPv4Unspecified(), 0)})
	}
	return network
}
