package syncer

import (
	"slices"
	"strconv"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

// The ID keeps the series apart while a deleted balancer and its successor of the same name are both known.
var (
	balancerPrice = describe("lbsync_balancer_monthly_price", "The net price of a balancer, in the account's currency.",
		"id", "balancer", "service")
	balancerUsage = describe("lbsync_balancer_usage", "How many of a resource a balancer has.",
		"id", "balancer", "service", "resource")
	balancerLimit = describe("lbsync_balancer_limit", "How many of a resource the balancer's type takes.",
		"id", "balancer", "service", "resource", "can_grow")
)

// collectBalancers sends the series of each balancer that a Service uses, or that has the cluster's label.
// services is sorted by key.
func (s *Syncer) collectBalancers(out scrape, services []serviceStatus, all []*hetzner.Balancer) {
	firstUser, canGrow := map[int64]string{}, map[int64]bool{}
	for _, service := range slices.Backward(services) {
		for _, shown := range service.balancers {
			firstUser[shown.id], canGrow[shown.id] = service.subject.Key, shown.canGrow
		}
	}
	for _, b := range all {
		if firstUser[b.ID] != "" || ownership.ClusterOf(b) == s.config.ClusterID {
			collectBalancer(out, b, firstUser[b.ID], canGrow[b.ID])
		}
	}
}

// collectBalancer leaves out what is unknown, as the price is between a change of type and the next read.
func collectBalancer(out scrape, b *hetzner.Balancer, user string, canGrow bool) {
	id := strconv.FormatInt(b.ID, 10)
	if bill := hetzner.BillOf(b); !bill.Incomplete {
		add(out, balancerPrice, bill.Sum, id, b.Name, user)
	}
	addResource := func(name string, usage, limit int) {
		add(out, balancerUsage, usage, id, b.Name, user, name)
		if limit > 0 {
			add(out, balancerLimit, limit, id, b.Name, user, name, strconv.FormatBool(canGrow))
		}
	}
	addResource("targets", b.Reach(), b.Type.MaxTargets)
	addResource("listeners", len(b.Listeners), b.Type.MaxListeners)
	addResource("certificates", len(b.Listeners.CertificateIDs()), b.Type.MaxCertificates)
}
