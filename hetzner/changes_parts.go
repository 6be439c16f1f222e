package hetzner

import (
	"net"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// AddListener opens a port.
type AddListener struct{ Listener Listener }

func (a AddListener) traits() Traits {
	return Traits{
		Part: ListenerPart, Listener: a.Listener, Adds: true, quick: true,
		Exposes: true,
	}
}

func (a AddListener) Describe(Balancer) Description {
	return Description{Action: "add listener", New: a.Listener.String()}
}

func (a AddListener) Apply(b Balancer) Balancer {
	b = RemoveListener(a).Apply(b)
	b.Listeners = append(b.Listeners, a.Listener)
	slices.SortFunc(b.Listeners, CompareListeners)
	return b
}

func (a AddListener) send(c *call) error {
	return c.started(c.balancers.AddService(c.ctx, c.balancer, a.Listener.addOptions()))
}

// UpdateListener changes an open port in place.
type UpdateListener struct{ Listener Listener }

func (u UpdateListener) traits() Traits {
	return Traits{
		Part: ListenerPart, Listener: u.Listener, quick: true,
		CutsTraffic: true, Exposes: true,
	}
}

func (u UpdateListener) Describe(b Balancer) Description {
	old, _ := b.Listener(u.Listener.Port)
	return Description{"update listener", old.String(), u.Listener.String()}
}

func (u UpdateListener) Apply(b Balancer) Balancer { return AddListener(u).Apply(b) }

func (u UpdateListener) send(c *call) error {
	return c.started(c.balancers.UpdateService(c.ctx, c.balancer, u.Listener.Port, u.Listener.updateOptions()))
}

// RemoveListener closes a port.
type RemoveListener struct{ Listener Listener }

func (r RemoveListener) traits() Traits {
	return Traits{
		Key: keyOf(r.Listener.Port), Part: ListenerPart, Listener: r.Listener, Removes: true, quick: true,
		CutsTraffic: true,
	}
}

func (r RemoveListener) Describe(Balancer) Description {
	return Description{Action: "remove listener", Old: r.Listener.String()}
}

func (r RemoveListener) Apply(b Balancer) Balancer {
	b.Listeners = without(b.Listeners, func(l Listener) bool { return l.Port == r.Listener.Port })
	return b.withoutPortHealth(r.Listener.Port)
}

func (r RemoveListener) send(c *call) error {
	return c.started(c.balancers.DeleteService(c.ctx, c.balancer, r.Listener.Port))
}

// AddTarget adds a target. One with Via goes to Project.Label, not Project.Start.
type AddTarget struct{ Target Target }

func (a AddTarget) traits() Traits {
	return Traits{Key: Key{target: a.Target}, Part: TargetPart, Adds: true, Target: a.Target, quick: true}
}

func (a AddTarget) Describe(Balancer) Description {
	return Description{Action: "add target", New: a.Target.String()}
}

func (a AddTarget) Apply(b Balancer) Balancer {
	b = RemoveTarget(a).Apply(b)
	b.Targets = append(b.Targets, a.Target)
	slices.SortFunc(b.Targets, CompareTargets)
	return b
}

func (a AddTarget) send(c *call) error {
	switch t := a.Target; {
	case t.Server != 0:
		return c.started(c.balancers.AddServerTarget(c.ctx, c.balancer,
			hcloud.LoadBalancerAddServerTargetOpts{Server: &hcloud.Server{ID: t.Server}, UsePrivateIP: &t.Private}))
	case t.Selector != "":
		return c.started(c.balancers.AddLabelSelectorTarget(c.ctx, c.balancer,
			hcloud.LoadBalancerAddLabelSelectorTargetOpts{Selector: t.Selector, UsePrivateIP: &t.Private}))
	default:
		return c.started(c.balancers.AddIPTarget(c.ctx, c.balancer, hcloud.LoadBalancerAddIPTargetOpts{IP: net.ParseIP(t.IP)}))
	}
}

// RemoveTarget removes a target. One with Via goes to Project.Label, not Project.Start.
type RemoveTarget struct{ Target Target }

func (r RemoveTarget) traits() Traits {
	return Traits{
		Key: Key{target: r.Target}, Part: TargetPart, Removes: true, Target: r.Target, quick: true,
		CutsTraffic: true, NeedsFreshRead: r.Target.Selector == "",
	}
}

func (r RemoveTarget) Describe(Balancer) Description {
	return Description{Action: "remove target", Old: r.Target.String()}
}

func (r RemoveTarget) Apply(b Balancer) Balancer {
	b.Targets = without(b.Targets, func(t Target) bool { return t == r.Target })
	return b.withoutTargetHealth(func(t Target) bool {
		return t == r.Target || t.Via != "" && t.ViaSelector() == r.Target
	})
}

func (r RemoveTarget) send(c *call) error {
	switch t := r.Target; {
	case t.Server != 0:
		return c.started(c.balancers.RemoveServerTarget(c.ctx, c.balancer, &hcloud.Server{ID: t.Server}))
	case t.Selector != "":
		return c.started(c.balancers.RemoveLabelSelectorTarget(c.ctx, c.balancer, t.Selector))
	default:
		return c.started(c.balancers.RemoveIPTarget(c.ctx, c.balancer, net.ParseIP(t.IP)))
	}
}
