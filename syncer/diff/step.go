package diff

import (
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// Step is one write to Hetzner, and how to treat it.
type Step struct {
	Change hetzner.Change
	// Traits are those of the Change. Removes is also set for labels that only get fewer.
	hetzner.Traits
	// Description is for people. No decision depends on it.
	Description hetzner.Description

	// Cosmetic steps do not affect traffic, and wait while the quota is low.
	Cosmetic bool
	// Optional steps are given up if they keep failing, so that they cannot block the deletion of a Service.
	Optional bool
	// RollsBack means that the step removes a replacement that has failed, or puts the old part back.
	RollsBack bool
	// Failed is the addition that such a removal takes back, or nil.
	Failed hetzner.Change
	// ReplacedBy is the change for which the step makes room, or nil. It follows at once.
	ReplacedBy hetzner.Change
	// NeedsPutBack means that a later request has to add what the step removes, or its replacement.
	NeedsPutBack bool
	// Urgent is set for a step that puts a part back, or adds the Node with the only ready pods.
	Urgent bool
	// WaitsFor is set in Plan.Waiting.
	WaitsFor *wait.Reason
	// Gap says how the step interrupts traffic, if it does.
	Gap string
	// Undo is the part that the step removes and a rollback puts back. It is recorded before the step starts.
	Undo record.Undo
}

// IsSame reports whether two steps make the same change.
func (s Step) IsSame(other Step) bool { return s.Key == other.Key }

// Related reports whether the step writes to a certificate or a Primary IP, and not to the balancer.
func (s Step) Related() bool {
	return s.Part == hetzner.CertificatePart || s.Part == hetzner.PrimaryIPPart
}

// LabelsServer reports whether the step adds or removes a target by writing a server's label.
func (s Step) LabelsServer() bool { return s.Target.Via != "" }

// Replaces reports whether a change adds the replacement for the part in undo.
// It compares only the removed part, which the records of every release have.
func Replaces(change hetzner.Change, undo record.Undo) bool {
	if !undo.IsSet() || hetzner.TraitsOf(change).Creates() {
		return false
	}
	added := change.Apply(hetzner.Balancer{})
	switch {
	case undo.Attachment.Network != 0:
		return added.Attachment.Network != 0 && !undo.Attachment.Satisfies(added.Attachment)
	case undo.Listener.Port != 0:
		return slices.ContainsFunc(added.Listeners, func(l hetzner.Listener) bool { return l.Port != undo.Listener.Port && l.Collides(undo.Listener) })
	}
	return slices.ContainsFunc(added.Targets, func(t hetzner.Target) bool { return t != undo.Target && t.Machine() == undo.Target.Machine() })
}
