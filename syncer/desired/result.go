package desired

import (
	"crypto/sha256"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/model"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// Action is what is to happen to the balancer.
type Action int

// The actions.
const (
	// Wait leaves the balancer as it is, and creates none.
	Wait = Action(model.None)
	// Serve creates or updates the balancer.
	Serve = Action(model.Ensure)
	// Release removes our parts and keeps the balancer.
	Release = Action(model.CleanUp)
	// Remove deletes the balancer, if there is one.
	Remove = Action(model.Delete)
)

// Result is the desired state of one group.
type Result struct {
	Fate Action
	// Have is the live balancer, with ID 0 if there is none. Its targets include one for each server that has its label.
	Have hetzner.Balancer
	// Want is the whole balancer, foreign parts included. Its most important targets come first.
	Want      hetzner.Balancer
	PrimaryIP *hetzner.PrimaryIP
	// Beside are the changes to certificates and Primary IPs.
	Beside  []hetzner.Change
	Members []*Member
	// NodeOf names the Node of each wanted machine.
	NodeOf map[hetzner.Target]string
	// Undecided means that it is not known yet whether there is a balancer.
	Undecided bool
	// Paused means that no write to the balancer is allowed.
	Paused bool

	Needs hetzner.Needs
	// Lingering holds the start of each grace period that is running.
	Lingering map[string]time.Time
	// Wake is when the result changes without any event, or zero.
	Wake time.Time

	attachment hetzner.Attachment
}

// Member is one Service's part of a Result.
type Member struct {
	ownership.Member
	Problems []problem.Problem
	// Ingress is what the status should say, or nil to leave it as it is.
	Ingress []corev1.LoadBalancerIngress
	// Serving means that the balancer has a listener for the Service, and a target.
	Serving bool
	// Next is the record to store before any change. Final replaces it when the
	// Service has left. If Final is nil, the record is then deleted.
	Next  record.Record
	Final *record.Record
	// OnDelete says what deleting the Service does.
	OnDelete string
	Verdicts []Verdict
}

// Fingerprint is equal for results that ask the same of Hetzner.
func (r *Result) Fingerprint() [sha256.Size]byte {
	return (&model.Wanted{Action: model.Action(r.Fate), Balancer: r.Want, Attachment: r.attachment}).Fingerprint()
}

// WakeAt makes Wake earlier. A zero time changes nothing.
func (r *Result) WakeAt(at time.Time) { r.Wake = timing.Earliest(r.Wake, at) }
