package hetzner

import (
	"context"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// Start sends one change and does not wait for its action. base is the balancer
// from the Snapshot that the change was planned on, or nil if there is none.
// A busy balancer takes no change.
// Unless Start returns an error, done is called once with the outcome.
func (p *Project) Start(ctx context.Context, base *Balancer, change Change, done func(id int64, err error)) error {
	if p.isReplaced() {
		return ErrSuperseded
	}
	if base != nil && change.traits().NeedsFreshRead {
		ctx = whileFresh(ctx, base.ReadAt)
	}
	call := &call{ctx: ctx, Project: p, balancers: &p.api.LoadBalancer, balancer: &hcloud.LoadBalancer{}}
	if base != nil {
		call.running = p.inventory.begin(p.token, base, change)
		if call.running == nil {
			return ErrSuperseded
		}
		call.balancer.ID = base.ID
	}
	err := classify(change.send(call))
	if change.traits().Part == CertificatePart {
		p.connection.current().certificates.expire() // the token may have been replaced during the request
	}
	end := func(err error) {
		p.expireReadsBehind(change, err)
		if call.running != nil {
			p.inventory.end(call.running, err)
		}
	}
	if err != nil {
		if refine := change.traits().refine; refine != nil {
			refine(ErrorOf(err))
		}
		end(err)
		if KindOf(err) == Unauthorized {
			return p.breaker.record(ctx, err)
		}
		return err
	}
	p.connection.poller.add(call.action, &watch{balancer: call.balancer.ID, change: change, isFirst: isFirst(ctx), done: func(err error) {
		end(err)
		done(call.balancer.ID, err)
	}})
	return nil
}

// minAgePerPage limits the listings of servers that refused targets cause, to one request a minute on average.
const minAgePerPage = time.Minute

// expireReadsBehind expires the reads that a refused or failed change relied on,
// because the cause may be that they are out of date.
func (p *Project) expireReadsBehind(change Change, err error) {
	if kind := KindOf(err); kind != Refused && kind != Outdated && kind != Failed || IsBalancerLimit(err) {
		return
	}
	named := change.Apply(Balancer{}) // it has only what the change adds
	if named.Attachment.Network != 0 || slices.ContainsFunc(named.Targets, Target.NeedsNetwork) {
		p.networks.expire()
	}
	if slices.ContainsFunc(named.Listeners, func(l Listener) bool { return len(l.HTTP.Certificates) > 0 }) {
		p.certificates.expire()
	}
	if named.Type.Name != "" { // a new balancer, or a new type
		p.types.expire()
		p.forgetPrimaryIPs()
	}
	// The server may be gone, or the address may be that of a cloud server which the listing lacks.
	if len(named.Targets) > 0 && time.Since(p.servers.get().At) >= time.Duration(p.serverPages())*minAgePerPage {
		p.servers.expire()
	}
}
