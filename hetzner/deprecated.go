package hetzner

// Unborn reports whether the balancer has no address yet.
//
// Deprecated: Use [Balancer.HasAddress], which says the opposite.
func (b *Balancer) Unborn() bool { return !b.HasAddress() }

// LabelWish asks that a server carry, or not carry, a label.
//
// Deprecated: Use [LabelChange].
type LabelWish = LabelChange
