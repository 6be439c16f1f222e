package hetzner

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// otherResource is embedded by the changes to certificates and Primary IPs, which leave the balancer as it is.
// They watch no action: issuance takes minutes, and the next listing shows how it went.
type otherResource struct{}

func (otherResource) Apply(b Balancer) Balancer { return b }

func (c Certificate) String() string {
	return fmt.Sprintf("%q for %s", c.Name, strings.Join(c.Domains, ","))
}

// IssueCertificate orders a managed certificate.
type IssueCertificate struct {
	otherResource
	Certificate Certificate
}

func (i IssueCertificate) traits() Traits {
	return Traits{Part: CertificatePart, Adds: true, Certificate: i.Certificate}
}

func (i IssueCertificate) Describe(Balancer) Description {
	return Description{Action: "issue certificate", New: i.Certificate.String()}
}

func (i IssueCertificate) send(c *call) error {
	return noAction(c.api.Certificate.CreateCertificate(c.ctx, hcloud.CertificateCreateOpts{
		Type:        hcloud.CertificateTypeManaged,
		Name:        i.Certificate.Name,
		DomainNames: i.Certificate.Domains,
		Labels:      i.Certificate.Labels,
	}))
}

// RetryCertificate asks again for a certificate whose issuance or renewal failed.
type RetryCertificate struct {
	otherResource
	Certificate Certificate
}

func (r RetryCertificate) traits() Traits {
	return Traits{Key: keyOf(r.Certificate.ID), Part: CertificatePart, Certificate: r.Certificate, Repeats: true}
}

func (r RetryCertificate) Describe(Balancer) Description {
	return Description{Action: "retry certificate", New: r.Certificate.String()}
}

func (r RetryCertificate) send(c *call) error {
	return noAction(c.api.Certificate.RetryIssuance(c.ctx, &hcloud.Certificate{ID: r.Certificate.ID}))
}

// LabelCertificate adds labels to a certificate, and leaves its others as they are.
type LabelCertificate struct {
	otherResource
	Certificate Certificate
	Add         map[string]string
}

func (l LabelCertificate) traits() Traits {
	return Traits{Key: keyOf(l.Certificate.ID), Part: CertificatePart, Certificate: l.Certificate}
}

func (l LabelCertificate) Describe(Balancer) Description {
	return Description{Action: "label certificate", New: l.Certificate.String()}
}

func (l LabelCertificate) send(c *call) error {
	// The write replaces all labels, and the listing may be an hour old.
	api := &c.api.Certificate
	live, _, err := api.GetByID(c.ctx, l.Certificate.ID)
	if live == nil {
		return err
	}
	options := hcloud.CertificateUpdateOpts{Labels: labels.Merge(live.Labels, l.Add)}
	return noAction(api.Update(whileFresh(c.ctx, time.Now()), live, options))
}

// DeleteCertificate removes a certificate that no listener uses.
type DeleteCertificate struct {
	otherResource
	Certificate Certificate
}

func (d DeleteCertificate) traits() Traits {
	return Traits{Key: keyOf(d.Certificate.ID), Part: CertificatePart, Removes: true, Certificate: d.Certificate}
}

func (d DeleteCertificate) Describe(Balancer) Description {
	return Description{Action: "delete certificate", Old: d.Certificate.String()}
}

func (d DeleteCertificate) send(c *call) error {
	_, err := c.api.Certificate.Delete(c.ctx, &hcloud.Certificate{ID: d.Certificate.ID})
	return err
}

// KeepPrimaryIP turns off a Primary IP's deletion together with its assignee.
type KeepPrimaryIP struct {
	otherResource
	ID      int64
	Address string
}

func (k KeepPrimaryIP) traits() Traits {
	return Traits{Part: PrimaryIPPart}
}

func (k KeepPrimaryIP) Describe(Balancer) Description {
	return Description{Action: "keep primary IP", New: k.Address}
}

func (k KeepPrimaryIP) send(c *call) error {
	defer c.forgetPrimaryIPs()
	options := hcloud.PrimaryIPUpdateOpts{AutoDelete: new(false)}
	return noAction(c.api.PrimaryIP.Update(c.ctx, &hcloud.PrimaryIP{ID: k.ID}, options))
}

const redacted = "[redacted]"

// PrivateKey is a private key that cannot be printed or encoded.
type PrivateKey struct {
	// A pointer, because fmt prints the fields of a value that it cannot call methods on.
	pem *string
}

// NewPrivateKey wraps a key in PEM format.
func NewPrivateKey(pem []byte) PrivateKey { return PrivateKey{new(string(pem))} }

func (PrivateKey) String() string { return redacted }

// MarshalText hides the key from JSON and YAML.
func (PrivateKey) MarshalText() ([]byte, error) { return []byte(redacted), nil }

func (k PrivateKey) text() string { return ptr.Deref(k.pem, "") }

// UploadCertificate uploads a certificate. The next listing of certificates has its ID.
type UploadCertificate struct {
	otherResource
	Name   string
	Labels map[string]string
	// PEM is the chain, the leaf first.
	PEM string
	Key PrivateKey
}

// The name is derived from the chain. A Key must not hold the private key.
func (u UploadCertificate) traits() Traits {
	return Traits{
		Key: keyOf(u.Name), Part: CertificatePart, Adds: true, refine: u.refineError,
		Certificate: Certificate{Name: u.Name, Labels: u.Labels},
	}
}

func (u UploadCertificate) Describe(Balancer) Description {
	return Description{Action: "upload certificate", New: strconv.Quote(u.Name)}
}

func (u UploadCertificate) send(c *call) error {
	return noAction(c.api.Certificate.CreateCertificate(c.ctx, hcloud.CertificateCreateOpts{
		Type: hcloud.CertificateTypeUploaded, Name: u.Name, Labels: u.Labels, Certificate: u.PEM, PrivateKey: u.Key.text(),
	}))
}

// refineError removes the key, in case Hetzner or a proxy quotes the request.
func (u UploadCertificate) refineError(e *Error) {
	for line := range strings.Lines(u.Key.text()) {
		if line = strings.TrimSpace(line); line != "" {
			e.Message = strings.ReplaceAll(e.Message, line, redacted)
		}
	}
}
