package ownership

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// ServiceIndex holds the Services and their records. It is indexed by balancer,
// so that resolving one Service does not get slower with the number of the
// others. It is never modified.
type ServiceIndex struct {
	// Services holds, by key, those that are relevant or have a record.
	Services map[string]*corev1.Service
	Records  map[string]record.Record

	// byBalancer lists the keys by the ID of their recorded balancer, 0 for none.
	byBalancer map[int64][]string
}

// NewServiceIndex keeps the maps.
func NewServiceIndex(services map[string]*corev1.Service, records map[string]record.Record) *ServiceIndex {
	index := &ServiceIndex{Services: services, Records: records, byBalancer: make(map[int64][]string, len(records)+1)}
	for key, known := range records {
		index.byBalancer[known.Balancer.ID] = append(index.byBalancer[known.Balancer.ID], key)
	}
	for key := range services {
		if _, recorded := records[key]; !recorded {
			index.byBalancer[0] = append(index.byBalancer[0], key)
		}
	}
	return index
}
