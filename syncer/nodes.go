package syncer

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
)

// replacedWithin is how long after its deletion a Node of the same name is logged as its replacement.
const replacedWithin = 15 * time.Minute

// nodeCache projects the Nodes once for all Services.
type nodeCache struct {
	mu      sync.Mutex
	current bool
	nodes   *desired.Nodes
	// departed remembers deleted Nodes, to recognise their replacements.
	departed map[string]departure
}

type departure struct {
	uid types.UID
	at  time.Time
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

// changed outdates the projection. It returns the UID of the Node that is replaced by one of the same name, if any.
func (c *nodeCache) changed(was, is *desired.Node) (replaced types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current = false
	if is == nil {
		if c.departed == nil {
			c.departed = map[string]departure{}
		}
		c.departed[was.Name] = departure{was.UID, time.Now()}
		return ""
	}
	if replaced = c.departed[is.Name].uid; was != nil {
		replaced = was.UID
	}
	delete(c.departed, is.Name)
	if replaced == is.UID {
		return ""
	}
	return replaced
}

// refresh makes the next pass project anew, so that not even this depends on events.
func (c *nodeCache) refresh() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current = false
	maps.DeleteFunc(c.departed, func(_ string, d departure) bool { return time.Since(d.at) > replacedWithin })
}
