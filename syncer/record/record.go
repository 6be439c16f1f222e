// Package record keeps the Kubernetes side of ownership: one small record per
// Service, all in one ConfigMap.
package record

import (
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

// Version is the newest format that this release understands.
const Version = 1

// Origin says whether we created a balancer or adopted it.
type Origin string

// The origins.
const (
	Created Origin = "created"
	Adopted Origin = "adopted"
)

// Record is what is remembered about one Service. It is written before the
// change that it describes.
type Record struct {
	Version int       `json:"version"`
	Cluster string    `json:"cluster"`
	UID     types.UID `json:"uid"`
	// Class shows whether the Service changed its class, or the daemon changed the classes that it serves.
	Class string `json:"class,omitempty"`
	// Robotlb means that robotlb's defaults apply, also once its finalizer is gone.
	Robotlb bool `json:"robotlb,omitempty"`
	// Since is when the Service got the balancer. On a shared one, the earliest Service is the owner.
	Since time.Time `json:"since,omitzero"`
	// Host is the Service whose share-with let this one in from another namespace.
	Host types.UID `json:"host,omitempty"`
	// Named is the balancer name that the Service asked for while it had an adopted balancer.
	Named string `json:"named,omitempty"`
	// Tenant is nil unless the tenant limits have been applied to the Service.
	Tenant *Tenant `json:"tenant,omitempty"`
	// Ports are the balancer's ports that this Service holds.
	Ports []int `json:"ports,omitempty"`
	// NodePorts are the Service's node ports, and those that it has given up while a listener still leads there.
	NodePorts []int `json:"nodePorts,omitempty"`
	// QuickChecks are the ports under policy Local. After a rollback, the previous release keeps their checks quick.
	QuickChecks []int `json:"quickChecks,omitempty"`
	// Inherited maps "key" or "port/key" to the value found at takeover.
	Inherited Values `json:"inherited,omitempty"`
	// Defaults maps a key to the default that the balancer has got, from a variable or by the daemon's choice.
	// It is nil in the records of earlier releases.
	Defaults Values `json:"defaults,omitzero"`
	// Private means that the Service has been private, and has not asked to be public since.
	Private bool `json:"private,omitempty"`
	// Certificates means that the Service may have managed certificates.
	Certificates bool `json:"certificates,omitempty"`
	// Retiring is since when other balancers have replaced this one. Retired means that retire-after has passed since.
	Retiring time.Time `json:"retiring,omitzero"`
	Retired  bool      `json:"retired,omitempty"`
	// Left is when the Service was deleted. The record stays for its certificates, or for a retained balancer.
	Left     time.Time `json:"left,omitzero"`
	Balancer Balancer  `json:"balancer,omitzero"`
}

// Values are settings, written as in annotations.
type Values = map[config.Key]string

// AwaitsCreation reports whether the record is for a balancer whose ID is not known yet.
func (r Record) AwaitsCreation() bool { return r.Version != 0 && r.Balancer.ID == 0 && r.Left.IsZero() }

// WithSettingsOf returns r with the settings that another record keeps.
func (r Record) WithSettingsOf(other Record) Record {
	r.Inherited, r.Defaults, r.Private = other.Inherited, other.Defaults, other.Private
	return r
}

// Forgets reports whether r omits a port, target, label or certificate that an earlier record lists.
func (r Record) Forgets(earlier Record) bool {
	was, is := earlier.Balancer, r.Balancer
	keepsAll := lo.Every(r.Ports, earlier.Ports) && lo.Every(is.Targets, was.Targets) &&
		lo.Every(is.Labels, was.Labels) && lo.Every(is.ReverseDNS, was.ReverseDNS) &&
		lo.Every(is.LabelKeys(), was.LabelKeys())
	return !keepsAll || earlier.Certificates && !r.Certificates
}

// Balancer is the part of a Record that all Services on one balancer have in common.
type Balancer struct {
	// ID is 0 until the creation is known to have happened.
	ID     int64  `json:"id,omitempty"`
	Origin Origin `json:"origin,omitempty"`
	// Token is the digest of the token that last showed the balancer.
	Token string `json:"token,omitempty"`

	// Targets, Labels and ReverseDNS list the parts that we added. Other tools may have added more.
	Targets    hetzner.Targets `json:"targets,omitempty"`
	Labels     []string        `json:"labels,omitempty"`
	ReverseDNS []string        `json:"reverseDNS,omitempty"`
	// UnknownTargets may be ours: they were there when the records were lost, or a Service selected their Node.
	UnknownTargets hetzner.Targets `json:"unknownTargets,omitempty"`
	// NewTargets replace other targets, and have not passed their health checks yet.
	NewTargets hetzner.Targets `json:"newTargets,omitempty"`
	// Switches are those whose new target has not passed its health checks yet.
	Switches []Switch `json:"switches,omitempty"`
	// KeptTargets stay until their replacement works, because it has not passed its checks in time.
	KeptTargets hetzner.Targets `json:"keptTargets,omitempty"`
	// TakenOut are the machines that are out of the balancer for now, and have to be put back.
	TakenOut hetzner.Targets `json:"takenOut,omitempty"`
	// Backoffs are those of the additions that were rolled back. Each try of one interrupts traffic.
	Backoffs []Backoff `json:"backoffs,omitempty"`
	Original Original  `json:"original,omitzero"`

	// ServerLabel is the key of the label that makes servers targets.
	ServerLabel string `json:"serverLabel,omitempty"`
	// FormerLabels are earlier keys that are still to be cleaned up.
	FormerLabels []string `json:"formerLabels,omitempty"`
	// PrimaryIP is the address that must outlive the balancer.
	PrimaryIP string `json:"primaryIP,omitempty"`
	Undo      Undo   `json:"undo,omitzero"`
	// Copy means that this cluster was found to be a restored copy, and that the balancer serves the original.
	Copy bool `json:"copy,omitempty"`
}

// LabelKeys returns every key that servers may carry for the balancer.
func (b Balancer) LabelKeys() []string {
	return lo.Compact(append([]string{b.ServerLabel}, b.FormerLabels...))
}

// Switch is the move of a Node between its public and its private address.
type Switch struct {
	From hetzner.Target `json:"from"`
	To   hetzner.Target `json:"to"`
	// Worked means that From was seen to pass a health check.
	Worked bool `json:"worked,omitempty"`
}

// IsInPlace reports whether the two targets cannot exist together: Hetzner takes a server only once.
func (s Switch) IsInPlace() bool {
	return s.From.Machine() == s.To.Machine() && s.From.Via+s.To.Via == ""
}

// Part is a part of a balancer. One field is set, or none.
type Part struct {
	Attachment hetzner.Attachment `json:"attachment,omitzero"`
	Target     hetzner.Target     `json:"target,omitzero"`
	Listener   hetzner.Listener   `json:"listener,omitzero"`
}

// IsSet reports whether there is a part.
func (p Part) IsSet() bool {
	return p.Attachment.Network != 0 || p.Listener.Port != 0 || !p.Target.IsZero()
}

// Addition returns the change that adds the part.
func (p Part) Addition() hetzner.Change {
	switch {
	case p.Attachment.Network != 0:
		return hetzner.Attach{To: p.Attachment}
	case p.Listener.Port != 0:
		return hetzner.AddListener{Listener: p.Listener}
	}
	return hetzner.AddTarget{Target: p.Target}
}

// Undo is the part that was removed so that a step could run. It is put back if that step is refused.
type Undo struct {
	For string `json:"for,omitempty"`
	Part
	// OnlyHealthy means that no other target was healthy. Target then also comes back if its replacement fails
	// the health check.
	OnlyHealthy bool `json:"onlyHealthy,omitempty"`
	// CheckedSince is when that replacement was added.
	CheckedSince time.Time `json:"checkedSince,omitzero"`
}

// Backoff says when to try again to add a part.
type Backoff struct {
	Part
	// Code and Message are Hetzner's refusal. They are empty for a target that failed its health check.
	Code    string    `json:"code,omitempty"`
	Message string    `json:"message,omitempty"`
	Tries   int       `json:"tries"`
	Until   time.Time `json:"until"`
}

// Original is what an adopted balancer had before we changed it, so that a hand-back can restore it.
type Original struct {
	Name      Change[string] `json:"name,omitzero"`
	Type      Change[string] `json:"type,omitzero"`
	Algorithm Change[string] `json:"algorithm,omitzero"`
	Public    Change[bool]   `json:"public,omitzero"`
	Protected Change[bool]   `json:"protected,omitzero"`

	// ReverseIPv4, ReverseIPv6 and Labels are somebody else's values that an annotation replaces.
	ReverseIPv4 string            `json:"reverseIPv4,omitempty"`
	ReverseIPv6 string            `json:"reverseIPv6,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
}

// Change is a value that we replaced. It is zero if we replaced none.
type Change[T comparable] struct {
	From T `json:"from"`
	To   T `json:"to"`
}

// With returns the change that accounts for setting a live value to the wanted one.
func (c Change[T]) With(live, wanted T) Change[T] {
	switch {
	case c.From == c.To && live != wanted:
		return Change[T]{live, wanted}
	case live == wanted && wanted == c.From:
		return Change[T]{}
	case live != wanted && wanted != c.From:
		c.To = wanted
	}
	return c
}

// Undone returns the value to hand back. A value that somebody else has set since stays.
func (c Change[T]) Undone(live T) T {
	if live == c.To {
		return c.From
	}
	return live
}

// Tenant is in the record of each Service to which the tenant limits have been applied.
type Tenant struct {
	// KeptPorts are the ports on the Nodes, other than the Service's own, that
	// its listeners have led to or checked since before the limits.
	KeptPorts []int `json:"keptPorts,omitempty"`
}
