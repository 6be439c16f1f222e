package hetzner

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// Project is what one token opens. Callers take a Snapshot, work out what they
// miss, Fetch it, and Start a change.
type Project struct {
	api    *hcloud.Client
	token  string
	poller poller

	inventory inventory
	reading   sync.Mutex // one read of balancers at a time, so that the others profit
	breaker   breaker

	servers      listing[Servers]
	networks     listing[[]Network]
	certificates listing[[]Certificate]
	labeller     labeller

	mu         sync.Mutex
	primaryIPs map[string]Listed[*PrimaryIP]
}

func newProject(api *hcloud.Client, token string, workers *background) *Project {
	p := &Project{
		api: api, token: token, primaryIPs: map[string]Listed[*PrimaryIP]{},
		inventory: inventory{entries: map[int64]*entry{}},
		poller:    poller{api: api, workers: workers, watches: map[int64]*watch{}, added: make(chan struct{}, 1)},
	}
	p.labeller = labeller{api: api, workers: workers, servers: &p.servers, orders: map[string]labelOrder{}, writing: map[int64][]labelOrder{}}
	p.servers.read = func(ctx context.Context) (Servers, error) {
		all, err := api.Server.All(ctx)
		return indexServers(mapEach(all, serverFrom)), err
	}
	p.networks.read = func(ctx context.Context) ([]Network, error) {
		all, err := api.Network.All(ctx)
		return mapEach(all, networkFrom), err
	}
	p.certificates.read = func(ctx context.Context) ([]Certificate, error) {
		all, err := api.Certificate.All(ctx)
		return mapEach(all, certificateFrom), err
	}
	return p
}

// Snapshot is everything known about the project at one moment.
type Snapshot struct {
	// Token is a digest that tells tokens apart and opens nothing.
	Token     string
	Balancers Listed[[]*Balancer]
	// Gone lists the balancers that Hetzner has said do not exist.
	Gone []int64
	// ComingLabels, as "key=value", may yet reach a server that Servers shows without them.
	ComingLabels map[string]bool
	Servers      Listed[Servers]
	Networks     Listed[[]Network]
	Certificates Listed[[]Certificate]
	// PrimaryIPs holds the addresses that were looked up; nil items were not found.
	PrimaryIPs map[string]Listed[*PrimaryIP]
}

// Balancer returns the balancer with an ID, or nil.
func (s *Snapshot) Balancer(id int64) *Balancer {
	if i, ok := slices.BinarySearchFunc(s.Balancers.Items, id, func(b *Balancer, id int64) int { return int(b.ID - id) }); ok {
		return s.Balancers.Items[i]
	}
	return nil
}

// Snapshot sends no request.
func (p *Project) Snapshot() Snapshot {
	coming := p.labeller.coming() // first, so that a label is in this or in Servers
	s := Snapshot{Token: p.token, ComingLabels: coming, Servers: p.servers.get(), Networks: p.networks.get(), Certificates: p.certificates.get()}
	s.Balancers, s.Gone = p.inventory.view()
	p.mu.Lock()
	defer p.mu.Unlock()
	s.PrimaryIPs = p.primaryIPs
	return s
}

// Outage returns why the project cannot be read at present, or nil.
func (p *Project) Outage() error {
	_, err := p.breaker.state()
	return err
}

// AnyTime is a need that any earlier read meets.
var AnyTime = time.Unix(1, 0)

// Needs says how new each piece of knowledge has to be. A zero time asks for nothing.
type Needs struct {
	Balancers, Servers, Networks, Certificates time.Time

	BalancerID int64
	Balancer   time.Time

	Address   string
	PrimaryIP time.Time
}

// Fetch reads what is older than needed. It reports whether what a Snapshot
// shows of those things may now differ from seen.
func (p *Project) Fetch(ctx context.Context, needs Needs, seen *Snapshot) (newer bool, err error) {
	for _, fetch := range []func() error{
		func() error { return p.fetchBalancers(ctx, needs) },
		func() error { return p.servers.refresh(ctx, needs.Servers) },
		func() error { return p.networks.refreshOrKeep(ctx, needs.Networks) },
		func() error { return p.certificates.refreshOrKeep(ctx, needs.Certificates) },
		func() error { return p.fetchPrimaryIP(ctx, needs.Address, needs.PrimaryIP) },
	} {
		if err := fetch(); err != nil {
			return false, err
		}
	}
	now, id := p.Snapshot(), needs.BalancerID
	return !now.Balancers.At.Equal(seen.Balancers.At) || !now.Servers.At.Equal(seen.Servers.At) ||
		!now.Networks.At.Equal(seen.Networks.At) || !now.Certificates.At.Equal(seen.Certificates.At) ||
		!now.PrimaryIPs[needs.Address].At.Equal(seen.PrimaryIPs[needs.Address].At) ||
		now.Balancer(id) != seen.Balancer(id) || slices.Contains(now.Gone, id) != slices.Contains(seen.Gone, id), nil
}

