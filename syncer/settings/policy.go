// This file is the stage that keeps a Service from harming what belongs to
// others. It takes out of a spec what the rules do not allow.
//
// A rule never takes away what a balancer already has. It reports that as
// exceeded, and refuses only changes. A refused setting usually gets KeepLive.

package settings

import (
	"fmt"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/observe"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
)

// ApplyPolicy edits the spec that Build has returned. It then has only what is allowed, and reports what was refused.
func ApplyPolicy(spec *Spec, live *observe.State) {
	if !live.Phase.Managed() {
		return
	}
	limits := live.Config.Tenants
	for _, r := range rules {
		c := check{rule: r, spec: spec, State: live, limits: limits, namespace: live.Owner()}
		if r.checkBalancer != nil && c.applies() {
			r.checkBalancer(c)
		}
		for _, service := range spec.Services {
			c.service, c.namespace = service, service.Namespace()
			if r.checkService != nil && c.applies() {
				r.checkService(c)
			}
		}
	}
	for _, service := range spec.Services {
		// The record shows later whether a pause is from before the limits.
		switch {
		case !limits.IsTenant(service.Namespace()):
			service.Record.Tenant = nil
		case service.Record.Tenant == nil && !service.Settings.Paused.Value:
			service.Record.Tenant = &record.Tenant{}
		}
	}
	spec.findPauses(&live.Balancer)
}

// Admit returns the function that package ownership asks before a namespace gets a balancer.
func Admit(limits config.TenantLimits) func(ownership.Claim) *problem.Problem {
	return func(claim ownership.Claim) *problem.Problem {
		for _, r := range rules {
			if r.checkClaim == nil || !limits.IsTenant(claim.Namespace) {
				continue
			}
			if v, refused := r.checkClaim(claim, limits); refused {
				return new(r.problem(problem.PolicyRefused, v))
			}
		}
		return nil
	}
}

// check is one rule at work on the balancer, or on one Service.
type check struct {
	*observe.State
	rule   rule
	spec   *Spec
	limits config.TenantLimits
	// service is nil while the settings of the whole balancer are checked. namespace is then the owner's.
	service   *Service
	namespace string
}

func (c check) applies() bool { return c.rule.forEveryone || c.limits.IsTenant(c.namespace) }

// violation is one thing that breaks a rule.
type violation struct {
	what string
	// remedy says what the Service's author can do, and what to ask the operator for.
	remedy string
}

func (r rule) problem(reason problem.Reason, v violation) problem.Problem {
	outcome := "is refused"
	if reason == problem.PolicyExceeded {
		outcome = "is kept because it is in use, but breaks the limits"
	}
	return reason.Warning(
		fmt.Sprintf("%s %s (rule %s: %s)", v.what, outcome, r.name, r.says),
		v.remedy,
	).About(r.name + " " + v.what)
}

// refuse reports what the caller has taken out of the spec.
func (c check) refuse(v violation) { c.report(c.rule.problem(problem.PolicyRefused, v)) }

// keep reports what stays although it breaks the rule.
func (c check) keep(v violation) { c.report(c.rule.problem(problem.PolicyExceeded, v)) }

// refuseUnless keeps what is in use, and refuses anything else. The caller then takes it out of the spec.
func (c check) refuseUnless(inUse bool, v violation) (refused bool) {
	if inUse {
		c.keep(v)
	} else {
		c.refuse(v)
	}
	return !inUse
}

// report tells the Service that is checked. About the balancer it tells the owner's Services, because guests can do nothing.
func (c check) report(p problem.Problem) {
	for _, service := range c.spec.Active {
		if service == c.service || c.service == nil && service.Namespace() == c.namespace {
			c.spec.Problems.Add(service.Key, p)
		}
	}
}

// needsTrust is the violation of an annotation's value that only a trusted namespace is allowed.
func (c check) needsTrust(entry config.Entry) violation {
	return violation{
		entry.String(),
		fmt.Sprintf("remove %s, or ask the operator to add namespace %s to LBSYNC_TRUSTED_NAMESPACES", entry.Name, c.namespace),
	}
}

// needsLabel is a violation that the tenant label on a resource would allow. alternative is what
// the Service's author can do without the operator. kind is the resource's name in the hcloud command.
func needsLabel(what, alternative, namespace, kind string, id int64) violation {
	return violation{
		what,
		fmt.Sprintf("%s, or ask the operator to run: hcloud %s add-label --overwrite %d hcloud-lb-sync/tenant=%s",
			alternative, kind, id, namespace),
	}
}

// permits reports whether a resource's labels let a tenant use it.
func permits(labels map[string]string, namespace string) bool {
	tenant, labelled := labels[ownership.LabelTenant]
	return labelled && (tenant == "" || tenant == namespace)
}

func stated[T any](key config.Key, value T) string { return config.EntryOf(key, value).String() }
