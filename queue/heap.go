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

	held         bool
	heldPriority Priority
	waited       time.Duration // from due until it was held

	heap  *itemHeap[K] // nil while the item is in none
	index int
}

func (it *item[K]) before(other *item[K]) bool {
	if it.due.Equal(other.due) {
		return it.sequence < other.sequence
	}
	return it.due.Before(other.due)
}

// itemHeap is a heap of items, the earliest first.
type itemHeap[K comparable] []*item[K]

func (t *itemHeap[K]) pop() *item[K] { return heap.Pop(t).(*item[K]) }

func (t *itemHeap[K]) Len() int           { return len(*t) }
func (t *itemHeap[K]) Less(i, j int) bool { return (*t)[i].before((*t)[j]) }

func (t *itemHeap[K]) Swap(i, j int) {
	items := *t
	items[i], items[j] = items[j], items[i]
	items[i].index, items[j].index = i, j
}

func (t *itemHeap[K]) Push(x any) {
	it := x.(*item[K])
	it.heap, it.index = t, len(*t)
	*t = append(*t, it)
}

func (t *itemHeap[K]) Pop() any {
	last := len(*t) - 1
	it := (*t)[last]
	(*t)[last] = nil // or the backing array would keep the key alive
	*t = (*t)[:last]
	it.heap = nil
	return it
}
