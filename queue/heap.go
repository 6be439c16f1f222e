package queue

import (
	"container/heap"
	"time"
)

// item is all that the queue knows about one key.
type item[K comparable] struct {
	key      K
	failures int

	pending  bool
	priority Priority
	due      time.Time
	sequence uint64 // orders equal due times

	held   bool
	heldAt Priority

	line  *timeline[K] // nil while the item is in none
	index int
}

func (it *item[K]) before(other *item[K]) bool {
	if it.due.Equal(other.due) {
		return it.sequence < other.sequence
	}
	return it.due.Before(other.due)
}

// timeline is a heap of items, the earliest first.
type timeline[K comparable] []*item[K]

func (t *timeline[K]) pop() *item[K] { return heap.Pop(t).(*item[K]) }

func (t *timeline[K]) Len() int           { return len(*t) }
func (t *timeline[K]) Less(i, j int) bool { return (*t)[i].before((*t)[j]) }

func (t *timeline[K]) Swap(i, j int) {
	items := *t
	items[i], items[j] = items[j], items[i]
	items[i].index, items[j].index = i, j
}

func (t *timeline[K]) Push(x any) {
	it := x.(*item[K])
	it.line, it.index = t, len(*t)
	*t = append(*t, it)
}

func (t *timeline[K]) Pop() any {
	last := len(*t) - 1
	it := (*t)[last]
	(*t)[last] = nil // or the backing array would keep the key alive
	*t = (*t)[:last]
	it.line = nil
	return it
}
