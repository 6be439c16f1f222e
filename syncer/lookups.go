package syncer

import (
	"context"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/admission"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/progress"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// fetchWhenAdmitted reads what a reconcile needs. A tenant's annotations can cause
// many lookups, so they count against its share of the quota, as its writes do.
func (s *Syncer) fetchWhenAdmitted(ctx context.Context, project *hetzner.Project, r *result, needs hetzner.Needs, known *hetzner.Snapshot, use purpose) (changed bool, err error) {
	tenant := slices.IndexFunc(r.group.Members, func(m ownership.Member) bool { return s.config.Tenants.IsTenant(m.Namespace()) })
	if tenant >= 0 && use != forPreview && needsLookup(needs, known) {
		// The class puts it behind changes to live traffic, and not ahead of another namespace's new balancer.
		request := admission.Request{Key: r.key(), Namespace: r.group.Members[tenant].Namespace(), Class: admission.Create}
		if !s.gate.Admit(request) {
			return false, progress.ErrWaitsForTurn
		}
		defer s.gate.Sent(request, nil)
	}
	return project.Fetch(ctx, needs, known)
}

// needsLookup reports whether something that a Service can name has to be read.
func needsLookup(needs hetzner.Needs, known *hetzner.Snapshot) bool {
	return known.Networks.At.Before(needs.Networks) || known.Certificates.At.Before(needs.Certificates) || known.Types.At.Before(needs.Types) ||
		known.Servers.At.Before(needs.Servers) || known.PrimaryIPs[needs.Address].At.Before(needs.PrimaryIP)
}
