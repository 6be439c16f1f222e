package settings

import (
	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// narrowToLocation turns the settings of a Service with several balancers into those of this one.
func (s *Spec) narrowToLocation(live *observe.State) {
	service, b := s.Services[0], &s.Balancer
	if !service.UsesLocations() && (service.Location == "" || live.Exists()) {
		return
	}
	b.Location, b.Zone = config.Setting[string]{Value: service.Location}, config.Setting[string]{}
	// A type that no setting asks for was chosen in Hetzner's console, or has grown. A new balancer needs it too.
	if !live.Exists() && (!b.Type.Given() || b.MaxType.Stated()) {
		for _, site := range service.Locations.All() {
			asked, _ := live.Catalog.KnownType(b.Type.Value)
			if site.Balancer != nil && asked.SmallerThan(site.Balancer.Type) {
				b.Type.Value = site.Balancer.Type.Name
			}
		}
	}
	if service.Location == "" {
		s.BlocksCreate = s.BlocksCreate || !live.Exists()
		return
	}
	b.Name.Value = ownership.NameInLocation(b.Name.Value, service.Location)
	b.PrivateIP.KeepLive = b.PrivateIP.KeepLive || b.PrivateIP.Value.IsValid() // each keeps the address that it has
}
