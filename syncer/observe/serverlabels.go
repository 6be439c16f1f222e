package observe

import (
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// In label mode a balancer has one label selector target, and its servers get
// that label. The key is the balancer's own, and the value is the cluster's ID.
// Private targets use another key, so that both selectors can exist while one
// replaces the other.
const (
	ServerLabelPrefix = ownership.LabelPrefix + "lb-"
	privateSuffix     = "-private"
)

// ServerLabels describes the labels that make servers targets of one balancer.
type ServerLabels struct {
	// KeysInUse are the keys that a live selector or a server still has.
	KeysInUse []string
	// Pending are the selectors whose label is being written to a server.
	Pending hetzner.Targets
}

// PendingExcept reports whether the label of any other selector is being written to a server.
func (l ServerLabels) PendingExcept(wanted hetzner.Target) bool {
	return slices.ContainsFunc(l.Pending, func(selector hetzner.Target) bool { return selector != wanted })
}

// IsOurSelector reports whether a target is a label selector of label mode.
func IsOurSelector(target hetzner.Target) bool {
	return strings.HasPrefix(target.Selector, ServerLabelPrefix)
}

// LabelKeyOf returns the label key of one of our selectors, or "" for any other target.
func LabelKeyOf(target hetzner.Target) string {
	if !IsOurSelector(target) {
		return ""
	}
	key, _, _ := strings.Cut(target.Selector, "=")
	return strings.TrimSuffix(key, privateSuffix)
}

// Selector returns the selector target for a label key.
func (s *State) Selector(key string, private bool) hetzner.Target {
	if private {
		key += privateSuffix
	}
	return hetzner.Target{Selector: key + "=" + s.Config.ClusterID, Private: private}
}

// MayUseLabelKey is false for a key that only another balancer selects by.
func (s *State) MayUseLabelKey(key string) bool {
	selectsByKey := func(b *hetzner.Balancer) bool {
		return slices.ContainsFunc(b.Targets, func(t hetzner.Target) bool { return LabelKeyOf(t) == key })
	}
	return selectsByKey(&s.Balancer) || !slices.ContainsFunc(s.Catalog.Balancers(), selectsByKey)
}

// findServerLabels also returns the balancer's targets, with one more for each server that has one of its labels.
func findServerLabels(s *State) (found ServerLabels, targets hetzner.Targets) {
	b, selectors := &s.Balancer, knownSelectors(s)
	if len(selectors) == 0 {
		return found, b.Targets
	}
	targets = slices.Clone(b.Targets)
	for _, selector := range selectors {
		var labelled []int64
		for _, server := range s.Catalog.Servers().All {
			if server.Carries(selector.Selector) {
				labelled = append(labelled, server.ID)
				targets = append(targets, selector.Match(server.ID))
			}
		}
		// The audit shows which servers a selector matches. List the servers again only if that differs.
		isLive := b.Targets.Has(selector)
		if isLive && !lo.ElementsMatch(b.Matches[selector.Selector], labelled) {
			s.Catalog.serversSince(b.ReadAt)
		}
		if isLive || len(labelled) > 0 {
			found.KeysInUse = append(found.KeysInUse, LabelKeyOf(selector))
		}
		if s.Project.ComingLabels[selector.Selector] {
			found.Pending = append(found.Pending, selector)
		}
	}
	return found, targets.Sorted()
}

// knownSelectors returns our live selectors, and those of every key in a record.
func knownSelectors(s *State) hetzner.Targets {
	selectors := lo.Filter(s.Balancer.Targets, func(t hetzner.Target, _ int) bool { return IsOurSelector(t) })
	for _, m := range s.Members {
		for _, key := range m.Record.Balancer.LabelKeys() {
			if s.MayUseLabelKey(key) {
				selectors = append(selectors, s.Selector(key, false), s.Selector(key, true))
			}
		}
	}
	return selectors.Sorted()
}
