package desired

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// source is where one certificate comes from. One field is set.
type source struct{ secret, reference, domains string }

func sourcesOf(namespace string, s *config.Settings) sets.Set[source] {
	sources := sets.New[source]()
	for _, name := range s.TLSSecrets.Value {
		sources.Insert(source{secret: namespace + "/" + name})
	}
	if s.CertificateType.Value == config.Managed {
		if len(s.ManagedDomains.Value) > 0 {
			sources.Insert(source{domains: fmt.Sprint(s.ManagedDomains.Value, s.ManagedStaging.Value)})
		}
	} else if s.Certificates.Stated() || len(sources) == 0 {
		for _, reference := range s.Certificates.Value {
			sources.Insert(source{reference: reference})
		}
	}
	return sources
}

// excess are the ports that name more certificates than the balancer can hold. Nothing is read or ordered for them,
// except to renew what they serve.
type excess struct {
	ports       sets.Set[*settings.Port]
	why, remedy string
}

// findExcess counts the certificates that the balancer is asked to have. Ports that ask for no more than they have get
// their room first.
func findExcess(s *settings.Spec, live *observe.State) excess {
	largest := live.Balancer.Type
	for _, name := range []string{s.Balancer.Type.Value, s.Balancer.MaxType.Value} {
		if t, _ := live.Catalog.KnownType(name); largest.SmallerThan(t) {
			largest = t
		}
	}
	admitted := sets.New[source]()
	for id := range live.ForeignListeners().CertificateIDs() {
		admitted.Insert(source{reference: fmt.Sprint(id)})
	}
	found, asked := excess{ports: sets.New[*settings.Port]()}, admitted.Clone()
	for _, grows := range []bool{false, true} {
		for _, service := range s.Active {
			for _, port := range service.Ports {
				sources := sourcesOf(service.Namespace(), &port.Settings)
				if port.Settings.Protocol.Value != "https" || grows != (len(sources) > len(port.Live.HTTP.Certificates)) {
					continue
				}
				maps.Copy(asked, sources)
				if with := admitted.Union(sources); len(with) <= largest.MaxCertificates {
					admitted = with
				} else {
					found.ports.Insert(port)
				}
			}
		}
	}
	if len(found.ports) > 0 {
		live.Catalog.ListTypes()
		found.why = fmt.Sprintf("an %s takes %d certificates, and %d are asked for", largest.Name,
			largest.MaxCertificates, len(asked))
		limit := size{chosen: largest, offered: offeredTypes(live)}
		found.remedy = limit.growthRemedy(demand{certificates: len(asked)}) + "use fewer certificates"
	}
	return found
}

// sharedCertificates are on several live listeners. Hetzner changes one listener at a time, so such a certificate stays
// on the balancer beside its replacement for a moment.
func sharedCertificates(live *observe.State) []int64 {
	return lo.FindDuplicates(lo.FlatMap(live.Balancer.Listeners, func(l hetzner.Listener, _ int) []int64 {
		return l.HTTP.Certificates
	}))
}

func certificatesDuringChange(wanted []ownedListener, live *observe.State) int {
	ids := sets.New(sharedCertificates(live)...)
	for _, l := range wanted {
		ids.Insert(l.HTTP.Certificates...)
	}
	return len(ids)
}

// awaitRoom lets the listeners that replace a shared certificate wait while the type has no room for both.
func awaitRoom(wanted []ownedListener, size size, live *observe.State) (fitting []ownedListener, found Findings) {
	need := certificatesDuringChange(wanted, live)
	for _, l := range wanted {
		current, _ := live.Balancer.Listener(l.Port)
		added, dropped := lo.Difference(l.HTTP.Certificates, current.HTTP.Certificates)
		if need > size.chosen.MaxCertificates && len(added) > 0 && lo.Some(dropped, sharedCertificates(live)) {
			l.HTTP.Certificates = current.HTTP.Certificates
			why := fmt.Sprintf("an %s takes %d certificates, and the change needs %d for a moment, because ports that "+
				"share a certificate change one after the other", size.chosen.Name, size.chosen.MaxCertificates, need)
			remedy := size.growthRemedy(demand{certificates: need}) + "serve the renewed certificate on one port only"
			found.Problems.Add(l.owner.Key, keepsCertificates(l.Port, why, remedy))
		}
		fitting = append(fitting, l)
	}
	return fitting, found
}

func keepsCertificates(port int, why, remedy string) problem.Problem {
	return problem.TooManyCertificates.Warning(
		fmt.Sprintf("port %d does not get its new certificates: %s", port, why),
		remedy,
	).About(fmt.Sprint(port))
}

// renewalsOnly keeps the certificates of a live listener, and follows the Secrets that they came from.
func renewalsOnly(service *settings.Service, port *settings.Port, live *observe.State) certificateChoice {
	served := *port
	served.Settings.TLSSecrets.Value = lo.Filter(port.Settings.TLSSecrets.Value, func(name string, _ int) bool {
		return isServed(name, port.Live, live)
	})
	return certificateChoice{uncertain: true}.withSecrets(service, &served, live)
}

// maxUnusedOrders is how many managed certificates a Service may have ordered and given up, before it has to wait for
// their deletion. Hetzner limits the orders of the whole project.
const maxUnusedOrders = 3

// refuseOrder says why a Service may not order another managed certificate now.
func refuseOrder(service *settings.Service, live *observe.State) problem.Problems {
	unused := 0
	for _, c := range live.Catalog.Certificates() {
		names := func(p *settings.Port) bool { return slices.Equal(p.Settings.ManagedDomains.Value, c.Domains) }
		isInUse := slices.ContainsFunc(service.Ports, names) || live.Balancer.HasCertificate(c.ID)
		if live.HasOrdered(service.Member, c) && !isInUse && !isOnOtherBalancer(c, live) {
			unused++
		}
	}
	if unused < maxUnusedOrders {
		return refuseTenantCertificate(service.Namespace(), live)
	}
	return problem.Problems{problem.EditedTooOften.Warning(
		fmt.Sprintf("no certificate is ordered while the Service has %d that it no longer names", unused),
		fmt.Sprintf("wait; they are deleted after %s without use", live.Timings.CertificateGrace),
	).About("certificates")}
}

// refuseTenantCertificate says why a namespace may not get another certificate, ordered or uploaded.
func refuseTenantCertificate(namespace string, live *observe.State) problem.Problems {
	limits := live.Config.Tenants
	isOwn := func(c hetzner.Certificate) bool { return live.OwnerOf(c).Namespace == namespace }
	if !limits.IsTenant(namespace) || lo.CountBy(live.Catalog.Certificates(), isOwn) < limits.MaxCertificates {
		return nil
	}
	return problem.Problems{problem.PolicyRefused.Warning(
		fmt.Sprintf("one more certificate for namespace %s, which may have %d, is refused "+
			"(rule certificate-count: a tenant may have only LBSYNC_TENANT_MAX_CERTIFICATES certificates)",
			namespace, limits.MaxCertificates),
		"use fewer certificates, or ask the operator to raise LBSYNC_TENANT_MAX_CERTIFICATES",
	).About("certificate-count")}
}
