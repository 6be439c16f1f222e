package ownership

import (
	"cmp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// The labels on Hetzner resources.
const (
	LabelPrefix    = "hcloud-lb-sync/"
	LabelCluster   = LabelPrefix + "cluster"
	LabelNamespace = LabelPrefix + "namespace"
	LabelService   = LabelPrefix + "service"
	LabelOrigin    = LabelPrefix + "origin"
	LabelRetained  = LabelPrefix + "retained"
	LabelPaused    = LabelPrefix + "paused"
	// LabelOnDelete shows on-delete: retain while the Service exists, so that teardown sees it without the cluster.
	LabelOnDelete = LabelPrefix + "on-delete"
	// LabelOwner names the owner's namespace while LabelNamespace names a guest's.
	LabelOwner = LabelPrefix + "owner-namespace"
	// LabelTenant names the tenant that may use a resource. Only the operator writes or removes it.
	LabelTenant = LabelPrefix + "tenant"
	// LabelHCCM is how HCCM finds a Service's balancer and certificate.
	LabelHCCM = "hcloud-ccm/service-uid"
	// LabelRobotlb is how robotlb finds a Service's balancer.
	LabelRobotlb = "robotlb/service-uid"
	// LabelLocation has the location in a balancer's key.
	LabelLocation = LabelPrefix + "location"
)

const (
	ownFinalizer      = "hcloud-lb-sync/cleanup"
	standardFinalizer = "service.kubernetes.io/load-balancer-cleanup"
	robotlbFinalizer  = "robotlb/finalizer"
	robotlbClass      = "robotlb"
	// unlabelled stands for another cluster's HCCM in LBSYNC_TAKE_OVER_FROM.
	unlabelled = "unlabelled"
)

// Key returns "namespace/name".
func Key(service *corev1.Service) string { return service.Namespace + "/" + service.Name }

// Labels returns the labels that tie a resource to a Service.
func Labels(cluster, key string) map[string]string {
	namespace, name, _ := strings.Cut(key, "/")
	return map[string]string{LabelCluster: cluster, LabelNamespace: namespace, LabelService: name}
}

// KeyIn returns the Service that a resource's labels name.
func KeyIn(labels map[string]string) string {
	return labels[LabelNamespace] + "/" + labels[LabelService]
}

// OwnerIn returns the namespace that a balancer's labels name as its owner, or "".
func OwnerIn(labels map[string]string) string {
	return cmp.Or(labels[LabelOwner], labels[LabelNamespace])
}

// ClusterOf returns the ID of the cluster that has labelled a balancer, or "".
func ClusterOf(balancer *hetzner.Balancer) string { return balancer.Labels[LabelCluster] }

// OriginOf returns what a balancer's label says, or "".
func OriginOf(balancer *hetzner.Balancer) record.Origin {
	return record.Origin(balancer.Labels[LabelOrigin])
}

// Class returns the Service's loadBalancerClass, or "".
func Class(service *corev1.Service) string {
	return lo.FromPtr(service.Spec.LoadBalancerClass)
}

// WantsBalancer reports whether the Service asks for a balancer from anybody.
func WantsBalancer(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer && service.DeletionTimestamp == nil
}

// Serves reports whether the Service asks for a balancer from us.
func Serves(c *config.Config, service *corev1.Service) bool {
	return WantsBalancer(service) && classIsOurs(c, service)
}

func classIsOurs(c *config.Config, service *corev1.Service) bool {
	class := Class(service)
	return class == "" && c.ClaimUnclassed || slices.Contains(c.Classes, class)
}

// Finalizer returns the finalizer that a served Service gets. HCCM acts on the
// standard one. With it, HCCM can take back a Service without a class, but it
// would delete the balancer of a Service with a class.
func Finalizer(service *corev1.Service) string {
	if Class(service) == "" {
		return standardFinalizer
	}
	return ownFinalizer
}

// HasFinalizer reports whether the Service has our finalizer, HCCM's or robotlb's.
func HasFinalizer(service *corev1.Service) bool {
	return slices.ContainsFunc(service.Finalizers, isFinalizer)
}

// HasOwnFinalizer reports whether the Service has the finalizer that only we set.
func HasOwnFinalizer(service *corev1.Service) bool {
	return slices.Contains(service.Finalizers, ownFinalizer)
}

// WithoutFinalizers returns the finalizers that stay when we stop managing a
// Service. If it now asks another controller for a balancer, the standard one
// may be that controller's.
func WithoutFinalizers(service *corev1.Service, recordedClass string) []string {
	return lo.Reject(service.Finalizers, func(name string, _ int) bool {
		return isFinalizer(name) && (name != standardFinalizer || recordedClass == "")
	})
}

func isFinalizer(name string) bool {
	return name == ownFinalizer || name == standardFinalizer || name == robotlbFinalizer
}

func fromRobotlb(service *corev1.Service) bool {
	return Class(service) == robotlbClass || slices.Contains(service.Finalizers, robotlbFinalizer)
}

// BalancerName returns the name that the Service's balancer has or would get.
func BalancerName(service *corev1.Service) string {
	stated := config.NameKey.In(service.Annotations)
	if fromRobotlb(service) {
		return cmp.Or(stated, service.Name)
	}
	return cmp.Or(stated, defaultName(service.UID))
}

func defaultName(uid types.UID) string {
	name := "a" + strings.ReplaceAll(string(uid), "-", "")
	return name[:min(len(name), 32)]
}

// uidIn returns the UID of the Service that HCCM or robotlb has labelled a balancer for, or "".
func uidIn(b *hetzner.Balancer) string { return cmp.Or(b.Labels[LabelHCCM], b.Labels[LabelRobotlb]) }

func isInUse(b *hetzner.Balancer) bool { return b.Labels[LabelRetained] == "" }
