package apiserver

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const firstNodePort = 30000

// defaultService fills in defaults, allocates node ports, and clears what the Service's type does not allow.
func (s *Server) defaultService(service, old *corev1.Service) {
	spec := &service.Spec
	spec.Type = cmp.Or(spec.Type, corev1.ServiceTypeClusterIP)
	spec.SessionAffinity = cmp.Or(spec.SessionAffinity, corev1.ServiceAffinityNone)
	spec.ExternalTrafficPolicy = cmp.Or(spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
	spec.AllocateLoadBalancerNodePorts = cmp.Or(spec.AllocateLoadBalancerNodePorts, new(true))
	if len(spec.IPFamilies) == 0 {
		spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
	}
	balanced := spec.Type == corev1.ServiceTypeLoadBalancer
	external := balanced || spec.Type == corev1.ServiceTypeNodePort
	for i := range spec.Ports {
		port := &spec.Ports[i]
		port.Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
		port.TargetPort = cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
		if !external {
			port.NodePort = 0
		} else if port.NodePort == 0 && *spec.AllocateLoadBalancerNodePorts {
			port.NodePort = s.nextNodePort()
		}
	}
	if !balanced || spec.ExternalTrafficPolicy != corev1.ServiceExternalTrafficPolicyLocal {
		spec.HealthCheckNodePort = 0
	} else if spec.HealthCheckNodePort == 0 {
		spec.HealthCheckNodePort = s.nextNodePort()
	}
	if !external {
		spec.ExternalTrafficPolicy = ""
	}
	if !balanced {
		spec.LoadBalancerClass, spec.AllocateLoadBalancerNodePorts = nil, nil
	}
	if !balanced && old.Spec.Type == corev1.ServiceTypeLoadBalancer {
		service.Status.LoadBalancer = corev1.LoadBalancerStatus{}
	}
	for i, ingress := range service.Status.LoadBalancer.Ingress {
		if ingress.IP != "" && ingress.IPMode == nil {
			service.Status.LoadBalancer.Ingress[i].IPMode = new(corev1.LoadBalancerIPModeVIP)
		}
	}
}

func (s *Server) nextNodePort() int32 {
	s.nodePorts++
	return firstNodePort + s.nodePorts
}

func validateService(service *corev1.Service) (invalid field.ErrorList) {
	path := field.NewPath("status", "loadBalancer", "ingress")
	for i, ingress := range service.Status.LoadBalancer.Ingress {
		if service.Spec.Type != corev1.ServiceTypeLoadBalancer {
			invalid = append(invalid, field.Forbidden(path, "needs a Service of type LoadBalancer"))
		}
		if ingress.IP == "" && ingress.IPMode != nil {
			invalid = append(invalid, field.Forbidden(path.Index(i).Child("ipMode"), "needs an IP"))
		}
	}
	return invalid
}
