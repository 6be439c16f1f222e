package desired

// Fate is what is to happen to the balancer.
//
// Deprecated: Use Action.
type Fate = Action
