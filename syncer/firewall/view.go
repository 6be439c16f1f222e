package firewall

import (
	"cmp"
	"fmt"
	"time"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// View is what is known of the project's firewalls. With the zero View, none is kept.
type View struct {
	// Name is LBSYNC_FIREWALL, and Firewall is that one. It is nil until it is read, and while it is missing.
	Name     string
	Firewall *hetzner.Firewall
	// All also has the firewalls that LBSYNC_FIREWALL named earlier, which may still have rules of ours.
	All []*hetzner.Firewall
	// ListedAt is when the listing of All began.
	ListedAt time.Time
	// Closing is what a write removes that may have begun. No step may rely on it.
	Closing Openings
	// NotApplied is that of the last Plan.
	NotApplied []int64
	// Failure is why the rules cannot be changed at present, or nil.
	Failure *problem.Problem
}

// With returns the view of a listing. An ID counts before a name, as in Hetzner's own tools.
func (v View) With(all []*hetzner.Firewall) View {
	byID, _ := lo.Find(all, func(f *hetzner.Firewall) bool { return fmt.Sprint(f.ID) == v.Name })
	byName, _ := lo.Find(all, func(f *hetzner.Firewall) bool { return f.Name == v.Name })
	v.All, v.Firewall, v.Closing = all, cmp.Or(byID, byName), nil
	return v
}

// Updated returns the view after a read or write of one firewall.
func (v View) Updated(read *hetzner.Firewall) View {
	return v.With(lo.Map(v.All, func(f *hetzner.Firewall, _ int) *hetzner.Firewall {
		if f.ID == read.ID {
			return read
		}
		return f
	}))
}

// Failing returns the view with the result of the last read or write, which may be nil.
func (v View) Failing(err error) View {
	remedy := "check the token, the firewall's actions in Hetzner's console, and Hetzner's status page"
	if hetzner.KindOf(err) == hetzner.Refused {
		remedy = "if it is full, move your own rules to another firewall, or reach the Nodes through a private network"
	}
	v.Failure = nil
	if err != nil {
		v.Failure = new(problem.FirewallNotUpdated.Warning(
			fmt.Sprint("the firewall rules cannot be updated: ", err),
			remedy,
		))
	} else if v.Name != "" && v.Firewall == nil {
		v.Failure = v.problem("does not exist", "create it and apply it to the Nodes, or correct LBSYNC_FIREWALL")
	}
	return v
}

// IsKept reports whether a firewall is LBSYNC_FIREWALL.
func (v View) IsKept(f *hetzner.Firewall) bool { return v.Firewall != nil && v.Firewall.ID == f.ID }

// closed returns the ports of a need that no rule allows, whoever wrote it.
func (v View) closed(need Need) []int {
	return lo.Filter(need.Ports, func(port int, _ int) bool {
		closing := v.Closing.Has(Opening{PortsFor(port), need.Source + "/32"})
		return need.Source != "" && (v.Firewall == nil || closing || !admits(v.Firewall.Rules, need.Source, port))
	})
}

// ApplyRemedy is for a firewall that is not applied to a Node.
const ApplyRemedy = "if another firewall protects the Nodes, apply this one too; " +
	"if none does, first make sure that it allows SSH and the API server"

// Problems are those of the firewall itself.
func (v View) Problems() problem.Problems {
	found := v.Failure
	switch {
	case found != nil:
	case v.Firewall != nil && len(v.Firewall.Servers) == 0:
		found = v.problem("is applied to no server, so its rules have no effect", ApplyRemedy)
	case len(v.NotApplied) > 0:
		found = v.problem("is not applied to the target with the server ID "+list(v.NotApplied), ApplyRemedy)
	default:
		return nil
	}
	return problem.Problems{*found}
}

func (v View) problem(what, remedy string) *problem.Problem {
	message := "firewall " + config.Quote(v.Name) + " " + what
	return new(problem.FirewallNotUpdated.Warning(message, remedy))
}

// list names ports or IDs in a message.
func list[T int | int64](numbers []T) string {
	return problem.List(lo.Map(numbers, func(number T, _ int) string { return fmt.Sprint(number) }))
}
