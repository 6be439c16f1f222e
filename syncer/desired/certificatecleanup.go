package desired

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// certificates sums up what the listeners of all Services need.
type certificates struct {
	// wanted includes certificates that are not issued yet.
	wanted sets.Set[int64]
	// holders are the keys of the Services that have a certificate of their own.
	// For those in uncertain, a missing or invalid setting hides which certificates are wanted.
	holders, uncertain sets.Set[string]
	changes            []hetzner.Change
}

func newCertificates() *certificates {
	return &certificates{wanted: sets.New[int64](), holders: sets.New[string](), uncertain: sets.New[string]()}
}

func (u *certificates) add(serviceKey string, choice certificateChoice) {
	u.wanted.Insert(choice.ids...).Insert(choice.heldBack...)
	u.changes = append(u.changes, choice.changes...)
	if choice.managed {
		u.holders.Insert(serviceKey)
	}
	if choice.uncertain {
		u.uncertain.Insert(serviceKey)
	}
}

// deleteUnused deletes the Services' own certificates that no wanted listener uses.
func (u *certificates) deleteUnused(s *settings.Spec, live *observe.State, wanted hetzner.Listeners) {
	maps.Copy(u.wanted, wanted.CertificateIDs())
	for _, service := range s.Services {
		if service.Retired { // the certificates stay with its other balancers
			continue
		}
		leavesManaged := service.IsLeaving() && service.Settings.CertificateType.Value == config.Managed
		if u.holders.Has(service.Key) || service.Record.Certificates || leavesManaged {
			u.deleteUnusedOrders(service, live)
		}
		u.deleteUnusedUploads(service, live)
	}
}

// deleteUnusedOrders first keeps a managed certificate for a while, so that an edit
// or a deletion that is undone costs no order.
func (u *certificates) deleteUnusedOrders(service *settings.Service, live *observe.State) {
	subject, grace := wait.Subject{Service: service.Key}, live.Timings.CertificateGrace
	if end := cmp.Or(service.Record.Left, live.Now).Add(grace); !service.IsActive() && live.Now.Before(end) {
		u.holders.Insert(service.Key)
		live.Await(live.WaitFor(wait.ServiceToReturn, subject).At(end))
		return
	}
	isOther := func(id int64) bool { return id != live.Balancer.ID && live.Project.Balancer(id) != nil }
	for _, c := range live.Catalog.CertificatesSince(service.Record.Left) {
		if !live.HasOrdered(service.Member, c) {
			continue
		}
		deletion := hetzner.DeleteCertificate{Certificate: c}
		isUnused := !u.uncertain.Has(service.Key) && !u.wanted.Has(c.ID) && !slices.ContainsFunc(c.UsedBy, isOther)
		if service.IsActive() {
			u.holders.Insert(service.Key)
		}
		if service.IsActive() && isUnused {
			subject.Step = hetzner.TraitsOf(deletion).Key
			isUnused = !live.AwaitFor(live.WaitFor(wait.ServiceToReturn, subject), grace)
		}
		if isUnused {
			u.changes = append(u.changes, deletion)
		}
	}
}

// deleteUnusedUploads deletes the certificates from Secrets that nobody needs. An
// upload belongs to its namespace, so whichever Service stops using it last deletes it.
// There is no grace period, because a new upload costs only a request.
func (u *certificates) deleteUnusedUploads(service *settings.Service, live *observe.State) {
	hasUploads := len(settings.TLSSecretsOf(service.Member, live.Config)) > 0
	if service.IsDormant() || !hasUploads && !service.Record.Certificates {
		return
	}
	for _, c := range live.Catalog.CertificatesSince(service.Record.Left) {
		namespace := live.UploadedFor(c)
		if namespace == "" {
			continue
		}
		hasUploads = hasUploads || live.Balancer.HasCertificate(c.ID)
		// Another namespace deletes its own uploads. If it has left, one can remain that findUpload let us use.
		isOfOther := namespace != service.Namespace() && live.Catalog.HasCertificateRecord(namespace)
		if !u.wanted.Has(c.ID) && !isOfOther && !isOnOtherBalancer(c, live) && !isInNamedSecret(namespace, c, live) {
			hasUploads, u.changes = true, append(u.changes, hetzner.DeleteCertificate{Certificate: c})
		}
	}
	if hasUploads && service.IsActive() {
		u.holders.Insert(service.Key)
	}
}

// isOnOtherBalancer goes by the listeners, which show our own changes at once.
// UsedBy is as old as the listing, and counts only while a balancer is changing.
func isOnOtherBalancer(c hetzner.Certificate, live *observe.State) bool {
	return slices.ContainsFunc(live.Catalog.Balancers(), func(b *hetzner.Balancer) bool {
		return b.ID != live.Balancer.ID &&
			(b.HasCertificate(c.ID) || (b.Busy() || b.Stale) && slices.Contains(c.UsedBy, b.ID))
	})
}

// isInNamedSecret keeps an upload that a Service of its namespace has not put on a listener yet.
// Only the Secret that the upload came from is worth a read, because a namespace can name thousands.
func isInNamedSecret(namespace string, c hetzner.Certificate, live *observe.State) bool {
	for _, m := range live.Catalog.Served(namespace) {
		for _, name := range settings.TLSSecretsOf(m, live.Config) {
			secret := live.Secrets[types.NamespacedName{Namespace: namespace, Name: name}]
			isSource := kube.SecretLabelValue(name) == c.Labels[kube.LabelSecret]
			if isSource {
				secret = live.Catalog.Secret(namespace, name)
			}
			isUnknown := secret.State == kube.Unread || secret.State == kube.Unavailable
			if isSource && isUnknown || secret.Pair.Digest == c.Labels[kube.LabelDigest] {
				return true
			}
		}
	}
	return false
}
