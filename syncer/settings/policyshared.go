package settings

import (
	"maps"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// checkForeignListeners leaves a refused setting unstated, because an adopted balancer gets only what is stated.
func checkForeignListeners(c check) {
	if !c.Adopted() || !slices.ContainsFunc(c.Balancer.Listeners, c.ServesOthers) {
		return
	}
	s, b, original := &c.spec.Balancer, &c.Balancer, c.Record.Original
	keepLive(c, config.NameKey, &s.Name, b.Name, original.Name)
	keepLive(c, config.AlgorithmTypeKey, &s.Algorithm, b.Algorithm, original.Algorithm)
	// Not even our own change is undone: the listeners may have been added since.
	keepLive(c, config.DisablePublicNetworkKey, &s.DisablePublic, !b.Public, record.Change[bool]{})
	if asked, _ := c.Catalog.KnownType(s.Type.Value); asked.SmallerThan(b.Type) {
		keepLive(c, config.TypeKey, &s.Type, b.Type.Name, original.Type)
	}
	if b.Protected {
		keepLive(c, config.ProtectKey, &s.Protect, true, original.Protected)
	}
	// Other tools may find the balancer by its labels.
	s.Labels.Value = maps.Clone(s.Labels.Value)
	for _, key := range slices.Sorted(maps.Keys(s.Labels.Value)) {
		if value, exists := b.Labels[key]; exists && value != s.Labels.Value[key] &&
			!slices.Contains(c.Record.Labels, key) {
			c.refuse(harmsForeignListeners(stated(config.LabelsKey, key+"="+s.Labels.Value[key])))
			delete(s.Labels.Value, key)
		}
	}
}

// keepLive refuses a stated value unless it is the live one, or undoes a change of ours.
func keepLive[T comparable](c check, key config.Key, setting *config.Setting[T], live T, ours record.Change[T]) {
	if setting.Stated() && !setting.KeepLive && setting.Value != live && setting.Value != ours.Undone(live) {
		c.refuse(harmsForeignListeners(stated(key, setting.Value)))
		*setting = config.Setting[T]{Value: live}
	}
}

func harmsForeignListeners(what string) violation {
	return violation{
		what,
		"remove it from the Service, or ask the operator to make the change with the tool that made the balancer",
	}
}

// checkGuest covers what the merge leaves to each Service, although it affects all of them.
func checkGuest(c check) {
	if !c.IsGuest(c.service.Member) {
		return
	}
	remedy := "remove it from this Service; the balancer belongs to namespace " + c.Owner() + ", and only a Service there can set it"
	if c.service.Settings.Paused.Value {
		c.refuse(violation{stated(config.PausedKey, true), remedy})
	}
	c.service.Settings.Paused = config.Setting[bool]{}
	if address := c.service.Address(); address != "" && !c.Exists() && address != c.Record.PrimaryIP {
		c.refuse(violation{LoadBalancerIP + ": " + config.Quote(address), remedy})
		without := *c.service.Service // the original belongs to the informer's cache
		without.Spec.LoadBalancerIP = ""
		c.service.Service = &without
	}
}
