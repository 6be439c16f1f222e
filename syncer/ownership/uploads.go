package ownership

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/tlssecret"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// orphanedUpload reports a certificate from a Secret that no balancer uses, unless
// a Service of its namespace will use or delete it. accountedFor holds the keys that are still reconciled.
func (r Resolver) orphanedUpload(c hetzner.Certificate, accountedFor map[string]bool) []problem.Problem {
	namespace := c.Labels[LabelNamespace]
	if slices.ContainsFunc(r.Project.Balancers.Items, func(b *hetzner.Balancer) bool { return tlssecret.IsOn(b, c) }) {
		return nil
	}
	for key := range accountedFor {
		if r.Records[key].Certificates && strings.HasPrefix(key, namespace+"/") {
			return nil
		}
	}
	return []problem.Problem{{
		Reason: problem.Orphan, Subject: fmt.Sprint("certificate", c.ID),
		Message: fmt.Sprintf("certificate %s (ID %d) came from a Secret in namespace %s, and nothing uses it", config.Quote(c.Name), c.ID, namespace),
		Remedy:  fmt.Sprintf("run: hcloud certificate delete %d", c.ID),
	}}
}
