package settings

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/ownership"
)

func TestAllowsPublic(t *testing.T) {
	const private, misspelt = "HCLOUD_LOAD_BALANCERS_DISABLE_PUBLIC_NETWORK=true", "HCLOUD_DISABLE_PUBLIC_NETWORK=true"
	const ranges = corev1.AnnotationLoadBalancerSourceRangesKey
	disable, ignore := config.DisablePublicNetworkKey.Name(), config.IgnoreSourceRangesKey.Name()
	type stated = map[string]string
	for _, c := range []struct {
		variable, inherited string
		stated              stated
		want                bool
	}{
		{want: true},
		{variable: private},
		{variable: misspelt},
		{variable: private, stated: stated{disable: "false"}, want: true},
		{variable: misspelt, stated: stated{disable: "false"}, want: true},
		{variable: private, inherited: "false"},
		{inherited: "false", want: true},
		{inherited: "true"},
		{inherited: "true", stated: stated{disable: "false"}, want: true},
		{stated: stated{disable: "true"}},
		{stated: stated{disable: "flase"}},
		{stated: stated{disable: "false", disable + "s": "true"}},
		{stated: stated{config.PortsKey.Name(): "5432: {disable-public-network: true}"}},
		{stated: stated{ranges: "192.0.2.0/24"}},
		{stated: stated{ranges: "0.0.0.0/0"}, want: true},
		{stated: stated{ranges: "192.0.2.0/24", ignore: "true"}, want: true},
		{stated: stated{ranges: "192.0.2.0/24", ignore: "ture"}},
	} {
		cfg, err := config.Load([]string{c.variable}, false)
		if err != nil {
			t.Fatal(err)
		}
		service := &corev1.Service{}
		service.Annotations = c.stated
		s := newService(ownership.Member{Role: ownership.Active, Service: service})
		if c.inherited != "" {
			s.Inherited[config.DisablePublicNetworkKey] = c.inherited
		}
		s.mergeWith(cfg.Defaults.Standard)
		s.keepClosedOnTypos(&cfg)
		if s.AllowsPublic() != c.want {
			t.Errorf("wrong for %+v", c)
		}
		if s.Role = ownership.Leaving; s.AllowsPublic() {
			t.Errorf("true for a Service that leaves: %+v", c)
		}
	}
}
