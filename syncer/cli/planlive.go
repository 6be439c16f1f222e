package cli

import (
	"time"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// balancerPreview is a balancer as Hetzner has it now.
type balancerPreview struct {
	ID       int64         `json:"id"`
	Name     string        `json:"name"`
	Origin   record.Origin `json:"origin"`
	Type     string        `json:"type"`
	Location string        `json:"location"`
	// MonthlyPrice is before VAT, in the currency of the account.
	MonthlyPrice string               `json:"monthlyPrice,omitempty"`
	Addresses    []string             `json:"addresses,omitempty"`
	Listeners    hetzner.Listeners    `json:"listeners,omitempty"`
	Certificates []certificatePreview `json:"certificates,omitempty"`
}

type certificatePreview struct {
	ID      int64     `json:"id"`
	Name    string    `json:"name"`
	Domains []string  `json:"domains"`
	Expires time.Time `json:"expires,omitzero"`
}

func previewBalancer(b *hetzner.Balancer, origin record.Origin, certificates []hetzner.Certificate) balancerPreview {
	p := balancerPreview{
		ID: b.ID, Name: b.Name, Origin: origin,
		Type: b.Type.Name, Location: b.Location, Listeners: b.Listeners,
	}
	if bill := hetzner.BillOf(b); !bill.Incomplete {
		p.MonthlyPrice = bill.String()
	}
	if b.Public {
		p.Addresses = []string{b.IPv4.IP, b.IPv6.IP}
	}
	p.Addresses = lo.Compact(append(p.Addresses, b.Attachment.IP))
	for _, c := range certificates {
		if b.HasCertificate(c.ID) {
			p.Certificates = append(p.Certificates, certificatePreview{c.ID, c.Name, c.Domains, c.NotValidAfter})
		}
	}
	return p
}
