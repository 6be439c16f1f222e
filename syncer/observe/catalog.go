package observe

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// Catalog answers lookups from what is already known, and notes how new each listing and
// Secret has to be for the answers to hold. The reconcile then reads what is missing and
// runs the stages again. So a listing that no stage uses costs no request.
type Catalog struct {
	*Input

	// Needs and Waits are what the lookups so far need, and what they wait for.
	Needs Needs
	Waits wait.List
}

// Needs is what the lookups have to be based on.
type Needs struct {
	hetzner.Needs
	// Secrets have to be read again.
	Secrets []types.NamespacedName
}

// Balancers returns all balancers of the project, as of the last audit.
func (c *Catalog) Balancers() []*hetzner.Balancer { return c.Project.Balancers.Items }

// Servers returns the servers from a listing of any age.
func (c *Catalog) Servers() hetzner.Servers { return c.serversSince(hetzner.AnyTime) }

// ServersFor returns a listing that is newer than a Node. An older one could
// lack its server, or show an earlier server with the same name.
func (c *Catalog) ServersFor(node *kube.Node) hetzner.Servers { return c.serversSince(node.Seen) }

func (c *Catalog) serversSince(notBefore time.Time) hetzner.Servers {
	require(&c.Needs.Servers, notBefore)
	return c.Project.Servers.Items
}

// Network finds a network by its name or ID.
func (c *Catalog) Network(reference string) (hetzner.Network, bool) {
	require(&c.Needs.Networks, c.Now.Add(-c.Timings.ListingMaxAge))
	return findByNameOrID(c.Project.Networks.Items, reference, c.RecheckNetworks,
		func(n hetzner.Network) (int64, string) { return n.ID, n.Name })
}

// Certificates returns all certificates of the project.
func (c *Catalog) Certificates() []hetzner.Certificate { return c.CertificatesSince(time.Time{}) }

// CertificatesSince returns a listing that is newer than an event.
func (c *Catalog) CertificatesSince(event time.Time) []hetzner.Certificate {
	require(&c.Needs.Certificates, wait.Latest(event, c.Now.Add(-c.Timings.ListingMaxAge)))
	return c.Project.Certificates.Items
}

// Certificate finds a certificate by its name or ID.
func (c *Catalog) Certificate(reference string) (hetzner.Certificate, bool) {
	return findByNameOrID(c.Certificates(), reference, c.RecheckCertificates,
		func(c hetzner.Certificate) (int64, string) { return c.ID, c.Name })
}

// HasCertificateNamed reports whether a name is taken.
func (c *Catalog) HasCertificateNamed(name string) bool {
	return slices.ContainsFunc(c.Certificates(), func(other hetzner.Certificate) bool { return other.Name == name })
}

// AwaitCertificate has the certificates read again until a pending one is issued.
func (c *Catalog) AwaitCertificate(pending hetzner.Certificate) {
	c.wait(wait.Certificate, config.Quote(pending.Name), c.poll(&c.Needs.Certificates, pending.Created))
}

// AwaitHealth notes a wait for a health check to pass, and reports whether the last read was too early to tell.
// With polls, it has the balancer read three times in each interval of the check. Once the check has had its
// time, the pauses grow until the audits are enough.
func (c *Catalog) AwaitHealth(w wait.Wait, check hetzner.Check, polls bool) (pending bool) {
	interval, readAt := time.Duration(check.Interval)*time.Second, c.Balancer.ReadAt
	due := w.Since.Add(wait.KubeProxySync + check.Delay() + hetzner.ReadLag)
	pause := max(wait.MinPoll, interval/3, c.Now.Sub(due)/2)
	if polls && pause < c.Config.ResyncInterval {
		c.RecheckBalancer(c.Now.Add(-pause * 3 / 4))
		w.Until = readAt.Add(pause)
	}
	c.Waits = append(c.Waits, w)
	return readAt.Before(due)
}

// PrimaryIP finds a Primary IP by its address or ID. It returns nil if the project has none.
func (c *Catalog) PrimaryIP(reference string) *hetzner.PrimaryIP {
	c.Needs.PrimaryIPs, c.Needs.PrimaryIP = append(c.Needs.PrimaryIPs, reference), c.recent()
	return c.Project.PrimaryIPs[reference].Items
}

// RecheckServers asks for a recent listing. Call it before you report a
// problem, or interrupt traffic, because of what the servers show.
func (c *Catalog) RecheckServers() { require(&c.Needs.Servers, c.recent()) }

// RecheckBalancers asks for a listing of the balancers that is newer than an event.
func (c *Catalog) RecheckBalancers(event time.Time) { require(&c.Needs.Balancers, event) }

// RecheckBalancer asks for a read of the group's balancer that is newer than an event.
func (c *Catalog) RecheckBalancer(event time.Time) { require(&c.Needs.Balancer, event) }

// RecheckNetworks is RecheckServers for networks.
func (c *Catalog) RecheckNetworks() { require(&c.Needs.Networks, c.recent()) }

// RecheckCertificates is RecheckServers for certificates.
func (c *Catalog) RecheckCertificates() { require(&c.Needs.Certificates, c.recent()) }

// recent is never before the last edit. The longer ago that was, the older a listing may be.
func (c *Catalog) recent() time.Time {
	maxAge := lo.Clamp(c.Now.Sub(c.EditedAt)/4, c.Timings.MinRecheck, c.Timings.MaxRecheck)
	return wait.Latest(c.Now.Add(-maxAge), c.EditedAt)
}

