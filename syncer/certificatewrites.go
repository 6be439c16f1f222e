package syncer

import (
	"context"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/diff"
)

// startCertificateWrite sends the upload or deletion of a certificate. Several Services of
// a namespace can plan the same one at the same time. Then one sends it, and the others plan again.
func (s *Syncer) startCertificateWrite(ctx context.Context, project *hetzner.Project, plannedOn *hetzner.Balancer, step diff.Step, done func(int64, error)) error {
	result := hetzner.ErrSuperseded
	_, _, _ = s.certificateWrites.Do(step.Key.String(), func() (any, error) {
		// This sends a request only if a certificate was written since the step was planned.
		if _, err := project.Fetch(ctx, hetzner.Needs{Certificates: hetzner.AnyTime}, &hetzner.Snapshot{}); err != nil {
			result = err
		} else if !isApplied(step.Change, project.Snapshot().Certificates.Items) {
			result = project.Start(ctx, plannedOn, step.Change, done)
		}
		return nil, nil
	})
	return result
}

// isApplied reports whether a listing shows the result of an upload or a deletion.
func isApplied(change hetzner.Change, listed []hetzner.Certificate) bool {
	switch change := change.(type) {
	case hetzner.UploadCertificate:
		return slices.ContainsFunc(listed, func(c hetzner.Certificate) bool { return c.Name == change.Name })
	case hetzner.DeleteCertificate:
		return !slices.ContainsFunc(listed, func(c hetzner.Certificate) bool { return c.ID == change.Certificate.ID })
	}
	return false
}
