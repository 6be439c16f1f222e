package desired

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// withSecrets adds the certificates of TLS Secrets to those from other sources.
func (choice certificateChoice) withSecrets(
	service *settings.Service, port *settings.Port, live *observe.State,
) certificateChoice {
	var ready []string
	current, othersUsable := port.Live, choice.usable
	if !othersUsable {
		choice.ids, choice.heldBack = nil, choice.ids
	}
	for _, name := range port.Settings.TLSSecrets.Value {
		secret := live.Catalog.Secret(service.Namespace(), name)
		if p := secretProblem(service, name, secret, live); p.Reason != "" {
			choice.usable, choice.problems = false, append(choice.problems, p.About("Secret "+name))
			continue
		}
		upload := newUpload(service.Namespace(), name, secret.Pair, live)
		if c, found := findUpload(service.Namespace(), secret.Pair, upload, current, live); found {
			choice.ids, ready = append(choice.ids, c.ID), append(ready, kube.SecretLabelValue(name))
			continue
		}
		choice.usable = false
		refusals := refuseTenantCertificate(service.Namespace(), live)
		if refusals != nil && !isServed(name, current, live) {
			choice.problems = append(choice.problems, refusals...)
			continue
		}
		choice.changes = append(choice.changes, upload)
	}
	// A bad Secret, or a fault in another source, must not stop the renewal of the good Secrets. But
	// a listener that serves with another protocol changes to HTTPS only when it has every certificate.
	if !choice.usable && len(choice.ids) > 0 && (current.Protocol == "https" || current.Port == 0 && othersUsable) {
		// A live certificate stays, unless its own Secret has a newer one.
		stays := current.HTTP.Certificates
		for _, c := range certificatesByID(stays, live.Catalog) {
			if slices.Contains(ready, c.Labels[kube.LabelSecret]) {
				stays = lo.Without(stays, c.ID)
			}
		}
		choice.ids, choice.usable = append(choice.ids, stays...), true
	}
	return choice
}

// isServed reports whether a listener has a certificate that was uploaded from a Secret with this name.
func isServed(secret string, current hetzner.Listener, live *observe.State) bool {
	isFromSecret := func(c hetzner.Certificate) bool { return c.Labels[kube.LabelSecret] == kube.SecretLabelValue(secret) }
	return slices.ContainsFunc(certificatesByID(current.HTTP.Certificates, live.Catalog), isFromSecret)
}

func certificatesByID(ids []int64, catalog *observe.Catalog) []hetzner.Certificate {
	return lo.Filter(catalog.Certificates(),
		func(c hetzner.Certificate, _ int) bool { return slices.Contains(ids, c.ID) })
}

// findUpload returns the namespace's own upload of a pair.
//
// Hetzner may refuse a certificate that the project already has. So somebody
// else's copy is used after a refusal, and for as long as the listener has it.
// That gives the namespace nothing new: a Pair proves that it has the private key.
func findUpload(
	namespace string, pair kube.KeyPair, upload hetzner.Change, current hetzner.Listener, live *observe.State,
) (found hetzner.Certificate, ok bool) {
	for _, c := range live.Catalog.Certificates() {
		switch own := live.UploadedFor(c) == namespace; {
		case own && c.Labels[kube.LabelDigest] == pair.Digest:
			return c, true
		case !own && pair.HasLeafOf(c) && (slices.Contains(current.HTTP.Certificates, c.ID) || !ok && live.Memory.Attempts.WasRefused(upload)):
			found, ok = c, true
		}
	}
	return found, ok
}

// newUpload derives the name from the content. Names are unique at Hetzner, so
// a second try after a lost reply or a crash cannot make a second copy.
func newUpload(namespace, secret string, pair kube.KeyPair, live *observe.State) hetzner.UploadCertificate {
	digest := sha256.Sum256([]byte(live.Config.ClusterID + "/" + namespace + "/" + pair.Digest))
	base := fmt.Sprintf("%s-tls-%x", namespace, digest[:8])
	name := base
	for n := 2; live.Catalog.HasCertificateNamed(name); n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	return hetzner.UploadCertificate{Name: name, PEM: pair.Chain, Key: pair.Key, Labels: map[string]string{
		ownership.LabelCluster: live.Config.ClusterID, ownership.LabelNamespace: namespace,
		kube.LabelDigest: pair.Digest, kube.LabelSecret: kube.SecretLabelValue(secret),
	}}
}

// secretProblem says why a Secret cannot be used now. Its Reason is empty if the Secret can.
func secretProblem(service *settings.Service, name string, secret kube.Secret, live *observe.State) problem.Problem {
	const replace = "put a valid certificate into tls.crt and its key into tls.key, in a Secret of type " +
		"kubernetes.io/tls or Opaque; until then a listener keeps the certificate that it has"
	namespace, editedAt := service.Namespace(), wait.Latest(service.Service.CreationTimestamp.Time, live.EditedAt)
	subject := "hcloud-lb-sync/tls-secrets: Secret " + namespace + "/" + name
	switch pair := secret.Pair; {
	case secret.State == kube.Missing && live.Now.Sub(editedAt) < live.Timings.SecretIssueTime:
		return problem.CertificatePending.Notice(subject+" has no certificate: "+secret.Cause,
			"wait for cert-manager, or create the Secret; the daemon then puts the certificate on the listener")
	case secret.State == kube.Missing:
		return problem.CertificateMissing.Warning(subject+" has no certificate: "+secret.Cause,
			"create the Secret, or see why cert-manager has not issued it: kubectl -n "+namespace+" describe certificates")
	case secret.State == kube.Invalid:
		return problem.SecretInvalid.Warning(subject+" cannot be used: "+secret.Cause, replace)
	case secret.State == kube.Forbidden:
		return problem.SecretUnreadable.Warning(subject+" may not be read, so its certificate is not uploaded or renewed",
			"ask the operator to add namespace "+namespace+" to the chart value tlsSecrets.namespaces; "+
				"if only plan reports this, run plan as a user who may read the Secret")
	case secret.State != kube.Valid:
		return problem.SecretUnreadable.Warning(
			subject+" could not be read, so its certificate is not uploaded or renewed"+problem.Prefixed(": ", secret.Cause),
			"the daemon tries again; if this lasts, ask the operator to check the API server")
	case !live.Now.Before(pair.NotAfter):
		return problem.SecretInvalid.Warning(
			subject+" cannot be used: its certificate expired at "+formatTime(pair.NotAfter), replace)
	case live.Now.Before(pair.NotBefore):
		return problem.CertificatePending.Notice(
			subject+" has a certificate that is valid only from "+formatTime(pair.NotBefore),
			"wait; the daemon puts it on the listener at that time")
	}
	return problem.Problem{}
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
