package syncer

import (
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/status"
)

// announceRevert tells the Services concerned that a step has undone somebody else's change.
func (s *Syncer) announceRevert(r result, step diff.Step) {
	revert, isNamed := status.Reverted(step, r.Live.Balancer)
	for _, service := range r.Spec.Active {
		if _, hasPort := r.Wanted.ListenerOf(service.Key, revert.Port); isNamed && (revert.Port == 0 || hasPort) {
			s.journal.Warn(r.subject(service.Member), revert.Problem)
		}
	}
}
