package informer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
)

const (
	// minSyncTimeout is enough for the first listing of most clusters.
	minSyncTimeout = 15 * time.Second
	// maxSyncTimeout is enough for the largest clusters on a slow API server.
	maxSyncTimeout = 4 * time.Minute
)

var everything = fields.Everything()

type object interface {
	comparable
	metav1.Object
	runtime.Object
}

// resource is the informer for one kind of object. It can be replaced while in
// use, which repairs it faster than a reflector's own backoff would.
type resource[T object] struct {
	kind     string
	example  T
	source   cache.ListerWatcher
	lister   metadata.Getter
	trim     func(T) T
	indexers cache.Indexers
	changed  func(before, after T)
	running  *sync.WaitGroup

	lifetime context.Context
	current  atomic.Pointer[generation]
}

type generation struct {
	informer cache.SharedIndexInformer
	stop     context.CancelFunc
	// notifies is set once the informer is current. It is never cleared, so that a
	// replaced informer still delivers the events that its store already shows.
	notifies atomic.Bool
}

func (r *resource[T]) start(ctx context.Context) error {
	r.lifetime = ctx
	first, err := r.newSynced(ctx)
	if err == nil {
		r.current.Store(first)
		first.notifies.Store(true)
	}
	return err
}

// newSynced returns a synced informer, unless ctx ends first. The watch that fills
// it can stall like any other, so it starts over, each time with a longer timeout.
func (r *resource[T]) newSynced(ctx context.Context) (*generation, error) {
	for timeout := minSyncTimeout; ; timeout = min(2*timeout, maxSyncTimeout) {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		g, err := r.startAndSync(attempt)
		cancel()
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return g, err
		}
	}
}

func (r *resource[T]) startAndSync(ctx context.Context) (*generation, error) {
	g := &generation{informer: cache.NewSharedIndexInformer(r.source, r.example, 0, r.indexers)}
	// This and AddEventHandler fail only for an informer that has started.
	_ = g.informer.SetTransform(func(item any) (any, error) {
		if whole, ok := item.(T); ok {
			return r.trim(whole), nil
		}
		return item, nil
	})
	notify := func(before, after any) {
		// A tombstone may have no object.
		if before, after := unwrap[T](before), unwrap[T](after); g.notifies.Load() && before != after {
			r.changed(before, after)
		}
	}
	handler, _ := g.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(item any) { notify(nil, item) },
		UpdateFunc: notify,
		DeleteFunc: func(item any) { notify(item, nil) },
	})
	var lifetime context.Context
	lifetime, g.stop = context.WithCancel(r.lifetime)
	r.running.Go(func() { g.informer.RunWithContext(lifetime) })
	if !cache.WaitForCacheSync(ctx.Done(), handler.HasSynced) {
		g.stop()
		return nil, ctx.Err()
	}
	return g, nil
}

// unwrap returns the object of an event, also from the tombstone of a deletion.
func unwrap[T object](item any) T {
	if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
		item = tombstone.Obj
	}
	object, _ := item.(T)
	return object
}

// replace swaps in a freshly filled informer, and calls the handler for what differs.
func (r *resource[T]) replace(ctx context.Context) error {
	fresh, err := r.newSynced(ctx)
	if err != nil {
		return err
	}
	old := r.current.Swap(fresh)
	fresh.notifies.Store(true)
	old.stop()
	var none T
	for _, after := range typed[T](fresh.informer.GetStore().List()) {
		item, _, _ := old.informer.GetStore().Get(after)
		if before := unwrap[T](item); before == none || before.GetResourceVersion() != after.GetResourceVersion() {
			r.changed(before, after)
		}
	}
	for _, before := range typed[T](old.informer.GetStore().List()) {
		if _, exists, _ := fresh.informer.GetStore().Get(before); !exists {
			r.changed(before, none)
		}
	}
	return nil
}

func (r *resource[T]) store() cache.Indexer { return r.current.Load().informer.GetIndexer() }

func (r *resource[T]) get(key string) T {
	item, _, _ := r.store().GetByKey(key) // an in-memory store has no errors
	return unwrap[T](item)
}

func (r *resource[T]) byIndex(index, value string) []T {
	items, _ := r.store().ByIndex(index, value) // fails only for an index that was not declared
	return typed[T](items)
}

func typed[T object](items []any) []T {
	objects, _ := lo.FromAnySlice[T](items) // a store has only one type
	return objects
}

func indexBy[T object](name string, value func(T) (string, bool)) cache.Indexers {
	return cache.Indexers{name: func(item any) ([]string, error) {
		if text, ok := value(item.(T)); ok {
			return []string{text}, nil
		}
		return nil, nil
	}}
}
