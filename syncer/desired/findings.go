package desired

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// Findings say what could not be done as asked. Each choice returns its own.
type Findings struct {
	Problems problem.ByService
	// PortErrors lists the Service ports that get no listener.
	PortErrors []PortError

	verdicts []Verdict
	// blocksCreate means that a new balancer could end up in the wrong place, or be open to the wrong people.
	blocksCreate bool
}

// PortError is why a port of a Service gets no listener.
type PortError struct {
	ServiceKey string
	Port       corev1.ServicePort
	Reason     problem.Reason
}

// Verdict says whether one Node is to be a target, and if not, why.
type Verdict struct {
	Node    string         `json:"node"`
	Target  string         `json:"target,omitempty"`
	Reason  problem.Reason `json:"reason,omitempty"`
	Message string         `json:"message,omitempty"`
	Remedy  string         `json:"remedy,omitempty"`

	serviceKey string
}

func (f *Findings) add(parts ...Findings) {
	for _, more := range parts {
		f.Problems, f.PortErrors = append(f.Problems, more.Problems...), append(f.PortErrors, more.PortErrors...)
		f.verdicts, f.blocksCreate = append(f.verdicts, more.verdicts...), f.blocksCreate || more.blocksCreate
	}
}

// Verdicts returns the last verdict on each Node for a Service, sorted by the Node's name.
func (f *Findings) Verdicts(serviceKey string) []Verdict {
	byNode := map[string]Verdict{}
	for _, v := range f.verdicts {
		if v.serviceKey == serviceKey {
			byNode[v.Node] = v
		}
	}
	return slices.SortedFunc(maps.Values(byNode), func(a, b Verdict) int { return cmp.Compare(a.Node, b.Node) })
}

// failPort notes a port that gets no listener, for a cause that is reported in another place.
func (f *Findings) failPort(service *settings.Service, port corev1.ServicePort, reason problem.Reason) {
	f.PortErrors = append(f.PortErrors, PortError{service.Key, port, reason})
}

// skipPort reports a port that gets no listener. The message of p says why.
func (f *Findings) skipPort(service *settings.Service, port corev1.ServicePort, p problem.Problem) {
	p.Subject = fmt.Sprintf("port %d/%s", port.Port, port.Protocol)
	p.Message = p.Subject + " is not served: " + p.Message
	f.failPort(service, port, p.Reason)
	f.Problems.Add(service.Key, p)
}

// skipListener is skipPort for the Service port behind a listen port.
func (f *Findings) skipListener(service *settings.Service, listenPort int, reason problem.Reason, why, remedy string) {
	f.skipPort(service, service.TCPPort(listenPort).ServicePort, reason.Warning(why, remedy))
}

// cause is why a Node is not a target. what and remedy are empty where the reason determines them.
type cause struct {
	reason       problem.Reason
	what, remedy string
}

// skippedNodes collects the Nodes that do not become targets of a Service, to report each cause once.
type skippedNodes struct {
	service *settings.Service
	explain bool
	// keepsLastTargets means that no Node is eligible, and the live targets stay.
	keepsLastTargets bool
	groups           []skippedGroup
	verdicts         []Verdict
}

type skippedGroup struct {
	cause
	names []string // the first few
	count int
}

func (s *skippedNodes) group(why cause) *skippedGroup {
	i := slices.IndexFunc(s.groups, func(g skippedGroup) bool { return g.cause == why })
	if i < 0 {
		i, s.groups = len(s.groups), append(s.groups, skippedGroup{cause: why})
	}
	return &s.groups[i]
}

func (s *skippedNodes) add(why cause, nodes ...*kube.Node) {
	if len(nodes) == 0 {
		return
	}
	g := s.group(why)
	g.count += len(nodes)
	for _, node := range nodes[:min(len(nodes), problem.MostNames-len(g.names))] {
		g.names = append(g.names, node.Name)
	}
	for i := 0; s.explain && i < len(nodes); i++ {
		what, remedy := s.describe(why, []string{nodes[i].Name})
		s.addVerdict(nodes[i], "", cause{why.reason, what, remedy})
	}
}

// addVerdict takes an empty target for a Node that is left out.
func (s *skippedNodes) addVerdict(node *kube.Node, target string, why cause) {
	s.verdicts = append(s.verdicts, Verdict{node.Name, target, why.reason, why.what, why.remedy, s.service.Key})
}

func (s *skippedNodes) has(reason problem.Reason) bool {
	return slices.ContainsFunc(s.groups, func(g skippedGroup) bool { return g.reason == reason })
}

// findings makes one problem of each cause. With asIntended, the causes that somebody chose are only notices.
func (s *skippedNodes) findings(asIntended bool) Findings {
	found := Findings{verdicts: s.verdicts}
	slices.SortStableFunc(s.groups, func(a, b skippedGroup) int { return cmp.Compare(a.reason, b.reason) })
	for _, g := range s.groups {
		what, remedy := s.describe(g.cause, g.names)
		nodes := problem.SampleOfNodes(g.names, g.count) + ": " + what
		p := g.reason.Warning("left out "+nodes, remedy).About(g.what).OnNodes(problem.Sample(g.names, g.count))
		selectorMatchesOthers := g.reason == problem.NodeNotSelected && len(s.groups) > 1
		p.Notice = asIntended && (g.what == "" || g.reason == problem.NodeUninitialized) || selectorMatchesOthers
		switch {
		case g.reason == problem.InvalidAnnotation:
			continue // the spec reports it
		case p.Notice && g.reason == problem.NodeExcluded:
			continue // kubeadm labels the control plane in this way, so only plan says it
		case s.keepsLastTargets && (!p.Notice || g.reason != problem.NodeNotSelected):
			p.Message = "no Node is eligible, so the last targets stay; " + nodes
		case p.Notice && (g.reason == problem.NodeNotSelected || g.reason == problem.NodeWithoutPods):
			// These Nodes change often. With their names, each change would rewrite the status.
			p.Message, p.Node = "left out some Nodes: "+what, ""
			p.Remedy = "to list them, run hcloud-lb-sync plan " + s.service.Key + "; " + remedy
		}
		found.Problems.Add(s.service.Key, p)
	}
	return found
}

func (s *skippedNodes) describe(why cause, names []string) (what, remedy string) {
	switch why.reason {
	case problem.NodeNotSelected:
		selector, _ := s.service.Stated.Find(config.NodeSelectorKey)
		return "no match for the selector " + config.Quote(selector.Text), "label the Nodes to match, or correct " + selector.Name
	case problem.NodeWithoutPods:
		return "no pod of the Service is ready there", "start a pod there, or set hcloud-lb-sync/targets to nodes"
	case problem.NodeCordoned:
		what = "cordoned, and no pod of the Service is ready there"
		if s.service.Settings.Drain.Value == config.DrainCordon {
			what = "cordoned"
		}
		return what, "to get it back, run: kubectl uncordon " + strings.Join(names, " ")
	case problem.NodeDraining:
		return "all pods of the Service there are terminating", "nothing to do: this ends when they are gone"
	case problem.NodeExcluded:
		return "labelled " + corev1.LabelNodeExcludeBalancers, fmt.Sprintf("run: kubectl label node %s %s- ; or set hcloud-lb-sync/allow-excluded-nodes to true",
			strings.Join(names, " "), corev1.LabelNodeExcludeBalancers)
	case problem.NodeLeaving:
		return "being deleted, or tainted " + kube.AutoscalerTaint, "wait for the scale-down to end, or remove the taint"
	case problem.InvalidAnnotation:
		return "the annotation that selects Nodes is invalid", "correct it"
	default:
		return why.what, why.remedy
	}
}
