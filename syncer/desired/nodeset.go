package desired

import (
	"cmp"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Nodes is every Node, shared by all Services. It finds a selector's Nodes
// without looking at the others.
type Nodes struct {
	// All is sorted by name, and never modified.
	All []*Node

	mu      sync.Mutex
	byLabel map[string]map[string][]*Node // made for a key when a selector first asks
}

// compareNodes orders Nodes by name.
func compareNodes(a, b *Node) int { return cmp.Compare(a.Name, b.Name) }

// NewNodes keeps the slice.
func NewNodes(all []*Node) *Nodes {
	slices.SortFunc(all, compareNodes)
	return &Nodes{All: all, byLabel: map[string]map[string][]*Node{}}
}

// mayMatch returns a sorted superset of the Nodes that a selector matches.
func (n *Nodes) mayMatch(selector labels.Selector) []*Node {
	if selector == nil {
		return n.All
	}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if op := requirement.Operator(); op == selection.Equals || op == selection.DoubleEquals || op == selection.In {
			var found []*Node
			for value := range requirement.Values() {
				found = append(found, n.withLabel(requirement.Key())[value]...)
			}
			slices.SortFunc(found, compareNodes)
			return found
		}
	}
	return n.All
}

func (n *Nodes) withLabel(key string) map[string][]*Node {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byLabel[key] == nil {
		n.byLabel[key] = map[string][]*Node{}
		for _, node := range n.All {
			if value, ok := node.Labels[key]; ok {
				n.byLabel[key][value] = append(n.byLabel[key][value], node)
			}
		}
	}
	return n.byLabel[key]
}
