package syncer

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// nodeCache converts the Nodes once for all Services.
type nodeCache struct {
	mu    sync.Mutex
	valid bool
	nodes *kube.Nodes
	// deleted remembers deleted Nodes by name, to recognise their replacements.
	deleted map[string]deletedNode
}

type deletedNode struct {
	uid types.UID
	at  time.Time
}

func (c *nodeCache) get(cluster Cluster) *kube.Nodes {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.valid {
		return c.nodes
	}
	cached, now := cluster.Nodes(), time.Now()
	nodes := make(kube.NodeList, len(cached))
	for i, node := range cached {
		nodes[i] = kube.NewNode(node)
		nodes[i].Seen = now
		if old := c.nodes.Named(node.Name); old != nil && kube.SameMachine(old.NodeTraits, nodes[i].NodeTraits) {
			nodes[i].Seen = old.Seen
		}
	}
	c.nodes, c.valid = kube.NewNodes(nodes), true
	return c.nodes
}

// NodeChanged invalidates the Nodes. If one replaces another of the same name, it returns the other's UID.
func (all *Caches) NodeChanged(before, after *kube.Node) (replaced types.UID) {
	c := &all.nodes
	c.mu.Lock()
	defer c.mu.Unlock()
	c.valid = false
	if after == nil {
		c.deleted[before.Name] = deletedNode{before.UID, time.Now()}
		return ""
	}
	replaced = c.deleted[after.Name].uid
	if before != nil {
		replaced = before.UID
	}
	delete(c.deleted, after.Name)
	if replaced == after.UID {
		return ""
	}
	return replaced
}

func (c *nodeCache) invalidate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.valid = false
	maps.DeleteFunc(c.deleted, func(_ string, d deletedNode) bool { return time.Since(d.at) > wait.NodeReplacedWithin })
}
