package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	cloud "github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner/hetznertest"
	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/harness"
)

func finalizer(name string) func(*corev1.Service) {
	return func(s *corev1.Service) { s.Finalizers = append(s.Finalizers, name) }
}

var byHCCM = finalizer("service.kubernetes.io/load-balancer-cleanup")

// leftBehind makes the balancer and the status that an earlier controller left for a Service.
func leftBehind(w *World, service *corev1.Service, name string, edit func(*cloud.Balancer), published func(*cloud.Balancer) []string) (left *cloud.Balancer) {
	w.Cloud.Edit(func(s *cloud.State) {
		b := s.AddBalancer(name)
		for _, port := range service.Spec.Ports {
			b.Services = append(b.Services, cloud.TCP(int(port.Port), int(port.NodePort)))
		}
		edit(b)
		left = b.Clone()
	})
	w.PatchStatus(service.Name, "earlier", `{"loadBalancer":{"ingress":[{"ip":"`+strings.Join(published(left), `"},{"ip":"`)+`"}]}}`)
	return left
}

func leftByHCCM(w *World, service *corev1.Service, name string, ids []int64, edit func(*cloud.Balancer)) *cloud.Balancer {
	return leftBehind(w, service, name, func(b *cloud.Balancer) {
		b.Labels[hccmLabel] = string(service.UID)
		for _, id := range ids {
			b.Targets = append(b.Targets, cloud.Target{Server: id})
		}
		edit(b)
	}, func(b *cloud.Balancer) []string { return []string{b.IPv4} })
}

func TestTakeoverAddsTheNodesThatHCCMMissed(t *testing.T) {
	w := world(t)
	ids := w.AddNodes("node", 3)
	leftByHCCM(w, w.AddService("web", byHCCM), "web", ids[:1], func(*cloud.Balancer) {})
	leftByHCCM(w, w.AddService("deleted", byHCCM), "deleted", ids, func(*cloud.Balancer) {})
	w.DeleteService("deleted")
	w.Start()
	w.AwaitTargets("web", ids...)
	w.Remove("deleted")
	w.Expect(len(w.Balancers()) == 1, "a deletion that HCCM left unfinished should be finished")
}
