package hetzner

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

const (
	idsPerPoll = 25
	// Most actions take about a second, so an earlier poll would be wasted.
	firstPoll      = time.Second
	shortestGap    = 500 * time.Millisecond
	longestGap     = 15 * time.Second
	abandonedAfter = 15 * time.Minute
)

// poller watches all running actions with shared requests. Its goroutine runs
// only while there are any.
type poller struct {
	api     *hcloud.Client
	workers *background

	mu      sync.Mutex
	watches map[int64]*watch
	running bool
	added   chan struct{}
}

type watch struct {
	id         int64
	since, due time.Time
	done       func(error)
}

// follow calls done when the action has ended, at once if it has.
func (p *poller) follow(action *hcloud.Action, done func(error)) {
	if action == nil || action.ID == 0 {
		done(nil)
		return
	}
	if action.Status != hcloud.ActionStatusRunning {
		done(outcome(action))
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.watches[action.ID] = &watch{id: action.ID, since: now, due: now.Add(firstPoll), done: done}
	if !p.running {
		p.running = true
		p.workers.Go(func() { p.run(p.workers.ctx) })
	}
	select {
	case p.added <- struct{}{}:
	default:
	}
}

func outcome(action *hcloud.Action) error {
	if action.Status == hcloud.ActionStatusError {
		return &Error{Kind: Failed, Code: action.ErrorCode, Message: cmp.Or(action.ErrorMessage, "the action failed")}
	}
	return nil
}

func (p *poller) run(ctx context.Context) {
	var notBefore time.Time
	for batch := p.nextBatch(); len(batch) > 0; batch = p.nextBatch() {
		select {
		case <-time.After(max(time.Until(batch[0].due), time.Until(notBefore))):
			began := time.Now()
			p.poll(ctx, p.nextBatch())
			if len(batch) < idsPerPoll { // a full request is no waste, however soon it comes
				notBefore = began.Add(shortestGap)
			}
		case <-p.added:
		case <-ctx.Done():
			return
		}
	}
}

// nextBatch returns the watches that are due first. Those not yet due ride along.
func (p *poller) nextBatch() []*watch {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = len(p.watches) > 0
	batch := slices.SortedFunc(maps.Values(p.watches), func(a, b *watch) int { return a.due.Compare(b.due) })
	return batch[:min(len(batch), idsPerPoll)]
}

func (p *poller) poll(ctx context.Context, batch []*watch) {
	began := time.Now()
	actions, _, err := p.api.Action.List(ctx, hcloud.ActionListOpts{ID: mapEach(batch, func(w *watch) int64 { return w.id })})
	kind := KindOf(classify(err))
	for _, w := range batch {
		i := slices.IndexFunc(actions, func(action *hcloud.Action) bool { return action.ID == w.id })
		age := time.Since(w.since)
		switch {
		case i >= 0 && actions[i].Status != hcloud.ActionStatusRunning:
			p.finish(w, outcome(actions[i]))
		case kind == Unauthorized || kind == Outdated || age > abandonedAfter || err == nil && i < 0 && age > longestGap:
			p.finish(w, &Error{Kind: Unanswered, Message: "the end of the action was not seen"})
		case !w.due.After(began):
			w.due = time.Now().Add(min(max(age/2, shortestGap), longestGap))
		}
	}
}

func (p *poller) finish(w *watch, err error) {
	p.mu.Lock()
	delete(p.watches, w.id)
	p.mu.Unlock()
	w.done(err)
}
