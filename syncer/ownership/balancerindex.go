package ownership

import (
	"cmp"
	"slices"
	"sync"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

// field is something that a balancer can be found by.
type field int

const (
	fieldName field = iota
	fieldServiceKey
	fieldServiceUID
	fieldOwner
)

type fieldValue struct {
	field field
	value string
}

func fieldValuesOf(b *hetzner.Balancer) []fieldValue {
	return []fieldValue{{fieldName, b.Name}, {fieldServiceKey, KeyIn(b.Labels)}, {fieldServiceUID, b.Labels[LabelHCCM]}, {fieldOwner, ownerIn(b.Labels)}}
}

// balancerIndex finds balancers without reading the labels of all others. It relies
// on how snapshots are made: a changed balancer is a new copy, in a new list.
type balancerIndex struct {
	mu      sync.Mutex
	indexed []*hetzner.Balancer
	byValue map[fieldValue][]*hetzner.Balancer
}

// balancersWith returns the project's balancers that have one of the values, sorted by ID.
func (r Resolver) balancersWith(values ...fieldValue) []*hetzner.Balancer {
	return cmp.Or(r.balancers, &balancerIndex{}).find(r.Project.Balancers.Items, values...)
}

// find takes the list in each call, because workers hold snapshots of different ages.
func (x *balancerIndex) find(all []*hetzner.Balancer, values ...fieldValue) (found []*hetzner.Balancer) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.update(all)
	for _, value := range values {
		found = append(found, x.byValue[value]...)
	}
	slices.SortFunc(found, func(a, b *hetzner.Balancer) int { return cmp.Compare(a.ID, b.ID) })
	return slices.Compact(found)
}

// update indexes only what differs from the last list. Both are sorted by ID.
func (x *balancerIndex) update(all []*hetzner.Balancer) {
	if x.byValue == nil {
		x.byValue = map[fieldValue][]*hetzner.Balancer{}
	}
	for before, after := x.indexed, all; len(before) > 0 || len(after) > 0; {
		switch {
		case len(before) > 0 && len(after) > 0 && before[0] == after[0]:
			before, after = before[1:], after[1:]
		case len(after) == 0 || len(before) > 0 && before[0].ID <= after[0].ID:
			for _, value := range fieldValuesOf(before[0]) {
				removeFrom(x.byValue, value, before[0])
			}
			before = before[1:]
		default:
			for _, value := range fieldValuesOf(after[0]) {
				x.byValue[value] = append(x.byValue[value], after[0])
			}
			after = after[1:]
		}
	}
	x.indexed = all
}
