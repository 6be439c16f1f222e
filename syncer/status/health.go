package status

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// failingPort is a port on which no target passes.
type failingPort struct {
	port string
	// check is empty if the cause is known, because the check is then of no interest.
	cause, check string
	remedies     []string
}

// unhealthyPorts reports the listeners on which every target failed its check at the last read, once for each cause.
func unhealthyPorts(o outcome, listeners hetzner.Listeners) (found problem.Problems) {
	var failing []failingPort
	for _, listener := range listeners {
		health := o.Live.Balancer.Health[listener.Port]
		if health.Unhealthy > 0 && health.Healthy+health.Unknown == 0 {
			o.port, o.listener = o.TCPPort(listener.Port), listener
			failing = append(failing, o.diagnose(health))
		}
	}
	for _, alike := range lo.PartitionBy(failing, func(f failingPort) string { return f.cause }) {
		first, ports := alike[0], lo.Map(alike, func(f failingPort, _ int) string { return f.port })
		found = append(found, problem.NoHealthyTarget.Warning(
			first.cause+"; no target passes the health check of port "+problem.List(ports)+first.check,
			strings.Join(first.remedies, "; "),
		).About(first.port))
	}
	return found
}

func describeCheck(c hetzner.Check) string {
	if c.Protocol == "tcp" {
		return fmt.Sprintf("TCP on port %d", c.Port)
	}
	protocol := lo.Ternary(c.HTTP.TLS, "HTTPS", "HTTP")
	return fmt.Sprintf("%s on port %d for %s%s, expecting %s", protocol, c.Port, c.HTTP.Domain, c.HTTP.Path, strings.Join(c.HTTP.StatusCodes, " or "))
}

// checkOrigin names the settings that chose the check's protocol and port.
func (o outcome) checkOrigin() string {
	if !o.Live.OwnsListener(o.Member, o.listener) {
		return "set by the tool that made the listener"
	}
	if o.checksKubeProxy() {
		return "chosen by externalTrafficPolicy: Local"
	}
	s, stated := &o.port.Settings, o.port.Stated
	var origins []string
	if s.CheckProtocol.Given() {
		origins = append(origins, settings.Origin(config.HealthCheckProtocolKey, s.CheckProtocol.Source, stated))
	} else if o.listener.Check.Protocol != "tcp" {
		origins = append(origins, settings.Origin(config.ProtocolKey, s.Protocol.Source, stated)+" together with a health check setting")
	}
	if s.CheckPort.Given() {
		origins = append(origins, settings.Origin(config.HealthCheckPortKey, s.CheckPort.Source, stated))
	} else if s.DestinationPort.Given() {
		origins = append(origins, settings.Origin(config.DestinationPortKey, s.DestinationPort.Source, stated))
	}
	if len(origins) == 0 {
		return "the default without load-balancer.hetzner.cloud/health-check-protocol"
	}
	return "chosen by " + strings.Join(origins, " and ")
}

// diagnose gives a known cause alone. It guesses only after the checks have had their time.
func (o outcome) diagnose(health hetzner.PortHealth) failingPort {
	f, check := failingPort{port: fmt.Sprint(o.listener.Port)}, o.listener.Check
	// Each diagnosis that is about HTTP shows that the connection was made.
	isAboutHTTP := func(d string) bool { return strings.Contains(d, "http") || strings.HasPrefix(d, "layer7") }
	connects := check.Protocol != "tcp" && lo.EveryBy(health.Diagnoses, isAboutHTTP)

	cause, remedy := o.endpointsCause()
	if cause == "" {
		cause, remedy = o.pendingCause()
	}
	if cause == "" && !connects {
		cause, remedy = o.firewallCause()
	}
	if cause != "" {
		f.cause, f.remedies = cause, []string{remedy}
		return f
	}

	f.check = fmt.Sprintf("; Hetzner says %s; the check of port %s is %s, %s",
		problem.List(health.Diagnoses), f.port, describeCheck(check), o.checkOrigin())
	f.cause = "the Nodes do not give the answer that the check expects"
	if !connects {
		f.cause = "a firewall blocks the checks, or nothing listens on the address that the balancer uses"
		f.remedies = o.connectionRemedies()
	}
	switch {
	case o.checksKubeProxy():
		f.remedies = append(f.remedies, "if kube-proxy or its replacement gives a wrong answer, "+
			"set load-balancer.hetzner.cloud/health-check-protocol to tcp")
	case check.Protocol != "tcp":
		f.remedies = append(f.remedies, "check that the backend agrees with the check about TLS, host, path, status codes and the PROXY protocol")
	}
	return f
}

// pendingCause returns "" once the checks have had their time.
func (o outcome) pendingCause() (cause, remedy string) {
	const pending = "the health checks are pending"
	switch {
	case !awaitChecks(o, o.listener):
		return "", ""
	case o.IsLocal() && o.Pods.InRollout():
		return pending, "so that the old pod stays until the new pod's Node passes, set minReadySeconds: 10 in the Deployment"
	}
	return pending, "wait: the daemon reads them again"
}

