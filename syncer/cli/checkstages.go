package cli

import (
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/status"
)

// emptyCluster has one Node, and nothing else.
type emptyCluster struct{}

func (emptyCluster) Service(string) *corev1.Service                     { return nil }
func (emptyCluster) Services() []*corev1.Service                        { return nil }
func (emptyCluster) EndpointSlices(string) []*discoveryv1.EndpointSlice { return nil }

func (emptyCluster) Nodes() []*corev1.Node {
	node := &corev1.Node{Spec: corev1.NodeSpec{ProviderID: "hcloud://1"}}
	node.Name, node.Labels = "node", map[string]string{corev1.LabelTopologyRegion: assumedLocation}
	return []*corev1.Node{node}
}

// problemsIn returns the problems of Services that are applied together, by key.
func problemsIn(services []*manifestService, daemon *config.Config) map[string]problem.Problems {
	cluster, found := newManifestCluster(emptyCluster{}), map[string]problem.Problems{}
	cached := syncer.NewCaches(daemon, cluster, &kube.Clients{Core: corev1client.New(nil)})
	for _, service := range services {
		found[service.key()] = unservedProblems(cluster.apply(service, nil), daemon)
	}
	parts := map[string]status.Service{}
	for _, service := range cached.Served() {
		serviceKey := ownership.Key(service)
		for _, key := range cached.KeysOf(serviceKey) {
			if lo.HasKey(parts, key) { // Services that share a balancer cost one decision
				continue
			}
			r := decide(cached, key)
			for i, member := range r.Members {
				parts[member.BalancerKey()] = r.Statuses[i]
			}
		}
		found[serviceKey] = status.Join(cached.Balancers(hetzner.Snapshot{}, serviceKey), parts).Problems
	}
	return found
}

// decide runs the stages once to learn what the Services name, and then with all of that in place.
func decide(cached *syncer.Caches, key string) *syncer.StageResult {
	var facts assumedFacts
	run := func() (*syncer.StageResult, error) {
		return cached.Decide(hetzner.Snapshot{}, key, time.Now(), func(in *syncer.StageInput) bool {
			facts.into(in)
			return true
		}), nil
	}
	first, _ := run()
	if first.Live == nil || first.Refusal != nil {
		return first
	}
	facts.addNamed(first)
	r, _ := facts.settle(run)
	return r
}

// unservedProblems also says that the class of a LoadBalancer is not ours, because it may have a typo.
func unservedProblems(service *corev1.Service, daemon *config.Config) problem.Problems {
	found := status.Unserved(daemon, service)
	if len(found) > 0 || !ownership.WantsBalancer(service) || ownership.Serves(daemon, service) {
		return found
	}
	return problem.Problems{problem.NotServed.Notice(
		"only its annotations were checked, because the daemon does not serve the loadBalancerClass "+
			config.Quote(ownership.Class(service)),
		"if it should, set LBSYNC_CLASSES and LBSYNC_CLAIM_UNCLASSED as the daemon has them",
	)}
}
