package model

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/annotation"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/spec"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// options are the settings that depend on no other: name, algorithm, protection, reverse DNS and labels.
type options struct {
	Findings
	// balancer is the live one with these settings applied.
	balancer hetzner.Balancer
	// ownLabels and ownReverseDNS list what we set, so that we never remove what somebody else set.
	ownLabels, ownReverseDNS []string
}

func chooseOptions(s *spec.Spec, live *observe.State) options {
	settings, o := &s.Balancer, options{balancer: live.Balancer}
	b := &o.balancer
	if !live.Exists() {
		b.Name, o.blocksCreate = ownership.BalancerName(s.Active[0].Service), settings.Name.Invalid
	}
	if settings.Name.Stated() && !settings.Name.Invalid {
		b.Name = settings.Name.Value
	}
	if applies(settings.Algorithm, live) {
		b.Algorithm = settings.Algorithm.Value
	}
	if settings.Protect.Stated() && !settings.Protect.Invalid {
		b.Protected = settings.Protect.Value
	}
	o.setReverseDNS(settings.ReverseIPv4, settings.ReverseIPv6, live)
	o.setLabels(settings.Labels, live)
	setOwnerLabels(b.Labels, s, live)
	if live.Group.Missing != 0 {
		o.Problems.AddForAll(problem.Problem{
			Reason: problem.BalancerMissing, Message: fmt.Sprintf("balancer %d no longer exists and is created anew", live.Group.Missing),
			Remedy: "update DNS records that point to the old address; " + annotation.Protect.Name() + " guards against deletion",
		})
	}
	return o
}

// setReverseDNS resets a name only if we set it.
func (o *options) setReverseDNS(ipv4, ipv6 config.Setting[string], live *observe.State) {
	set := func(address *hetzner.Address, setting config.Setting[string]) {
		ours := slices.Contains(live.Record.ReverseDNS, address.ReverseDNS)
		if ours {
			o.ownReverseDNS = append(o.ownReverseDNS, address.ReverseDNS)
		}
		switch {
		case setting.Invalid || live.Exists() && address.IP == "":
		case setting.Stated():
			address.ReverseDNS, o.ownReverseDNS = setting.Value, append(o.ownReverseDNS, setting.Value)
		case ours:
			address.ReverseDNS = ""
		}
	}
	set(&o.balancer.IPv4, ipv4)
	set(&o.balancer.IPv6, ipv6)
}

// setLabels removes a label only if we set it.
func (o *options) setLabels(setting config.Setting[map[string]string], live *observe.State) {
	o.balancer.Labels = map[string]string{}
	for key, value := range live.Balancer.Labels {
		ours := slices.Contains(live.Record.Labels, key)
		if ours {
			o.ownLabels = append(o.ownLabels, key)
		}
		if !ours || setting.Invalid {
			o.balancer.Labels[key] = value
		}
	}
	maps.Copy(o.balancer.Labels, setting.Value)
	o.ownLabels = slices.AppendSeq(o.ownLabels, maps.Keys(setting.Value))
}

// setOwnerLabels labels the balancer for the oldest Service that stays.
func setOwnerLabels(labels map[string]string, s *spec.Spec, live *observe.State) {
	staying := slices.DeleteFunc(slices.Clone(s.Services), func(service *spec.Service) bool { return service.Role == ownership.Leaving })
	maps.Copy(labels, ownership.Labels(live.Config.ClusterID, staying[0].Key))
	labels[ownership.LabelOrigin] = string(live.Group.Origin)
	delete(labels, ownership.LabelRetained)
	// HCCM treats a balancer with its label as one Service's, and would delete the other Services' ports.
	if len(staying) > 1 || live.FromOtherCluster {
		delete(labels, ownership.LabelHCCM)
	}
	if len(staying) == 1 && !live.Adopted() {
		labels[ownership.LabelHCCM] = string(staying[0].Service.UID)
	}
}
