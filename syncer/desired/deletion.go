package desired

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// Outcome is what happens to a balancer when its last Service goes.
type Outcome int

// The outcomes.
const (
	// Deleted deletes the balancer.
	Deleted Outcome = iota + 1
	// Retained keeps a balancer that we created, for a later Service with the same name.
	Retained
	// HandedBack returns an adopted balancer to whoever created it.
	HandedBack
	// StillInUse leaves the balancer to a Service that we no longer serve.
	StillInUse
)

// Deletion is an Outcome and its cause.
type Deletion struct {
	Outcome Outcome
	// Because says why the balancer is not deleted.
	Because string
}

// chooseDeletion decides whether a balancer may be deleted with its last Service. It has every rule that keeps one.
func chooseDeletion(s *settings.Spec, live *observe.State, owners targetOwners) Deletion {
	onDelete, protect := s.Balancer.OnDelete, s.Balancer.Protect
	keep := Retained
	if live.Adopted() {
		keep = HandedBack
	}
	exists := func(service *settings.Service) bool { return service.Service != nil }
	switch isLast := len(s.Active) == 0; {
	case isLast && slices.ContainsFunc(live.Members, ownership.Member.IsDormant):
		return Deletion{Outcome: StillInUse}
	case isLast && !live.Exists():
		return Deletion{Outcome: Deleted}
	case onDelete.Invalid || protect.Invalid:
		return Deletion{keep, "an annotation about its deletion is invalid"}
	case s.RetainsAddress:
		return Deletion{keep, "spec.loadBalancerIP names its address"}
	case onDelete.Value == config.Retain:
		return Deletion{keep, "on-delete is retain"}
	case live.Adopted() && onDelete.Value != config.Delete:
		return Deletion{keep, "it was adopted"}
	case live.Adopted() && len(owners.foreign)+len(live.ForeignListeners()) > 0:
		return Deletion{keep, "it has parts that are not ours"}
	case len(live.OtherServices) > 0:
		return Deletion{keep, "it serves another Service"}
	case protect.Value || live.Balancer.Protected && !protect.Stated():
		return Deletion{keep, "it is protected"}
	case !live.Abandoned && !slices.ContainsFunc(s.Services, exists):
		return Deletion{keep, "its Service vanished"}
	}
	return Deletion{Outcome: Deleted}
}

// cleanUp decides for a group in which no Service is served any more.
func cleanUp(s *settings.Spec, live *observe.State, owners targetOwners) *Wanted {
	w := &Wanted{Action: CleanUp, Balancer: live.Balancer, OnDelete: chooseDeletion(s, live, owners)}
	if ports := live.OrphanedPorts; len(ports) > 0 {
		// Kubernetes gives the node ports to other Services, which this address must not lead to.
		w.Balancer.Listeners = lo.Reject(w.Balancer.Listeners, func(l hetzner.Listener, _ int) bool {
			return slices.Contains(ports, l.Port)
		})
		return w
	}
	w.Owned = record.Balancer{
		PrimaryIP: live.Record.PrimaryIP, Targets: machinesOf(owners.ours), FormerLabels: live.ServerLabels.KeysInUse,
	}
	switch w.OnDelete.Outcome {
	case Deleted:
		w.Action, w.Balancer.Protected = Delete, false
		w.Related = keepPrimaryIPs(live)
	case Retained:
		o := retain(s, live)
		w.Balancer, w.Owned.Labels = o.balancer, o.ownLabels
	case HandedBack:
		o := handBack(live, owners)
		w.Balancer, w.Owned.Labels, w.Owned.ReverseDNS = o.balancer, o.ownLabels, o.ownReverseDNS
		w.Owned.Original = originalValues(o.replaced, &w.Balancer, live)
	case StillInUse:
		w.Owned = live.Record
	}
	if len(live.OtherServices) > 0 {
		w.Balancer.Targets = live.Balancer.Targets // their listeners need them
	}
	// Our listeners always go, because Kubernetes gives their node ports to other Services.
	w.Balancer.Listeners = live.ForeignListeners()
	certificates := newCertificates()
	certificates.deleteUnused(s, live, w.Balancer.Listeners)
	w.Related = joinChanges(w.Related, certificates.changes)
	w.HasCertificates = certificates.holders
	return w
}

