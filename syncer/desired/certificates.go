package desired

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

const stagingLabel = "HC-Use-Staging-CA"

// certificateChoice is what one HTTPS listener needs.
type certificateChoice struct {
	// ids are the certificates that were found. usable means that the listener can have exactly these.
	ids    []int64
	usable bool
	// heldBack are wanted too, but their source cannot be used yet.
	heldBack []int64
	// uncertain means that a missing or invalid setting hides which certificates are wanted.
	uncertain bool
	managed   bool
	changes   []hetzner.Change
	problems  problem.Problems
}

func chooseCertificates(service *settings.Service, port *settings.Port, live *observe.State) (choice certificateChoice) {
	s := &port.Settings
	managed := s.CertificateType.Value == config.Managed
	switch {
	case s.TLSSecrets.KeepLive:
		return certificateChoice{uncertain: true}
	case s.CertificateType.KeepLive,
		!managed && s.Certificates.KeepLive,
		managed && (s.ManagedDomains.KeepLive || s.ManagedName.KeepLive || s.ManagedStaging.KeepLive):
		choice.uncertain = true
		if port.Live.Protocol != "https" {
			return choice
		}
	case managed && len(s.ManagedDomains.Value) > 0:
		choice = managedCertificate(service, port, live)
	case len(s.TLSSecrets.Value) > 0 && (managed || !s.Certificates.Stated()):
		choice.usable = true // Secrets replace the certificates that were inherited at a takeover
	case !managed && len(s.Certificates.Value) > 0:
		choice = existingCertificates(service, s.Certificates.Value, live.Catalog)
	default:
		choice.uncertain, choice.problems = true, problem.Problems{problem.CertificateMissing.Warning(
			"an https listener needs a certificate, and none is stated",
			"set hcloud-lb-sync/tls-secrets or load-balancer.hetzner.cloud/http-certificates, "+
				"or set load-balancer.hetzner.cloud/certificate-type to managed and "+
				"load-balancer.hetzner.cloud/http-managed-certificate-domains; to pass TLS through, use the protocol tcp",
		)}
	}
	return choice.withSecrets(service, port, live)
}

func existingCertificates(service *settings.Service, references []string, catalog *observe.Catalog) certificateChoice {
	choice := certificateChoice{usable: true}
	for _, reference := range references {
		p := problem.Problem{Reason: problem.CertificateMissing, Subject: reference}
		switch c, found := catalog.Certificate(reference); {
		case !found:
			p.Message = "load-balancer.hetzner.cloud/http-certificates: the project has no certificate " + config.Quote(reference)
			p.Remedy = "upload it to Hetzner, or use a name or ID that this command prints: hcloud certificate list"
		case observe.IsOthersUpload(c, service.Namespace()):
			p.Message = fmt.Sprintf("load-balancer.hetzner.cloud/http-certificates: certificate %s comes from a Secret of another namespace",
				config.Quote(reference))
			p.Remedy = settings.OthersUploadRemedy(service.Namespace())
		default:
			choice.use(c, catalog)
			continue
		}
		choice.usable, choice.problems = false, append(choice.problems, p)
	}
	return choice
}

// use adds a certificate, and reports it if it is not issued.
func (choice *certificateChoice) use(c hetzner.Certificate, catalog *observe.Catalog) {
	choice.ids, choice.usable = append(choice.ids, c.ID), choice.usable && !c.Pending && !c.Unissued
	switch {
	case c.Pending:
		catalog.AwaitCertificate(c)
		choice.problems = append(choice.problems, pendingNotice(c))
	case c.Failure != "":
		catalog.RecheckCertificates()
		choice.problems = append(choice.problems, problem.CertificateFailed.Warning(
			fmt.Sprintf("Hetzner could not issue or renew certificate %s: %s", config.Quote(c.Name),
				c.Failure),
			"check that each domain is on Hetzner DNS and that its CAA records allow Let's Encrypt",
		).About(c.Name))
	}
}

func pendingNotice(c hetzner.Certificate) problem.Problem {
	return problem.CertificatePending.Notice(
		"a certificate for "+
			problem.List(c.Domains)+" is being issued",
		"wait; the daemon puts it on the listener when Hetzner has issued it",
	).About(c.Name)
}