// poll has a listing read again and again, with pauses that grow with the time since began. It returns when to read next.
func (c *Catalog) poll(listing *time.Time, began time.Time) (next time.Time) {
	pause := max(min(c.Now.Sub(began)/4, c.Timings.MinRecheck), wait.MinPoll)
	require(listing, c.Now.Add(-pause*3/4))
	return c.Now.Add(pause)
}

// confirmAbsence reports whether a group certainly has no balancer. recordedID
// is 0 if its records name none.
func (c *Catalog) confirmAbsence(recordedID int64) bool {
	createVisibleAt := c.Memory.CreateVisibleAt
	if c.Now.Before(createVisibleAt) {
		c.wait(wait.Listing, "", createVisibleAt)
		return false
	}
	c.RecheckBalancers(createVisibleAt)
	if recordedID == 0 {
		return true
	}
	// A paged listing can miss a balancer. Only a read by ID proves that it is deleted.
	c.Needs.BalancerID, c.Needs.Balancer = recordedID, hetzner.AnyTime
	deleted := slices.Contains(c.Project.Gone, recordedID)
	if !deleted {
		c.wait(wait.Listing, "", c.Now.Add(wait.Tick))
	}
	return deleted
}

func (c *Catalog) wait(reason *wait.Reason, detail string, until time.Time) {
	c.Waits = append(c.Waits, c.Wait(reason).About(detail).At(until))
}

func require(listing *time.Time, notBefore time.Time) { *listing = wait.Latest(*listing, notBefore) }

// findByNameOrID prefers an ID, as Hetzner's own tools do. It calls recheck if there is no such item.
func findByNameOrID[T any](items []T, reference string, recheck func(), identify func(T) (int64, string)) (found T, ok bool) {
	for _, item := range items {
		id, name := identify(item)
		if strconv.FormatInt(id, 10) == reference {
			return item, true
		}
		if name == reference {
			found, ok = item, true
		}
	}
	if !ok {
		recheck()
	}
	return found, ok
}

// KnownTypes returns the balancer types, the smallest first, and costs no request.
// Until they have been listed it returns an estimate.
func (c *Catalog) KnownTypes() []hetzner.Type {
	return lo.CoalesceSliceOrEmpty(c.Project.Types.Items, hetzner.Types)
}

// ListTypes asks for Hetzner's own list of types, in place of the estimate.
func (c *Catalog) ListTypes() { require(&c.Needs.Types, hetzner.AnyTime.Add(1)) }

// KnownType finds a type by its name. One that is not found has no room for anything.
func (c *Catalog) KnownType(name string) (hetzner.Type, bool) {
	t, found := lo.Find(c.KnownTypes(), func(t hetzner.Type) bool { return t.Name == name })
	if !found && name != "" {
		c.ListTypes()
	}
	t.Name = name
	return t, found
}

// OfferedType is KnownType for a type that is about to be ordered. The estimate serves until Hetzner refuses an order.
func (c *Catalog) OfferedType(name string) (hetzner.Type, bool) {
	require(&c.Needs.Types, hetzner.AnyTime)
	t, found := c.KnownType(name)
	if !found {
		require(&c.Needs.Types, c.recent())
	}
	return t, found && !t.IsWithdrawn(c.Now)
}

// Locations costs no request. Until they have been listed it returns those that this release knows.
func (c *Catalog) Locations() []hetzner.Location {
	return lo.CoalesceSliceOrEmpty(c.Project.Locations.Items, hetzner.KnownLocations)
}

// ZoneOf returns the network zone of a location, or "" if there is no such location.
func (c *Catalog) ZoneOf(name string) string {
	location, found := lo.Find(c.Locations(), func(l hetzner.Location) bool { return l.Name == name })
	if !found && name != "" {
		c.RecheckLocations()
	}
	return location.Zone
}

// RecheckLocations is RecheckServers for locations.
func (c *Catalog) RecheckLocations() { require(&c.Needs.Locations, c.recent()) }

// Secret returns a TLS Secret. There is no watch, so it also waits for the next read.
func (c *Catalog) Secret(namespace, name string) kube.Secret {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	secret, maxAge := c.Secrets[key], c.Timings.SecretMaxAge
	if secret.State != kube.Valid {
		// Soon after an edit, somebody is probably about to create or correct the Secret.
		maxAge = min(max(c.Now.Sub(c.EditedAt)/4, wait.MinPoll), maxAge)
	}
	if expiry := secret.ReadAt.Add(maxAge); expiry.After(c.Now) && !secret.ReadAt.Before(c.EditedAt) {
		c.wait(wait.Secret, key.String(), expiry)
	} else {
		c.Needs.Secrets = append(c.Needs.Secrets, key)
	}
	return secret
}

// Served returns all Services of a namespace that we serve. They share what is uploaded from its Secrets.
func (c *Catalog) Served(namespace string) (served []ownership.Member) {
	for key, service := range c.Services {
		if service.Namespace == namespace && ownership.Serves(c.Config, service) {
			served = append(served, ownership.Member{Key: key, Role: ownership.Active, Service: service, Record: c.Records[key]})
		}
	}
	return served
}

// HasCertificateRecord reports whether any Service of a namespace is recorded as having certificates.
func (c *Catalog) HasCertificateRecord(namespace string) bool {
	for key, known := range c.Records {
		if known.Certificates && strings.HasPrefix(key, namespace+"/") {
			return true
		}
	}
	return false
}
