package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/harness"
)

func TestUnservablePortsAreExplained(t *testing.T) {
	w := world(t)
	w.AddNode("node")
	w.Start()
	w.AddService("quic", Ports(443), func(s *corev1.Service) {
		s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Name: "quic", Port: 4433, Protocol: corev1.ProtocolUDP})
	})
	noNodePorts := func(s *corev1.Service) { s.Spec.AllocateLoadBalancerNodePorts = new(false) }
	w.AddService("some", Ports(80, 81), noNodePorts, Set("ports=80: {destination-port: 8080}"))
	w.AddService("none", noNodePorts)

	for service, reason := range map[string]string{"quic": "UnsupportedProtocol", "some": "NoNodePort"} {
		w.AwaitCondition(service, "Ready", yes)
		ports := w.AwaitProblem(service, reason).Status.LoadBalancer.Ingress[0].Ports
		w.Expect(len(ports) == 2 && ports[0].Error == nil && *ports[1].Error == "hcloud-lb-sync/"+reason, "port status: %+v", ports)
	}
	w.AwaitCondition("none", "Ready", no, "NoNodePort", "allocateLoadBalancerNodePorts")
	w.Expect(len(w.Balancers()) == 2, "a balancer without a listener is billed for nothing")
}
