package ownership

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// Roster holds the Services and their records.
//
// Deprecated: Use ServiceIndex.
type Roster ServiceIndex

// NewRoster calls NewServiceIndex.
//
// Deprecated: Use NewServiceIndex.
func NewRoster(services map[string]*corev1.Service, records map[string]record.Record) *Roster {
	index := NewServiceIndex(services, records)
	index.balancers = nil // callers may edit a balancer between two calls
	return (*Roster)(index)
}

// World is everything that ownership is decided from.
//
// Deprecated: Use Resolver.
type World struct {
	Config *config.Config
	*Roster
	Project *hetzner.Snapshot
}

func (w World) resolver() Resolver {
	return Resolver{Config: w.Config, ServiceIndex: (*ServiceIndex)(w.Roster), Project: w.Project}
}

// Resolve calls Resolver.Resolve.
func (w World) Resolve(key string) Group { return w.resolver().Resolve(key) }

// FromOtherCluster calls Resolver.FromOtherCluster.
func (w World) FromOtherCluster(g Group) bool { return w.resolver().FromOtherCluster(g) }

// Orphans calls Resolver.Orphans.
func (w World) Orphans() []problem.Problem { return w.resolver().Orphans().Problems }
