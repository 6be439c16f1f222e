package tlssecret

import (
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

// LabelDigest marks a certificate that was uploaded from a Secret. Its value is Pair.Digest.
const LabelDigest = "hcloud-lb-sync/chain-digest"

// IsUpload reports whether a daemon, of any cluster, uploaded a certificate from a Secret.
func IsUpload(c hetzner.Certificate) bool { return !c.Managed && c.Labels[LabelDigest] != "" }

// IsOn reports whether a listener of a balancer has a certificate.
func IsOn(b *hetzner.Balancer, c hetzner.Certificate) bool {
	return slices.ContainsFunc(b.Listeners, func(l hetzner.Listener) bool { return slices.Contains(l.HTTP.Certificates, c.ID) })
}
