package status

import "github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/diff"

// remedyForStep is remedyFor, except where an error code means something else for the upload of a certificate.
func remedyForStep(step diff.Step, err error, in Input) string {
	if _, uploads := step.Key.Upload(); uploads {
		switch codeOf(err) {
		case "invalid_input":
			return "put the certificate first in tls.crt, followed by its issuers in order; if Hetzner names the key, use an RSA key"
		case "uniqueness_error":
			return "Hetzner has this certificate with another chain, or is still listing it; if this lasts, have a new certificate issued"
		case "resource_limit_exceeded":
			return "delete certificates that are not in use, or ask Hetzner to raise the project's limit"
		}
	}
	return remedyFor(err, in)
}
