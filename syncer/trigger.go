package syncer

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/sets"
)

// The values of the log key "trigger". A Node's event is "node" and its name.
const (
	triggerStart     = "start"
	triggerService   = "service"
	triggerEndpoints = "endpoints"
	triggerSecret    = "secret"
	triggerAudit     = "audit"
	triggerDrift     = "drift"
)

// causes are the events since the balancer last needed no change. They only
// explain changes in the log: no decision depends on them.
type causes struct {
	// last is the latest trigger that is not a Node.
	last     string
	nodes    sets.Set[string]
	lastNode string
	// unseen means that an event came after the running reconcile began.
	unseen bool
}

func (c *causes) add(trigger string) { c.last, c.unseen = trigger, true }

func (c *causes) addNode(name string) {
	if c.nodes == nil {
		c.nodes = sets.New[string]()
	}
	c.nodes.Insert(name)
	c.lastNode, c.unseen = name, true
}

func (c *causes) clear() {
	if !c.unseen {
		*c = causes{}
	}
}

// moveLogTriggers passes a Service's causes to the key under which its group is reconciled.
func (s *stateStore) moveLogTriggers(from, to string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	source, target := s.getLocked(from), &s.getLocked(to).causes
	if source.causes.last != "" {
		target.add(source.causes.last)
	}
	for name := range source.causes.nodes {
		target.addNode(name)
	}
	source.causes, source.balancer.backlog = causes{}, 0
}

// trigger says why a step is made. node is the Node that the step is for, if any.
func (s *stateStore) trigger(key, node string) (trigger string) {
	s.with(key, func(state *serviceState) {
		switch c := state.causes; {
		case state.balancer.reached:
			trigger = triggerDrift
		case c.nodes.Has(node):
			trigger = "node " + node
		case c.last == "" && c.lastNode != "":
			trigger = "node " + c.lastNode
		default:
			trigger = cmp.Or(c.last, triggerAudit)
		}
	})
	return trigger
}
