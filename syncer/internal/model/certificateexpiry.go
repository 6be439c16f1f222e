package model

import (
	"fmt"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/tlssecret"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// expiryProblems reports the certificates of a live listener that expire soon or have expired.
func expiryProblems(current hetzner.Listener, live *observe.State) (found []problem.Problem) {
	if len(current.HTTP.Certificates) == 0 {
		return nil
	}
	for _, c := range certificatesByID(current.HTTP.Certificates, live.Catalog) {
		if p, expires := expiryProblem(c, live.Now); expires {
			if found = append(found, p); c.Managed {
				live.Catalog.RecheckCertificates() // Hetzner renews it under the same ID
			}
		}
	}
	return found
}

func expiryProblem(c hetzner.Certificate, now time.Time) (p problem.Problem, found bool) {
	if c.NotValidAfter.IsZero() || c.NotValidAfter.Sub(now) > timing.ExpiryWarning(c.NotValidAfter.Sub(c.NotValidBefore)) {
		return p, false
	}
	p = problem.Problem{Reason: problem.CertificateExpiring, Subject: c.Name, Remedy: "upload a new certificate to Hetzner, and name it in " + annotation.HTTPCertificates.Name() + " in place of this one"}
	verb := "expires"
	if !now.Before(c.NotValidAfter) {
		p.Reason, verb = problem.CertificateExpired, "expired"
	}
	p.Message = fmt.Sprintf("certificate %s for %s %s at %s", config.Quote(c.Name), problem.List(c.Domains), verb, formatTime(c.NotValidAfter))
	switch {
	case c.Managed:
		p.Remedy = "Hetzner has not renewed it; check that each domain is on Hetzner DNS and that its CAA records allow Let's Encrypt"
	case tlssecret.IsUpload(c):
		p.Remedy = fmt.Sprintf("renew the certificate in its Secret; to see why cert-manager has not done that, run: kubectl -n %s describe certificates", c.Labels[ownership.LabelNamespace])
	}
	return p, true
}
