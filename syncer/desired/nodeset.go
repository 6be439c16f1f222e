package desired

import (
	"cmp"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Nodes is every Node, shared by all Services. It finds the ones that are
// asked for without looking at the others.
type Nodes struct {
	// All is sorted by name, and never modified.
	All []*Node

	byServer map[int64][]*Node
	// A Node is marked if it is excluded or leaving.
	marked, unmarked []*Node

	mu      sync.Mutex
	byLabel map[string]map[string][]*Node // made for a key when a selector first asks
}

// compareNodes orders Nodes by name.
func compareNodes(a, b *Node) int { return cmp.Compare(a.Name, b.Name) }

// NewNodes keeps the slice.
func NewNodes(all []*Node) *Nodes {
	slices.SortFunc(all, compareNodes)
	n := &Nodes{All: all, byServer: make(map[int64][]*Node, len(all)), byLabel: map[string]map[string][]*Node{}}
	for _, node := range all {
		n.byServer[node.Server] = append(n.byServer[node.Server], node)
		if node.Excluded || node.Leaving {
			n.marked = append(n.marked, node)
		} else {
			n.unmarked = append(n.unmarked, node)
		}
	}
	return n
}

// unmarkedAnd returns the unmarked Nodes and some marked ones, sorted. The caller must not modify them.
func (n *Nodes) unmarkedAnd(marked []*Node) []*Node {
	if len(marked) == 0 {
		return slices.Clip(n.unmarked)
	}
	return slices.SortedFunc(slices.Values(slices.Concat(n.unmarked, marked)), compareNodes)
}

// named returns nil if there is no such Node.
func (n *Nodes) named(name string) *Node {
	if i, found := slices.BinarySearchFunc(n.All, name, func(node *Node, name string) int { return cmp.Compare(node.Name, name) }); found {
		return n.All[i]
	}
	return nil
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