func managedCertificate(service *settings.Service, port *settings.Port, live *observe.State) certificateChoice {
	s, choice := &port.Settings, certificateChoice{managed: true}
	if found, ok := findManagedCertificate(service, port, live); ok {
		choice.usable = true
		choice.use(found, live.Catalog)
		if found.Failure != "" && live.HasOrdered(service.Member, found) {
			choice.changes = []hetzner.Change{hetzner.RetryCertificate{Certificate: found}}
		}
		return choice
	}
	live.Catalog.RecheckCertificates()
	if choice.problems = refuseOrder(service, live); choice.problems != nil {
		return choice
	}
	wanted := hetzner.Certificate{
		Name: freeCertificateName(service, s, live.Catalog), Managed: true,
		Domains: s.ManagedDomains.Value, Labels: orderLabels(service, live),
	}
	if s.ManagedStaging.Value {
		wanted.Labels[stagingLabel] = "true"
	}
	choice.changes = []hetzner.Change{hetzner.IssueCertificate{Certificate: wanted}}
	choice.problems = problem.Problems{pendingNotice(wanted)}
	return choice
}

func orderLabels(service *settings.Service, live *observe.State) map[string]string {
	ours := ownership.Labels(live.Config.ClusterID, service.Key)
	ours[ownership.LabelHCCM] = string(service.Service.UID)
	return ours
}

// checkLive reports the certificates of a live listener that expire. It also puts our labels on those that came with a
// takeover, so that we clean them up, and the teardown of their old cluster does not.
func (u *certificates) checkLive(
	service *settings.Service, current hetzner.Listener, live *observe.State,
) (found problem.Problems) {
	if len(current.HTTP.Certificates) == 0 {
		return nil
	}
	for _, c := range certificatesByID(current.HTTP.Certificates, live.Catalog) {
		var ours map[string]string
		if live.HasOrdered(service.Member, c) {
			ours = orderLabels(service, live)
		} else if live.OwnerOf(c).InOtherCluster {
			ours = map[string]string{ownership.LabelCluster: live.Config.ClusterID}
		}
		if !live.FromOtherCluster && !maps.Equal(labels.Merge(c.Labels, ours), c.Labels) {
			u.changes = append(u.changes, hetzner.LabelCertificate{Certificate: c, Add: ours})
		}
		lifetime := c.NotValidAfter.Sub(c.NotValidBefore)
		if !c.NotValidAfter.IsZero() && c.NotValidAfter.Sub(live.Now) <= wait.ExpiryWarning(lifetime) {
			found = append(found, expiryProblem(c, live))
		}
	}
	return found
}

// findManagedCertificate prefers the certificate that the listener already uses.
func findManagedCertificate(
	service *settings.Service, port *settings.Port, live *observe.State,
) (found hetzner.Certificate, ok bool) {
	s := &port.Settings
	for _, c := range live.Catalog.Certificates() {
		fits := c.Managed && slices.Equal(c.Domains, s.ManagedDomains.Value) &&
			(c.Labels[stagingLabel] == "true") == s.ManagedStaging.Value
		isOurs := live.HasOrdered(service.Member, c) || c.Name == s.ManagedName.Value
		if fits && (slices.Contains(port.Live.HTTP.Certificates, c.ID) || !ok && isOurs) {
			found, ok = c, true
		}
	}
	return found, ok
}

func freeCertificateName(service *settings.Service, s *config.Settings, catalog *observe.Catalog) string {
	name := cmp.Or(s.ManagedName.Value, "ccm-managed-certificate-"+string(service.Service.UID))
	if !catalog.HasCertificateNamed(name) {
		return name
	}
	digest := sha256.Sum256(fmt.Append(nil, service.Key, s.ManagedDomains.Value, s.ManagedStaging.Value))
	return fmt.Sprintf("%.119s-%x", name, digest[:4])
}

func expiryProblem(c hetzner.Certificate, live *observe.State) problem.Problem {
	p, verb := problem.Problem{Reason: problem.CertificateExpiring, Subject: c.Name}, "expires"
	if !live.Now.Before(c.NotValidAfter) {
		p.Reason, verb = problem.CertificateExpired, "expired"
	}
	p.Message = fmt.Sprintf("certificate %s for %s %s at %s",
		config.Quote(c.Name), problem.List(c.Domains), verb, formatTime(c.NotValidAfter))
	switch {
	case c.Managed:
		live.Catalog.RecheckCertificates() // Hetzner renews it under the same ID
		p.Remedy = "Hetzner has not renewed it; check that each domain is on Hetzner DNS and that its CAA records allow Let's Encrypt"
	case kube.IsUpload(c):
		p.Remedy = "renew the certificate in its Secret; to see why cert-manager has not done that, run: kubectl -n " +
			c.Labels[ownership.LabelNamespace] + " describe certificates"
	default:
		p.Remedy = "upload a new certificate to Hetzner, " +
			"and name it in load-balancer.hetzner.cloud/http-certificates in place of this one"
	}
	return p
}
