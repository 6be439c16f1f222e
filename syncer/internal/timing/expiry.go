package timing

import "time"

// maxExpiryWarning leaves time to renew by hand. It is well under the 30 days
// before expiry at which a certificate from Let's Encrypt is usually renewed.
const maxExpiryWarning = 14 * 24 * time.Hour

// ExpiryWarning returns how long before its end a certificate is reported. cert-manager
// renews when a third of the lifetime is left, so at a sixth the renewal is overdue.
func ExpiryWarning(lifetime time.Duration) time.Duration {
	return min(max(lifetime/6, 0), maxExpiryWarning)
}
