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

func (b *builder) selector(key string, private bool) hetzner.Target {
	if private {
		key += privateSuffix
	}
	return hetzner.Target{Selector: key + "=" + b.Config.ClusterID, Private: private}
}

// observeLabelledServers adds a target to Have for each server that carries one of the balancer's labels.
func (b *builder) observeLabelledServers() {
	selectors := slices.DeleteFunc(slices.Clone(b.Have.Targets), func(t hetzner.Target) bool { return !isOurSelector(t) })
	if key := b.shared.ServerLabel; key != "" {
		selectors = append(selectors, b.selector(key, false), b.selector(key, true))
	}
	if len(selectors) == 0 {
		return
	}
	need(&b.Needs.Servers, hetzner.AnyTime)
	targets := slices.Clone(b.Have.Targets)
	for _, selector := range slices.Compact(sortedTargets(selectors)) {
		var carriers []int64
		for _, server := range b.Project.Servers.Items.All {
			if server.Carries(selector.Selector) {
				carriers = append(carriers, server.ID)
				targets = append(targets, hetzner.Target{Server: server.ID, Private: selector.Private, Via: selector.Selector})
			}
		}
		// The audit shows whom a selector reaches, so stripped labels are seen for free.
		matches := slices.Sorted(slices.Values(b.Have.Matches[selector.Selector]))
		if slices.Contains(b.Have.Targets, selector) && !slices.Equal(matches, carriers) {
			need(&b.Needs.Servers, b.Have.ReadAt)
		}
		if len(carriers) > 0 || slices.Contains(b.Have.Targets, selector) {
			b.next.ServerLabel = b.shared.ServerLabel // there is something left to clean up
		}
	}
	b.Have.Targets = sortedTargets(targets)
}

// awaitUnwantedLabels lets label writes that are under way land before their
// label is cleaned up and forgotten. They can wait long for the budget.
func (b *builder) awaitUnwantedLabels() {
	for _, private := range []bool{false, true} {
		if selector := b.selector(b.shared.ServerLabel, private); selector != b.label && b.Project.ComingLabels[selector.Selector] {
			b.Have.Busy = true
			b.WakeAt(b.Now.Add(time.Second))
		}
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
		key, _, _ = strings.Cut(b.Have.Targets[live].Selector, "=")
		key = strings.TrimSuffix(key, privateSuffix)
	}
	if key == "" {
		digest := sha256.Sum256([]byte(b.active[0].Service.UID))
		key = fmt.Sprintf("%s%x", serverLabelPrefix, digest[:6])
	}
	b.next.ServerLabel = key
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
