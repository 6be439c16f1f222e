package ownership

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// Roster is the Kubernetes side of a World. It is indexed, so that one Service's
// pass does not grow with the number of the others, and never modified.
type Roster struct {
	// Services holds, by key, those that are relevant or have a record.
	Services map[string]*corev1.Service
	Records  map[string]record.Record

	// onBalancer lists the keys by their recorded balancer, 0 for none.
	onBalancer map[int64][]string
}

// NewRoster keeps the maps.
func NewRoster(services map[string]*corev1.Service, records map[string]record.Record) *Roster {
	r := &Roster{Services: services, Records: records, onBalancer: make(map[int64][]string, len(records)+1)}
	for key, known := range records {
		r.onBalancer[known.Balancer.ID] = append(r.onBalancer[known.Balancer.ID], key)
	}
	for key := range services {
		if _, recorded := records[key]; !recorded {
			r.onBalancer[0] = append(r.onBalancer[0], key)
		}
	}
	return r
}
