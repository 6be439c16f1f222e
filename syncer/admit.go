package syncer

import (
	"context"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/admission"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
)

// runAdmission gives waiting steps their turn as the quota refills.
func (s *Syncer) runAdmission(ctx context.Context) { every(ctx, timing.AdmissionTick, s.gate.Tick) }

func every(ctx context.Context, interval time.Duration, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-ctx.Done():
			return
		}
	}
}

// admissionRequest charges a step to the namespace that owns the balancer.
func admissionRequest(r *result, step diff.Step) admission.Request {
	request := admission.Request{Key: r.key(), Namespace: r.group.Owner(), Class: admission.Traffic, Creates: step.Creates()}
	switch {
	case step.Cosmetic || r.attempts[step.Key].KeepsFailing():
		request.Class = admission.Background
	case !r.live.Exists():
		request.Class = admission.Create
	case len(r.live.Balancer.Targets) == 0:
		request.Class = admission.Restore
	}
	return request
}
