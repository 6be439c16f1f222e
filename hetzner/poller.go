package hetzner

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/samber/lo"
)

const (
	// idsPerPoll is the most IDs that Hetzner takes in one request.
	idsPerPoll = 25
	// minPollInterval keeps actions that end at different times from costing a poll each.
	minPollInterval = 500 * time.Millisecond
	// maxPollInterval bounds how long the end of a slow action goes unnoticed.
	maxPollInterval = 15 * time.Second

	// checkAfter is when the balancer of an action that still runs is first
	// read. It is well past a normal action, and before the change is overdue.
	checkAfter = 10 * time.Second

	// actionTimeout ends the wait while polls do not show the action, and for an action that usually takes seconds: a read cannot
	// confirm a change that was undone. The change is then tried again, and is "locked" if the action still runs.
	actionTimeout = time.Minute
	// slowActionTimeout is for the other kinds. The slowest on record took over 5 minutes.
	slowActionTimeout = 15 * time.Minute
)

// poller watches all running actions with shared requests. Where polls do not
// show the end of an action, it reads the balancer to see whether the change has
// happened. It uses the current token, and its goroutine runs only while there
// are actions.
type poller struct {
	connection *Connection

	mu        sync.Mutex
	watches   map[int64]*watch
	durations actionDurations
	running   bool
	added     chan struct{}
}

// watch is one running action. After it is added, only the poller's goroutine changes it.
type watch struct {
	id       int64
	command  string
	balancer int64
	change   Change // nil for an action on a firewall
	done     func(error)
	// isFirst is for a put-back. The next Node of a rolling update can leave only after it, so its poll is not delayed.
	isFirst bool

	since time.Time
	// expected is how long such an action has taken before.
	expected time.Duration
	// seenAt is when Hetzner last said that the action is running.
	seenAt time.Time
	// checkAt is when the balancer is read next.
	pollAt, checkAt time.Time
}

// add calls the watch's done when the action has ended, at once if it has.
func (p *poller) add(action *hcloud.Action, w *watch) {
	if action == nil || action.ID == 0 || action.Status != hcloud.ActionStatusRunning {
		w.done(outcome(action))
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	w.id, w.command, w.expected = action.ID, action.Command, p.durations.expected(action.Command)
	w.since, w.seenAt, w.pollAt = time.Now(), time.Now(), time.Now().Add(w.expected)
	p.watches[w.id] = w
	if workers := &p.connection.workers; !p.running {
		p.running = true
		workers.Go(func() { p.run(workers.ctx) })
	}
	select {
	case p.added <- struct{}{}:
	default:
	}
}

func outcome(action *hcloud.Action) error {
	if action != nil && action.Status == hcloud.ActionStatusError {
		return &Error{Kind: Failed, Code: action.ErrorCode, Message: cmp.Or(action.ErrorMessage, "the action failed")}
	}
	return nil
}

func (p *poller) run(ctx context.Context) {
	var notBefore time.Time
	for batch := p.nextBatch(); len(batch) > 0; batch = p.nextBatch() {
		next := laterThan(notBefore, batch[0].pollAt)
		if first, found := lo.Find(batch, func(w *watch) bool { return w.isFirst }); found && first.pollAt.Before(next) {
			next = first.pollAt
		}
		select {
		case <-time.After(time.Until(next)):
			began := time.Now()
			p.poll(ctx, p.nextBatch())
			if len(batch) < idsPerPoll { // a full request is no waste, however soon it comes
				notBefore = began.Add(minPollInterval)
			}
		case <-p.added:
		case <-ctx.Done():
			return
		}
	}
}

// nextBatch returns the watches that are due first, filled up with those that are not due yet.
func (p *poller) nextBatch() []*watch {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = len(p.watches) > 0
	batch := slices.SortedFunc(maps.Values(p.watches), func(a, b *watch) int { return a.pollAt.Compare(b.pollAt) })
	return batch[:min(len(batch), idsPerPoll)]
}

func (p *poller) poll(ctx context.Context, batch []*watch) {
	project, began := p.connection.Project(), time.Now()
	ids := mapEach(batch, func(w *watch) int64 { return w.id })
	actions, _, err := project.api.Action.List(ctx, hcloud.ActionListOpts{ID: ids})
	failure := KindOf(classify(err))
	for _, w := range batch {
		action, isListed := lo.Find(actions, func(action *hcloud.Action) bool { return action.ID == w.id })
		if isListed && action.Status == hcloud.ActionStatusRunning {
			w.seenAt = time.Now()
		}
		// A poll that the quota has stopped is simply repeated.
		isUnclear := !isListed && failure != Throttled || time.Since(w.since) >= checkAfter
		switch {
		case isListed && action.Status != hcloud.ActionStatusRunning:
			p.learnDuration(w, action)
			p.finish(w, outcome(action))
		case w.pollAt.After(began):
		case failure == Unauthorized || w.hasTimedOut():
			p.finish(w, errActionNotSeen)
		case isUnclear && w.isShownByBalancer(ctx, project):
			p.finish(w, nil)
		default:
			// The later an action is, the less often it is polled.
			late := max(time.Since(w.since)-w.expected, 0)
			w.pollAt = time.Now().Add(min(late/2+minPollInterval, maxPollInterval))
		}
	}
}

func (w *watch) hasTimedOut() bool {
	timeout := slowActionTimeout
	if w.change == nil || w.change.traits().quick {
		timeout = actionTimeout
	}
	return time.Since(w.since) > timeout || time.Since(w.seenAt) > actionTimeout
}

// isShownByBalancer reads the balancer if it is time for that. The intervals double.
func (w *watch) isShownByBalancer(ctx context.Context, project *Project) bool {
	if w.balancer == 0 || time.Now().Before(w.checkAt) {
		return false
	}
	w.checkAt = time.Now().Add(time.Since(w.since))
	read, err := project.getBalancer(ctx, w.balancer)
	return err == nil && shows(read, w.change)
}

// learnDuration records how long an action took. Hetzner's times may be whole
// seconds, so they are corrected by what the polls saw.
func (p *poller) learnDuration(w *watch, action *hcloud.Action) {
	took, seenRunning := action.Finished.Sub(action.Started), w.seenAt.Sub(w.since)
	if took <= seenRunning && seenRunning >= w.expected {
		took = seenRunning + minPollInterval // the first poll came too early
	}
	took = max(took, seenRunning)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.durations.add(w.command, min(took, time.Since(w.since)))
}

func (p *poller) finish(w *watch, err error) {
	p.mu.Lock()
	delete(p.watches, w.id)
	p.mu.Unlock()
	w.done(err)
}

const (
	// minFirstPoll is how long the quickest actions take, so an earlier poll would be wasted.
	minFirstPoll = time.Second
	// maxFirstPoll bounds the delay that a few very slow actions cause for the next ones.
	maxFirstPoll = 10 * time.Second
	// durationSamples is enough that two outliers do not decide the median, and few enough to follow a change.
	durationSamples = 5
)

// actionDurations holds how long the latest actions took, by command.
type actionDurations map[string][]time.Duration

func (d actionDurations) add(command string, took time.Duration) {
	d[command] = lo.Subset(append(d[command], took), -durationSamples, durationSamples)
}

// expected returns the median, which is when to poll first.
func (d actionDurations) expected(command string) time.Duration {
	samples := slices.Sorted(slices.Values(d[command]))
	return lo.Clamp(lo.NthOrEmpty(samples, (len(samples)-1)/2), minFirstPoll, maxFirstPoll)
}
