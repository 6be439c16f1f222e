package queue

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/test/simclock"
)

func inBubble(t *testing.T, test func(*testing.T, *Queue[int])) {
	simclock.Test(t, func(t *testing.T) {
		test(t, New[int](Backoff{Base: time.Second, Max: 8 * time.Second}, rate.NewLimiter(10, 10)))
	})
}

// take returns the next key and how long it took to come.
func take(t *testing.T, q *Queue[int]) (int, time.Duration) {
	t.Helper()
	start := time.Now()
	work, ok := q.Get(t.Context())
	if !ok {
		t.Fatal("the queue handed out nothing")
	}
	return work.Key, time.Since(start)
}

func drain(t *testing.T, q *Queue[int]) (keys []int) {
	for q.Len() > 0 {
		key, _ := take(t, q)
		q.Done(key)
		keys = append(keys, key)
	}
	return keys
}

func TestAddsDuringWorkGiveOneMoreRun(t *testing.T) {
	inBubble(t, func(t *testing.T, q *Queue[int]) {
		q.Add(1, Change)
		q.Add(1, Change)
		if _, waited := take(t, q); waited != 0 {
			t.Errorf("the first add waited %v", waited)
		}
		q.Add(1, Change)
		q.Add(1, Periodic)
		if q.Len() != 0 {
			t.Error("a held key is offered to a second worker")
		}
		q.Done(1)
		if got := drain(t, q); !slices.Equal(got, []int{1}) {
			t.Errorf("runs after the first: %v, want one", got)
		}
	})
}

func TestOrderIsThatOfArrival(t *testing.T) {
	inBubble(t, func(t *testing.T, q *Queue[int]) {
		for key, priority := range []Priority{Periodic, Change, Change, Change, Periodic} {
			q.Add(key, priority)
		}
		q.Add(1, Periodic) // does not postpone
		q.Add(4, Change)
		if got, want := drain(t, q), []int{0, 1, 2, 3, 4}; !slices.Equal(got, want) {
			t.Errorf("order %v, want %v", got, want)
		}
	})
}

func TestBackoffGrowsToItsCapAndSuccessFreesIt(t *testing.T) {
	inBubble(t, func(t *testing.T, q *Queue[int]) {
		q.Add(1, Change)
		take(t, q)
		failAndExpect := func(want time.Duration) {
			t.Helper()
			q.Add(1, Periodic)
			q.Failed(1)
			q.Add(1, Periodic)
			if _, waited := take(t, q); waited > want || waited < want*4/5 {
				t.Errorf("waited %v, want up to a fifth under %v", waited, want)
			}
		}
		for _, seconds := range []time.Duration{1, 2, 4, 8, 8} {
			failAndExpect(seconds * time.Second)
		}
		q.Add(1, Change)
		q.Done(1)
		take(t, q)
		failAndExpect(time.Second)
	})
}

func TestChangeCutsBackoffShortAndLeavesNoRetryBehind(t *testing.T) {
	inBubble(t, func(t *testing.T, q *Queue[int]) {
		q.Add(1, Change)
		take(t, q)
		q.Failed(1)
		q.Add(1, Change)
		if _, waited := take(t, q); waited != 0 {
			t.Errorf("a change waited %v", waited)
		}
		q.Done(1)
		time.Sleep(time.Minute)
		if q.Len() != 0 {
			t.Error("the retry outlived a success")
		}
	})
}

func TestRetriesShareOneRate(t *testing.T) {
	inBubble(t, func(t *testing.T, q *Queue[int]) {
		for key := range 110 {
			q.Add(key, Change)
			take(t, q)
			q.Failed(key)
		}
		time.Sleep(5 * time.Second)
		if got := q.Len(); got != 60 {
			t.Errorf("%d retries are due after 5 s, want the burst of 10 and 10 a second", got)
		}
	})
}

func TestOneKeysDelayDoesNotHoldOthers(t *testing.T) {
	inBubble(t, func(t *testing.T, q *Queue[int]) {
		q.AddAfter(1, Change, time.Hour)
		q.AddAfter(2, Periodic, time.Second)
		q.AddAfter(2, Periodic, time.Minute)
		if key, waited := take(t, q); key != 2 || waited != time.Second {
			t.Errorf("got key %d after %v", key, waited)
		}
	})
}

func TestEndOfTheContextWakesWaitersAndStartsNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, q *Queue[int]) {
		q.AddAfter(1, Change, time.Second)
		ctx, stop := context.WithCancel(t.Context())
		var workers sync.WaitGroup
		for range 3 {
			workers.Go(func() {
				if work, ok := q.Get(ctx); ok {
					t.Errorf("key %d was handed out", work.Key)
				}
			})
		}
		synctest.Wait()
		stop()
		workers.Wait()
		time.Sleep(time.Minute)
		if _, ok := q.Get(ctx); ok {
			t.Error("a pending key was handed out after the end of the context")
		}
	})
}

func TestManyProducersLoseNothingAndLeakNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, q *Queue[int]) {
		var keys [20]struct{ held, dirty atomic.Bool }
		var producers, workers sync.WaitGroup
		ctx, stop := context.WithCancel(t.Context())
		for seed := range uint64(8) {
			produce, work := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
			producers.Go(func() {
				for range 500 {
					key := produce.IntN(len(keys))
					keys[key].dirty.Store(true)
					q.Add(key, Priority(produce.IntN(2)))
					time.Sleep(time.Duration(produce.IntN(5)) * time.Millisecond)
				}
			})
			workers.Go(func() {
				for next, ok := q.Get(ctx); ok; next, ok = q.Get(ctx) {
					key := next.Key
					if keys[key].held.Swap(true) {
						t.Errorf("two workers hold key %d", key)
					}
					fails := work.IntN(5) == 0
					keys[key].dirty.Store(fails)
					time.Sleep(time.Duration(work.IntN(5)) * time.Millisecond)
					keys[key].held.Store(false)
					if fails {
						q.Failed(key)
					} else {
						q.Done(key)
					}
				}
			})
		}
		producers.Wait()
		time.Sleep(time.Hour)
		stop()
		workers.Wait()
		for key := range keys {
			if keys[key].dirty.Load() {
				t.Errorf("the last add of key %d was lost", key)
			}
		}
		if len(q.items) != 0 {
			t.Errorf("%d keys are still remembered", len(q.items))
		}
	})
}

func TestWaitedCountsFromWhenTheKeyWasDue(t *testing.T) {
	simclock.Test(t, func(t *testing.T) {
		q := New[string](Backoff{Base: time.Second, Max: time.Minute}, rate.NewLimiter(rate.Inf, 1))
		q.AddAfter("key", Change, 10*time.Second)
		time.Sleep(12 * time.Second)
		q.Add("key", Change)
		time.Sleep(time.Second)
		if work, _ := q.Get(t.Context()); work.Waited != 3*time.Second {
			t.Errorf("waited %v, want 3s", work.Waited)
		}
		q.Failed("key")
		if work, _ := q.Get(t.Context()); work.Waited != 0 {
			t.Errorf("the backoff counted as %v of waiting", work.Waited)
		}
	})
}
