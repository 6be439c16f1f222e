package spec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// The health check of a new listener under policy Local. There the check is
// what tells the balancer which Nodes have pods, so it has to be quick. Under
// Cluster a quick check does harm: healthy Nodes forward some checks to a dead pod.
const (
	QuickInterval = 3
	QuickTimeout  = 2
	QuickRetries  = 2
)

// usesQuickChecks is true for a listener that is new, or was created with them. A live listener keeps its defaults.
func usesQuickChecks(m ownership.Member, port corev1.ServicePort, live *observe.State) bool {
	return observe.IsLocal(m.Service) && port.Protocol == corev1.ProtocolTCP &&
		(slices.Contains(m.Record.QuickChecks, int(port.Port)) || live.OwnListener(m, port.Port).Port == 0)
}

// withQuickChecks replaces only defaults.
func withQuickChecks(s config.Settings) config.Settings {
	// A short interval would cut a longer timeout that somebody asked for.
	if !s.CheckInterval.Given() && (!s.CheckTimeout.Given() || s.CheckTimeout.Value <= QuickInterval) {
		s.CheckInterval.Value = QuickInterval
	}
	if !s.CheckTimeout.Given() {
		s.CheckTimeout.Value = QuickTimeout
	}
	if !s.CheckRetries.Given() {
		s.CheckRetries.Value = QuickRetries
	}
	return s
}

// QuickCheckPorts returns the ports whose listeners have quick checks by default, for the Service's record.
func (s *Service) QuickCheckPorts() (ports []int) {
	if s.Role != ownership.Active {
		return s.Record.QuickChecks
	}
	for _, port := range s.Ports {
		if port.QuickChecks {
			ports = append(ports, int(port.Port))
		}
	}
	return ports
}
