package desired

import (
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
)

// need asks for a listing that is at least as new as notBefore.
func need(current *time.Time, notBefore time.Time) {
	if notBefore.After(*current) {
		*current = notBefore
	}
}

// routine is how new a listing has to be that shows what was looked for.
func (b *builder) routine() time.Time { return RoutineAge(b.Config, b.Now) }

// RoutineAge is how new networks and certificates have to be without a reason for doubt.
func RoutineAge(c *config.Config, now time.Time) time.Time { return now.Add(-60 * c.ResyncInterval) }

// doubt is how new a listing has to be to be believed that something is amiss.
// The longer that has stood, the less often it is checked.
func (b *builder) doubt() time.Time {
	interval := b.Config.ResyncInterval
	at := b.Now.Add(-min(max(b.Now.Sub(b.Memory.ChangedAt)/4, interval), 10*interval))
	need(&at, b.Memory.ChangedAt)
	return at
}

// await polls for something that Hetzner began at a given time, ever more slowly.
func (b *builder) await(listing *time.Time, began time.Time) {
	const least = 2 * time.Second
	pause := max(min(b.Now.Sub(began)/4, b.Config.ResyncInterval), least)
	need(listing, b.Now.Add(-pause*3/4))
	b.WakeAt(b.Now.Add(pause))
}
