package diff

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

func (p *planner) listeners() {
	// Updates go first: one may end a redirect and so free port 80.
	for _, want := range p.updatedListeners() {
		p.writeListener(want, hetzner.UpdateListener{Listener: want})
	}
	// If an update is skipped, its ports go alone: a node port that the Service gave up can pass to another Service.
	for _, want := range p.want.Listeners {
		if live, ok := p.have.Listener(want.Port); ok {
			moved := withPortsOf(live, want)
			p.doIf(!reflect.DeepEqual(live, moved), Step{Change: hetzner.UpdateListener{Listener: moved}})
		}
	}
	for _, want := range p.want.Listeners {
		if !p.have.HasPort(want.Port) {
			p.addListener(want)
		}
	}
	for _, unwanted := range p.unwantedListeners() {
		p.do(Step{Change: hetzner.RemoveListener{Listener: unwanted}})
	}
}

// updatedListeners returns the wanted listeners that differ from their live ones.
// Those that leave the fewest certificates on the balancer come first, to make room for the others.
func (p *planner) updatedListeners() (updated hetzner.Listeners) {
	countAfter := map[int]int{}
	for _, want := range p.want.Listeners {
		if live, ok := p.have.Listener(want.Port); ok && !reflect.DeepEqual(live, want) {
			after := hetzner.UpdateListener{Listener: want}.Apply(p.have)
			updated, countAfter[want.Port] = append(updated, want), len(after.Listeners.CertificateIDs())
		}
	}
	slices.SortStableFunc(updated, func(a, b hetzner.Listener) int { return countAfter[a.Port] - countAfter[b.Port] })
	return updated
}

// withPortsOf returns the live listener with the wanted ports on the Nodes. A check of the destination
// follows it. A check of another port also gets the wanted request, because the new port may not answer the old one.
func withPortsOf(live, want hetzner.Listener) hetzner.Listener {
	switch live.Check.Port {
	case want.Check.Port: // it stays
	case live.Destination:
		live.Check.Port = want.Destination
	default:
		live.Check.Protocol, live.Check.Port, live.Check.HTTP = want.Check.Protocol, want.Check.Port, want.Check.HTTP
	}
	live.Destination = want.Destination
	return live
}

func (p *planner) addListener(want hetzner.Listener) {
	add := hetzner.AddListener{Listener: want}
	unwanted := p.unwantedListeners()
	if len(p.have.Listeners) >= p.have.Type.MaxListeners && !slices.ContainsFunc(unwanted, want.Collides) {
		if len(unwanted) > 0 {
			p.replace(Step{Change: hetzner.RemoveListener{Listener: unwanted[0]}}, Step{Change: add})
		}
		return
	}
	p.writeListener(want, add)
}

// writeListener adds or updates a listener, after removing one that occupies its port.
func (p *planner) writeListener(want hetzner.Listener, change hetzner.Change) {
	for _, other := range p.have.Listeners {
		if other.Port == want.Port || !other.Collides(want) {
			continue
		}
		if !p.want.HasPort(other.Port) {
			p.replace(Step{
				Change: hetzner.RemoveListener{Listener: other}, Undo: record.Undo{Part: record.Part{Listener: other}},
				Gap: fmt.Sprintf("port %d is closed for a moment, because Hetzner does not allow a redirect together with a listener on port 80", other.Port),
			}, Step{Change: change})
		}
		return
	}
	step := Step{Change: change}
	if live, open := p.have.Listener(want.Port); open && p.leavesOthers(live, want) {
		step.Gap = fmt.Sprintf("port %d moves to this cluster's Nodes, and is down until one of them has passed its health check", want.Port)
	}
	p.addOrRollBack(step)
}

func (p *planner) unwantedListeners() hetzner.Listeners {
	return lo.Reject(p.have.Listeners, func(live hetzner.Listener, _ int) bool {
		return p.want.HasPort(live.Port)
	})
}
