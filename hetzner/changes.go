package hetzner

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/labels"
)

// To add a kind of write, add a type that implements Change. Plan it in package diff with p.doIf, and with a Gap if
// it interrupts traffic, however briefly. Add it to traits_test.go. The guard, the backoff, the log and plan need no change. A new route also
// goes into the fake in hetznertest.

// Change is one write to Hetzner, as a value.
type Change interface {
	// Describe says what the change does to b.
	Describe(b Balancer) Description
	// Apply predicts b after the change. It marks the result Stale where only a
	// read can tell, and returns the zero Balancer if there is none any more.
	Apply(b Balancer) Balancer

	traits() Traits
	send(c *call) error
}

// Description is a Change in words.
type Description struct {
	Action string `json:"action"`
	Old    string `json:"old,omitempty"`
	New    string `json:"new,omitempty"`
}

func (d Description) String() string {
	if d.Old != "" && d.New != "" {
		return fmt.Sprintf("%s from [%s] to [%s]", d.Action, d.Old, d.New)
	}
	return strings.TrimSpace(d.Action + " " + d.Old + d.New)
}

// call is what a Change needs to send itself.
type call struct {
	*Project
	ctx       context.Context
	balancers *hcloud.LoadBalancerClient
	balancer  *hcloud.LoadBalancer
	running   *runningChange // nil if there is no balancer
	action    *hcloud.Action // nil until Hetzner has started one
}

// started takes the reply to a request that starts an action.
func (c *call) started(action *hcloud.Action, _ *hcloud.Response, err error) error {
	c.action = action
	return err
}

// noAction takes the reply to a request that is complete in it.
func noAction[T any](_ T, _ *hcloud.Response, err error) error { return err }

// Create makes a balancer with all that one request can carry.
type Create struct{ Balancer Balancer }

func (c Create) traits() Traits {
	// Only the number of targets counts, so that a replaced Node does not end a backoff.
	b := c.Balancer
	place := [...]string{b.Name, b.Type.Name, b.Location, b.Zone}
	key := Key{
		arguments: fmt.Sprintf("%q %v %v %v %#v %d", place, b.IPv4, b.IPv6, b.Attachment, b.Listeners, len(b.Targets)),
	}
	return Traits{
		Key: key, Part: BalancerPart, Adds: true, shownBy: (*Balancer).HasAddress, refine: c.refineError,
		Exposes: b.Public,
	}
}

func (c Create) Describe(Balancer) Description {
	b := c.Balancer
	parts := []string{fmt.Sprintf("%q, %s in %s%s", b.Name, b.Type.Name, b.Location, b.Zone)}
	if b.Attachment.Network != 0 {
		parts = append(parts, b.Attachment.String())
	}
	for _, l := range b.Listeners {
		parts = append(parts, fmt.Sprintf("%s %d to %d", l.Protocol, l.Port, l.Destination))
	}
	return Description{
		Action: "create balancer",
		New:    strings.Join(append(parts, fmt.Sprintf("%d targets", len(b.Targets))), ", "),
	}
}

func (c Create) Apply(b Balancer) Balancer {
	created := c.Balancer
	created.ID, created.Stale = b.ID, true
	return created
}

func (c Create) send(call *call) error {
	b := c.Balancer
	options := hcloud.LoadBalancerCreateOpts{
		Name: b.Name, Labels: b.Labels, PublicInterface: &b.Public,
		LoadBalancerType: &hcloud.LoadBalancerType{Name: b.Type.Name},
		Algorithm:        &hcloud.LoadBalancerAlgorithm{Type: hcloud.LoadBalancerAlgorithmType(b.Algorithm)},
		NetworkZone:      hcloud.NetworkZone(b.Zone),
		Services:         mapEach(b.Listeners, Listener.createOptions),
		Targets:          mapEach(b.Targets, Target.createOptions),
	}
	if b.Location != "" {
		options.Location = &hcloud.Location{Name: b.Location}
	}
	if b.Attachment.Network != 0 {
		options.Network = &hcloud.Network{ID: b.Attachment.Network}
	}
	if b.IPv4.PrimaryIP != 0 || b.IPv6.PrimaryIP != 0 {
		options.PublicNet = &hcloud.LoadBalancerCreateOptsPublicNet{IPv4: b.IPv4.primaryIP(), IPv6: b.IPv6.primaryIP()}
	}
	result, _, err := call.balancers.Create(call.ctx, options)
	if err != nil {
		return err
	}
	call.action, call.balancer.ID = result.Action, result.LoadBalancer.ID
	call.running = call.inventory.beginCreated(call.token, balancerFrom(result.LoadBalancer),
		c)
	return nil
}