// awaitChecks has the balancer read until a listener's checks pass, and reports whether they may still do so by themselves.
func awaitChecks(o outcome, listener hetzner.Listener) (pending bool) {
	live := o.Live
	w := live.WaitFor(wait.AnyHealthy, wait.Subject{Port: listener.Port}).About(fmt.Sprint(listener.Port))
	w.Since = wait.Latest(w.Since, live.Memory.StepAt) // a new target or check needs its time too
	if live.Memory.Generation == 0 {
		// In plan and after a restart, only the status knows for how long the checks have failed.
		for _, c := range o.Member.Service.Status.Conditions {
			if c.Reason == string(problem.NoHealthyTarget) && c.Status == metav1.ConditionFalse {
				w.Since = wait.Earliest(w.Since, c.LastTransitionTime.Time)
			}
		}
	}
	// A read must not delay a step, or spend the reserve.
	canPass := o.Pods.AnyReady() || live.EndpointsWithoutNode.Has(o.Key)
	polls := canPass && len(o.Plan.Steps) == 0 && !o.Holds.QuotaLow
	return live.Catalog.AwaitHealth(w, listener.Check, polls)
}

func (o outcome) checksNodePort() bool { return o.HasNodePort(o.listener.Check.Port) }

func (o outcome) checksHealthNodePort() bool {
	return o.listener.Check.Port == int(o.Member.Service.Spec.HealthCheckNodePort)
}

// endpointsCause returns "" unless the check depends on endpoints, and they explain its failure.
func (o outcome) endpointsCause() (cause, remedy string) {
	const noneReady = "no pod of the Service is ready"
	service, pods := o.Member.Service, o.Pods
	checksHostPort := o.listener.Check.Port == o.listener.Destination && len(pods) > 0
	switch withoutNode := o.Live.EndpointsWithoutNode.Has(o.Key); {
	case !o.checksNodePort() && !o.checksHealthNodePort() && !checksHostPort:
		return "", ""
	case pods.AnyReady():
		return o.placementCause()
	case pods.CountTerminating() < len(pods):
		return noneReady, "look at their readiness probes and logs"
	case len(pods) > 0:
		return noneReady, "all are terminating: start new ones, and roll them with maxUnavailable: 0"
	case withoutNode && o.checksHealthNodePort():
		return "the Service's endpoints are on no Node, so no Node reports one", "set load-balancer.hetzner.cloud/health-check-protocol to tcp, without a check port"
	case withoutNode:
		return "", ""
	case len(service.Spec.Selector) == 0:
		return "the Service has no selector and no endpoint", "give it a selector, or check the controller that writes its EndpointSlices"
	}
	return "the Service has no endpoint on any Node", "start its pods, or correct its selector"
}

// placementCause returns "" unless only Nodes with a ready pod can pass, and none of them is a target.
func (o outcome) placementCause() (cause, remedy string) {
	if !o.IsLocal() {
		return "", ""
	}
	var names []string
	matched := lo.Flatten(lo.Values(o.Live.Balancer.Matches))
	for name, pods := range o.Pods {
		switch node := o.Live.Nodes.Named(name); {
		case !pods.Ready():
		case node != nil && (o.Live.IsTarget(node) || slices.Contains(matched, node.Server)):
			return "", ""
		default:
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return "no target has a ready pod: they are on " + problem.Nodes(names),
		"run a pod on a target; to see why a Node is none, run hcloud-lb-sync plan " + o.Key
}

// connectionRemedies lists what can keep a check from connecting.
func (o outcome) connectionRemedies() []string {
	remedies := []string{"open the check's port on the Nodes for the balancer"}
	if o.checksNodePort() || o.checksHealthNodePort() {
		remedies = append(remedies, "if kube-proxy runs in nftables mode, "+
			"it answers only on the Node's InternalIP: add the other address to its nodePortAddresses, "+
			"or change load-balancer.hetzner.cloud/use-private-ip")
	}
	// In IPVS mode the Nodes take packets from such an address for their own, and drop them.
	source := o.Live.Balancer.IPv4.IP
	isBound := func(i corev1.LoadBalancerIngress) bool {
		return i.IP == source && ptr.Deref(i.IPMode, corev1.LoadBalancerIPModeVIP) == corev1.LoadBalancerIPModeVIP
	}
	private, _ := o.Live.UsesPrivateTargets()
	if !private && slices.ContainsFunc(o.Published(), isBound) {
		remedies = append(remedies, "if kube-proxy runs in IPVS mode, it binds "+source+
			" on every Node and the checks are dropped: set load-balancer.hetzner.cloud/hostname, "+
			"or reach the Nodes with load-balancer.hetzner.cloud/use-private-ip")
	}
	return remedies
}
