package cli

import (
	"cmp"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// servicePreview is one Service on one balancer.
type servicePreview struct {
	Service string `json:"service"`
	// Location is set if the Service has several balancers. It then has one entry for each.
	Location string           `json:"location,omitempty"`
	Balancer *balancerPreview `json:"balancer"`
	// Changes are those of the whole balancer, which other Services may share.
	Changes  []changePreview   `json:"changes"`
	Paused   bool              `json:"paused"`
	OnDelete string            `json:"onDelete"`
	Problems problem.Problems  `json:"problems"`
	Nodes    []desired.Verdict `json:"nodes"`
	Health   []nodeHealth      `json:"health,omitempty"`
	Waits    []waitPreview     `json:"waits,omitempty"`

	plan             *balancerPlan
	serving, leaving bool
}

type waitPreview struct {
	Reason string `json:"reason"`
	For    string `json:"for"`
}

type nodeHealth struct {
	Node   string               `json:"node"`
	Port   int                  `json:"port"`
	Status hetzner.HealthStatus `json:"status"`

	// withoutPod means that the Node is meant to fail the check: the policy is Local, and it has no pod.
	withoutPod bool
}

func (p *planner) previewService(b *balancerPlan, r *syncer.StageResult, index int) servicePreview {
	member, status := r.Members[index], r.Statuses[index]
	s := servicePreview{
		Service: member.Key, Location: member.ShownLocation(), Balancer: b.live, Changes: b.Changes, Paused: b.Paused,
		OnDelete: describeDeletion(status.OnDelete, member, p.daemon),
		Problems: append(problem.Problems{}, status.Problems...),
		Health:   previewHealth(r, member), plan: b, serving: status.Serving, leaving: member.IsLeaving(),
	}
	if p.command.Service != "" || p.command.JSON && p.impact == nil { // no other output has them, and they can be many
		s.Nodes = append([]desired.Verdict{}, r.Wanted.Verdicts(member.Key)...)
	}
	for _, w := range r.Memory.Waits.Running() {
		if w.Subject.Service == "" || w.Subject.Service == member.Key {
			s.Waits = append(s.Waits, waitPreview{w.Reason.Name, w.String()})
		}
	}
	return s
}

// previewHealth returns the health of each target on each of the Service's ports.
// A target without a Node goes by its own name.
func previewHealth(r *syncer.StageResult, m ownership.Member) (health []nodeHealth) {
	isLocal := m.IsLocal()
	for _, target := range r.Live.Balancer.Targets {
		if target.Selector != "" {
			continue
		}
		name := r.Wanted.NodeName(target)
		if node := r.Live.NodeOf(target); node != nil {
			name = node.Name
		}
		withoutPod := isLocal && name != "" && !r.Live.Pods[m.Key][name].Present
		for _, listener := range r.Wanted.Listeners[m.Key] {
			if r.Live.Balancer.HasPort(listener.Port) {
				status := cmp.Or(r.Live.Balancer.TargetHealth[target][listener.Port], "unknown")
				health = append(health, nodeHealth{cmp.Or(name, target.String()), listener.Port, status, withoutPod})
			}
		}
	}
	return health
}

func (s servicePreview) hasProblem() bool { return s.Problems.HasWarning() }

func (s servicePreview) hasChanges() bool {
	return len(s.Changes)+len(s.plan.Later) > 0 || s.plan.Retires
}

const notServed = "another controller, such as HCCM, may delete the balancer: the daemon does not serve this Service; " +
	"if it did: "

// describeDeletion corrects planned, which says what deleting a Service does if the daemon serves it.
// daemon is nil if its settings are not known.
func describeDeletion(planned string, m ownership.Member, daemon *config.Config) string {
	if planned == "" || !m.IsActive() {
		return planned
	}
	// The right settings prove nothing before the daemon has acted: it may be in a dry run, or not installed.
	isClaimed := m.Recorded() && m.Record.UID == m.Service.UID || ownership.HasOwnFinalizer(m.Service)
	if !isClaimed || daemon != nil && !ownership.Serves(daemon, m.Service) {
		return notServed + planned
	}
	return planned
}
