package syncer

import (
	"sync"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
)

// balancersPerPage is how many balancers one request of a listing returns.
const balancersPerPage = 50

// freshReads counts the reads that steps have needed lately. When a Node leaves, every
// balancer needs one at the same time, and one listing can serve them all.
type freshReads struct {
	mu    sync.Mutex
	since time.Time
	count int
}

// preferListing counts a read. It reports whether the recent ones have cost as much as a listing.
func (h *freshReads) preferListing(balancers int, now time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if now.Sub(h.since) > timing.FreshRead {
		h.since, h.count = now, 0
	}
	h.count++
	return h.count*balancersPerPage >= balancers
}
