package hetzner

import (
	"fmt"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// beside is embedded by the changes that leave the balancer itself as it is.
type beside struct{}

func (beside) Apply(b Balancer) Balancer { return b }

// writeCertificate follows no action: issuance takes minutes, and the next
// listing shows how it went.
func (c *call) writeCertificate(write func(*hcloud.CertificateClient) error) (*hcloud.Action, *hcloud.Response, error) {
	defer c.project.certificates.expire()
	return nil, nil, write(&c.project.api.Certificate)
}

func (c Certificate) String() string {
	return fmt.Sprintf("%q for %s", c.Name, strings.Join(c.Domains, ","))
}

// IssueCertificate orders a managed certificate.
type IssueCertificate struct {
	beside
	Certificate Certificate
}

func (i IssueCertificate) Describe(Balancer) Description {
	return Description{Action: "issue certificate", New: i.Certificate.String()}
}

func (i IssueCertificate) send(c *call) (*hcloud.Action, *hcloud.Response, error) {
	return c.writeCertificate(func(api *hcloud.CertificateClient) error {
		_, _, err := api.CreateCertificate(c.ctx, hcloud.CertificateCreateOpts{
			Type: hcloud.CertificateTypeManaged, Name: i.Certificate.Name, DomainNames: i.Certificate.Domains, Labels: i.Certificate.Labels,
		})
		return err
	})
}

// RetryCertificate asks again for a certificate whose issuance or renewal failed.
type RetryCertificate struct {
	beside
	Certificate Certificate
}

func (r RetryCertificate) Describe(Balancer) Description {
	return Description{Action: "retry certificate", New: r.Certificate.String()}
}

func (r RetryCertificate) send(c *call) (*hcloud.Action, *hcloud.Response, error) {
	return c.writeCertificate(func(api *hcloud.CertificateClient) error {
		_, _, err := api.RetryIssuance(c.ctx, &hcloud.Certificate{ID: r.Certificate.ID})
		return err
	})
}

// LabelCertificate replaces a certificate's labels with those given.
type LabelCertificate struct {
	beside
	Certificate Certificate
}

func (l LabelCertificate) Describe(Balancer) Description {
	return Description{Action: "label certificate", New: l.Certificate.String()}
}

func (l LabelCertificate) send(c *call) (*hcloud.Action, *hcloud.Response, error) {
	return c.writeCertificate(func(api *hcloud.CertificateClient) error {
		_, _, err := api.Update(c.ctx, &hcloud.Certificate{ID: l.Certificate.ID}, hcloud.CertificateUpdateOpts{Labels: l.Certificate.Labels})
		return err
	})
}

// DeleteCertificate removes a certificate that no listener uses.
type DeleteCertificate struct {
	beside
	Certificate Certificate
}

func (d DeleteCertificate) Describe(Balancer) Description {
	return Description{Action: "delete certificate", Old: d.Certificate.String()}
}

func (d DeleteCertificate) send(c *call) (*hcloud.Action, *hcloud.Response, error) {
	return c.writeCertificate(func(api *hcloud.CertificateClient) error {
		_, err := api.Delete(c.ctx, &hcloud.Certificate{ID: d.Certificate.ID})
		return err
	})
}

// KeepPrimaryIP turns off a Primary IP's deletion together with its assignee.
type KeepPrimaryIP struct {
	beside
	ID      int64
	Address string
}

func (k KeepPrimaryIP) Describe(Balancer) Description {
	return Description{Action: "keep primary IP", New: k.Address}
}

func (k KeepPrimaryIP) send(c *call) (*hcloud.Action, *hcloud.Response, error) {
	defer c.project.notePrimaryIP(k.Address, Listed[*PrimaryIP]{})
	return noAction(c.project.api.PrimaryIP.Update(c.ctx, &hcloud.PrimaryIP{ID: k.ID}, hcloud.PrimaryIPUpdateOpts{AutoDelete: new(false)}))
}
