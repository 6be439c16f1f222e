package desired

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// targets are the wanted targets, before the type's limit is applied.
type targets struct {
	Findings
	// kept has the targets that are not ours to change.
	kept hetzner.Balancer
	ranked
	// notConsidered holds, by Service, the Nodes beyond the largest type's target limit.
	notConsidered map[string][]kube.NodeList
	// fallback replaces the candidates when no selected Node can be a target.
	fallback hetzner.Targets
	// keepsOthers means that no Node can be a target yet, so working targets that are not our Nodes stay.
	keepsOthers bool
	label       serverLabel
}

// count returns how many machines the balancer would have without a limit.
func (t *targets) count() int {
	return t.kept.Reach() + len(slices.Concat(t.candidates[:refusedBefore]...))
}

func chooseTargets(s *settings.Spec, live *observe.State, nodes selection, owners targetOwners, place placement, network network) *targets {
	if !s.ManagesTargets() {
		return unchangedTargets(live)
	}
	t := &targets{
		kept:          hetzner.Balancer{Targets: owners.foreign, Matches: live.Balancer.Matches},
		notConsidered: map[string][]kube.NodeList{},
	}
	t.label = chooseServerLabel(s, live, network.privateTargets)
	r := &ranking{
		ranked: ranked{out: map[hetzner.Target]bool{}, drained: map[*kube.Node]drainedNode{}},
		State:  live, active: s.Active, added: sets.New[*kube.Node](), covered: coveredByForeignTargets(owners.foreign, live),
		via: route{zone: place.networkZone(live), networkID: network.attachment.Network, public: network.public, private: network.privateTargets, label: t.label.selector.Selector},
	}
	skipped := map[*settings.Service]*skippedNodes{}
	for _, service := range s.Active {
		skipped[service] = &skippedNodes{service: service, explain: nodes.explain}
		t.notConsidered[service.Key] = r.addNodes(nodes.byService[service.Key], skipped[service])
	}
	r.addDrained(nodes.drained, skipped)
	for _, service := range s.Active {
		t.add(skipped[service].findings(len(r.added) > 0))
	}
	r.addOldAddresses(network)
	t.ranked = r.ranked
	if len(r.added) == 0 {
		t.fallback = t.fallbackTargets(owners.ours, live)
	}
	return t
}

func unchangedTargets(live *observe.State) *targets {
	return &targets{
		kept:  hetzner.Balancer{Targets: live.Balancer.Targets, Matches: live.Balancer.Matches},
		label: serverLabel{formerKeys: live.ServerLabels.KeysInUse},
	}
}

// besideForeignListeners accounts for Hetzner sending the traffic of every listener to every target.
// While there are only unrelated listeners, a Node would get nothing but their traffic, so the targets stay as they are.
func (t *targets) besideForeignListeners(listeners fittingListeners, live *observe.State) *targets {
	ports := unrelatedPorts(live)
	if len(ports) > 0 && len(ports) == len(listeners.all) {
		return unchangedTargets(live)
	}
	if len(ports) > 0 && t.count() > t.kept.Reach() {
		t.Problems.AddForAll(problem.TargetsShared.Notice(
			"Hetzner sends every port to every target, so the Nodes also get the traffic of listeners that are not ours, "+
				"if they pass their health checks: port "+problem.List(ports),
			"if they must not, use a balancer of its own, or set hcloud-lb-sync/targets to none",
		))
	}
	return t
}

// coveredByForeignTargets returns the machines that already get traffic through somebody else's target.
func coveredByForeignTargets(foreign hetzner.Targets, live *observe.State) hetzner.TargetSet {
	covered := hetzner.TargetSet{}
	for _, target := range foreign {
		covered.Insert(target.Machine())
		for _, server := range live.Balancer.Matches[target.Selector] {
			// If we have a target for the server too, it stays: removing it would gain nothing.
			if _, isLive := live.TargetOfMachine(hetzner.Target{Server: server}); !isLive {
				covered.Insert(hetzner.Target{Server: server})
			}
		}
	}
	return covered
}