// refineError marks the account's limit of balancers. The limits of a type
// have the same code, and the names of limits are not documented. So a limit is
// the account's unless its name or the size of the request points to the type.
func (c Create) refineError(e *Error) {
	if e.Code != string(hcloud.ErrorCodeResourceLimitExceeded) {
		return
	}
	b, limits := c.Balancer, c.Balancer.Type
	namesPart := slices.ContainsFunc([]string{"target", "service", "certificate"},
		func(part string) bool { return strings.Contains(e.limits, part) })
	e.balancerLimit = !namesPart && b.Reach() <= limits.MaxTargets && len(b.Listeners) <= limits.MaxListeners
}

// Delete removes the balancer.
type Delete struct{}

func (Delete) traits() Traits {
	return Traits{Part: BalancerPart, Removes: true, CutsTraffic: true, NeedsFreshRead: true}
}

func (Delete) Describe(b Balancer) Description {
	return Description{Action: "delete balancer", Old: strconv.Quote(b.Name)}
}

func (Delete) Apply(Balancer) Balancer { return Balancer{} }

func (Delete) send(c *call) error {
	result, _, err := c.balancers.DeleteWithResult(c.ctx, c.balancer)
	c.action = result.Action
	return err
}

// Rename changes the balancer's name.
type Rename struct{ To string }

func (r Rename) traits() Traits {
	return Traits{Part: MetadataPart}
}

func (r Rename) Describe(b Balancer) Description {
	return Description{"rename", strconv.Quote(b.Name), strconv.Quote(r.To)}
}

func (r Rename) Apply(b Balancer) Balancer { b.Name = r.To; return b }

func (r Rename) send(c *call) error {
	return noAction(c.balancers.Update(c.ctx, c.balancer, hcloud.LoadBalancerUpdateOpts{Name: r.To}))
}

// SetLabels replaces all of the balancer's labels.
type SetLabels struct{ To map[string]string }

func (s SetLabels) traits() Traits {
	return Traits{Part: MetadataPart, NeedsFreshRead: true}
}

func (s SetLabels) Describe(b Balancer) Description {
	old, added := labelsNotIn(b.Labels, s.To), labelsNotIn(s.To, b.Labels)
	if added == "" {
		return Description{Action: "remove labels", Old: old}
	}
	return Description{"set labels", old, added}
}

func labelsNotIn(all, other labels.Set) string {
	return lo.OmitBy(all, func(key, value string) bool { return other.Has(key) && other[key] == value }).String()
}

func (s SetLabels) Apply(b Balancer) Balancer { b.Labels = s.To; return b }

func (s SetLabels) send(c *call) error {
	return noAction(c.balancers.Update(c.ctx, c.balancer, hcloud.LoadBalancerUpdateOpts{Labels: s.To}))
}

// SetType makes the balancer larger or smaller.
type SetType struct{ To Type }

func (s SetType) traits() Traits {
	return Traits{Key: keyOf(s.To.Name), Part: SettingPart}
}

func (s SetType) Describe(b Balancer) Description {
	return Description{"change type", b.Type.Name, s.To.Name}
}

func (s SetType) Apply(b Balancer) Balancer {
	if b.Type.Name != s.To.Name {
		b.Type, b.Stale = s.To, true
	}
	return b
}

func (s SetType) send(c *call) error {
	return c.started(c.balancers.ChangeType(c.ctx, c.balancer,
		hcloud.LoadBalancerChangeTypeOpts{LoadBalancerType: &hcloud.LoadBalancerType{Name: s.To.Name}}))
}

// SetAlgorithm changes how connections are spread.
type SetAlgorithm struct{ To string }

func (s SetAlgorithm) traits() Traits {
	return Traits{Part: SettingPart, quick: true}
}

func (s SetAlgorithm) Describe(b Balancer) Description {
	return Description{"change algorithm", b.Algorithm, s.To}
}

func (s SetAlgorithm) Apply(b Balancer) Balancer { b.Algorithm = s.To; return b }

func (s SetAlgorithm) send(c *call) error {
	return c.started(c.balancers.ChangeAlgorithm(c.ctx, c.balancer,
		hcloud.LoadBalancerChangeAlgorithmOpts{Type: hcloud.LoadBalancerAlgorithmType(s.To)}))
}

// SetProtection turns delete protection on or off.
type SetProtection struct{ To bool }

