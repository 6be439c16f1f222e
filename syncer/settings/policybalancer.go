package settings

import (
	"fmt"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

func claimAdoption(claim ownership.Claim, _ config.TenantLimits) (violation, bool) {
	if b := claim.Balancer; b != nil && !permits(b.Labels, claim.Namespace) {
		return adoptionOf(b, claim.Namespace, "remove load-balancer.hetzner.cloud/name to get a new balancer"), true
	}
	return violation{}, false
}

func adoptionOf(b *hetzner.Balancer, namespace, alternative string) violation {
	return needsLabel("the adoption of balancer "+config.Quote(b.Name), alternative, namespace, "load-balancer", b.ID)
}

func checkAdoption(c check) {
	s, b := &c.spec.Balancer, &c.Balancer
	if !c.Exists() || !c.Adopted() {
		return
	}
	if !permits(b.Labels, c.namespace) {
		alternative := "delete the Service and create it without load-balancer.hetzner.cloud/name to get a new balancer and address"
		c.keep(adoptionOf(b, c.namespace, alternative))
	}
	if s.OnDelete.Value == config.Delete {
		c.refuse(c.needsTrust(config.EntryOf(config.OnDeleteKey, config.Delete)))
		s.OnDelete = config.Setting[config.DeletePolicy]{}
	}
	if s.Name.Stated() && s.Name.Value != b.Name {
		c.refuse(c.needsTrust(config.EntryOf(config.NameKey, s.Name.Value)))
		s.Name = config.Setting[string]{}
	}
}

func claimCount(claim ownership.Claim, limits config.TenantLimits) (violation, bool) {
	share := "set load-balancer.hetzner.cloud/name to the name of a balancer of the namespace to share it"
	return tooMany("one more balancer", share, claim.Namespace, limits), claim.HasAtLeast(limits.MaxBalancers)
}

func tooMany(what, alternative, namespace string, limits config.TenantLimits) violation {
	return violation{
		fmt.Sprintf("%s for namespace %s, which may have %d,", what, namespace, limits.MaxBalancers),
		alternative + ", or ask the operator to delete a retained balancer or to raise LBSYNC_TENANT_MAX_BALANCERS",
	}
}

// checkCount reports the newest balancers of a namespace that has too many.
func checkCount(c check) {
	owned := ownership.BalancersOf(c.namespace, c.Config.ClusterID, c.Catalog.Balancers())
	i := slices.IndexFunc(owned, func(b *hetzner.Balancer) bool { return b.ID == c.Balancer.ID })
	if i >= c.limits.MaxBalancers {
		const alternative = "delete a Service of the namespace that has a balancer of its own"
		c.keep(tooMany("this balancer", alternative, c.namespace, c.limits))
	}
}

func checkType(c check) {
	s, current := &c.spec.Balancer, c.Balancer.Type
	remedy := func(key config.Key) string {
		return fmt.Sprintf("set %s to %s, or ask the operator to raise LBSYNC_TENANT_MAX_TYPE", key.Name(),
			c.limits.MaxType)
	}
	largest, _ := c.Catalog.KnownType(c.limits.MaxType)
	if largest.SmallerThan(current) {
		largest = current
		if !c.Adopted() {
			c.keep(violation{"the type " + current.Name, remedy(config.TypeKey)})
		}
	}
	limit := func(key config.Key, setting *config.Setting[string]) {
		if asked, _ := c.Catalog.KnownType(setting.Value); largest.SmallerThan(asked) {
			if setting.Stated() {
				c.refuse(violation{stated(key, setting.Value), remedy(key)})
			}
			setting.Value = largest.Name
		}
	}
	limit(config.TypeKey, &s.Type)
	limit(config.MaxTypeKey, &s.MaxType)
}

func checkNetwork(c check) {
	setting, byDefault := &c.spec.Balancer.Network, c.spec.Services[0].Defaults.Network.Value
	// The network of an adopted balancer is never changed.
	if setting.Value == "" || setting.Value == byDefault || c.Adopted() || len(c.spec.Active) == 0 {
		return
	}
	network, found := c.Catalog.Network(setting.Value)
	if !found || permits(network.Labels, c.namespace) {
		return
	}
	if byDefault != "" {
		if other, _ := c.Catalog.Network(byDefault); other.ID == network.ID {
			return
		}
	}
	c.Catalog.RecheckNetworks()
	v := needsLabel("network "+config.Quote(network.Name), "remove hcloud-lb-sync/network", c.namespace, "network",
		network.ID)
	if c.refuseUnless(network.ID == c.Balancer.Attachment.Network, v) {
		setting.KeepLive = true
	}
}

func checkPublic(c check) {
	setting := &c.spec.Balancer.DisablePublic
	if !c.spec.Services[0].Defaults.DisablePublic.Or(true) || setting.Or(true) ||
		c.Adopted() && !setting.Stated() {
		return
	}
	v := c.needsTrust(config.EntryOf(config.DisablePublicNetworkKey, false))
	// A new private balancer is public, without listeners, until it has its chosen private address.
	hasServed := len(c.Balancer.Listeners) > 0 || c.Adopted()
	if c.refuseUnless(c.Exists() && c.Balancer.Public && hasServed, v) {
		setting.Value = true
	}
}

func checkServerLabels(c check) {
	setting := &c.spec.Balancer.TargetMode
	if setting.Value != config.ByLabel || c.Config.Defaults.Standard.TargetMode.Value == config.ByLabel {
		return
	}
	v := c.needsTrust(config.EntryOf(config.TargetModeKey, config.ByLabel))
	if c.refuseUnless(slices.ContainsFunc(c.Balancer.Targets, observe.IsOurSelector), v) {
		setting.Value = config.ByServer
	}
}

// checkProtect leaves a refused setting unstated. An invalid one would keep the balancer from being deleted.
func checkProtect(c check) {
	setting, protected := &c.spec.Balancer.Protect, c.Balancer.Protected
	v := c.needsTrust(config.EntryOf(config.ProtectKey, setting.Value))
	switch {
	case !setting.Stated():
	case setting.Value && c.Config.Defaults.Standard.Protect.Value && !c.Adopted(): // it repeats the default
	case setting.Value && protected:
		c.keep(v)
	case setting.Value, c.Adopted() && c.Record.Original.Protected.Undone(protected):
		c.refuse(v)
		*setting = config.Setting[bool]{}
	}
}

// checkPause keeps a pause from before the limits, because the changes that it holds back could interrupt traffic.
func checkPause(c check) {
	setting, v := &c.service.Settings.Paused, c.needsTrust(config.EntryOf(config.PausedKey, true))
	if !setting.Value || c.refuseUnless(c.service.predatesLimits(c.State), v) {
		*setting = config.Setting[bool]{} // an invalid value would block the deletion
	}
}

// predatesLimits reports whether a Service was served before the limits applied to it, and is not recorded under them.
func (s *Service) predatesLimits(live *observe.State) bool {
	b, known := &live.Balancer, s.Record
	// An earlier Service with the same name may have left the record. One from another cluster has a new UID, though.
	isRecorded := known.Balancer.ID == b.ID && (known.UID == s.Service.UID || known.Cluster != live.Config.ClusterID)
	// A finalizer that the author wrote also counts as a takeover, so the balancer must show that it served.
	isTakenOver := s.TakenOver && live.Record.ID != b.ID && len(b.Listeners) > 0 && s.WasServedBy(b)
	return known.Tenant == nil && live.Exists() && (isRecorded || isTakenOver)
}

func checkPrimaryIPs(c check) {
	for _, request := range c.spec.PrimaryIPs() {
		inUse := request.IsOn(&c.Balancer)
		if request.IsMalformed() || c.Exists() && !inUse {
			continue
		}
		ip := c.Catalog.PrimaryIP(request.Reference)
		if ip == nil || permits(ip.Labels, c.namespace) {
			continue
		}
		alternative := "create the Service without " + request.Field + " to get a new address"
		v := needsLabel(request.String(), alternative, c.namespace, "primary-ip", ip.ID)
		if c.refuseUnless(inUse || request.Reference == c.Record.PrimaryIP, v) {
			c.spec.BlocksCreate = true // a balancer keeps its addresses for life
		}
	}
}
