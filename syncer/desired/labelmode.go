package desired

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// In label mode a balancer has a label of its own, whose value is the cluster.
// Private targets use another key, so that both selectors can stand side by
// side while the one replaces the other.
const (
	serverLabelPrefix = ownership.LabelPrefix + "lb-"
	privateSuffix     = "-private"
)

func isOurSelector(target hetzner.Target) bool {
	return strings.HasPrefix(target.Selector, serverLabelPrefix)
}

// labelKeyOf returns the key behind one of our selectors, or "" for any other target.
func labelKeyOf(target hetzner.Target) string {
	if !isOurSelector(target) {
		return ""
	}
	key, _, _ := strings.Cut(target.Selector, "=")
	return strings.TrimSuffix(key, privateSuffix)
}

func (b *builder) selector(key string, private bool) hetzner.Target {
	if private {
		key += privateSuffix
	}
	return hetzner.Target{Selector: key + "=" + b.Config.ClusterID, Private: private}
}

// mayUse is false for a key that has stayed behind with another balancer.
func (b *builder) mayUse(key string) bool {
	selectsBy := func(balancer *hetzner.Balancer) bool {
		return slices.ContainsFunc(balancer.Targets, func(t hetzner.Target) bool { return labelKeyOf(t) == key })
	}
	return selectsBy(&b.Have) || !slices.ContainsFunc(b.Project.Balancers.Items, selectsBy)
}

// knownSelectors returns the live ones of ours, and those of every key that a member has recorded.
func (b *builder) knownSelectors() []hetzner.Target {
	selectors := slices.DeleteFunc(slices.Clone(b.Have.Targets), func(t hetzner.Target) bool { return !isOurSelector(t) })
	for _, m := range b.Members {
		for _, key := range m.Record.Balancer.LabelKeys() {
			if b.mayUse(key) {
				selectors = append(selectors, b.selector(key, false), b.selector(key, true))
			}
		}
	}
	return slices.Compact(sortedTargets(selectors))
}

// observeLabelledServers adds a target to Have for each server that carries one of the balancer's labels.
func (b *builder) observeLabelledServers() {
	if b.selectors = b.knownSelectors(); len(b.selectors) == 0 {
		return
	}
	need(&b.Needs.Servers, hetzner.AnyTime)
	targets := slices.Clone(b.Have.Targets)
	for _, selector := range b.selectors {
		var carriers []int64
		for _, server := range b.Project.Servers.Items.All {
			if server.Carries(selector.Selector) {
				carriers = append(carriers, server.ID)
				targets = append(targets, hetzner.Target{Server: server.ID, Private: selector.Private, Via: selector.Selector})
			}
		}
		// The audit shows whom a selector reaches, so stripped labels are seen for free.
		live, matches := slices.Contains(b.Have.Targets, selector), slices.Sorted(slices.Values(b.Have.Matches[selector.Selector]))
		if live && !slices.Equal(matches, carriers) {
			need(&b.Needs.Servers, b.Have.ReadAt)
		}
		if live || len(carriers) > 0 {
			b.next.FormerLabels = append(b.next.FormerLabels, labelKeyOf(selector)) // unless serverLabel takes it back
		}
	}
	b.Have.Targets = sortedTargets(targets)
}

// awaitUnwantedLabels lets label writes that are under way land before their
// label is cleaned up and forgotten. They can wait long for the budget.
func (b *builder) awaitUnwantedLabels() {
	if slices.ContainsFunc(b.selectors, func(t hetzner.Target) bool { return t != b.label && b.Project.ComingLabels[t.Selector] }) {
		b.Have.Busy = true
		b.WakeAt(b.Now.Add(time.Second))
	}
}

// serverLabel returns the label that makes servers targets, or "" in server mode.
func (b *builder) serverLabel() string {
	live := slices.IndexFunc(b.Have.Targets, isOurSelector)
	if mode := b.settings.TargetMode; mode.Value != config.ByLabel && !mode.Invalid || mode.Invalid && live < 0 {
		return ""
	}
	key := b.shared.ServerLabel
	if key == "" && live >= 0 {
		key = labelKeyOf(b.Have.Targets[live])
	}
	for key == "" || !b.mayUse(key) {
		digest := sha256.Sum256([]byte(string(b.active[0].Service.UID) + key))
		key = fmt.Sprintf("%s%x", serverLabelPrefix, digest[:6])
	}
	b.next.ServerLabel, b.next.FormerLabels = key, slices.DeleteFunc(b.next.FormerLabels, func(former string) bool { return former == key })
	b.label = b.selector(key, b.private)
	return b.label.Selector
}

// selectorsFor returns the selector targets that go with the wanted targets.
func (b *builder) selectorsFor(targets []hetzner.Target) (selectors []hetzner.Target) {
	add := func(selector hetzner.Target) {
		if selector.Selector != "" && !slices.Contains(selectors, selector) && !slices.Contains(targets, selector) {
			selectors = append(selectors, selector)
		}
	}
	add(b.label)
	for _, target := range targets {
		add(target.ViaSelector())
	}
	return selectors
}
