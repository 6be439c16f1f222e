package hetzner

import (
	"cmp"
	"context"
	"net"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/samber/lo"
)

// AnyTime accepts cached data of any age.
var AnyTime = time.Unix(1, 0)

// Needs says how new each part of a Snapshot has to be. A zero time asks for nothing.
type Needs struct {
	Balancers, Servers, Networks, Certificates, Types, Locations time.Time

	BalancerID int64
	Balancer   time.Time

	// PrimaryIPs are addresses or IDs.
	PrimaryIPs []string
	PrimaryIP  time.Time
}

// Fetch reads what is older than needed.
func (p *Project) Fetch(ctx context.Context, needs Needs) error {
	err := p.fetchBalancers(ctx, needs)
	if err == nil {
		err = cmp.Or(p.servers.refresh(ctx, needs.Servers), p.networks.refreshOrKeep(ctx, needs.Networks),
			p.certificates.refreshOrKeep(ctx, needs.Certificates), p.types.refreshOrKeep(ctx, needs.Types),
			p.locations.refreshOrKeep(ctx, needs.Locations), p.fetchPrimaryIPs(ctx, needs))
	}
	if p.isReplaced() {
		return ErrSuperseded
	}
	return err
}

// DiffersFrom reports whether the needed data may have changed since an earlier Snapshot. It compares only what was
// looked up, because other Services cause listings all the time.
func (s Snapshot) DiffersFrom(seen *Snapshot, needs Needs) bool {
	id, needsListing := needs.BalancerID, !needs.Balancers.IsZero() || seen.Balancers.At.IsZero()
	return !slices.Equal(s.lookups(needs), seen.lookups(needs)) ||
		needsListing && !s.Balancers.At.Equal(seen.Balancers.At) ||
		s.Balancer(id) != seen.Balancer(id) || slices.Contains(s.Gone, id) != slices.Contains(seen.Gone, id)
}

// lookup says when a part of a Snapshot was read, and how new it has to be.
type lookup struct{ readAt, notBefore time.Time }

// lookups returns the parts that are needed, other than balancers.
func (s *Snapshot) lookups(needs Needs) []lookup {
	all := []lookup{
		{s.Servers.At, needs.Servers}, {s.Networks.At, needs.Networks}, {s.Certificates.At, needs.Certificates},
		{s.Types.At, needs.Types}, {s.Locations.At, needs.Locations},
	}
	for _, reference := range needs.PrimaryIPs {
		all = append(all, lookup{s.PrimaryIPs[reference].At, needs.PrimaryIP})
	}
	return slices.DeleteFunc(all, func(l lookup) bool { return l.notBefore.IsZero() })
}

func (p *Project) fetchBalancers(ctx context.Context, needs Needs) (err error) {
	if one, all := p.readsFor(needs); !one && !all {
		return nil
	}
	if err := p.readingBalancers.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.readingBalancers.Release(1)
	if waiting, err := p.breaker.state(ctx); waiting {
		return err
	}
	switch one, all := p.readsFor(needs); {
	case p.isReplaced():
		return ErrSuperseded
	case !one && !all:
		return nil
	case all:
		err = p.listBalancers(ctx)
	default:
		_, err = p.getBalancer(ctx, needs.BalancerID)
	}
	return p.breaker.record(ctx, err)
}

func (p *Project) readsFor(needs Needs) (one, all bool) {
	if needs.BalancerID != 0 {
		one, all = p.inventory.needsRead(needs.BalancerID, needs.Balancer)
	}
	listed, _ := p.inventory.view(p.token)
	return one, all || listed.At.IsZero() || listed.At.Before(needs.Balancers) || p.Outage() != nil
}

// listBalancers reads all balancers into the inventory. The caller holds readingBalancers.
func (p *Project) listBalancers(ctx context.Context) error {
	began := time.Now()
	balancers, err := p.readBalancers(ctx)
	if err == nil {
		err = p.markFailedCreates(ctx, balancers...)
		p.inventory.updateAll(p.token, balancers, began)
	}
	return err
}

// getBalancer reads one balancer into the inventory. It returns nil if there is none.
func (p *Project) getBalancer(ctx context.Context, id int64) (balancer *Balancer, err error) {
	began := time.Now()
	read, _, err := p.api.LoadBalancer.GetByID(ctx, id)
	if read != nil {
		balancer = balancerFrom(read)
		err = p.markFailedCreates(ctx, balancer)
	}
	if err == nil {
		p.inventory.update(p.token, id, balancer, began)
	}
	return balancer, err
}

// markFailedCreates asks, for each balancer without an address, whether its
// create action has failed or is still running.
func (p *Project) markFailedCreates(ctx context.Context, balancers ...*Balancer) error {
	answering := true
	for _, b := range balancers {
		known := p.inventory.get(b.ID)
		if b.HasAddress() || known != nil && known.Busy() {
			continue
		}
		b.CreateFailed = known != nil && known.CreateFailed
		if b.CreateFailed || !answering {
			continue
		}
		actions, _, err := p.api.LoadBalancer.Action.ListFor(ctx, &hcloud.LoadBalancer{ID: b.ID},
			hcloud.ActionListOpts{})
		switch kind := KindOf(classify(err)); {
		case kind == Unanswered && ctx.Err() == nil:
			answering = false // an outage of the action endpoints must not hide all balancers
		case err != nil && kind != Outdated:
			return err
		}
		b.CreateFailed = slices.ContainsFunc(actions, func(a *hcloud.Action) bool {
			return a.Command == "create_load_balancer" && a.Status == hcloud.ActionStatusError
		})
	}
	return nil
}

// getServer reads one server and corrects the listing. It returns nil if there is none.
func (p *Project) getServer(ctx context.Context, id int64) (server *Server, err error) {
	switch read, _, err := p.api.Server.GetByID(ctx, id); {
	case err != nil:
		return nil, classify(err)
	case read != nil:
		server = serverFrom(read)
	}
	p.servers.edit(func(s Servers) Servers { return s.with(id, server) })
	return server, nil
}

// fetchPrimaryIPs reads single items, because a project has two Primary IPs for each server.
func (p *Project) fetchPrimaryIPs(ctx context.Context, needs Needs) error {
	for _, reference := range needs.PrimaryIPs {
		if !p.primaryIPs.get().Items[reference].At.Before(needs.PrimaryIP) {
			continue
		}
		get, began := p.api.PrimaryIP.Get, time.Now()
		if net.ParseIP(reference) != nil {
			get = p.api.PrimaryIP.GetByIP
		}
		read, _, err := get(ctx, reference)
		if err != nil {
			return classify(err)
		}
		p.primaryIPs.edit(func(known primaryIPs) primaryIPs {
			next := lo.OmitBy(known, func(_ string, ip Listed[*PrimaryIP]) bool { return time.Since(ip.At) > time.Hour })
			next[reference] = Listed[*PrimaryIP]{primaryIPFrom(read), began}
			return next
		})
	}
	return nil
}

// primaryIPs holds the reads of the last hour, by address or ID. A nil item was not found.
type primaryIPs = map[string]Listed[*PrimaryIP]

// forgetPrimaryIPs makes the next callers read again.
func (p *Project) forgetPrimaryIPs() {
	p.primaryIPs.edit(func(primaryIPs) primaryIPs { return nil })
}

// NeedsLookup reports whether a Fetch would read more than balancers.
func (s *Snapshot) NeedsLookup(needs Needs) bool {
	return slices.ContainsFunc(s.lookups(needs), func(l lookup) bool { return l.readAt.Before(l.notBefore) })
}
