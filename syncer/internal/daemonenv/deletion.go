package daemonenv

import (
	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

const (
	notServed = "another controller, such as HCCM, may delete the balancer: the daemon does not serve this Service"
	unchecked = "; this holds only if the daemon still serves the Service, which plan could not check"
)

// DescribeDeletion corrects planned, which says what deleting a Service does if the daemon serves it.
// keeps means that the balancer would stay. daemon is nil if its classes are unknown.
func DescribeDeletion(planned string, keeps bool, m ownership.Member, daemon *config.Config) (text string, served bool) {
	active := m.Role == ownership.Active
	// The right settings prove nothing before the daemon has acted: it may be in a dry run, or not installed.
	claimed := m.Service == nil || m.Recorded() && m.Record.UID == m.Service.UID || ownership.HasOwnFinalizer(m.Service)
	switch {
	case active && daemon != nil && !ownership.Serves(daemon, m.Service):
		return notServed + onceServed(keeps), false
	case keeps && !claimed:
		return notServed + " yet" + onceServed(keeps), false
	case keeps && active && daemon == nil:
		return planned + unchecked, true
	}
	return planned, true
}

func onceServed(keeps bool) string {
	if keeps {
		return "; if it did, the balancer would stay"
	}
	return ""
}
