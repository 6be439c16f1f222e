package syncer

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/progress"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// putClaim stores a group's records. A tenant's new claims are checked and stored
// one at a time. Otherwise two Services that are decided together would not see
// each other's record, and both could get the namespace's last balancer.
func (s *Syncer) putClaim(ctx context.Context, r *result) error {
	writer, namespace := r.group.Writer(), r.group.Owner()
	isNew := writer.Role == ownership.Active && writer.Record.Since.IsZero() && r.group.Refusal == nil
	if isNew && s.config.Tenants.IsTenant(namespace) {
		unlock, err := s.claims.lock(ctx, namespace)
		if err != nil {
			return err
		}
		defer unlock()
		if err := s.loadClaims(ctx, namespace); err != nil {
			return err
		}
		if err := s.verifyClaim(r); err != nil {
			return err
		}
	}
	return s.putRecords(ctx, r.work.Records)
}

// loadClaims finds the records of a namespace that were stored although their write seemed to fail.
func (s *Syncer) loadClaims(ctx context.Context, namespace string) error {
	if err := s.records.Load(ctx); err != nil {
		return fmt.Errorf("%w: %w", progress.ErrRecords, err)
	}
	for key := range s.records.All() {
		if strings.HasPrefix(key, namespace+"/") {
			s.index.markChanged(key)
		}
	}
	return nil
}

// verifyClaim fails if a tenant may no longer have the balancer that it was to get.
func (s *Syncer) verifyClaim(r *result) (err error) {
	if s.config.Tenants.IsTenant(r.group.Owner()) {
		s.withResolver(new(r.project.Snapshot()), func(resolver ownership.Resolver) {
			if resolver.Resolve(r.key()).Refusal != nil {
				err = progress.ErrCacheLags
			}
		})
	}
	return err
}

// namespaceLocks has a lock for each namespace, and keeps only those that are held.
type namespaceLocks struct {
	mu sync.Mutex
	// held has channels that are closed on unlock.
	held map[string]chan struct{}
}

func (l *namespaceLocks) lock(ctx context.Context, namespace string) (unlock func(), err error) {
	l.mu.Lock()
	for l.held[namespace] != nil {
		unlocked := l.held[namespace]
		l.mu.Unlock()
		select {
		case <-unlocked:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		l.mu.Lock()
	}
	defer l.mu.Unlock()
	l.held[namespace] = make(chan struct{})
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		close(l.held[namespace])
		delete(l.held, namespace)
	}, nil
}
