package record

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// For each patch the API server decodes and stores the whole ConfigMap, so under
// load the writer collects Puts before it writes.
const (
	// writeBurst writes go out without delay. That covers a cold start of 10 Services.
	writeBurst = 20
	// writeInterval is the time between writes once the burst is used up. With the
	// burst, it allows fewer than 100 writes in 30 s.
	writeInterval = 400 * time.Millisecond
	// fullBatch Puts are written at once: most of the 32 default workers wait by then.
	fullBatch = 24
	// writeTimeout keeps one unanswered request from blocking all later ones.
	writeTimeout = 30 * time.Second
)

func newWriteLimiter() *rate.Limiter { return rate.NewLimiter(rate.Every(writeInterval), writeBurst) }

// put is one call of Put.
type put struct {
	ctx     context.Context
	records map[string]encoded
	done    chan error
	// growth is how many bytes it adds to the ConfigMap.
	growth int
}

// enqueue hands p to the writer. It reports false if there is nothing to write.
func (s *Store) enqueue(p *put) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	needed := false
	for key, value := range p.records {
		needed = needed || s.stored[key] != value.text || s.pending[key] > 0
	}
	if !needed {
		return false
	}
	for key := range p.records {
		s.pending[key]++
	}
	if s.queued = append(s.queued, p); len(s.queued) >= fullBatch {
		select {
		case s.batchFull <- struct{}{}:
		default:
		}
	}
	if !s.writing {
		s.writing = true
		go s.runWriter()
	}
	return true
}

// runWriter writes batches until no Put is left.
func (s *Store) runWriter() {
	for first := s.firstQueued(); first != nil; first = s.firstQueued() {
		// The writer waits on behalf of the oldest caller, so it ends when all callers have.
		if s.waitForLimiter(first.ctx) != nil || s.requests.Acquire(first.ctx, 1) != nil {
			continue
		}
		batch := s.takeBatch()
		ctx, cancel := contextFor(batch)
		_ = s.write(ctx, batch) // each Put has been given its own result
		cancel()
		s.requests.Release(1)
	}
}

// firstQueued drops the Puts whose callers have left, and returns the oldest of the rest.
func (s *Store) firstQueued() *put {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropCancelledLocked()
	if s.writing = len(s.queued) > 0; !s.writing {
		return nil
	}
	return s.queued[0]
}

func (s *Store) dropCancelledLocked() {
	s.queued = slices.DeleteFunc(s.queued, func(p *put) bool {
		err := p.ctx.Err()
		if err != nil {
			s.finishLocked(p, err)
		}
		return err != nil
	})
}

func (s *Store) waitForLimiter(ctx context.Context) error {
	reservation := s.limiter.Reserve()
	if reservation.Delay() == 0 {
		return nil
	}
	select {
	case <-time.After(reservation.Delay()):
	case <-s.batchFull:
		// Begin a new interval. Otherwise a small batch would follow when this one ends.
		s.limiter = newWriteLimiter()
		s.limiter.AllowN(time.Now(), writeBurst)
	case <-ctx.Done():
		reservation.Cancel()
		return ctx.Err()
	}
	return nil
}

// takeBatch returns queued Puts that have no key in common, the smallest first.
// Puts for the same key stay in the order of their calls.
func (s *Store) takeBatch() (batch []*put) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropCancelledLocked()
	select {
	case <-s.batchFull:
	default:
	}
	var later []*put
	seen := map[string]bool{}
	for _, p := range s.queued {
		overlaps := false
		p.growth = 0
		for key, value := range p.records {
			overlaps, seen[key] = overlaps || seen[key], true
			p.growth += len(value.text) - len(s.stored[key])
		}
		if overlaps {
			later = append(later, p)
		} else {
			batch = append(batch, p)
		}
	}
	s.queued = later
	slices.SortStableFunc(batch, func(a, b *put) int { return cmp.Compare(a.growth, b.growth) })
	return batch
}

// contextFor returns a context that ends when the last caller in a batch has left.
func contextFor(batch []*put) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	var left atomic.Int64
	for _, p := range batch {
		stop := context.AfterFunc(p.ctx, func() {
			if left.Add(1) == int64(len(batch)) {
				cancel()
			}
		})
		context.AfterFunc(ctx, func() { stop() })
	}
	return ctx, cancel
}

// write sends a batch as one patch. If the content is refused, it tries the two
// halves, so that only the Puts at fault fail. It returns the last Put's result.
func (s *Store) write(ctx context.Context, batch []*put) (err error) {
	if changes := s.changesIn(batch); len(changes) > 0 {
		err = s.patch(ctx, changes)
	}
	if len(batch) <= 1 || !errors.Is(err, ErrFull) && !apierrors.IsInvalid(err) {
		s.finish(batch, err)
		return err
	}
	smaller, larger := batch[:len(batch)/2], batch[len(batch)/2:]
	if err = s.write(ctx, smaller); errors.Is(err, ErrFull) {
		s.finish(larger, err) // if a smaller one does not fit, these do not either
		return err
	}
	return s.write(ctx, larger)
}

func (s *Store) changesIn(batch []*put) map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	changes := map[string]string{}
	for _, p := range batch {
		for key, value := range p.records {
			if s.stored[key] != value.text {
				changes[key] = value.text
			}
		}
	}
	return changes
}

func (s *Store) finish(batch []*put, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range batch {
		s.finishLocked(p, err)
	}
}

func (s *Store) finishLocked(p *put, err error) {
	for key, value := range p.records {
		if err == nil && s.stored[key] != value.text {
			s.setLocked(key, value)
			s.changes.Add(1)
		}
		if s.pending[key]--; s.pending[key] == 0 {
			delete(s.pending, key)
		}
	}
	p.done <- err
}
