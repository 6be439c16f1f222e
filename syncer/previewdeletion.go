package syncer

import (
	"slices"
	"strings"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/daemonenv"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/model"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/status"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// withoutFalsePromise returns a member's status for a preview. The stages assume that the Service
// is served. If it is not, HCCM may delete the balancer, whatever our annotations say.
func withoutFalsePromise(r *result, member int, daemon *config.Config) status.Service {
	s := r.statuses[member]
	if s.OnDelete == "" {
		return s
	}
	keeps := r.live.Phase != observe.Refused && (r.spec.Paused || len(r.group.Members) > 1 || r.wanted.OnDelete.Outcome != model.Deleted)
	text, served := daemonenv.DescribeDeletion(s.OnDelete, keeps, r.group.Members[member], daemon)
	if s.OnDelete = text; !served {
		// The notice that "on-delete: delete" has no effect makes the same promise.
		s.Problems = slices.DeleteFunc(slices.Clone(s.Problems), func(p problem.Problem) bool {
			return p.Reason == problem.SettingIgnored && strings.HasPrefix(p.Message, annotation.OnDelete.Name()+":")
		})
	}
	return s
}
