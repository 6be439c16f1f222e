package syncer

import (
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// enqueueService is enqueueFor for each balancer of a Service.
func (s *Syncer) enqueueService(serviceKey, cause string) {
	for _, key := range s.Caches.KeysOf(serviceKey) {
		s.enqueueFor(key, cause)
	}
}

// enqueueUnrecorded queues the other balancers of a Service that have no record. Only
// their labels may show that they exist, and then no event and no audit would queue them.
func (s *Syncer) enqueueUnrecorded(serviceKey string) {
	for _, site := range s.balancersOf(serviceKey).All() {
		if _, recorded := s.Caches.Records.All()[site.Key]; !recorded && site.Key != serviceKey {
			s.enqueue(site.Key, queue.Periodic)
		}
	}
}

func (s *Syncer) balancersOf(serviceKey string) *ownership.Locations {
	return s.Caches.Balancers(s.hetzner.Project().Snapshot(), serviceKey)
}

// forget drops the state of a key that has nothing to do.
func (s *Syncer) forget(key string) {
	s.states.remove(key)
	s.journal.Problems(overdueTopic(key), subjectOf(key))
	isOther := func(site ownership.Site) bool { return site.Key != key }
	if !slices.ContainsFunc(s.balancersOf(key).All(), isOther) { // otherwise they go on under the Service's key
		s.publisher.Forget(key)
	}
}