func (s SetProtection) traits() Traits {
	return Traits{Part: SettingPart, quick: true, NeedsFreshRead: !s.To}
}

func (s SetProtection) Describe(b Balancer) Description {
	return Description{"change protection", strconv.FormatBool(b.Protected), strconv.FormatBool(s.To)}
}

func (s SetProtection) Apply(b Balancer) Balancer { b.Protected = s.To; return b }

func (s SetProtection) send(c *call) error {
	return c.started(c.balancers.ChangeProtection(c.ctx, c.balancer, hcloud.LoadBalancerChangeProtectionOpts{Delete: &s.To}))
}

// SetPublic turns the public interface on or off.
type SetPublic struct{ To bool }

func (s SetPublic) traits() Traits {
	return Traits{Part: NetworkPart, CutsTraffic: !s.To, Exposes: s.To}
}

func (s SetPublic) Describe(b Balancer) Description {
	return Description{"change public interface", strconv.FormatBool(b.Public), strconv.FormatBool(s.To)}
}

func (s SetPublic) Apply(b Balancer) Balancer {
	b.Public = s.To
	b.Stale = b.Stale || !b.HasAddress()
	return b
}

func (s SetPublic) send(c *call) error {
	if s.To {
		return c.started(c.balancers.EnablePublicInterface(c.ctx, c.balancer))
	}
	return c.started(c.balancers.DisablePublicInterface(c.ctx, c.balancer))
}

// SetReverseDNS names a public address. An empty name restores Hetzner's own.
type SetReverseDNS struct {
	IPv6 bool
	To   Address
}

func (s SetReverseDNS) address(b *Balancer) *Address {
	if s.IPv6 {
		return &b.IPv6
	}
	return &b.IPv4
}

func (s SetReverseDNS) traits() Traits {
	return Traits{Part: MetadataPart}
}

func (s SetReverseDNS) Describe(b Balancer) Description {
	return Description{
		"change reverse DNS",
		s.address(&b).ReverseDNS,
		strings.TrimSpace(s.To.IP + " " + s.To.ReverseDNS),
	}
}

func (s SetReverseDNS) Apply(b Balancer) Balancer { *s.address(&b) = s.To; return b }

func (s SetReverseDNS) send(c *call) error {
	return c.started(c.balancers.ChangeDNSPtr(c.ctx, c.balancer, s.To.IP, lo.EmptyableToPtr(s.To.ReverseDNS)))
}

// Attach joins a network.
type Attach struct{ To Attachment }

func (a Attach) traits() Traits {
	return Traits{
		Part: NetworkPart, Adds: true, shownBy: func(read *Balancer) bool { return read.Attachment.Satisfies(a.To) },
	}
}

func (a Attach) Describe(Balancer) Description {
	return Description{Action: "attach", New: a.To.String()}
}

func (a Attach) Apply(b Balancer) Balancer { b.Attachment, b.Stale = a.To, true; return b }

func (a Attach) send(c *call) error {
	_, subnet, _ := net.ParseCIDR(a.To.Range) // nil for none
	return c.started(c.balancers.AttachToNetwork(c.ctx, c.balancer, hcloud.LoadBalancerAttachToNetworkOpts{
		Network: &hcloud.Network{ID: a.To.Network}, IP: net.ParseIP(a.To.IP), IPRange: subnet,
	}))
}

// Detach leaves a network. Whether private targets survive that is not known.
type Detach struct{ From Attachment }

func (d Detach) traits() Traits {
	return Traits{
		Part: NetworkPart, Removes: true, shownBy: func(read *Balancer) bool { return read.Attachment.Network == 0 },
		CutsTraffic: true,
	}
}

func (d Detach) Describe(Balancer) Description {
	return Description{Action: "detach", Old: d.From.String()}
}

func (Detach) Apply(b Balancer) Balancer {
	b.Attachment, b.Stale = Attachment{}, true
	b.Targets = without(b.Targets, func(t Target) bool { return t.Private })
	return b.withoutTargetHealth(Target.NeedsNetwork)
}

func (d Detach) send(c *call) error {
	return c.started(c.balancers.DetachFromNetwork(c.ctx, c.balancer,
		hcloud.LoadBalancerDetachFromNetworkOpts{Network: &hcloud.Network{ID: d.From.Network}}))
}

// without returns a copy, nil if it is empty, so that equal sets compare equal.
func without[T any](items []T, drop func(T) bool) (kept []T) {
	for _, item := range items {
		if !drop(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
