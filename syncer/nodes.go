package syncer

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
)

// nodeCache projects the Nodes once for all Services.
type nodeCache struct {
	mu      sync.Mutex
	current bool
	nodes   []*desired.Node // by name; replaced, never modified
	// departed remembers deleted Nodes for a while, to recognise their replacements.
	departed map[string]departure
}

type departure struct {
	node *desired.Node
	at   time.Time
}

func byName(a, b *desired.Node) int { return cmp.Compare(a.Name, b.Name) }

func (c *nodeCache) all(cluster Cluster) []*desired.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current {
		return c.nodes
	}
	cached, now := cluster.Nodes(), time.Now()
	nodes := make([]*desired.Node, len(cached))
	for i, node := range cached {
		nodes[i] = desired.ProjectNode(node)
		nodes[i].Seen = now
		if j, ok := slices.BinarySearchFunc(c.nodes, nodes[i], byName); ok && c.nodes[j].Traits == nodes[i].Traits {
			nodes[i].Seen = c.nodes[j].Seen
		}
	}
	slices.SortFunc(nodes, byName)
	c.nodes, c.current = nodes, true
	return nodes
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
