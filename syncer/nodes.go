package syncer

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
)

// nodeCache projects the Nodes once for all Services.
type nodeCache struct {
	mu      sync.Mutex
	current bool
	nodes   *desired.Nodes
	// departed remembers deleted Nodes for a while, to recognise their replacements.
	departed map[string]departure
}

type departure struct {
	node *desired.Node
	at   time.Time
}

func (c *nodeCache) all(cluster Cluster) *desired.Nodes {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current {
		return c.nodes
	}
	before := map[string]*desired.Node{}
	if c.nodes != nil {
		for _, node := range c.nodes.All {
			before[node.Name] = node
		}
	}
	cached, now := cluster.Nodes(), time.Now()
	nodes := make([]*desired.Node, len(cached))
	for i, node := range cached {
		nodes[i] = desired.ProjectNode(node)
		nodes[i].Seen = now
		if old := before[node.Name]; old != nil && old.Traits == nodes[i].Traits {
			nodes[i].Seen = old.Seen
		}
	}
	c.nodes, c.current = desired.NewNodes(nodes), true
	return c.nodes
}

// changed outdates the projection. It returns the Node that is replaced by one of the same name, if any.
func (c *nodeCache) changed(was, is *desired.Node) (replaced *desired.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current = false
	if is == nil {
		if c.departed == nil {
			c.departed = map[string]departure{}
		}
		c.departed[was.Name] = departure{was, time.Now()}
		return nil
	}
	was = cmp.Or(was, c.departed[is.Name].node)
	delete(c.departed, is.Name)
	if was == nil || was.UID == is.UID {
		return nil
	}
	return was
}

// refresh makes the next pass project anew, so that not even this depends on events.
func (c *nodeCache) refresh() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current = false
	maps.DeleteFunc(c.departed, func(_ string, d departure) bool { return time.Since(d.at) > time.Hour })
}