// retain removes our server labels, and labels the balancer as retained.
func retain(s *settings.Spec, live *observe.State) options {
	o := options{balancer: live.Balancer}
	o.setLabels(config.Setting[map[string]string]{KeepLive: true}, live) // keeps every label
	b := &o.balancer
	b.Targets = lo.Reject(b.Targets, func(t hetzner.Target, _ int) bool {
		return t.Via != "" || observe.IsOurSelector(t)
	})
	labelForOldest(b.Labels, s.Services, live)
	if b.Labels[ownership.LabelRetained] == "" {
		b.Labels[ownership.LabelRetained] = live.RetainedLabel(s.Services[0].Member)
	}
	delete(b.Labels, ownership.LabelOnDelete)
	// With the UID of a Service that is gone, the balancer would look like another cluster's.
	delete(b.Labels, ownership.LabelHCCM)
	delete(b.Labels, ownership.LabelRobotlb)
	return o
}

// originalValues adds to the replaced labels and reverse DNS names the settings that wanted changes on an
// adopted balancer.
func originalValues(replaced record.Original, wanted *hetzner.Balancer, live *observe.State) record.Original {
	if !live.Adopted() {
		return record.Original{}
	}
	o, was, b := replaced, live.Record.Original, &live.Balancer
	o.Name = was.Name.With(b.Name, wanted.Name)
	o.Type = was.Type.With(b.Type.Name, wanted.Type.Name)
	o.Algorithm = was.Algorithm.With(b.Algorithm, wanted.Algorithm)
	o.Public = was.Public.With(b.Public, wanted.Public)
	o.Protected = was.Protected.With(b.Protected, wanted.Protected)
	return o
}

// handBack removes our targets, reverse DNS names and labels, and restores the settings that we changed.
func handBack(live *observe.State, owners targetOwners) options {
	o := options{balancer: live.Balancer}
	b, was := &o.balancer, live.Record.Original
	b.Targets = owners.foreign
	b.Name, b.Algorithm = was.Name.Undone(b.Name), was.Algorithm.Undone(b.Algorithm)
	b.Protected = was.Protected.Undone(b.Protected)
	listeners := len(live.ForeignListeners())
	if listeners == 0 { // whoever added a listener since relies on the interface as it is
		b.Public = was.Public.Undone(b.Public)
	}
	// Parts that were added since may no longer fit the earlier type.
	earlier, _ := live.Catalog.KnownType(was.Type.Undone(b.Type.Name))
	if earlier.Name != b.Type.Name && listeners <= earlier.MaxListeners && b.Reach() <= earlier.MaxTargets {
		b.Type = earlier
	}
	o.setReverseDNS(config.Setting[string]{}, config.Setting[string]{}, live)
	o.setLabels(config.Setting[map[string]string]{}, live)
	maps.DeleteFunc(b.Labels, func(key, _ string) bool {
		isOfOperator := key == ownership.LabelPaused || key == ownership.LabelTenant
		isOurs := strings.HasPrefix(key, ownership.LabelPrefix) && !isOfOperator
		return isOurs || key == ownership.LabelHCCM || key == ownership.LabelRobotlb
	})
	return o
}

// awaitAdopted changes nothing while an adopted balancer is missing. Whoever deleted it may be deleting its
// network too.
func awaitAdopted(s *settings.Spec, live *observe.State) *Wanted {
	w := &Wanted{Balancer: live.Balancer, OnDelete: Deletion{Outcome: Deleted}, HasCertificates: sets.New[string]()}
	for _, service := range s.Services {
		if service.Record.Certificates {
			w.HasCertificates.Insert(service.Key)
		}
	}
	for _, service := range s.Active {
		w.Problems.Add(service.Key, problem.BalancerMissing.Warning(
			fmt.Sprintf("the adopted balancer %d no longer exists, and is not created again, because somebody else made it",
				live.Missing),
			fmt.Sprintf("create a balancer named %s, which is then adopted; "+
				"to have one created, change or remove load-balancer.hetzner.cloud/name, or delete and recreate the Service",
				config.Quote(ownership.BalancerName(service.Service))),
		))
	}
	return w
}
