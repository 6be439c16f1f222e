package settings

import "github.com/hcloud-lb-sync/hcloud-lb-sync/config"

// limitClusterDefaults drops LBSYNC_ON_DELETE, LBSYNC_PROTECT and LBSYNC_LABELS where they would do harm.
// An adopted balancer is somebody else's, and a typo in the annotation must not bring other labels.
func (s *Spec) limitClusterDefaults(adopted bool) {
	b := &s.Balancer
	if adopted {
		dropVariable(&b.OnDelete)
		dropVariable(&b.Protect)
	}
	if adopted || b.Labels.KeepLive {
		dropVariable(&b.Labels)
	}
}

func dropVariable[T any](setting *config.Setting[T]) {
	if setting.Source == config.Variable {
		*setting = config.Setting[T]{KeepLive: setting.KeepLive}
	}
}
