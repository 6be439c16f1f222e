package informer

import (
	"context"
	"time"
)

// Filter is told of changes.
//
// Deprecated: Use [EventHandler].
type Filter = EventHandler

// KeepHonest relists until ctx ends.
//
// Deprecated: Use [Cache.RunRelist].
func (c *Cache) KeepHonest(ctx context.Context, interval time.Duration, report func([]Missed, error)) {
	c.RunRelist(ctx, interval, report)
}
