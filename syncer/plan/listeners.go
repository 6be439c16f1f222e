package plan

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

func (p *planner) listeners() {
	// Updates go first: one may end a redirect and so free port 80.
	for _, want := range p.want.Listeners {
		if live, ok := p.have.Listener(want.Port); ok && !reflect.DeepEqual(live, want) {
			p.place(want, hetzner.UpdateListener{Listener: want})
		}
	}
	for _, want := range p.want.Listeners {
		// A balancer that is meant to be private opens no port while it is still public.
		if _, ok := p.have.Listener(want.Port); !ok && (p.want.Public || !p.have.Public) {
			p.open(want)
		}
	}
	for _, stale := range p.staleListeners() {
		p.change(!p.awaitsSuccessor(stale), Step{Change: hetzner.RemoveListener{Listener: stale}})
	}
}

func (p *planner) open(want hetzner.Listener) {
	add := hetzner.AddListener{Listener: want}
	stale := p.staleListeners()
	if len(p.have.Listeners) >= p.have.Type.MaxListeners && !slices.ContainsFunc(stale, want.Collides) {
		if len(stale) > 0 {
			p.makeWay(Step{Change: hetzner.RemoveListener{Listener: stale[0]}}, add)
		}
		return
	}
	p.place(want, add)
}

// place adds or updates a listener, after removing one that is in its way.
func (p *planner) place(want hetzner.Listener, change hetzner.Change) {
	for _, other := range p.have.Listeners {
		if other.Port == want.Port || !other.Collides(want) {
			continue
		}
		if _, wanted := p.want.Listener(other.Port); !wanted {
			p.makeWay(Step{
				Change: hetzner.RemoveListener{Listener: other}, Undo: record.Undo{Listener: other},
				Gap: fmt.Sprintf("port %d is closed for a moment, because a redirect cannot stand beside a listener on port 80", other.Port),
			}, change)
		}
		return
	}
	p.add(change)
}

func (p *planner) staleListeners() (stale []hetzner.Listener) {
	for _, live := range p.have.Listeners {
		if _, wanted := p.want.Listener(live.Port); !wanted {
			stale = append(stale, live)
		}
	}
	return stale
}

// awaitsSuccessor reports whether what is to replace a listener is not there yet.
func (p *planner) awaitsSuccessor(stale hetzner.Listener) bool {
	return slices.ContainsFunc(p.want.Listeners, func(want hetzner.Listener) bool {
		_, open := p.have.Listener(want.Port)
		return want.Collides(stale) || !open && want.Destination == stale.Destination
	})
}
