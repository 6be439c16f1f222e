package diff

import (
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

// create puts as much as it can into one request. If that is skipped, it
// creates the balancer without listeners and targets. It reports false if both are skipped.
func (p *planner) create() bool {
	w := p.want
	empty := hetzner.Balancer{Name: w.Name, Labels: w.Labels, Type: w.Type, Location: w.Location, Zone: w.Zone, Algorithm: w.Algorithm, Public: true}
	empty.IPv4.PrimaryIP, empty.IPv6.PrimaryIP = w.IPv4.PrimaryIP, w.IPv6.PrimaryIP
	// A chosen private address needs a separate attach. Until then the balancer has to be public.
	if w.Attachment.Network != 0 && w.Attachment.IP == "" && w.Attachment.Range == "" {
		empty.Attachment, empty.Public = w.Attachment, w.Public
	}
	whole := empty
	if whole.Public == w.Public {
		whole.Listeners = w.Listeners
	}
	for _, target := range w.Targets {
		if target.Via == "" && (whole.Attachment.Network != 0 || !target.NeedsNetwork()) {
			whole.Targets = append(whole.Targets, target)
		}
	}
	labelledServers := p.have.Targets
	if !p.do(Step{Change: hetzner.Create{Balancer: whole}}) {
		// Do not report this refusal. The part that caused it is reported when it is added alone.
		p.Skipped = slices.DeleteFunc(p.Skipped, Step.Creates)
		if !p.do(Step{Change: hetzner.Create{Balancer: empty}}) {
			return false
		}
	}
	p.have.Targets = slices.Concat(p.have.Targets, labelledServers)
	return true
}

// delete removes our labels from the servers first, because nothing would do that afterwards.
func (p *planner) delete() {
	unlabelled := true
	for _, target := range p.have.Targets {
		unlabelled = p.doIf(target.Via != "", Step{Change: hetzner.RemoveTarget{Target: target}}) && unlabelled
	}
	if unlabelled && p.have.ID != 0 && p.doIf(p.have.Protected, Step{Change: hetzner.SetProtection{To: false}}) {
		p.do(Step{Change: hetzner.Delete{}})
	}
}

// prepareRelated adds the steps that others depend on. It reports false if the
// Primary IP would still be deleted together with the balancer.
func (p *planner) prepareRelated(changes []hetzner.Change) (safe bool) {
	safe = true
	for _, change := range changes {
		if traits := hetzner.TraitsOf(change); isPreparation(traits) {
			planned := p.do(Step{Change: change})
			safe = safe && (planned || traits.Part != hetzner.PrimaryIPPart)
		}
	}
	return safe
}

func isPreparation(t hetzner.Traits) bool {
	return t.Adds || t.Repeats || t.Part == hetzner.PrimaryIPPart
}

func (p *planner) cleanUpRelated(changes []hetzner.Change) {
	for _, change := range changes {
		traits := hetzner.TraitsOf(change)
		inUse := traits.Removes && p.have.HasCertificate(traits.Certificate.ID)
		p.doIf(!isPreparation(traits) && !inUse, Step{Change: change, Cosmetic: true})
	}
}