func (p *Project) fetchBalancers(ctx context.Context, needs Needs) error {
	if one, all := p.readsFor(needs); !one && !all {
		return nil
	}
	p.reading.Lock()
	defer p.reading.Unlock()
	if waiting, err := p.breaker.state(); waiting {
		return err
	}
	one, all := p.readsFor(needs)
	began := time.Now()
	switch {
	case all:
		listed, err := p.api.LoadBalancer.All(ctx)
		if err == nil {
			balancers := mapEach(listed, balancerFrom)
			err = p.examineUnborn(ctx, balancers...)
			p.inventory.learnAll(balancers, began)
		}
		return p.breaker.note(err)
	case one:
		var balancer *Balancer
		read, _, err := p.api.LoadBalancer.GetByID(ctx, needs.BalancerID)
		if read != nil {
			balancer = balancerFrom(read)
			err = p.examineUnborn(ctx, balancer)
		}
		if err == nil {
			p.inventory.learn(needs.BalancerID, balancer, began)
		}
		return p.breaker.note(err)
	}
	return nil
}

func (p *Project) readsFor(needs Needs) (one, all bool) {
	if needs.BalancerID != 0 {
		one, all = p.inventory.wanted(needs.BalancerID, needs.Balancer)
	}
	listed, _ := p.inventory.view()
	return one, all || listed.At.IsZero() || listed.At.Before(needs.Balancers) || p.Outage() != nil
}

// examineUnborn tells a creation that is still running from one that failed.
func (p *Project) examineUnborn(ctx context.Context, balancers ...*Balancer) error {
	for _, b := range balancers {
		if known := p.inventory.get(b.ID); b.HasAddress() || known != nil && known.Busy {
			continue
		}
		actions, _, err := p.api.LoadBalancer.Action.ListFor(ctx, &hcloud.LoadBalancer{ID: b.ID}, hcloud.ActionListOpts{})
		if err != nil && !hcloud.IsError(err, hcloud.ErrorCodeNotFound) {
			return err
		}
		b.Stillborn = slices.ContainsFunc(actions, func(a *hcloud.Action) bool {
			return a.Command == "create_load_balancer" && a.Status == hcloud.ActionStatusError
		})
	}
	return nil
}

func (p *Project) fetchPrimaryIP(ctx context.Context, address string, notBefore time.Time) error {
	if !p.Snapshot().PrimaryIPs[address].At.Before(notBefore) {
		return nil
	}
	found := Listed[*PrimaryIP]{At: time.Now()}
	read, _, err := p.api.PrimaryIP.GetByIP(ctx, address)
	if err != nil {
		return classify(err)
	}
	if read != nil {
		found.Items = primaryIPFrom(read)
	}
	p.notePrimaryIP(address, found)
	return nil
}

// notePrimaryIP replaces the map, which Snapshots share, and drops old lookups.
func (p *Project) notePrimaryIP(address string, found Listed[*PrimaryIP]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	next := map[string]Listed[*PrimaryIP]{}
	for other, earlier := range p.primaryIPs {
		if time.Since(earlier.At) < time.Hour {
			next[other] = earlier
		}
	}
	next[address] = found
	p.primaryIPs = next
}

// Start sends one change and does not wait for its action. base is the balancer
// from the Snapshot that the change was planned on, or nil if there is none.
// Unless Start returns an error, done is called once with the outcome.
func (p *Project) Start(ctx context.Context, base *Balancer, change Change, done func(id int64, err error)) error {
	call := &call{ctx: ctx, project: p, balancers: &p.api.LoadBalancer, balancer: &hcloud.LoadBalancer{}}
	if base != nil {
		if !p.inventory.begin(base) {
			return ErrSuperseded
		}
		call.balancer.ID = base.ID
	}
	action, _, err := change.send(call)
	id := call.balancer.ID
	end := func(err error) {
		if id != 0 {
			p.inventory.end(id, change, err)
		}
	}
	if err = classify(err); err != nil {
		end(err)
		if KindOf(err) == Unauthorized {
			return p.breaker.note(err)
		}
		return err
	}
	p.poller.follow(action, func(err error) {
		end(err)
		done(id, err)
	})
	return nil
}
