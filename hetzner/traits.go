package hetzner

import (
	"fmt"
	"reflect"
)

// Traits say what a Change means for those who plan and send it. Each kind of
// Change states them in its method traits, and no other code asks for its type.
type Traits struct {
	// Key is made from all fields of the change, unless its kind states one.
	Key  Key
	Part Part
	// Adds and Removes are both false for a change that modifies its part.
	Adds, Removes bool
	// CutsTraffic means that a port may serve less afterwards. Exposes means that one may become public.
	// The guard then compares the balancer with the result of Apply.
	CutsTraffic, Exposes bool
	// NeedsFreshRead means that the change overwrites or deletes what another tool may just
	// have changed, or that it relies on the health of other targets.
	NeedsFreshRead bool
	// Repeats means that Hetzner accepts the change and can still fail to carry it out, so it may be needed again.
	Repeats bool
	// Target, Listener and Certificate are set for a change of that part.
	Target      Target
	Listener    Listener
	Certificate Certificate

	// quick means that the action usually takes seconds.
	quick bool
	// shownBy tells whether a read has the result. It is needed only if Apply cannot predict the result in full.
	shownBy func(read *Balancer) bool
	// refine adds to an error what the reply does not say. It may be nil.
	refine func(*Error)
}

// Part is what a Change writes to.
type Part int

// The parts. Balancer is its creation and deletion, and Setting any other action on the whole of it.
// Metadata is the name, the labels and reverse DNS. Network includes the public interface.
const (
	BalancerPart Part = iota + 1
	MetadataPart
	SettingPart
	NetworkPart
	ListenerPart
	TargetPart
	CertificatePart
	PrimaryIPPart
)

// Key is equal for changes that ask the same of Hetzner. It leaves out what can differ between two tries.
type Key struct {
	kind   reflect.Type
	target Target
	// arguments is what else tells two changes of one kind apart.
	arguments string
}

func keyOf[T any](arguments T) Key { return Key{arguments: fmt.Sprintf("%#v", arguments)} }

func (k Key) String() string { return fmt.Sprint(k.kind, k.target, k.arguments) }

// TraitsOf returns the traits of a change.
func TraitsOf(change Change) Traits {
	t := change.traits()
	if t.Key == (Key{}) {
		t.Key = keyOf(change)
	}
	t.Key.kind = reflect.TypeOf(change)
	return t
}

// Creates reports whether the change creates the balancer.
func (t Traits) Creates() bool { return t.Part == BalancerPart && t.Adds }

// Deletes reports whether the change deletes the balancer.
func (t Traits) Deletes() bool { return t.Part == BalancerPart && t.Removes }

// IsAction reports whether the change goes to a path under /actions, for which Hetzner may have a second quota.
func (t Traits) IsAction() bool {
	return t.Part == TargetPart || t.Part == ListenerPart || t.Part == NetworkPart || t.Part == SettingPart
}

// PartKey is equal for changes of one kind to the same part, whatever value they set.
func (t Traits) PartKey() Key {
	part := keyOf(fmt.Sprint(t.Listener.Port, t.Certificate.Name))
	part.kind, part.target = t.Key.kind, t.Target
	return part
}
