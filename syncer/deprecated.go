package syncer

import (
	"context"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
)

// Persist repeats a request to the API server until it succeeds.
//
// Deprecated: Use RetryUntilSuccess.
func Persist(ctx context.Context, journal *report.Journal, task string, request func(context.Context) error) bool {
	return RetryUntilSuccess(ctx, journal, task, request)
}
