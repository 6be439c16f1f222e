package settings_test

import (
	"testing"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/record"
	. "github.com/hcloud-lb-sync/hcloud-lb-sync/test/stagetest"
)

func table[T any](t *testing.T, get func(*Result) T) Case[T] {
	return TableWithReason(t, func(r *Result) problem.ByService { return r.Spec.Problems }, get)
}

func inherits(name, value string) Edit {
	return func(f *Fixture) { f.Record.Inherited = record.Values{config.Key(name): value} }
}

func TestStrongestLayerWins(t *testing.T) {
	is := Table(t, func(r *Result) int { return r.Spec.Active[0].Ports[0].Settings.CheckRetries.Value })
	variable := Variable("HCLOUD_LOAD_BALANCERS_HEALTH_CHECK_RETRIES=1")
	inherited, stated := inherits("80/health-check-retries", "2"), Set(config.HealthCheckRetriesKey, "4")
	is("the default", 3)
	is("a variable", 1, variable)
	is("an inherited value", 2, variable, inherited)
	is("another port's inherited value", 1, variable, inherits("81/health-check-retries", "2"))
	is("an annotation", 4, variable, inherited, stated)
	is("the port's entry", 5, variable, inherited, stated, Set(config.PortsKey, "80: {health-check-retries: 5}"))
	is("another port's entry", 4, stated, Set(config.PortsKey, "81: {health-check-retries: 5}"))
	is("an entry by name", 5, Set(config.PortsKey, "web: {health-check-retries: 5}"),
		func(f *Fixture) { f.Service.Spec.Ports[0].Name = "web" })
}

func TestBalancerSettingsAreMerged(t *testing.T) {
	const robin, least = "round_robin", "least_connections"
	is := table(t, func(r *Result) string { return r.Spec.Balancer.Algorithm.Value })
	asksRobin, asksLeast := Set(config.AlgorithmTypeKey, robin), Set(config.AlgorithmTypeKey, least)
	liveLeast := func(f *Fixture) { f.Balancer.Algorithm = least }
	is("stated", least, "", asksLeast)
	is("invalid", robin, problem.InvalidAnnotation, Set(config.AlgorithmTypeKey, "fastest"))
	is("a mistyped name", robin, problem.UnknownAnnotation, func(f *Fixture) {
		f.Service.Annotations[config.AlgorithmTypeKey.Name()+"s"] = least
	})
	is("only the younger states it", least, "", Joined("shop/api", asksLeast))
	is("both agree", least, "", asksLeast, Joined("shop/api", asksLeast))
	is("the older wins", robin, problem.SettingConflict, asksRobin, Joined("shop/api", asksLeast))
	is("one that leaves has no say", least, "", asksRobin, Deleting, Joined("shop/api", asksLeast))
	is("the last to leave has", least, "", asksLeast, Deleting)
	is("a guest has no say", robin, problem.SettingConflict, Joined("blog/api", asksLeast))
	is("a guest states the live value", least, "", liveLeast, Joined("blog/api", asksLeast))
	is("the owner overrules that", robin, problem.SettingConflict, liveLeast, asksRobin, Joined("blog/api", asksLeast))
}

func TestPauses(t *testing.T) {
	is := Table(t, func(r *Result) bool { return r.Spec.Paused })
	paused, mistyped := Set(config.PausedKey, "true"), Set(config.PausedKey, "ture")
	is("by default", false)
	is("the annotation", true, paused)
	is("the label", true, Label(ownership.LabelPaused, "true"))
	is("the label is false", false, Label(ownership.LabelPaused, "false"))
	is("a mistyped label", true, Label(ownership.LabelPaused, "ture"))
	is("a mistyped annotation", false, mistyped)
	is("a mistyped annotation and a deletion", true, mistyped, Deleting)
	is("a guest may not", false, Joined("blog/api", paused))
	is("a guest that is shut out", false, Joined("blog/api", paused), Set(config.ShareWithKey, "other"))
}
