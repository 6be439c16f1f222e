package model

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/spec"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/tlssecret"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// withSecrets adds the certificates of TLS Secrets to those from other sources.
func (choice certificateChoice) withSecrets(service *spec.Service, names []string, current hetzner.Listener, live *observe.State) certificateChoice {
	othersUsable := choice.usable
	for _, name := range names {
		secret := live.Secrets.Get(service.Namespace(), name)
		if p, found := secretProblem(service, name, secret, live); found {
			choice.usable, choice.problems = false, append(choice.problems, p)
			continue
		}
		upload := newUpload(service.Namespace(), secret.Pair, live)
		if c, found := findUpload(service.Namespace(), secret.Pair, upload.Name, current, live); found {
			choice.ids = append(choice.ids, c.ID)
			continue
		}
		choice.usable, choice.changes = false, append(choice.changes, upload)
	}
	// One bad Secret must not stop the renewal of the others. But a listener that
	// serves with another protocol changes to HTTPS only when it has every certificate.
	if othersUsable && !choice.usable && len(choice.ids) > 0 && (current.Port == 0 || current.Protocol == "https") {
		choice.ids, choice.usable = slices.Concat(choice.ids, notReplaced(current.HTTP.Certificates, choice.ids, live.Catalog)), true
	}
	return choice
}

// notReplaced returns the live certificates for whose domains no new one is ready.
func notReplaced(current, ready []int64, catalog *observe.Catalog) []int64 {
	added := slices.DeleteFunc(certificatesByID(ready, catalog), func(c hetzner.Certificate) bool { return slices.Contains(current, c.ID) })
	kept := slices.Clone(current)
	for _, old := range certificatesByID(current, catalog) {
		if slices.ContainsFunc(added, func(c hetzner.Certificate) bool { return slices.Equal(c.Domains, old.Domains) }) {
			kept = slices.DeleteFunc(kept, func(id int64) bool { return id == old.ID })
		}
	}
	return kept
}

func certificatesByID(ids []int64, catalog *observe.Catalog) (found []hetzner.Certificate) {
	for _, c := range catalog.Certificates() {
		if slices.Contains(ids, c.ID) {
			found = append(found, c)
		}
	}
	return found
}

// isUploadOf reports whether this cluster uploaded a certificate for a namespace.
// It goes by the labels, because a Service can give a managed certificate any name.
func isUploadOf(namespace string, c hetzner.Certificate, cfg *config.Config) bool {
	return tlssecret.IsUpload(c) && c.Labels[ownership.LabelCluster] == cfg.ClusterID && c.Labels[ownership.LabelNamespace] == namespace
}

// findUpload returns the namespace's own upload of a pair.
//
// Hetzner may refuse a certificate that the project already has. So somebody
// else's copy is used after a refusal, and for as long as the listener has it.
// That gives the namespace nothing new: a Pair proves that it has the private key.
func findUpload(namespace string, pair tlssecret.Pair, name string, current hetzner.Listener, live *observe.State) (found hetzner.Certificate, ok bool) {
	for _, c := range live.Catalog.Certificates() {
		switch own := isUploadOf(namespace, c, live.Config); {
		case own && c.Labels[tlssecret.LabelDigest] == pair.Digest:
			return c, true
		case !own && pair.HasLeafOf(c) && (slices.Contains(current.HTTP.Certificates, c.ID) || !ok && live.History.RefusedUploads.Has(name)):
			found, ok = c, true
		}
	}
	return found, ok
}

// newUpload derives the name from the content. Names are unique at Hetzner, so
// a second try after a lost reply or a crash cannot make a second copy.
func newUpload(namespace string, pair tlssecret.Pair, live *observe.State) hetzner.UploadCertificate {
	digest := sha256.Sum256([]byte(live.Config.ClusterID + "/" + namespace + "/" + pair.Digest))
	base := fmt.Sprintf("%s-tls-%x", namespace, digest[:8])
	name := base
	for n := 2; slices.ContainsFunc(live.Catalog.Certificates(), func(c hetzner.Certificate) bool { return c.Name == name }); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return hetzner.UploadCertificate{Name: name, PEM: pair.Chain, Key: pair.Key, Labels: map[string]string{
		ownership.LabelCluster: live.Config.ClusterID, ownership.LabelNamespace: namespace, tlssecret.LabelDigest: pair.Digest,
	}}
}

// secretProblem says why a Secret cannot be used now.
func secretProblem(service *spec.Service, name string, secret tlssecret.Secret, live *observe.State) (p problem.Problem, found bool) {
	const replace = "put a valid certificate and its key into the Secret; a listener keeps the certificate that it has"
	p.Subject = "Secret " + name
	subject := fmt.Sprintf("%s: Secret %s/%s", annotation.TLSSecrets.Name(), service.Namespace(), name)
	switch pair := secret.Pair; {
	case secret.State == tlssecret.Missing:
		p.Reason, p.Message = problem.CertificateMissing, subject+" has no certificate: "+secret.Cause
		p.Remedy = fmt.Sprintf("create the Secret, or see why it is not issued: kubectl -n %s describe certificates", service.Namespace())
		if editedAt := timing.Latest(service.Service.CreationTimestamp.Time, live.History.EditedAt); live.Now.Sub(editedAt) < live.Timings.SecretIssueTime {
			p.Reason, p.Notice, p.Remedy = problem.CertificatePending, true, "wait for cert-manager, or create the Secret; the listener gets the certificate when it is there"
		}
	case secret.State == tlssecret.Invalid:
		p.Reason, p.Message, p.Remedy = problem.SecretInvalid, subject+" cannot be used: "+secret.Cause, replace
	case secret.State == tlssecret.Forbidden:
		p.Reason, p.Message = problem.SecretUnreadable, subject+" may not be read, so its certificate is not uploaded or renewed"
		p.Remedy = fmt.Sprintf("ask the operator to add %s to the chart value tlsSecrets.namespaces; plan reads Secrets with the rights of whoever runs it", service.Namespace())
	case secret.State != tlssecret.Valid:
		p.Reason, p.Message = problem.SecretUnreadable, subject+" could not be read, so its certificate is not uploaded or renewed"
		if secret.Cause != "" {
			p.Message += ": " + secret.Cause
		}
		p.Remedy = "check the API server; the read is tried again by itself"
	case !live.Now.Before(pair.NotAfter):
		p.Reason, p.Message, p.Remedy = problem.SecretInvalid, subject+" cannot be used: its certificate expired at "+formatTime(pair.NotAfter), replace
	case live.Now.Before(pair.NotBefore):
		p.Reason, p.Notice, p.Message = problem.CertificatePending, true, subject+" has a certificate that is valid only from "+formatTime(pair.NotBefore)
		p.Remedy = "wait; the listener gets it then"
	default:
		return problem.Problem{}, false
	}
	return p, true
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
