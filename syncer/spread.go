// This file notices replicas that all sit on one Node although another
// could take one, and on request moves one by evicting it.

package syncer

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// ClusterDNS is watched without being asked for: its replicas often start on the first Node.
const ClusterDNS = "kube-system/kube-dns"

// maxEvictions is how many replacements may land on the same Node before we give up.
const maxEvictions = 3

// endpoint is one ready backend of a Service.
type endpoint struct {
	id   string // the pod's UID, or else the address
	pod  string
	node string
}

// readyEndpoints counts a pod once, although it is in one slice for each IP family.
func readyEndpoints(all []*discoveryv1.EndpointSlice) (ready []endpoint) {
	for _, slice := range all {
		for _, e := range slice.Endpoints {
			c := e.Conditions
			if !ptr.Deref(c.Ready, true) || !ptr.Deref(c.Serving, true) || ptr.Deref(c.Terminating, false) {
				continue
			}
			found := endpoint{id: lo.FirstOrEmpty(e.Addresses), node: ptr.Deref(e.NodeName, "")}
			if ref := e.TargetRef; ref != nil && ref.Kind == "Pod" {
				found.id, found.pod = cmp.Or(string(ref.UID), ref.Name), ref.Name
			}
			ready = append(ready, found)
		}
	}
	return lo.Uniq(ready)
}

// hasAlternative reports whether another Node could take a pod from the crowded one.
func hasAlternative(name string, nodes []*corev1.Node) bool {
	crowded, exists := lo.Find(nodes, func(n *corev1.Node) bool { return n.Name == name })
	isNew := func(taint corev1.Taint) bool {
		return !slices.ContainsFunc(crowded.Spec.Taints, func(known corev1.Taint) bool {
			return known.ToString() == taint.ToString()
		})
	}
	return exists && slices.ContainsFunc(nodes, func(n *corev1.Node) bool {
		state := kube.NewNode(n)
		takesPods := !state.NotReady && !state.Cordoned && !state.Leaving
		return n != crowded && takesPods && !slices.ContainsFunc(n.Spec.Taints, isNew)
	})
}

// history is what is remembered of one Service while its endpoints are not spread.
type history struct {
	// since is when the crowding began, or zero while there is none.
	since     time.Time
	evictions int
	// evicted is the last endpoint that was evicted, and replicas how many were ready before.
	evicted  string
	replicas int
	// refusal is why the last eviction did not happen. The next scan tries again.
	refusal *problem.Problem
}

// decision is what to do about one Service now.
type decision struct {
	history  history
	problems problem.Problems
	evict    bool
}

func decide(
	h history, policy config.SpreadPolicy, ready []endpoint, nodes func() []*corev1.Node, grace time.Duration,
	now time.Time,
) decision {
	node := lo.FirstOrEmpty(ready).node
	if slices.ContainsFunc(ready, func(e endpoint) bool { return e.node != node }) {
		return decision{}
	}
	// The count of evictions is kept while an evicted pod is being replaced.
	if len(ready) < 2 || !hasAlternative(node, nodes()) {
		h.since = time.Time{}
		return decision{history: h}
	}
	h.since = cmp.Or(h.since, now)
	d := decision{history: h}
	if now.Sub(h.since) < grace {
		return d
	}
	crowded := problem.EndpointsCrowded.Warning(
		fmt.Sprintf("all ready endpoints are on Node %s, although another Node could take one", node),
		"delete one of the pods so that it is scheduled again, or set hcloud-lb-sync/spread to evict",
	).OnNodes(node)
	isEvicted := func(e endpoint) bool { return e.id == h.evicted }
	switch {
	case policy != config.SpreadEvict:
	case len(ready) < h.replicas || h.evicted != "" && slices.ContainsFunc(ready, isEvicted):
		crowded.Remedy = "one pod was evicted; check why its replacement is not ready; if no replacement will come, delete another pod yourself"
	case h.evictions >= maxEvictions:
		crowded.Reason = problem.SpreadGaveUp
		crowded.Remedy = "give the pods anti-affinity or a topology spread constraint, and check that another Node has room and matches their selectors"
		crowded.Message = fmt.Sprintf("%d pods were evicted, and each replacement was scheduled on Node %s again",
			h.evictions, node)
	default:
		crowded.Remedy, d.evict = "one pod is evicted, as soon as disruption budgets allow", true
	}
	d.problems = problem.Problems{crowded}
	if h.refusal != nil && policy == config.SpreadEvict {
		d.problems = append(d.problems, *h.refusal)
	}
	return d
}
