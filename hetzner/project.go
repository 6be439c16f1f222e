package hetzner

import (
	"context"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/sync/semaphore"
)

// Project is the Hetzner project of one token. Callers take a Snapshot, work out what they
// miss, Fetch it, and Start a change. Once the token has been replaced, Fetch
// and Start return ErrSuperseded.
type Project struct {
	connection *Connection
	inventory  *inventory // that of the connection
	api        *hcloud.Client
	token      string // its digest

	// readingBalancers admits one reader. Those who wait for it often need no request of their own.
	readingBalancers *semaphore.Weighted
	readBalancers    func(context.Context) ([]*Balancer, error)
	breaker          breaker

	servers      *listing[Servers]
	networks     *listing[[]Network]
	certificates *listing[[]Certificate]
	types        *listing[[]Type]
	locations    *listing[[]Location]
	primaryIPs   listing[primaryIPs] // Hetzner is asked for single items only
}

func (p *Project) isReplaced() bool { return p.connection.current() != p }

// serverPages is the number of requests that a listing of the servers takes.
func (p *Project) serverPages() int { return pagesFor(len(p.servers.get().Items.All)) }

// Snapshot is everything known about the project at one moment. A listing has
// every item that existed while it was read, also if its pages shifted.
type Snapshot struct {
	// Token is a digest that tells tokens apart. It cannot be used as one.
	Token     string
	Balancers Listed[[]*Balancer]
	// Gone lists the balancers that Hetzner has said do not exist.
	Gone []int64
	// ComingLabels, as "key=value", may yet reach a server that Servers shows without them.
	ComingLabels map[string]bool
	Servers      Listed[Servers]
	Networks     Listed[[]Network]
	Certificates Listed[[]Certificate]
	// Types are the balancer types that Hetzner offers, the smallest first.
	Types     Listed[[]Type]
	Locations Listed[[]Location]
	// PrimaryIPs holds what was looked up, by address or ID; nil items were not found.
	PrimaryIPs map[string]Listed[*PrimaryIP]
}

// Balancer returns the balancer with an ID, or nil.
func (s *Snapshot) Balancer(id int64) *Balancer {
	i, ok := slices.BinarySearchFunc(s.Balancers.Items, id, func(b *Balancer, id int64) int { return int(b.ID - id) })
	if ok {
		return s.Balancers.Items[i]
	}
	return nil
}

// Snapshot sends no request.
func (p *Project) Snapshot() Snapshot {
	coming := p.connection.labeller.coming() // read first, so that a label that is written meanwhile is not missed
	s := Snapshot{
		Token: p.token, ComingLabels: coming,
		Servers: p.servers.get(), Networks: p.networks.get(), Certificates: p.certificates.get(),
		Types: p.types.get(), Locations: p.locations.get(), PrimaryIPs: p.primaryIPs.get().Items,
	}
	s.Balancers, s.Gone = p.inventory.view(p.token)
	return s
}

// Outage returns why the project cannot be read at present, or nil.
func (p *Project) Outage() error {
	_, err := p.breaker.state(context.Background())
	return err
}
