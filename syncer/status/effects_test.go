package status

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/settings"
)

// alwaysEffective take effect, or their stage reports why they cannot.
var alwaysEffective = []config.Key{
	config.MaxTypeKey,
	config.LocationsKey, config.RetireAfterKey, config.IgnorePortsKey, config.PublicNetIPv4Key, config.PublicNetIPv6Key,
	config.NameKey, config.LocationKey, config.AlgorithmTypeKey, config.NetworkKey,
	config.DisablePublicNetworkKey, config.LabelsKey, config.ProtectKey, config.PausedKey,
	config.TargetsKey, config.IgnoreSourceRangesKey, config.HostnameKey, config.IPv6DisabledKey,
	config.DisablePrivateIngressKey, config.SpreadKey, config.PortsKey, config.ProtocolKey,
	config.DestinationPortKey, config.UsesProxyProtocolKey, config.HealthCheckProtocolKey, config.HealthCheckPortKey,
	config.HealthCheckIntervalKey, config.HealthCheckTimeoutKey, config.HealthCheckRetriesKey,
}

// The reference page is generated from the table in package config, and a test there keeps it current.
func TestEveryAnnotationSaysWhenItHasNoEffect(t *testing.T) {
	page, err := os.ReadFile("../../docs/annotations.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := regexp.MustCompile("(?m)^\\| `(?:[^`/]+/)?([a-z0-9-]+)`").FindAllStringSubmatch(string(page), -1)
	if len(rows) == 0 {
		t.Fatal("the page lists no annotation")
	}
	for _, row := range rows {
		if key := config.Key(row[1]); (annotationEffects[key] != nil) == slices.Contains(alwaysEffective, key) {
			t.Errorf("list %s either in annotationEffects or in alwaysEffective", row[1])
		}
	}
}

// A new field of Kubernetes must not be ignored in silence.
func TestEveryServiceFieldSaysWhenItHasNoEffect(t *testing.T) {
	considered := []string{
		// unmetSettings reports these.
		"ports", "loadBalancerIP", "sessionAffinity", "ipFamilies",
		// These take effect, or the model reports why they cannot.
		"type", "loadBalancerClass", "loadBalancerSourceRanges", "allocateLoadBalancerNodePorts", "externalTrafficPolicy", "healthCheckNodePort",
		// These only refine a field above.
		"sessionAffinityConfig", "ipFamilyPolicy",
		// These ask nothing of a balancer.
		"selector", "clusterIP", "clusterIPs", "externalIPs", "externalName", "publishNotReadyAddresses", "internalTrafficPolicy", "trafficDistribution",
	}
	fields := reflect.VisibleFields(reflect.TypeFor[corev1.ServiceSpec]())
	if len(fields) != len(considered) {
		t.Errorf("there are %d fields, and %d are considered", len(fields), len(considered))
	}
	for _, field := range fields {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !slices.Contains(considered, name) {
			t.Errorf("decide what to report about %s", name)
		}
	}
}

func TestWhichPortsExpectTLS(t *testing.T) {
	port := func(number int32, target, appProtocol string) settings.Port {
		p := settings.Port{ServicePort: corev1.ServicePort{Port: number, TargetPort: intstr.Parse(target)}}
		if appProtocol != "" {
			p.AppProtocol = &appProtocol
		}
		return p
	}
	for _, c := range []struct {
		target, appProtocol string
		want                bool
	}{
		{"https", "https", true},
		{"https", "", true},
		{"8443", "HTTPS", true},
		{"http", "https", false},
		{"3000", "https", false}, // the same as that of port 80
		{"https", "http", false},
		{"443", "", false},
		{"8443", "", true},
		{"10443", "", true},
		{"websecure", "", true},
		{"proxy-tls", "", true},
		{"insecure", "", false},
		{"8443", "http", false},
		{"9000", "", false},
	} {
		p := port(443, c.target, c.appProtocol)
		if got := expectsTLS(&p, []*settings.Port{new(port(80, "3000", "")), &p}); got != c.want {
			t.Errorf("targetPort %s with appProtocol %q: got %v", c.target, c.appProtocol, got)
		}
	}
}