// fallbackTargets keeps our live targets while their Nodes exist. When all Nodes
// are gone it keeps them a little longer, because replacements may be about to join.
// Working targets of another cluster stay until a Node of this one can replace them.
func (t *targets) fallbackTargets(ours hetzner.Targets, live *observe.State) (kept hetzner.Targets) {
	for _, node := range live.Nodes.All {
		if target, ok := live.TargetOf(node); ok && ours.Has(target) && !kept.Has(target) {
			kept = append(kept, target)
		}
	}
	if len(kept) > 0 || len(ours) == 0 {
		return kept
	}
	t.keepsOthers = len(live.Nodes.All) > 0 && slices.ContainsFunc(ours, func(target hetzner.Target) bool {
		return slices.Contains(lo.Values(live.Balancer.TargetHealth[target]), hetzner.Healthy)
	})
	if t.keepsOthers || live.AwaitFor(live.Wait(wait.NodesToJoin), live.Timings.TargetGrace) {
		return ours
	}
	return nil
}

// fittingTargets are the targets that the type has room for.
type fittingTargets struct {
	Findings
	all, ours hetzner.Targets
	nodeOf    map[hetzner.Target]string
	surplus   kube.NodeList
}

func fitTargets(wanted *targets, size size, s *settings.Spec, nodes selection) fittingTargets {
	result := fittingTargets{ours: wanted.fallback, nodeOf: map[hetzner.Target]string{}}
	room := size.chosen.MaxTargets - wanted.kept.Reach()
	room -= lo.Count(lo.Values(wanted.out), true) // the place of a Node that is out for its pods stays free
	for _, c := range slices.Concat(wanted.candidates[:]...) {
		if len(result.ours) < room {
			result.ours, result.nodeOf[c.target.Machine()] = append(result.ours, c.target), c.node.Name
		} else {
			result.surplus = append(result.surplus, c.node)
		}
	}
	result.all = slices.Concat(wanted.kept.Targets, wanted.label.selectorsFor(result.ours), result.ours)
	if len(result.surplus) > 0 {
		result.Findings = reportSurplus(result.surplus, wanted, size, s, nodes)
	}
	return result
}

func reportSurplus(surplus kube.NodeList, wanted *targets, size size, s *settings.Spec, nodes selection) (found Findings) {
	t := size.chosen
	why := cause{problem.TooManyTargets, fmt.Sprintf("an %s takes %d targets", t.Name, t.MaxTargets), size.growthRemedy(demand{targets: wanted.count()}) + "narrow load-balancer.hetzner.cloud/node-selector"}
	surplus = surplus.Sorted()
	for _, service := range s.Active {
		skipped := &skippedNodes{service: service, explain: nodes.explain}
		for _, node := range surplus {
			if nodes.byService[service.Key].Has(node) {
				skipped.add(why, node)
			}
		}
		for _, run := range wanted.notConsidered[service.Key] {
			skipped.add(why, run...)
		}
		found.add(skipped.findings(false))
	}
	return found
}

// serverLabel is the label that makes servers targets. In server mode, key and selector are zero.
type serverLabel struct {
	key      string
	selector hetzner.Target
	// formerKeys still have to be removed from servers.
	formerKeys []string
}

func chooseServerLabel(s *settings.Spec, live *observe.State, private bool) serverLabel {
	liveSelector, hasSelector := lo.Find(live.Balancer.Targets, observe.IsOurSelector)
	if mode := s.Balancer.TargetMode; mode.KeepLive && !hasSelector || mode.Or(config.ByLabel) != config.ByLabel {
		return serverLabel{formerKeys: live.ServerLabels.KeysInUse}
	}
	key := cmp.Or(live.Record.ServerLabel, observe.LabelKeyOf(liveSelector))
	for key == "" || !live.MayUseLabelKey(key) {
		digest := sha256.Sum256([]byte(string(s.Active[0].Service.UID) + s.Active[0].Location + key))
		key = fmt.Sprintf("%s%x", observe.ServerLabelPrefix, digest[:6])
	}
	return serverLabel{
		key: key, selector: live.Selector(key, private),
		formerKeys: lo.Without(live.ServerLabels.KeysInUse, key),
	}
}

// selectorsFor returns the selector targets that must exist beside the given targets.
func (l serverLabel) selectorsFor(targets hetzner.Targets) hetzner.Targets {
	selectors := hetzner.Targets{l.selector}
	for _, target := range targets {
		selectors = append(selectors, target.ViaSelector())
	}
	return lo.Filter(lo.Uniq(selectors), func(t hetzner.Target, _ int) bool {
		return t.Selector != "" && !targets.Has(t)
	})
}
