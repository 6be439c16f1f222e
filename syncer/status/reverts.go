package status

import (
	"fmt"
	"strings"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// Revert is what a Service is told when a step undoes a change that was made at Hetzner.
type Revert struct {
	problem.Problem
	// Port is that of the listener, or 0 if the step concerns all Services.
	Port int
}

// Reverted names what a step on the live balancer reverts, and how to keep it. It reports false if that is nothing.
func Reverted(step diff.Step, live hetzner.Balancer) (Revert, bool) {
	if live.ID == 0 || step.RollsBack {
		return Revert{}, false
	}
	var r Revert
	what := step.Description.String()
	values := lo.Without(settings.BalancerValues(live), settings.BalancerValues(step.Change.Apply(live))...)
	switch port := step.Listener.Port; {
	case port != 0 && step.Removes:
		r.Remedy = fmt.Sprintf("to keep it, add port %d to the Service", port)
	case port != 0 && step.Adds:
		r.Port, r.Remedy = port, "to close the port, remove it from the Service"
	case port != 0:
		before, _ := live.Listener(port)
		r.Port, values = port, lo.Without(listenerValues(before), listenerValues(step.Listener)...)
	case step.Part == hetzner.TargetPart:
		r.Remedy = "to manage the targets yourself, set hcloud-lb-sync/targets to none"
	}
	var names, annotations []string
	for _, value := range values {
		names, annotations = append(names, string(value.Key)), append(annotations, value.String())
	}
	switch {
	case len(values) > 0:
		what, r.Remedy = "reset "+strings.Join(names, ", "), "to keep what it had, set "+strings.Join(annotations, "; ")
		if r.Port != 0 {
			what += fmt.Sprint(" on port ", r.Port)
			r.Remedy += "; for one port only, use hcloud-lb-sync/ports"
		}
	case r.Remedy == "":
		return Revert{}, false
	}
	r.Reason, r.Message = problem.SettingReverted, "the balancer differed from what the Service asks for, so the daemon had to "+what
	return r, true
}

func listenerValues(l hetzner.Listener) config.Layer {
	return append(settings.ListenerValues(l), config.EntryOf(config.DestinationPortKey, l.Destination),
		config.EntryOf(config.HTTPCertificatesKey, settings.JoinIDs(l.HTTP.Certificates...)))
}
