package desired

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// readSettings layers each member's settings, and merges those of the balancer.
func (b *builder) readSettings() {
	for _, m := range b.Members {
		m.inherited = map[string]string{}
		maps.Copy(m.inherited, m.Record.Inherited)
		if m.Service != nil {
			var unknowns []config.Mistake
			m.stated, unknowns = config.ReadAnnotations(m.Service.Annotations)
			m.reportMistakes(problem.UnknownAnnotation, unknowns)
		}
	}
	b.inheritFromLeavers()
	b.layerSettings()
	if b.inherit() {
		b.layerSettings()
	}
	b.passOnInheritance()
}

func (b *builder) layerSettings() {
	for _, m := range b.Members {
		var mistakes []config.Mistake
		m.settings, mistakes = b.belowAnnotations(m, 0).With(m.stated, config.Annotation)
		m.reportMistakes(problem.InvalidAnnotation, mistakes)
	}
	voters := b.active
	if len(voters) == 0 {
		voters = b.Members
	}
	b.settings, _ = b.belowAnnotations(b.Members[0], 0).With(mergeBalancerSettings(voters), config.Annotation)
}

// mergeBalancerSettings gives each setting to the oldest member that states it.
func mergeBalancerSettings(members []*Member) (merged config.Layer) {
	winners := map[config.Key]*Member{}
	for _, m := range members {
		for _, entry := range m.stated {
			winner := winners[entry.Key]
			if entry.Key.Scope() != config.BalancerScope {
				continue
			}
			if winner == nil || winner == m {
				winners[entry.Key], merged = m, append(merged, entry)
			} else if won, _ := winner.stated.Find(entry.Key); !won.Agrees(entry) {
				m.report(problem.Problem{
					Reason: problem.SettingConflict, Subject: entry.Name,
					Message: fmt.Sprintf("%s: %s has no effect, because Service %s shares the balancer and asked for %s first", entry.Name, config.Quote(entry.Text), winner.Key, config.Quote(won.Text)),
					Remedy:  "state the same value in both, or in one only",
				})
			}
		}
	}
	return merged
}

// belowAnnotations returns the defaults with what was inherited for the member and, if not 0, for a port.
func (b *builder) belowAnnotations(m *Member, port int32) config.Settings {
	settings := b.Config.Defaults.Standard
	if m.HasRobotlbDefaults() {
		settings = b.Config.Defaults.Robotlb
	}
	var general, specific config.Layer
	for name, text := range m.inherited {
		switch at, key := splitInherited(name); {
		case !key.Known():
		case at == 0:
			general = append(general, config.Entry{Key: key, Text: text})
		case at == port:
			specific = append(specific, config.Entry{Key: key, Text: text})
		}
	}
	settings, _ = settings.With(append(general, specific...), config.Inherited)
	return settings
}

func splitInherited(name string) (port int32, key config.Key) {
	number, short, found := strings.Cut(name, "/")
	if !found {
		return 0, config.Key(name)
	}
	parsed, _ := strconv.ParseInt(number, 10, 32)
	return int32(parsed), config.Key(short)
}

// statedFor returns the member's annotations with its entries in "ports" for one port on top.
func (m *Member) statedFor(port corev1.ServicePort) config.Layer {
	stated := slices.Clone(m.stated)
	for _, entry := range m.settings.Ports.Value {
		if entry.Matches(port.Port, port.Name) {
			layer, unknowns := entry.Layer()
			m.reportMistakes(problem.UnknownAnnotation, unknowns)
			stated = append(stated, layer...)
		}
	}
	return stated
}

// portSettings returns all layers for one port.
func (b *builder) portSettings(m *Member, port corev1.ServicePort) config.Settings {
	listenerOnly := slices.DeleteFunc(m.statedFor(port), func(e config.Entry) bool { return e.Key.Scope() != config.ListenerScope })
	settings, mistakes := b.belowAnnotations(m, port.Port).With(listenerOnly, config.Annotation)
	m.reportMistakes(problem.InvalidAnnotation, mistakes)
	return settings
}

// mostMistakes bounds what one hostile or confused Service can put into the log.
const mostMistakes = 20

func (m *Member) reportMistakes(reason problem.Reason, mistakes []config.Mistake) {
	for _, mistake := range mistakes {
		if len(m.Problems) < mostMistakes {
			m.report(problem.Problem{Reason: reason, Subject: mistake.Name, Message: mistake.Message, Remedy: mistake.Remedy})
		}
	}
}

// governs reports whether a setting decides over the live value. On an adopted
// balancer only what the Service states does.
func governs[T any](b *builder, setting config.Setting[T]) bool {
	return !b.exists || !setting.Invalid && (!b.adopted || setting.Stated())
}
