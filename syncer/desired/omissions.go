package desired

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// Verdict says whether one Node is to be a target, and if not, why.
type Verdict struct {
	Node    string         `json:"node"`
	Target  string         `json:"target,omitempty"`
	Reason  problem.Reason `json:"reason,omitempty"`
	Message string         `json:"message,omitempty"`
	Remedy  string         `json:"remedy,omitempty"`
}

// cause is why Nodes are left out. Words are given where the reason alone does not determine them.
type cause struct {
	reason       problem.Reason
	what, remedy string
}

// omissions gathers the Nodes that a member does not get, to report each cause once.
type omissions struct {
	member  *Member
	explain bool
	// kept means that nothing was selected and the last targets stay.
	kept   bool
	groups []omitted
}

type omitted struct {
	cause
	names []string // the first few
	count int
}

func (b *builder) newOmissions(m *Member) *omissions {
	return &omissions{member: m, explain: b.Explain}
}

func (o *omissions) group(why cause) *omitted {
	for i := range o.groups {
		if o.groups[i].cause == why {
			return &o.groups[i]
		}
	}
	o.groups = append(o.groups, omitted{cause: why})
	return &o.groups[len(o.groups)-1]
}

func (o *omissions) add(why cause, nodes ...*Node) {
	if len(nodes) == 0 {
		return
	}
	g := o.group(why)
	g.count += len(nodes)
	for _, node := range nodes[:min(len(nodes), problem.MostNames-len(g.names))] {
		g.names = append(g.names, node.Name)
	}
	for i := 0; o.explain && i < len(nodes); i++ {
		what, remedy := o.words(why, []string{nodes[i].Name})
		o.member.setVerdict(Verdict{Node: nodes[i].Name, Reason: why.reason, Message: what, Remedy: remedy})
	}
}

func (o *omissions) has(reason problem.Reason) bool {
	return slices.ContainsFunc(o.groups, func(g omitted) bool { return g.reason == reason })
}

// setVerdict replaces any earlier verdict on the Node.
func (m *Member) setVerdict(verdict Verdict) {
	i, found := slices.BinarySearchFunc(m.Verdicts, verdict.Node, func(v Verdict, name string) int { return cmp.Compare(v.Node, name) })
	if found {
		m.Verdicts[i] = verdict
	} else {
		m.Verdicts = slices.Insert(m.Verdicts, i, verdict)
	}
}

// report makes one problem of each cause. If all is well, those that somebody chose are notices.
func (o *omissions) report(allIsWell bool) {
	slices.SortStableFunc(o.groups, func(a, b omitted) int { return cmp.Compare(a.reason, b.reason) })
	for _, g := range o.groups {
		if g.reason == problem.InvalidAnnotation {
			continue
		}
		what, remedy := o.words(g.cause, g.names)
		p := problem.Problem{Reason: g.reason, Subject: g.what, Remedy: remedy, Node: problem.Sample(g.names, g.count)}
		p.Notice = allIsWell && (g.what == "" || g.reason == problem.NodeUninitialized) ||
			g.reason == problem.NodeNotSelected && len(o.groups) > 1 // the selector did match something
		p.Message = fmt.Sprintf("left out %s: %s", problem.Nodes(g.names, g.count), what)
		switch {
		case o.kept && (!p.Notice || g.reason != problem.NodeNotSelected):
			p.Message = fmt.Sprintf("no Node is eligible, so the last targets stay; %s: %s", problem.Nodes(g.names, g.count), what)
		case p.Notice && (g.reason == problem.NodeNotSelected || g.reason == problem.NodeWithoutPods):
			// These come and go all day. Naming them would rewrite the status each time.
			p.Message, p.Node = "left out some Nodes: "+what, ""
			p.Remedy = "hcloud-lb-sync plan " + o.member.Key + " lists them; " + remedy
		}
		o.member.report(p)
	}
}

func (o *omissions) words(why cause, names []string) (what, remedy string) {
	switch why.reason {
	case problem.NodeNotSelected:
		selector, _ := o.member.stated.Find("node-selector")
		return "no match for the selector " + config.Quote(selector.Text), "label the Nodes to match, or correct " + selector.Name
	case problem.NodeWithoutPods:
		return "no pod of the Service runs there", "start a pod there, or set " + config.Key("targets").Name() + " to nodes"
	case problem.NodeExcluded:
		return "labelled " + corev1.LabelNodeExcludeBalancers, fmt.Sprintf("run: kubectl label node %s %s- ; or set %s to true",
			strings.Join(names, " "), corev1.LabelNodeExcludeBalancers, config.Key("allow-excluded-nodes").Name())
	case problem.NodeLeaving:
		return "being deleted, or tainted " + autoscalerTaint, "wait for the scale-down to end, or remove the taint"
	case problem.InvalidAnnotation:
		return "the annotation that selects Nodes is invalid", "correct it"
	default:
		return why.what, why.remedy
	}
}
