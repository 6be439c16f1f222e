package model

import (
	"fmt"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/spec"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// originalValues adds to the replaced labels and reverse DNS names the settings that wanted changes on an adopted balancer.
func originalValues(replaced record.Original, wanted *hetzner.Balancer, live *observe.State) record.Original {
	if !live.Adopted() {
		return record.Original{}
	}
	o, was, b := replaced, live.Record.Original, &live.Balancer
	o.Name, o.Type, o.Algorithm = was.Name.With(b.Name, wanted.Name), was.Type.With(b.Type.Name, wanted.Type.Name), was.Algorithm.With(b.Algorithm, wanted.Algorithm)
	o.Public, o.Protected = was.Public.With(b.Public, wanted.Public), was.Protected.With(b.Protected, wanted.Protected)
	return o
}

// handBack removes our targets, reverse DNS names and labels, and restores the settings that we changed.
func handBack(s *spec.Spec, live *observe.State, owners targetOwners) options {
	o := options{balancer: live.Balancer}
	b, was := &o.balancer, live.Record.Original
	b.Targets = owners.foreign
	b.Name, b.Algorithm = was.Name.Undone(b.Name), was.Algorithm.Undone(b.Algorithm)
	b.Public, b.Protected = was.Public.Undone(b.Public), was.Protected.Undone(b.Protected)
	// Parts that were added since may no longer fit the earlier type.
	if earlier := hetzner.TypeNamed(was.Type.Undone(b.Type.Name)); earlier.Name != b.Type.Name && len(foreignListeners(s, live)) <= earlier.MaxListeners && b.Reach() <= earlier.MaxTargets {
		b.Type = earlier
	}
	o.setReverseDNS(config.Setting[string]{}, config.Setting[string]{}, live)
	o.setLabels(config.Setting[map[string]string]{}, live)
	maps.DeleteFunc(b.Labels, func(key, _ string) bool {
		return key == ownership.LabelHCCM || strings.HasPrefix(key, ownership.LabelPrefix) && key != ownership.LabelPaused && key != ownership.LabelTenant
	})
	return o
}

// awaitAdopted changes nothing while an adopted balancer is missing. Whoever deleted it may be deleting its network too.
func awaitAdopted(s *spec.Spec, live *observe.State) *Wanted {
	w := &Wanted{Balancer: live.Balancer, OnDelete: Deletion{Outcome: Deleted}, HasCertificates: sets.New[string]()}
	for _, service := range s.Services {
		if service.Record.Certificates {
			w.HasCertificates.Insert(service.Key)
		}
	}
	for _, service := range s.Active {
		w.Problems.Add(service.Key, problem.Problem{
			Reason:  problem.BalancerMissing,
			Message: fmt.Sprintf("the adopted balancer %d no longer exists, and is not created again, because somebody else made it", live.Group.Missing),
			Remedy: fmt.Sprintf("create a balancer named %s, which is then adopted; to have one created, change or remove %s, or delete and recreate the Service",
				config.Quote(ownership.BalancerName(service.Service)), annotation.Name.Name()),
		})
	}
	return w
}
