package firewall

import (
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// Need is what one balancer asks of the firewall.
type Need struct {
	// Balancer is 0, and Source is empty, until the balancer exists.
	Balancer int64
	Source   string
	// Ports are sorted.
	Ports []int
	// MayRollBack means that a public target may come back, so the ports of all listeners stay open.
	MayRollBack bool
}

// State is what the firewall means for one balancer. The zero State holds nothing back.
type State struct {
	Need Need
	// Closed are the ports of the Need that are not open yet.
	Closed []int
	View   View
	// KeepsFinalizers means that the last Service has to stay until the balancer's address has left the rules.
	KeepsFinalizers bool
	// Problem is set once we no longer expect the rules to change soon.
	Problem *problem.Problem

	// holds is false in a run that writes nothing, because no port would ever open.
	holds bool
	live  *observe.State
	// nodePorts are those of the Services.
	nodePorts sets.Set[int]
}

// Observe works out what a balancer needs, and what of that it lacks. writes is false in plan and in a dry run.
func Observe(view View, s *settings.Spec, live *observe.State, wanted *desired.Wanted, writes bool) State {
	if !live.Phase.Managed() {
		return State{}
	}
	state := State{View: view, holds: writes, live: live, nodePorts: sets.New[int]()}
	state.Need = Need{Balancer: live.Balancer.ID, Source: live.Balancer.IPv4.IP}
	if view.Name != "" {
		state.findPorts(s, wanted)
	}
	state.Closed = view.closed(state.Need)
	state.KeepsFinalizers = writes && len(s.Active) == 0 && admitsFormerAddress(view, live)
	switch {
	case len(state.Closed) > 0:
		closed := list(state.Closed)
		state.await(wait.Firewall, closed, "port "+closed+" of the Nodes is not opened for the balancer")
	case state.KeepsFinalizers:
		state.await(closing, "", "the Service stays until its balancer's address has left the firewall")
	}
	return state
}

var closing = &wait.Reason{Name: wait.Firewall.Name, For: "its balancer's address to leave the firewall"}

func (s *State) findPorts(spec *settings.Spec, wanted *desired.Wanted) {
	live, ports := s.live, sets.New[int]()
	changes := wanted.Action == desired.Ensure && !spec.Paused
	for _, service := range spec.Active {
		listeners := live.ListenersFor(service.Member)
		if changes {
			listeners = append(listeners, wanted.Listeners[service.Key]...)
		}
		used, own := sets.New(PortsOf(listeners...)...), nodePortsOf(service)
		if live.Config.Tenants.IsTenant(service.Namespace()) {
			used = used.Intersection(own) // the API server has taken these from the node port range
		}
		ports, s.nodePorts = ports.Union(used), s.nodePorts.Union(own)
	}
	if hasPublicTarget(&live.Balancer) || changes && hasPublicTarget(&wanted.Balancer) {
		s.Need.Ports = sets.List(ports)
	}
}

func nodePortsOf(service *settings.Service) sets.Set[int] {
	ports := sets.New(int(service.Service.Spec.HealthCheckNodePort))
	for _, port := range service.Service.Spec.Ports {
		ports.Insert(int(port.NodePort))
	}
	return ports.Delete(0)
}

// admitsFormerAddress reports whether a rule of ours may admit a balancer that is deleted, retained or handed back.
// Nothing tells which address a deleted balancer had, so every address without a balancer counts.
func admitsFormerAddress(view View, live *observe.State) bool {
	b := &live.Balancer
	if len(b.Listeners) > 0 && ownership.ClusterOf(b) != "" {
		return false // its listeners go first, or they are for a Service that another controller serves
	}
	inUse := lo.KeyBy(live.Catalog.Balancers(), Source)
	for _, f := range view.All {
		for opening := range OpeningsOf(f.Rules, live.Config.ClusterID) {
			if inUse[opening.Source] == nil || opening.Source == Source(b) {
				return true
			}
		}
	}
	return view.Name != "" && view.ListedAt.IsZero()
}

// await notes a wait for a change of the rules, which becomes a problem if the change fails or takes too long.
func (s *State) await(reason *wait.Reason, detail, consequence string) {
	w := s.live.Wait(reason).About(detail).Lasting(wait.ProgressDeadline, s.live.Now)
	failure := s.View.Failure
	if failure == nil && w.Over && s.holds {
		failure = s.View.problem("is not updated yet", "check the quota of requests, and Hetzner's status page")
	}
	w.Until = s.live.Now.Add(wait.Tick) // a look at the view costs no request
	if failure != nil {
		w.Until = s.live.Now.Add(wait.FirewallRetries)
		s.Problem = new(*failure)
		s.Problem.Message = consequence + ": " + failure.Message
	}
	s.live.Await(w)
}

// Allowed returns what may be planned now. A new balancer starts without listeners,
// because its ports can be opened only when it has an address.
func (s State) Allowed(wanted *desired.Wanted) *desired.Wanted {
	if !s.holds || s.Need.Balancer != 0 || len(s.Need.Ports) == 0 || s.View.Failure != nil {
		return wanted
	}
	bare := *wanted
	bare.Balancer.Listeners = nil
	return &bare
}

// Holds reports whether a step has to wait for a port to open. A firewall that fails holds back
// only a step that would take a working listener or target to a closed port.
func (s State) Holds(step diff.Step) bool {
	if !s.holds || len(s.Closed) == 0 || step.Removes || step.Urgent {
		return false
	}
	if step.Part == hetzner.TargetPart {
		current, _ := s.live.TargetOfMachine(step.Target)
		isFirst := s.Problem == nil && !hasPublicTarget(&s.live.Balancer)
		return isFiltered(step.Target) && (current.Private || isFirst)
	}
	next := step.Listener
	return step.Part == hetzner.ListenerPart && s.isClosed(next) && (s.Problem == nil || s.worksBefore(next))
}

func (s State) isClosed(l hetzner.Listener) bool { return sets.New(s.Closed...).HasAny(PortsOf(l)...) }

// worksBefore reports whether the listener that next replaces still gets through to its Service.
func (s State) worksBefore(next hetzner.Listener) bool {
	current, exists := s.live.Balancer.Listener(next.Port)
	stillLeads := func(port, nextPort int) bool { return port == nextPort || s.nodePorts.Has(port) }
	return exists && !s.isClosed(current) &&
		stillLeads(current.Destination, next.Destination) && stillLeads(current.Check.Port, next.Check.Port)
}

// NotAppliedTo returns the servers behind the balancer's public targets that the firewall is not applied to.
func (s State) NotAppliedTo() []int64 {
	if s.View.Firewall == nil {
		return nil
	}
	return serversOutside(s.View.Firewall, &s.live.Balancer)
}

func hasPublicTarget(b *hetzner.Balancer) bool { return slices.ContainsFunc(b.Targets, isFiltered) }
