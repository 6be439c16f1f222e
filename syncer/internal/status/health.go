package status

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/spec"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/timing"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// unhealthyPorts reports the listeners on which every target failed its check at the last read.
func unhealthyPorts(service *spec.Service, listeners []hetzner.Listener, published []corev1.LoadBalancerIngress, in Input) (found []problem.Problem) {
	for _, listener := range listeners {
		health := in.Live.Balancer.Health[listener.Port]
		if health.Unhealthy == 0 || health.Healthy+health.Unknown > 0 {
			continue
		}
		o := outcome{Input: in, service: service, listener: listener}
		if i := slices.IndexFunc(service.Ports, func(p spec.Port) bool { return int(p.Port) == listener.Port && p.Protocol == corev1.ProtocolTCP }); i >= 0 {
			o.port = service.Ports[i]
		}
		found = append(found, problem.Problem{
			Reason: problem.NoHealthyTarget, Subject: fmt.Sprint(listener.Port),
			Message: fmt.Sprintf("no target passes the health check of port %d; Hetzner says %s; the check is %s, %s",
				listener.Port, strings.Join(health.Diagnoses, ", "), describeCheck(listener.Check), o.checkOrigin()),
			Remedy: strings.Join(o.healthRemedies(health, published), "; "),
		})
	}
	return found
}

func describeCheck(c hetzner.Check) string {
	if c.Protocol == "tcp" {
		return fmt.Sprintf("TCP on port %d", c.Port)
	}
	protocol := "HTTP"
	if c.HTTP.TLS {
		protocol = "HTTPS"
	}
	return fmt.Sprintf("%s on port %d for %s%s, expecting %s", protocol, c.Port, c.HTTP.Domain, c.HTTP.Path, strings.Join(c.HTTP.StatusCodes, " or "))
}

// checkOrigin names the settings that chose the check's protocol and port.
func (o outcome) checkOrigin() string {
	if !o.Live.OwnsListener(o.service.Member, o.listener) {
		return "set by the tool that made the listener"
	}
	if o.checksKubeProxy() {
		return "chosen by externalTrafficPolicy: Local"
	}
	s, stated := &o.port.Settings, o.port.Stated()
	var origins []string
	if s.CheckProtocol.Given() {
		origins = append(origins, spec.Origin(annotation.HealthCheckProtocol, s.CheckProtocol.Source, stated))
	} else if o.listener.Check.Protocol != "tcp" {
		origins = append(origins, spec.Origin(annotation.Protocol, s.Protocol.Source, stated)+" together with a health check setting")
	}
	if s.CheckPort.Given() {
		origins = append(origins, spec.Origin(annotation.HealthCheckPort, s.CheckPort.Source, stated))
	} else if s.DestinationPort.Given() {
		origins = append(origins, spec.Origin(annotation.DestinationPort, s.DestinationPort.Source, stated))
	}
	if len(origins) == 0 {
		return "the default without " + annotation.HealthCheckProtocol.Name()
	}
	return "chosen by " + strings.Join(origins, " and ")
}

// healthRemedies lists only the causes that are possible with this check and this diagnosis.
func (o outcome) healthRemedies(health hetzner.PortHealth, published []corev1.LoadBalancerIngress) (remedies []string) {
	if remedy := o.endpointsRemedy(); remedy != "" {
		return []string{remedy}
	}
	check := o.listener.Check
	// Each diagnosis that is about HTTP shows that the connection was made.
	connects := check.Protocol != "tcp" && !slices.ContainsFunc(health.Diagnoses, func(d string) bool { return !strings.Contains(d, "http") && !strings.HasPrefix(d, "layer7") })
	if !connects {
		remedies = append(remedies, fmt.Sprintf("check that port %d is open on the Nodes, and that no firewall blocks it", check.Port))
		remedies = append(remedies, o.ipvsRemedy(published)...)
	}
	switch {
	case o.checksKubeProxy():
		remedies = append(remedies, "check that a Node with a ready pod is a target", "if kube-proxy or its replacement gives a wrong answer, set "+annotation.HealthCheckProtocol.Name()+" to tcp")
	case check.Protocol != "tcp":
		remedies = append(remedies, "check that the backend agrees with the check about TLS, host, path and status codes")
	}
	if o.listener.Proxy && check.Protocol != "tcp" {
		remedies = append(remedies, "check that the backend expects the PROXY protocol")
	}
	return remedies
}

// endpointsRemedy returns "" unless the check depends on endpoints, and they explain its failure.
func (o outcome) endpointsRemedy() string {
	service, pods := o.service.Service, o.Live.Pods[o.service.Key]
	isNodePort := slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return int(p.NodePort) == o.listener.Check.Port })
	asksKubeProxy := o.listener.Check.Port == int(service.Spec.HealthCheckNodePort)
	switch {
	case asksKubeProxy && pods.InRollout():
		return fmt.Sprintf("the old pod's Node failed its check before the new pod's Node passed it: set minReadySeconds: %.0f in the Deployment", timing.SlowCheck.Seconds())
	case !isNodePort && !asksKubeProxy, pods.AnyServing():
		return ""
	case len(pods) > 0:
		return "no pod of the Service is ready: look at their readiness probes and logs"
	case o.Live.EndpointsWithoutNode.Has(o.service.Key) && asksKubeProxy:
		return "the Service's endpoints are on no Node, so no Node reports one: set " + annotation.HealthCheckProtocol.Name() + " to tcp, without a check port"
	case o.Live.EndpointsWithoutNode.Has(o.service.Key):
		return ""
	case len(service.Spec.Selector) == 0:
		return "the Service has no selector and no endpoint: give it a selector, or check the controller that writes its EndpointSlices"
	}
	return "the Service has no endpoint on any Node: start its pods, or correct its selector"
}

// ipvsRemedy applies if the checks come from an address that kube-proxy in IPVS mode binds on every Node.
// The Nodes then take the checks for their own packets, and drop them.
func (o outcome) ipvsRemedy(published []corev1.LoadBalancerIngress) []string {
	b := &o.Live.Balancer
	source, remedy := b.IPv4.IP, "set "+annotation.Hostname.Name()+", or reach the Nodes with "+annotation.UsePrivateIP.Name()
	if private, _ := o.Live.UsesPrivateTargets(); private {
		source, remedy = b.Attachment.IP, "set "+annotation.DisablePrivateIngress.Name()+" to true"
	}
	isBound := func(i corev1.LoadBalancerIngress) bool {
		return i.IP == source && (i.IPMode == nil || *i.IPMode == corev1.LoadBalancerIPModeVIP)
	}
	// The stored status lacks ipMode on a server that does not know the field.
	if !slices.ContainsFunc(slices.Concat(published, o.service.Service.Status.LoadBalancer.Ingress), isBound) {
		return nil
	}
	return []string{fmt.Sprintf("if kube-proxy runs in IPVS mode, it binds %s on every Node and the checks are dropped: %s", source, remedy)}
}
