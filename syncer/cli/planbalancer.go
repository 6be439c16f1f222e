package cli

import (
	"encoding/json"
	"slices"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// balancerPlan is what happens to one balancer.
type balancerPlan struct {
	// ID is 0 for a balancer that does not exist yet.
	ID       int64    `json:"id,omitempty"`
	Name     string   `json:"name,omitempty"`
	Services []string `json:"services"`
	// Location is set for one of a Service's several balancers. Retires means that it has left the list.
	Location string          `json:"location,omitempty"`
	Retires  bool            `json:"retires,omitempty"`
	Paused   bool            `json:"paused"`
	Changes  []changePreview `json:"changes"`
	// Later are the changes that wait for a certificate.
	Later        []hetzner.Description `json:"later,omitempty"`
	MonthlyPrice priceChange           `json:"monthlyPrice"`

	// live is nil if the balancer does not exist yet, and after if it will not exist.
	live  *balancerPreview
	after *hetzner.Balancer
}

type changePreview struct {
	hetzner.Description
	Node string `json:"node,omitempty"`
	// Reason says why a Node's target is removed.
	Reason problem.Reason `json:"reason,omitempty"`
	Gap    string         `json:"gap,omitempty"`
	// WaitsForHealth means that the change is made only when another target has passed its health check.
	WaitsForHealth bool `json:"waitsForHealth,omitempty"`
}

type priceChange struct{ before, after hetzner.Bill }

func (p priceChange) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Before     float64 `json:"before"`
		After      float64 `json:"after"`
		Incomplete bool    `json:"incomplete,omitempty"`
	}{p.before.Sum, p.after.Sum, p.before.Incomplete || p.after.Incomplete})
}

func (p priceChange) String() string {
	if p.before == p.after {
		return p.after.String()
	}
	return p.before.String() + " -> " + p.after.String()
}

func planBalancer(now, final *syncer.StageResult, known hetzner.Snapshot) *balancerPlan {
	before := now.Balancer
	b := &balancerPlan{
		ID: now.Live.Balancer.ID, Name: now.Live.Balancer.Name, Location: now.Writer().ShownLocation(),
		Services: lo.Map(now.Members, func(m ownership.Member, _ int) string { return m.Key }),
		Paused:   now.Spec.Paused, Retires: retires(now),
		Changes: changesOf(now), Later: laterChanges(now, final), after: balancerAfter(final),
	}
	if before != nil {
		b.live = new(previewBalancer(before, now.Origin, known.Certificates.Items))
	}
	switch {
	case b.Paused:
		b.after = before
	case b.Retires && now.Wanted.OnDelete.Outcome == desired.Deleted:
		b.after = nil
	}
	b.MonthlyPrice = priceChange{hetzner.BillOf(before), hetzner.BillOf(b.after, known.Types.Items...)}
	return b
}

func changesOf(r *syncer.StageResult) []changePreview {
	changes := []changePreview{}
	for _, step := range r.Plan.All() {
		changes = append(changes, changePreview{
			Description: step.Description, Node: r.Wanted.NodeName(step.Target), Gap: step.Gap,
			Reason: r.Wanted.Removals[step.Target.Machine()].Reason, WaitsForHealth: step.WaitsFor == wait.Replacement,
		})
	}
	return changes
}

// retires reports whether a balancer still serves only until those in the listed locations have replaced it.
func retires(r *syncer.StageResult) bool {
	m := r.Writer()
	if !m.Retires() || r.Wanted.Action != desired.Ensure {
		return false
	}
	isRefusal := func(p problem.Problem) bool { return p.Reason == problem.LocationsRefused }
	return m.Locations.Refusal == nil && !slices.ContainsFunc(r.Statuses[0].Problems, isRefusal)
}

// balancerAfter returns nil if there would be none.
func balancerAfter(r *syncer.StageResult) *hetzner.Balancer {
	switch {
	case r.Wanted.Action == desired.Delete:
		return nil
	case r.Wanted.Action == desired.Ensure, r.Wanted.Action == desired.CleanUp && r.Live.Exists():
		return &r.Wanted.Balancer
	}
	return r.Balancer
}

func laterChanges(now, final *syncer.StageResult) (later []hetzner.Description) {
	if final == now {
		return nil
	}
	if now.Wanted.Action == desired.None {
		for _, step := range final.Plan.All() {
			if !step.Related() {
				later = append(later, step.Description)
			}
		}
		return later
	}
	for _, l := range final.Wanted.Balancer.Listeners {
		l.HTTP.Certificates = nil // their IDs are not known yet
		current, exists := now.Wanted.Balancer.Listener(l.Port)
		if !exists {
			later = append(later, hetzner.AddListener{Listener: l}.Describe(now.Wanted.Balancer))
		} else if current.Protocol != l.Protocol {
			later = append(later, hetzner.UpdateListener{Listener: l}.Describe(now.Wanted.Balancer))
		}
	}
	return later
}
