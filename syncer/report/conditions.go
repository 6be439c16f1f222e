package report

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

const (
	readyCondition    = "LoadBalancerReady"
	degradedCondition = "LoadBalancerDegraded"

	maxMessageLength = 4096
)

// State is what a Service's status should say.
type State struct {
	// Ingress is nil to leave the addresses as they are.
	Ingress  []corev1.LoadBalancerIngress
	Serving  bool
	Problems problem.Problems
	// Overdue are waits past their deadline. The caller logs them.
	Overdue problem.Problems
	// Stalled means that the balancer could not be read, so a Service that is ready stays ready, unless its pods are Unreached.
	Stalled, Unreached bool
}

// Degraded reports whether any problem is more than a notice.
func (s State) Degraded() bool {
	return len(s.Overdue) > 0 || s.Problems.HasWarning()
}

// HasConditions reports whether we have written to the Service's status.
func HasConditions(service *corev1.Service) bool {
	return meta.FindStatusCondition(service.Status.Conditions, readyCondition) != nil
}

// IsReady reports whether the Service's status says that its balancer serves it.
func IsReady(service *corev1.Service) bool {
	return meta.IsStatusConditionTrue(service.Status.Conditions, readyCondition)
}

// WithoutConditions returns the status without our conditions.
func WithoutConditions(status corev1.ServiceStatus) corev1.ServiceStatus {
	status.Conditions = lo.Reject(status.Conditions, func(c metav1.Condition, _ int) bool {
		return c.Type == readyCondition || c.Type == degradedCondition
	})
	return status
}

// applyTo returns the status with the state written into it.
func (s State) applyTo(current corev1.ServiceStatus) corev1.ServiceStatus {
	status := *current.DeepCopy()
	if s.Ingress != nil {
		status.LoadBalancer.Ingress = s.Ingress
	}
	notices, warnings := lo.FilterReject(problem.Sorted(slices.Concat(s.Overdue, s.Problems)), func(p problem.Problem, _ int) bool {
		return p.Notice
	})

	degraded := condition(degradedCondition, false, problem.AsExpected, "", nil)
	if len(warnings) > 0 {
		degraded = condition(degradedCondition, true, warnings[0].Reason, "", warnings)
	}
	ready := condition(readyCondition, false, problem.Provisioning, "the balancer is being set up", notices)
	if s.Serving {
		ready = condition(readyCondition, true, problem.Serving, "the balancer is serving", notices)
	} else if len(warnings) > 0 && warnings[0].MayBlock() {
		ready = condition(readyCondition, false, warnings[0].Reason, "", slices.Concat(warnings, notices))
	}
	if !s.Stalled || s.Unreached || !meta.IsStatusConditionTrue(status.Conditions, readyCondition) {
		meta.SetStatusCondition(&status.Conditions, ready)
	}
	meta.SetStatusCondition(&status.Conditions, degraded)
	return status
}

func condition(kind string, isTrue bool, reason problem.Reason, firstLine string, listed problem.Problems) metav1.Condition {
	lines := []string{firstLine}
	for _, p := range listed {
		lines = append(lines, string(p.Reason)+": "+p.String())
	}
	return metav1.Condition{
		Type: kind, Status: lo.Ternary(isTrue, metav1.ConditionTrue, metav1.ConditionFalse),
		Reason: string(reason), Message: truncate(strings.TrimSpace(strings.Join(lines, "\n"))),
	}
}

func truncate(message string) string {
	if len(message) <= maxMessageLength {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessageLength], "") + "…"
}
