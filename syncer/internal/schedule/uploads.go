package schedule

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

// RefusedUploads returns the names of the certificates that Hetzner did not accept.
func (all Attempts) RefusedUploads() sets.Set[string] {
	refused := sets.New[string]()
	for key, a := range all {
		kind := hetzner.KindOf(a.Err) // a uniqueness_error counts as Outdated
		if name, uploads := key.Upload(); uploads && (kind == hetzner.Refused || kind == hetzner.Outdated) {
			refused.Insert(name)
		}
	}
	return refused
}
