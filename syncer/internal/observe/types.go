package observe

import (
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

// KnownTypes returns the balancer types, the smallest first, and costs no request.
// Until they have been listed it returns an estimate, which has no certificate limits.
func (c *Catalog) KnownTypes() []hetzner.TypeInfo {
	if len(c.project.Types.Items) > 0 {
		return c.project.Types.Items
	}
	estimate := make([]hetzner.TypeInfo, len(hetzner.Types))
	for i, t := range hetzner.Types {
		estimate[i].Type = t
	}
	return estimate
}

// ListTypes asks for Hetzner's own list of types. One listing serves until a name is missing from it.
func (c *Catalog) ListTypes() { require(&c.needs.Types, hetzner.AnyTime) }

// Type finds a type by its name. Only a name that is not known costs a request.
func (c *Catalog) Type(name string) (hetzner.TypeInfo, bool) {
	types := c.KnownTypes()
	if i := slices.IndexFunc(types, func(t hetzner.TypeInfo) bool { return t.Name == name }); i >= 0 {
		return types[i], true
	}
	require(&c.needs.Types, c.recent())
	return hetzner.TypeInfo{Type: hetzner.TypeNamed(name)}, false
}

// MostTargets returns how many targets the largest known type takes.
func (c *Catalog) MostTargets() (most int) {
	for _, t := range c.KnownTypes() {
		most = max(most, t.MaxTargets)
	}
	return most
}
