package record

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
