package status

import (
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// Unserved reports our annotations, or a misspelt class of ours, on a Service that we do not serve.
func Unserved(c *config.Config, service *corev1.Service) problem.Problems {
	// With our finalizer, an installation for another class serves it, or we are cleaning it up.
	if service == nil || service.DeletionTimestamp != nil || ownership.Serves(c, service) || ownership.HasOwnFinalizer(service) {
		return nil
	}
	if typo := config.MisspeltClass(ownership.Class(service), c.Classes); typo != nil {
		return problem.OfMistakes(problem.NotServed, typo)
	}
	names := lo.Without(config.OwnAnnotations(service.Annotations), config.SpreadKey.Name()) // spread works on any Service
	if len(names) == 0 {
		return nil
	}
	p, why := problem.Problem{Reason: problem.NotServed}, "it has no loadBalancerClass"
	switch class := ownership.Class(service); {
	case service.Spec.Type != corev1.ServiceTypeLoadBalancer:
		// Charts often put the same annotations on all their Services.
		why, p.Notice, p.Remedy = "its type is "+string(service.Spec.Type), true, "remove the annotations, or make it a LoadBalancer"
	case class != "":
		why, p.Remedy = "its class is "+config.Quote(class), "remove the annotations, or add the class to LBSYNC_CLASSES"
	default:
		p.Remedy = "do not recreate it to add a class: HCCM ignores these annotations, and deletes the balancer with its addresses; " +
			"to serve it, turn HCCM's balancer controller off and then set LBSYNC_CLAIM_UNCLASSED=true"
	}
	p.Message = fmt.Sprintf("%s: no effect, because the Service is not served by hcloud-lb-sync: %s", problem.List(names), why)
	return problem.Problems{p}
}
