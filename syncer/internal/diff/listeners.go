package diff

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
			p.writeListener(want, hetzner.UpdateListener{Listener: want})
		}
	}
	for _, want := range p.want.Listeners {
		// A balancer that is meant to be private opens no port while it is still public.
		if _, ok := p.have.Listener(want.Port); !ok && (p.want.Public || !p.have.Public) {
			p.addListener(want)
		}
	}
	for _, unwanted := range p.unwantedListeners() {
		p.doIf(!p.awaitsReplacement(unwanted), Step{Change: hetzner.RemoveListener{Listener: unwanted}})
	}
}

func (p *planner) addListener(want hetzner.Listener) {
	add := hetzner.AddListener{Listener: want}
	unwanted := p.unwantedListeners()
	if len(p.have.Listeners) >= p.have.Type.MaxListeners && !slices.ContainsFunc(unwanted, want.Collides) {
		if len(unwanted) > 0 {
			p.replace(Step{Change: hetzner.RemoveListener{Listener: unwanted[0]}}, add)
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
		if _, wanted := p.want.Listener(other.Port); !wanted {
			p.replace(Step{
				Change: hetzner.RemoveListener{Listener: other}, Undo: record.Undo{Listener: other},
				Gap: fmt.Sprintf("port %d is closed for a moment, because Hetzner does not allow a redirect together with a listener on port 80", other.Port),
			}, change)
		}
		return
	}
	p.addOrRollBack(change)
}

func (p *planner) unwantedListeners() (unwanted []hetzner.Listener) {
	for _, live := range p.have.Listeners {
		if _, wanted := p.want.Listener(live.Port); !wanted {
			unwanted = append(unwanted, live)
		}
	}
	return unwanted
}

// awaitsReplacement reports whether what is to replace a listener is not there yet.
func (p *planner) awaitsReplacement(unwanted hetzner.Listener) bool {
	return slices.ContainsFunc(p.want.Listeners, func(want hetzner.Listener) bool {
		_, open := p.have.Listener(want.Port)
		return want.Collides(unwanted) || !open && want.Destination == unwanted.Destination
	})
}
