package syncer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/plan"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

const (
	// A step that fails in a passing way is waited for this often before the plan goes round it.
	patience = 3
	// A step that has to be made this often for the same wish is being undone.
	undoneAfter = 4
)

// attempts is what became of earlier steps, by their ID. Each backs off by
// itself, so that one bad part does not hold up the rest.
type attempts map[string]attempt

type attempt struct {
	// err is the latest of the failures in a row.
	err      error
	failures int
	// successes counts how often the step was made while nothing that was asked for changed.
	successes  int
	generation int
	retryAt    time.Time
	// afterGap means that something had to make way for the step.
	afterGap bool
	// target is the machine that the step adds, if any.
	target hetzner.Target
	usedAt time.Time
}

// stands reports whether the failure is taken to last.
func (a attempt) stands() bool {
	return a.err != nil && (hetzner.KindOf(a.err) == hetzner.Refused || a.failures >= patience)
}

// after returns the attempt with one more outcome. interval is the resync interval.
func (a attempt) after(step plan.Step, err error, generation int, interval time.Duration, now time.Time) attempt {
	a.err, a.usedAt, a.retryAt = err, now, time.Time{}
	if target, adds := step.Target(); adds {
		a.target = target.Machine()
	}
	if err != nil {
		a.failures++
		backoff := queue.Backoff{Base: 500 * time.Millisecond, Max: max(10*interval, 10*time.Second)}
		if hetzner.KindOf(err) == hetzner.Refused {
			backoff.Base = 5 * time.Second
			if a.afterGap { // each further try cuts traffic again
				backoff = queue.Backoff{Base: 30 * interval, Max: 1440 * interval}
			}
		}
		a.retryAt = now.Add(backoff.After(a.failures))
		return a
	}
	if a.generation != generation {
		a.successes, a.generation = 0, generation
	}
	a.successes, a.failures = a.successes+1, 0
	if isCertificateRetry(step) { // accepted is not issued, and Let's Encrypt counts the failures
		a.retryAt = now.Add(queue.Backoff{Base: 10 * interval, Max: 360 * interval}.After(a.successes))
	} else if a.successes >= undoneAfter {
		a.retryAt = now.Add(queue.Backoff{Base: 4 * interval, Max: 30 * interval}.After(a.successes - undoneAfter + 1))
	}
	return a
}

func isCertificateRetry(step plan.Step) bool {
	_, ok := step.Change.(hetzner.RetryCertificate)
	return ok
}

// holds reports whether the plan has to go round a step.
func (all attempts) holds(step plan.Step, now time.Time) bool {
	a := all[step.ID()]
	return now.Before(a.retryAt) && (a.err == nil || a.stands())
}

// problems tells of the planned steps that keep failing or are being undone,
// also while they are tried again.
func (all attempts) problems(d *decision) (problems []problem.Problem) {
	refusedNodes := map[string][]string{} // by error code
	var firsts []error
	steps := slices.Concat(d.plan.Held, d.plan.Steps)
	slices.SortFunc(steps, func(a, b plan.Step) int { return cmp.Compare(a.ID(), b.ID()) })
	for _, step := range steps {
		switch a := all[step.ID()]; {
		case a.stands() && d.NodeOf[a.target] != "":
			if refusedNodes[codeOf(a.err)] == nil {
				firsts = append(firsts, a.err)
			}
			refusedNodes[codeOf(a.err)] = append(refusedNodes[codeOf(a.err)], d.NodeOf[a.target])
		case a.stands():
			problems = problem.Add(problems, problem.Problem{
				Reason: problem.ChangeRefused, Subject: step.ID(), Remedy: remedyFor(a.err),
				Message: fmt.Sprintf("Hetzner did not %s: %v", step.Description, a.err),
			})
		case a.successes >= undoneAfter && !isCertificateRetry(step):
			problems = problem.Add(problems, problem.Problem{
				Reason: problem.ChangesUndone, Message: "something keeps undoing our changes to the balancer, so they are repeated ever more rarely; the first is: " + step.String(),
				Remedy: "most likely HCCM still manages it: set HCLOUD_LOAD_BALANCERS_ENABLED=false there; otherwise look for robotlb, Terraform or a second installation",
			})
		}
	}
	for _, err := range firsts {
		names := refusedNodes[codeOf(err)]
		problems = append(problems, problem.Problem{
			Reason: problem.NodeRefused, Subject: codeOf(err), Node: problem.List(names), Remedy: remedyFor(err),
			Message: fmt.Sprintf("Hetzner refuses %s: %v", problem.Nodes(names, len(names)), err),
		})
	}
	return problems
}

func codeOf(err error) string {
	if e, ok := errors.AsType[*hetzner.Error](err); ok {
		return e.Code
	}
	return ""
}

func remedyFor(err error) string {
	switch codeOf(err) {
	case "resolve_cloud_public_targets_error", "missing_ipv4":
		return "give the server a public IPv4 address, or attach a network and set " + config.Key("use-private-ip").Name() + " to true"
	case "resolve_cloud_private_targets_error", "server_not_attached_to_network":
		return "attach the server to the balancer's network"
	case "unsupported_error":
		return "a server must be in the balancer's network zone; leave others out with " + config.Key("node-selector").Name()
	case "ip_not_owned", "ip_not_assigned_to_server", "cloud_resource_ip_not_allowed":
		return "an IP target must be a dedicated server of the project's owner; give a cloud server's Node its hcloud:// providerID"
	case "ip_not_in_vswitch_subnet", "network_has_no_vswitch_subnet":
		return "add the dedicated server's vSwitch to the balancer's network as a subnet"
	case "resource_limit_exceeded":
		return "use a larger " + config.Key("type").Name() + ", or ask Hetzner to raise the project's limit"
	case "forbidden", "token_readonly":
		return "use a token that may read and write"
	case "uniqueness_error":
		return "choose a name that is free; to share another Service's balancer, recreate this Service with that name"
	case "ip_not_available", "no_subnet_available":
		return "choose a free " + config.Key("private-ipv4").Name() + " or another subnet"
	}
	return "correct the setting or the Node that Hetzner names; the change is tried again by itself"
}
