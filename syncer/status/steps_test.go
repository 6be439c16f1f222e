package status

import (
	"strings"
	"testing"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/desired"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/diff"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/wait"
)

func TestErrorAboutTheProjectIsNotBlamedOnANode(t *testing.T) {
	target := hetzner.Target{Server: 7}
	step := diff.Step{Traits: hetzner.TraitsOf(hetzner.AddTarget{Target: target})}
	for _, c := range []struct {
		kind   hetzner.Kind
		code   string
		reason problem.Reason
		remedy string
	}{
		{hetzner.Unauthorized, "unauthorized", problem.ChangeRefused, "token"},
		{hetzner.Refused, "forbidden", problem.ChangeRefused, "token"},
		{hetzner.Refused, "token_readonly", problem.ChangeRefused, "token"},
		{hetzner.Locked, "locked", problem.ChangeRefused, "another action"},
		{hetzner.Locked, "conflict", problem.ChangeRefused, "another action"},
		{hetzner.Throttled, "rate_limit_exceeded", problem.ChangeRefused, "quota"},
		{hetzner.Unanswered, "maintenance", problem.HetznerUnreachable, "status page"},
		{hetzner.Refused, "server_not_attached_to_network", problem.NodeRefused, "attach the server"},
	} {
		var live observe.State
		for !live.Memory.Attempts[step.Key].KeepsFailing() {
			live.Memory = live.Memory.After([]observe.StepResult{{Traits: step.Traits, Err: &hetzner.Error{Kind: c.kind, Code: c.code}}}, wait.Timings{})
		}
		if refused := live.Memory.Attempts.RefusedMachines().Has(target); refused != (c.reason == problem.NodeRefused) {
			t.Errorf("%s: the machine counts as refused: %v", c.code, refused)
		}
		found := stepProblems(Input{Input: diff.Input{
			Plan: diff.Plan{Steps: []diff.Step{step}}, Live: &live,
			Wanted: &desired.Wanted{NodeOf: map[hetzner.Target]string{target: "worker"}},
		}})
		if len(found) != 1 || found[0].Reason != c.reason || !strings.Contains(found[0].Remedy, c.remedy) || (found[0].Node != "") != (c.reason == problem.NodeRefused) {
			t.Errorf("%s gives %+v, want %s with the remedy %q", c.code, found, c.reason, c.remedy)
		}
	}
}
