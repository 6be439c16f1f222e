package tlssecret

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

// LabelDigest marks a certificate that was uploaded from a Secret. Its value is Pair.Digest.
const LabelDigest = "hcloud-lb-sync/chain-digest"

// LabelSecret names the Secret that a certificate was first uploaded from. Its value comes from LabelValue.
const LabelSecret = "hcloud-lb-sync/secret"

// LabelValue returns a Secret's name, shortened if it does not fit into a label. Hetzner has the same limit as Kubernetes.
func LabelValue(name string) string {
	if len(name) <= validation.LabelValueMaxLength {
		return name
	}
	digest := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("-%x", digest[:8])
	return name[:validation.LabelValueMaxLength-len(suffix)] + suffix
}

// IsUpload reports whether a daemon, of any cluster, uploaded a certificate from a Secret.
func IsUpload(c hetzner.Certificate) bool { return !c.Managed && c.Labels[LabelDigest] != "" }

// IsOn reports whether a listener of a balancer has a certificate.
func IsOn(b *hetzner.Balancer, c hetzner.Certificate) bool {
	return slices.ContainsFunc(b.Listeners, func(l hetzner.Listener) bool { return slices.Contains(l.HTTP.Certificates, c.ID) })
}
