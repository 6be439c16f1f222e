package settings

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// stickyKeys stay in effect on a shared balancer when the Service that stated
// them leaves. Their defaults would disconnect or delete the balancer.
var stickyKeys = []config.Key{
	config.NetworkKey,
	config.PrivateIPv4Key,
	config.PrivateSubnetIPRangeKey,
	config.UsePrivateIPKey,
	config.OnDeleteKey,
}

// inheritFromLeaving gives the first Service the sticky keys of the owner's Services that leave while others stay.
func (s *Spec) inheritFromLeaving(group ownership.Group) {
	for _, service := range slices.Backward(s.Services) {
		passesOn := len(s.Active) > 0 && service.IsLeaving() && !group.IsGuest(service.Member)
		for _, entry := range service.Stated {
			if passesOn && slices.Contains(stickyKeys, entry.Key) && entry.IsValid() {
				s.Services[0].Inherited[entry.Key] = entry.Text
			}
		}
	}
}

// pruneInherited drops the inherited values that are now stated; a guest cannot end a balancer-wide one. It
// copies the balancer-wide ones to every Service, so that they stay when the first leaves.
// Each Service that still inherits something gets a notice.
func (s *Spec) pruneInherited(group ownership.Group) {
	first := maps.Clone(s.Services[0].Inherited)
	for _, service := range s.Active {
		maps.DeleteFunc(service.Inherited,
			func(name config.Key, _ string) bool { return isDecidedByOldest(name) || service.states(name) })
		for name, text := range first {
			isStatedBy := func(other *Service) bool { return !group.IsGuest(other.Member) && other.states(name) }
			if isDecidedByOldest(name) && !slices.ContainsFunc(s.Active, isStatedBy) {
				service.Inherited[name] = text
			}
		}
		if len(service.Inherited) > 0 {
			s.Problems.Add(service.Key, inheritedNotice(service.Inherited))
		}
	}
}

// states reports whether the Service has a valid annotation for an inherited setting.
func (s *Service) states(name config.Key) bool {
	number, key := splitInherited(name)
	stated := s.Stated
	if port := s.TCPPort(int(number)); port.Port != 0 {
		stated = port.Stated
	}
	entry, ok := stated.Find(key)
	return ok && entry.IsValid()
}

// splitInherited takes "key" or "port/key". The port is 0 for the first.
func splitInherited(name config.Key) (port int32, key config.Key) {
	number, short, found := strings.Cut(string(name), "/")
	if !found {
		return 0, name
	}
	parsed, _ := strconv.ParseInt(number, 10, 32)
	return int32(parsed), config.Key(short)
}

func inheritedNotice(inherited record.Values) problem.Problem {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(inherited)) {
		switch port, key := splitInherited(name); {
		case !key.Known():
		case port == 0:
			lines = append(lines, config.EntryOf(key, inherited[name]).String())
		default:
			lines = append(lines,
				fmt.Sprintf("hcloud-lb-sync/ports, under %d: {%s: %s}", port, key, config.Quote(inherited[name])))
		}
	}
	return problem.SettingsInherited.Notice(
		"the balancer keeps earlier settings that the Service does not state",
		"to make them explicit, add the annotations "+strings.Join(lines, "; "),
	)
}
