package model

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/spec"
)

// serverLabel is the label that makes servers targets. In server mode, key and selector are zero.
type serverLabel struct {
	key      string
	selector hetzner.Target
	// formerKeys still have to be removed from servers.
	formerKeys []string
}

func chooseServerLabel(s *spec.Spec, live *observe.State, private bool) serverLabel {
	liveSelector := slices.IndexFunc(live.Balancer.Targets, observe.IsOurSelector)
	liveMode := config.ByServer
	if liveSelector >= 0 {
		liveMode = config.ByLabel
	}
	if s.Balancer.TargetMode.Or(liveMode) != config.ByLabel {
		return serverLabel{formerKeys: live.ServerLabels.KeysInUse}
	}
	key := live.Record.ServerLabel
	if key == "" && liveSelector >= 0 {
		key = observe.LabelKeyOf(live.Balancer.Targets[liveSelector])
	}
	for key == "" || !live.Catalog.MayUseLabelKey(&live.Balancer, key) {
		digest := sha256.Sum256([]byte(string(s.Active[0].Service.UID) + key))
		key = fmt.Sprintf("%s%x", observe.ServerLabelPrefix, digest[:6])
	}
	return serverLabel{
		key: key, selector: observe.Selector(key, live.Config.ClusterID, private),
		formerKeys: slices.DeleteFunc(slices.Clone(live.ServerLabels.KeysInUse), func(other string) bool { return other == key }),
	}
}

// selectorsFor returns the selector targets that must exist beside the given targets.
func (l serverLabel) selectorsFor(targets []hetzner.Target) (selectors []hetzner.Target) {
	add := func(selector hetzner.Target) {
		if selector.Selector != "" && !slices.Contains(selectors, selector) && !slices.Contains(targets, selector) {
			selectors = append(selectors, selector)
		}
	}
	add(l.selector)
	for _, target := range targets {
		add(target.ViaSelector())
	}
	return selectors
}
