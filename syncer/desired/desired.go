// Package desired is the stage that decides what the balancer should look like.
package desired

import (
	"slices"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// Action is what is to happen to the balancer.
type Action int

// The actions.
const (
	// None leaves the balancer as it is, and creates none.
	None Action = iota
	// Ensure creates or updates the balancer.
	Ensure
	// CleanUp removes our parts and keeps the balancer.
	CleanUp
	// Delete deletes the balancer, if there is one.
	Delete
)

// Wanted is the desired state of one group. Later stages do not modify it.
type Wanted struct {
	Action Action
	// Balancer is the whole balancer, foreign parts included. Its most important targets come first.
	Balancer hetzner.Balancer
	// Attachment is the network as the settings ask for it. The one in Balancer also has the address that Hetzner chose.
	Attachment hetzner.Attachment
	// Selector is the target that label mode uses, or zero.
	Selector hetzner.Target
	// Related are the changes to certificates and Primary IPs.
	Related []hetzner.Change
	// NodeOf names the Node of each wanted machine.
	NodeOf map[hetzner.Target]string
	// ForeignTargets are the targets in Balancer that are not ours.
	ForeignTargets hetzner.Targets
	// KeepsOthers means that no Node can be a target yet, so working targets that are not our Nodes stay.
	KeepsOthers bool
	// Removals says why each live machine that is not wanted has to go.
	Removals map[hetzner.Target]Removal
	// Out holds the machines that are, or are to be, out for a while. The value is true if that is for their pods.
	Out map[hetzner.Target]bool
	// Refused holds the machines that Hetzner does not accept as targets.
	Refused hetzner.TargetSet
	// ServingPorts are the ports that must keep a healthy target.
	ServingPorts []ServingPort
	// RecordedPorts are the ports that the Services of this cluster have had so far.
	RecordedPorts []int
	// OnDelete is what happens to the balancer when its last Service goes.
	OnDelete Deletion
	// Retirement is zero unless the balancer's location has left the Service's list.
	Retirement Retirement

	// Owned lists our parts of the balancer, for the records.
	Owned record.Balancer
	// Listeners holds each Service's listeners by its key.
	Listeners map[string]hetzner.Listeners
	// HasCertificates holds the keys of the Services that may have managed certificates.
	HasCertificates sets.Set[string]

	Findings
}

// Build returns the desired state.
func Build(s *settings.Spec, live *observe.State) *Wanted {
	if !live.Phase.Managed() {
		return unmanaged(live)
	}
	if live.Adopted() && !live.Exists() && len(s.Active) > 0 {
		return awaitAdopted(s, live)
	}
	nodes := selectNodes(s, live)
	owners := splitTargets(s, live, nodes)
	if len(s.Active) == 0 {
		return cleanUp(s, live, owners)
	}
	return serve(s, live, nodes, owners)
}

func serve(s *settings.Spec, live *observe.State, nodes selection, owners targetOwners) *Wanted {
	place := choosePlacement(s, live, nodes)
	network := chooseNetwork(s, live, nodes, place)
	listeners := chooseListeners(s, live, network)
	targets := chooseTargets(s, live, nodes, owners, place, network)
	fittingListeners := fitListeners(listeners, chooseSize(s, live, listeners, targets), live)
	targets = targets.besideForeignListeners(fittingListeners, live)
	size := chooseSize(s, live, listeners, targets)
	fittingTargets := fitTargets(targets, size, s, nodes)
	options := chooseOptions(s, live)
	ofList := checkLocations(s, live)
	retirement, ofRetirement := chooseRetirement(s, live, ofList.blocksCreate)

	b := options.balancer
	b.Location, b.Zone, b.Attachment, b.Public = place.location, place.zone, network.attachment, network.public
	b.Type, b.Listeners, b.Targets = size.chosen, fittingListeners.all, fittingTargets.all
	b.IPv4.PrimaryIP, b.IPv6.PrimaryIP = place.ipv4, place.ipv6
	certificates := listeners.certificates
	certificates.deleteUnused(s, live, b.Listeners)

	w := &Wanted{
		Action: Ensure, Balancer: b, Attachment: network.requested, Selector: targets.label.selector,
		Related:  joinChanges(place.changes, certificates.changes),
		Removals: findRemovals(owners.ours, fittingTargets, nodes, targets, live),
		Out:      targets.out, Refused: live.Refused, KeepsOthers: targets.keepsOthers,
		NodeOf: fittingTargets.nodeOf, ForeignTargets: owners.foreign, OnDelete: chooseDeletion(s, live, owners),
		Owned: record.Balancer{
			PrimaryIP: place.address, Labels: options.ownLabels, ReverseDNS: options.ownReverseDNS,
			ServerLabel: targets.label.key, FormerLabels: targets.label.formerKeys,
			UnknownTargets: owners.unknown, Original: originalValues(options.replaced, &b, live),
		},
		Listeners: fittingListeners.byService, HasCertificates: certificates.holders, Retirement: retirement,
	}
	w.add(nodes.Findings, owners.Findings, place.Findings, network.Findings, listeners.Findings, targets.Findings,
		size.Findings, fittingListeners.Findings, fittingTargets.Findings, options.Findings,
		findUnhealthyNodes(s, live, fittingTargets), ofList, ofRetirement)
	w.ServingPorts = findServingPorts(s, live, w)
	for _, service := range s.Services {
		if service.Service != nil {
			w.RecordedPorts = append(w.RecordedPorts, service.Record.Ports...)
		}
	}
	if !owners.ownsAll {
		w.Owned.Targets = machinesOf(owners.ours, fittingTargets.ours)
	}
	switch {
	case live.Balancer.CreateFailed && !live.Adopted():
		w.Action = Delete // the next reconcile creates it again
	case !live.Exists() && (w.blocksCreate || len(b.Listeners) == 0):
		w.Action = None
	}
	return w
}

// unmanaged changes nothing. A Service that is leaving somebody else's balancer has nothing to wait for.
func unmanaged(live *observe.State) *Wanted {
	w := &Wanted{Balancer: live.Balancer}
	if live.Phase == observe.Refused && live.Members[0].IsLeaving() {
		w.Action = CleanUp
	}
	return w
}

// applies reports whether a setting replaces the live value. On an adopted
// balancer, only a setting that a Service states does.
func applies[T any](setting config.Setting[T], live *observe.State) bool {
	return !live.Exists() || !setting.KeepLive && (!live.Adopted() || setting.Stated())
}

// joinChanges drops repeats: several ports can ask for the same certificate.
func joinChanges(lists ...[]hetzner.Change) []hetzner.Change {
	return lo.UniqBy(slices.Concat(lists...), func(change hetzner.Change) hetzner.Key { return hetzner.TraitsOf(change).Key })
}
