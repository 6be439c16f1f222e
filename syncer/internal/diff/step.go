package diff

import (
	"encoding/json"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// Step is one write to Hetzner, and how to treat it.
type Step struct {
	Key    Key
	Change hetzner.Change
	// Description is for people. No decision depends on it.
	Description hetzner.Description

	// Cosmetic steps do not affect traffic, and wait while the quota is low.
	Cosmetic bool
	// Related steps write to a certificate or a Primary IP, not to the balancer.
	Related bool
	// NeedsFreshRead marks steps that overwrite or delete what another tool may just have changed,
	// and removals that rely on the health of other targets.
	NeedsFreshRead bool
	// RollsBack means that the step puts back a part whose replacement failed.
	RollsBack bool
	// RollsBackAddition means that the step removes a target that was just added and never passed its health check.
	RollsBackAddition bool
	// Removes means that the step only removes something.
	Removes bool
	// Gap says how the step interrupts traffic, if it does.
	Gap string
	// Undo is the part that the step removes and a rollback puts back. It is recorded before the step starts.
	Undo record.Undo
}

// Key is equal for steps that ask the same of Hetzner.
type Key struct {
	kind   reflect.Type
	target hetzner.Target
	// arguments is the JSON of what else tells two changes of this kind apart.
	arguments string
}

// KeyOf leaves out what can differ between two tries of the same change.
func KeyOf(change hetzner.Change) Key {
	key := Key{kind: reflect.TypeOf(change)}
	switch c := change.(type) {
	case hetzner.AddTarget:
		key.target = c.Target
	case hetzner.RemoveTarget:
		key.target = c.Target
	case hetzner.RemoveListener:
		key.arguments = toJSON(c.Listener.Port)
	case hetzner.UploadCertificate:
		key.arguments = c.Name // it is derived from the chain, and a Key must not hold the private key
	case hetzner.RetryCertificate:
		key.arguments = toJSON(c.Certificate.ID)
	case hetzner.LabelCertificate:
		key.arguments = toJSON(c.Certificate.ID)
	case hetzner.DeleteCertificate:
		key.arguments = toJSON(c.Certificate.ID)
	case hetzner.Create:
		b := c.Balancer
		key.arguments = toJSON([]string{b.Name, b.Type.Name, b.Location, b.Zone}) + toJSON(b.Attachment) + toJSON(b.Listeners) + toJSON(len(b.Targets))
	default:
		key.arguments = toJSON(change)
	}
	return key
}

func toJSON[T any](value T) string {
	text, _ := json.Marshal(value) // changes hold only plain data
	return string(text)
}

func (k Key) String() string { return fmt.Sprint(k.kind, k.target, k.arguments) }

// Upload returns the name of the certificate, if the key is that of an upload.
func (k Key) Upload() (name string, uploads bool) {
	return k.arguments, k.kind == reflect.TypeFor[hetzner.UploadCertificate]()
}

// Target returns the target that the step adds or removes, if any.
func (s Step) Target() (target hetzner.Target, adds bool) {
	switch change := s.Change.(type) {
	case hetzner.AddTarget:
		return change.Target, true
	case hetzner.RemoveTarget:
		return change.Target, false
	}
	return hetzner.Target{}, false
}

// LabelsServer reports whether the step adds or removes a target by writing a server's label.
func (s Step) LabelsServer() bool { return s.Key.target.Via != "" }

// Creates reports whether the step creates the balancer.
func (s Step) Creates() bool {
	_, creates := s.Change.(hetzner.Create)
	return creates
}

// Replaces reports whether a change adds the replacement for the part in undo.
// It compares only the removed part, which the records of every release have.
func Replaces(change hetzner.Change, undo record.Undo) bool {
	replacesListener := func(l hetzner.Listener) bool {
		return undo.Listener.Port != 0 && l.Port != undo.Listener.Port && l.Collides(undo.Listener)
	}
	switch c := change.(type) {
	case hetzner.Attach:
		return undo.Attachment.Network != 0 && !undo.Attachment.Satisfies(c.To)
	case hetzner.AddTarget:
		return c.Target != undo.Target && c.Target.Machine() == undo.Target.Machine()
	case hetzner.AddListener:
		return replacesListener(c.Listener)
	case hetzner.UpdateListener:
		return replacesListener(c.Listener)
	}
	return false
}

// HasPart reports whether an Undo has something to put back.
func HasPart(undo record.Undo) bool {
	return undo.Attachment.Network != 0 || undo.Listener.Port != 0 || undo.Target != hetzner.Target{}
}

func onlyRemoves(change hetzner.Change, from *hetzner.Balancer) bool {
	switch c := change.(type) {
	case hetzner.RemoveTarget, hetzner.RemoveListener, hetzner.Detach, hetzner.Delete, hetzner.DeleteCertificate:
		return true
	case hetzner.SetLabels:
		return labels.SelectorFromValidatedSet(c.To).Matches(labels.Set(from.Labels))
	}
	return false
}
