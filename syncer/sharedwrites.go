package syncer

import (
	"context"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/diff"
)

// startOnce sends a step. Several Services of a namespace can plan the same
// upload or deletion of a certificate at the same time. Then one sends it, and the others plan again.
func (s *Syncer) startOnce(ctx context.Context, project *hetzner.Project, plannedOn *hetzner.Balancer, step diff.Step, done func(int64, error)) error {
	var isNeeded func(listed []hetzner.Certificate) bool
	switch change := step.Change.(type) {
	case hetzner.UploadCertificate:
		isNeeded = func(listed []hetzner.Certificate) bool {
			return !slices.ContainsFunc(listed, func(c hetzner.Certificate) bool { return c.Name == change.Name })
		}
	case hetzner.DeleteCertificate:
		isNeeded = func(listed []hetzner.Certificate) bool {
			return slices.ContainsFunc(listed, func(c hetzner.Certificate) bool { return c.ID == change.Certificate.ID })
		}
	default:
		return project.Start(ctx, plannedOn, step.Change, done)
	}
	result := hetzner.ErrSuperseded
	_, _, _ = s.sharedWrites.Do(step.Key.String(), func() (any, error) {
		// This sends a request only if a certificate was written since the step was planned.
		if _, err := project.Fetch(ctx, hetzner.Needs{Certificates: hetzner.AnyTime}, &hetzner.Snapshot{}); err != nil {
			result = err
		} else if isNeeded(project.Snapshot().Certificates.Items) {
			result = project.Start(ctx, plannedOn, step.Change, done)
		}
		return nil, nil
	})
	return result
}
