package status

import (
	"slices"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// locationHealth follows the health of one of a Service's several balancers. It goes
// by the times of the reads, so that nothing changes while Hetzner does not answer.
func locationHealth(o outcome) (health LocationHealth) {
	live, site := o.Live, o.Site()
	if site.Balancer == nil {
		return health
	}
	readAt, isPublished := live.Balancer.ReadAt, o.Locations.IsPublished(site)
	wasDown, stable := live.Memory.Waits.Has(wait.LocationStable), live.Wait(wait.LocationStable)
	if site.IsHealthy() {
		health.Recovering = wasDown && !isPublished && readAt.Sub(stable.Since) < live.Timings.LocationRecovery
	} else {
		down := live.Wait(wait.LocationHealthy)
		health.Down = readAt.Sub(down.Since) >= live.Timings.LocationGrace
		health.Recovering, stable.Since = wasDown || health.Down && isPublished, live.Now
		live.Await(down)
	}
	fails := func(l hetzner.Listener) bool { return !slices.Contains(site.HealthyPorts(), l.Port) }
	if health.Recovering {
		live.Await(stable)
	} else if failing, found := lo.Find(live.Balancer.Listeners, fails); found && site.Wanted && !isPublished {
		awaitChecks(o, failing) // so that a new address need not wait for the next audit
	}
	return health
}
