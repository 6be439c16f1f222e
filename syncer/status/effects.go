package status

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// outcome is what the earlier stages made of one Service. For a listener setting, it also has one of its ports.
type outcome struct {
	Input
	*settings.Service
	port     *settings.Port
	listener hetzner.Listener
}

// noEffect says why a setting has no effect, and what would give it one. It is zero if the setting has an effect.
type noEffect struct{ why, remedy string }

func noEffectIf(ignored bool, why, remedy string) noEffect {
	if !ignored {
		return noEffect{}
	}
	return noEffect{why, remedy}
}

// ignoredAnnotations returns one notice for each cause that leaves annotations of the Service without effect.
// A value that loses against a stronger one gets none: that order is documented, and people use it on purpose.
func ignoredAnnotations(o outcome) (found problem.Problems) {
	entries := slices.Clone(o.Stated)
	for _, port := range o.Ports {
		entries = append(entries, port.Stated...)
	}
	// The settings stage reports an invalid value.
	ignored := lo.Filter(lo.Uniq(entries), func(e config.Entry, _ int) bool { return o.effectOf(e).why != "" && e.IsValid() })
	for _, alike := range lo.PartitionBy(ignored, o.effectOf) {
		names := lo.Map(alike, func(e config.Entry, _ int) string { return e.Name })
		found = append(found, ignoredNotice(problem.List(names), o.effectOf(alike[0])))
	}
	return found
}

// effectOf is zero for a listener setting that has an effect on any listener. A port without one has its own problem.
func (o outcome) effectOf(entry config.Entry) (cause noEffect) {
	rule := annotationEffects[entry.Key]
	switch {
	case rule == nil:
		return cause
	case entry.Key.Scope() != config.ListenerScope:
		return rule(o)
	case entry.IsDefault(): // templates often write out every default
		return cause
	}
	for _, port := range o.Ports {
		if !slices.Contains(port.Stated, entry) {
			continue
		}
		listener, isServed := o.Wanted.Listeners[o.Key].On(int(port.Port))
		o.port, o.listener = port, listener
		cause = rule(o)
		if !isServed || port.Settings.Protocol.Invalid || cause.why == "" {
			return noEffect{}
		}
	}
	return cause
}

func ignoredNotice(names string, cause noEffect) problem.Problem {
	return problem.SettingIgnored.Notice(
		fmt.Sprintf("%s: no effect, because %s", names, cause.why),
		cause.remedy,
	).About(names + " " + cause.why)
}
