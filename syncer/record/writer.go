package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	k8swait "k8s.io/apimachinery/pkg/util/wait"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// For each patch the API server decodes and stores the whole ConfigMap, so under
// load Puts are collected, and one of their callers writes them all.
const (
	// writeBurst writes go out without delay. That covers a cold start of 10 Services.
	writeBurst = 20
	// writeInterval is the time between writes once the burst is used up. With the
	// burst, it allows fewer than 100 writes in 30 s.
	writeInterval = 400 * time.Millisecond
	// fullBatch Puts are written at once: most of the 32 default workers wait by then.
	fullBatch = 24
	// batchPoll is how often the writer looks whether the batch is full.
	batchPoll = 2 * time.Millisecond
)

// put is one call of Put.
type put struct {
	ctx     context.Context
	records map[string]encoded
	done    chan error
}

// Put writes the records that differ, all or none, and returns when they are
// written. A nil record is removed. Concurrent calls share one request. If ctx
// ends while that request is under way, the records may still be written.
func (s *Store) Put(ctx context.Context, records map[string]*Record) error {
	p := &put{ctx: ctx, records: make(map[string]encoded, len(records)), done: make(chan error, 1)}
	for key, record := range records {
		p.records[key] = encoded{}
		if record != nil {
			text, err := s.encode(key, record)
			if err != nil {
				return err
			}
			p.records[key] = encoded{*record, text}
		}
	}
	if !s.enqueue(p) {
		return nil
	}
	for len(p.done) == 0 {
		if err := s.requests.Acquire(ctx, 1); err != nil {
			return fmt.Errorf("write the records: %w", err)
		}
		if len(p.done) == 0 { // otherwise an earlier caller has written it
			s.write(ctx, s.awaitBatch(ctx))
		}
		s.requests.Release(1)
	}
	return <-p.done
}

// encode returns the text to store, with the stored fields that this release does not know.
func (s *Store) encode(key string, record *Record) (string, error) {
	text, err := json.Marshal(record)
	s.mu.Lock()
	last, stored := s.records[key], s.stored[key].text
	s.mu.Unlock()
	known, _ := json.Marshal(last) // it was encoded or decoded before
	if err != nil || stored == "" || stored == string(known) {
		return string(text), err
	}
	// A later release has written it, and needs its fields after a rollback. So only our change is applied.
	change, err := jsonpatch.CreateMergePatch(known, text)
	if err != nil || string(change) == "{}" {
		return stored, err
	}
	text, err = jsonpatch.MergePatch([]byte(stored), change)
	return string(text), err
}

// enqueue reports false if there is nothing to write.
func (s *Store) enqueue(p *put) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, value := range p.records {
		hasKey := func(other *put) bool { return lo.HasKey(other.records, key) }
		if s.stored[key].text != value.text || slices.ContainsFunc(s.unfinished, hasKey) {
			s.unfinished = append(s.unfinished, p)
			return true
		}
	}
	return false
}

// awaitBatch returns the unfinished Puts once the limiter allows a write, or there are enough of them.
// Those whose callers have left are dropped.
func (s *Store) awaitBatch(ctx context.Context) (batch []*put) {
	_ = k8swait.PollUntilContextCancel(ctx, batchPoll, true, func(context.Context) (bool, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.unfinished = slices.DeleteFunc(s.unfinished, func(p *put) bool { return p.ctx.Err() != nil })
		batch = slices.Clone(s.unfinished)
		return s.limiter.Allow() || len(batch) >= fullBatch, nil
	})
	return batch
}

// write sends a batch as one patch. If the content is refused, it sends each Put alone, so that only those
// at fault fail.
func (s *Store) write(ctx context.Context, batch []*put) {
	// The timeout keeps one unanswered request from blocking all later ones.
	request, cancel := context.WithTimeout(ctx, wait.APIRequestTimeout)
	defer cancel()
	changes := map[string]encoded{}
	for _, p := range batch {
		maps.Copy(changes, p.records)
	}
	err := s.patch(request, changes)
	switch {
	case err != nil && ctx.Err() != nil: // one caller's deadline must not fail the others, so the next one writes them
	case len(batch) > 1 && (errors.Is(err, ErrFull) || apierrors.IsInvalid(err)):
		for _, p := range batch {
			s.write(ctx, []*put{p})
		}
	default:
		s.finish(batch, changes, err)
	}
}

func (s *Store) finish(batch []*put, changes map[string]encoded, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.setLocked(changes)
	}
	s.unfinished = lo.Without(s.unfinished, batch...)
	for _, p := range batch {
		p.done <- err
	}
}
