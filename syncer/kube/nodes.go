package kube

import (
	"cmp"
	"slices"
	"sync"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Nodes is every Node, shared by all Services. Its indexes keep a reconcile
// from looking at every Node of a large cluster. Callers must not modify the slices it returns.
type Nodes struct {
	// All is sorted by name.
	All NodeList
	// Marked are those that are excluded or leaving, and Cordoned those that are unschedulable.
	Marked, Cordoned NodeList

	byName   map[string]*Node
	byServer map[int64]NodeList
	unmarked NodeList

	mu      sync.Mutex
	byLabel map[string]map[string]NodeList // built for a label key when a selector first uses it
}

// CompareNodes orders Nodes by name.
func CompareNodes(a, b *Node) int { return cmp.Compare(a.Name, b.Name) }

// NodeList is a list of Nodes.
type NodeList []*Node

// Sorted returns a copy that is sorted by name, in which each Node stands once.
func (list NodeList) Sorted() NodeList {
	return slices.Compact(slices.SortedFunc(slices.Values(list), CompareNodes))
}

// Has reports whether a sorted list has a Node.
func (list NodeList) Has(node *Node) bool {
	_, found := slices.BinarySearchFunc(list, node, CompareNodes)
	return found
}

// NewNodes sorts and keeps the slice.
func NewNodes(all NodeList) *Nodes {
	slices.SortFunc(all, CompareNodes)
	marked, unmarked := lo.FilterReject(all, func(node *Node, _ int) bool { return node.Excluded || node.Leaving })
	return &Nodes{
		All: all, Marked: marked, unmarked: unmarked,
		Cordoned: lo.Filter(all, func(node *Node, _ int) bool { return node.Cordoned }),
		byName:   lo.KeyBy(all, func(node *Node) string { return node.Name }),
		byServer: lo.GroupBy(all, func(node *Node) int64 { return node.Server }),
		byLabel:  map[string]map[string]NodeList{},
	}
}

// UnmarkedAnd returns the Nodes that are not marked, and the given ones, sorted.
func (n *Nodes) UnmarkedAnd(marked NodeList) NodeList {
	if len(marked) == 0 {
		return slices.Clip(n.unmarked)
	}
	return slices.Concat(n.unmarked, marked).Sorted()
}

// OnServer returns the Nodes whose providerID names a cloud server.
// For 0 it returns those whose providerID names none.
func (n *Nodes) OnServer(id int64) NodeList { return n.byServer[id] }

// Named returns nil if there is no such Node.
func (n *Nodes) Named(name string) *Node { return n.byName[name] }

// MayMatch returns a sorted superset of the Nodes that a selector matches.
func (n *Nodes) MayMatch(selector labels.Selector) NodeList {
	if selector == nil {
		return n.All
	}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if op := requirement.Operator(); op == selection.Equals || op == selection.DoubleEquals || op == selection.In {
			var found NodeList
			for value := range requirement.Values() {
				found = append(found, n.withLabel(requirement.Key())[value]...)
			}
			return found.Sorted()
		}
	}
	return n.All
}

func (n *Nodes) withLabel(key string) map[string]NodeList {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byLabel[key] == nil {
		n.byLabel[key] = lo.GroupBy(n.All, func(node *Node) string { return node.Labels[key] })
	}
	return n.byLabel[key]
}
