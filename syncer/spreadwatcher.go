package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kubewait "k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/report"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

// A scan reads only caches. These bounds keep it cheap, and its reports timely.
const minScanInterval, maxScanInterval = 250 * time.Millisecond, 10 * time.Second

// spreadWatcher looks at the caches a few times within each grace period.
type spreadWatcher struct {
	Config  *config.Config
	Cluster Cluster
	Client  corev1client.PodsGetter
	Journal *report.Journal

	histories map[string]history // by the Service's key
}

// Run returns when ctx ends.
func (w *spreadWatcher) Run(ctx context.Context) {
	kubewait.UntilWithContext(ctx, w.scan, min(max(w.Config.SpreadGrace/4, minScanInterval), maxScanInterval))
}

func topic(key string) string { return key + " spread" }

func (w *spreadWatcher) scan(ctx context.Context) {
	histories, nodes := map[string]history{}, sync.OnceValue(w.Cluster.Nodes)
	// Services can share pods, and a second eviction could take the last one.
	evicted := false
	for _, service := range w.Cluster.Services() {
		key, served := ownership.Key(service), ownership.Serves(w.Config, service)
		settings, invalid := config.SpreadKey.Read(service.Annotations)
		policy := settings.Spread
		watched := served || key == ClusterDNS || policy.Stated() || policy.Invalid
		if !watched || policy.Value == config.SpreadOff {
			continue
		}
		about, ready := report.Subject{Key: key, Service: service}, readyEndpoints(w.Cluster.EndpointSlices(key))
		d := decide(w.histories[key], policy.Value, ready, nodes, w.Config.SpreadGrace, time.Now())
		if !served {
			d.problems = append(d.problems, problem.OfMistakes(problem.InvalidAnnotation, invalid)...)
		}
		w.Journal.Problems(topic(key), about, d.problems...)
		if d.evict && !evicted && !w.Config.DryRun {
			d.history = w.evictOne(ctx, about, ready, d.history)
			evicted = d.history.refusal == nil
		}
		histories[key] = d.history
	}
	for key := range w.histories {
		if _, watched := histories[key]; !watched {
			w.Journal.Problems(topic(key), report.Subject{Key: key})
		}
	}
	w.histories = histories
}

var errNoCandidate = errors.New("an eviction needs two ready pods, and one of them must have a controller that can start it on another Node")

func (w *spreadWatcher) evictOne(ctx context.Context, about report.Subject, ready []endpoint, h history) history {
	ctx, cancel := context.WithTimeout(ctx, wait.APIRequestTimeout)
	defer cancel()
	pod, err := w.choose(ctx, about.Service, ready)
	if err == nil {
		err = w.Client.Pods(pod.Namespace).EvictV1(ctx, &policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}},
		})
	}
	if err != nil {
		remedy := "the daemon tries again; check the pods' disruption budget and their controller"
		if apierrors.IsForbidden(err) {
			remedy = "grant the right to evict, with the component manifests/components/evict or the chart value evict"
		}
		h.refusal = new(problem.EvictionRefused.Warning("no pod was evicted: "+err.Error(), remedy))
		return h
	}
	w.Journal.Milestone(about, problem.PodEvicted,
		fmt.Sprintf("evicted pod %s from Node %s", pod.Name, pod.Spec.NodeName))
	return history{evictions: h.evictions + 1, evicted: string(pod.UID), replicas: len(ready)}
}

// choose reads the pods themselves: a slice can lag, and can be written by hand
// to point at a pod that does not belong to the Service.
func (w *spreadWatcher) choose(ctx context.Context, service *corev1.Service, ready []endpoint) (*corev1.Pod, error) {
	var chosen *corev1.Pod
	alive := 0
	for _, e := range ready {
		if e.pod == "" || len(service.Spec.Selector) == 0 {
			continue
		}
		pod, err := w.Client.Pods(service.Namespace).Get(ctx, e.pod, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		selected := labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
		if !selected || !isReady(pod) || pod.Spec.NodeName != e.node {
			continue
		}
		owner := metav1.GetControllerOf(pod)
		if chosen == nil && owner != nil && owner.Kind != "DaemonSet" && owner.Kind != "Node" {
			chosen = pod
		}
		alive++
		if alive >= 2 && chosen != nil {
			return chosen, nil
		}
	}
	return nil, errNoCandidate
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
