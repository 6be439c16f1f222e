package hetzner

import (
	"context"
	"errors"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// maxQuotaWait is the longest wait for the quota after which a change that
// overwrites or deletes is sent without reading the balancer again.
const maxQuotaWait = 500 * time.Millisecond

// Start sends one change and does not wait for its action. base is the balancer
// from the Snapshot that the change was planned on, or nil if there is none.
// A busy balancer takes no change, except Delete once it is overdue.
// Unless Start returns an error, done is called once with the outcome.
func (p *Project) Start(ctx context.Context, base *Balancer, change Change, done func(id int64, err error)) error {
	if p.isReplaced() {
		return ErrSuperseded
	}
	ctx, release, err := p.reserveFor(ctx, base, change)
	if err != nil {
		return err
	}
	defer release()
	inventory := &p.connection.inventory
	call := &call{ctx: ctx, project: p, balancers: &p.api.LoadBalancer, balancer: &hcloud.LoadBalancer{}}
	if base != nil {
		if call.running = inventory.begin(p.token, base, change); call.running == nil {
			return ErrSuperseded
		}
		call.balancer.ID = base.ID
	}
	action, _, err := change.send(call)
	id, running := call.balancer.ID, call.running
	end := func(err error) {
		p.expireReadsBehind(change, err)
		if running != nil {
			inventory.end(running, err)
		}
	}
	if err = classify(err); err != nil {
		refiner, refines := change.(errorRefiner)
		if e, ok := errors.AsType[*Error](err); ok && refines {
			refiner.refineError(e)
		}
		end(err)
		if KindOf(err) == Unauthorized {
			return p.breaker.record(ctx, err)
		}
		return err
	}
	if running != nil {
		inventory.accepted(running)
	}
	p.connection.poller.watch(action, id, change, func(err error) {
		end(err)
		done(id, err)
	})
	return nil
}

// reserveFor protects the changes that rely on a fresh read. If such a change has
// to wait for the quota, the balancer is read again, and the write follows at once.
func (p *Project) reserveFor(ctx context.Context, base *Balancer, change Change) (_ context.Context, release func(), err error) {
	_, overwrites := change.(SetLabels)
	_, deletes := change.(Delete)
	if base == nil || !overwrites && !deletes {
		return ctx, func() {}, nil
	}
	began := time.Now()
	ctx, release, err = p.connection.transport.budget.reserve(ctx, 1)
	if err != nil || time.Since(began) <= maxQuotaWait {
		return ctx, release, err
	}
	began = time.Now()
	read, _, err := p.api.LoadBalancer.GetByID(ctx, base.ID)
	if err = classify(err); err == nil && read != nil && !base.Busy && !sameSettings(*balancerFrom(read), *base) {
		p.connection.inventory.update(p.token, base.ID, balancerFrom(read), began)
		err = ErrSuperseded
	}
	if err != nil {
		release()
	}
	return ctx, release, err
}
