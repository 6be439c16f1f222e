package ownership

import (
	"fmt"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

var annotationName = config.LocationsKey.Name()

// HasLocations reports whether a Service has the annotation "locations", with any value.
func HasLocations(annotations map[string]string) bool { return lo.HasKey(annotations, annotationName) }

// ReadLocations returns the locations that a Service lists, or why the Service alone shows that it cannot have them.
func ReadLocations(service *corev1.Service) ([]string, *problem.Problem) {
	if !HasLocations(service.Annotations) {
		return nil, nil
	}
	settings, mistakes := config.EntryOf(config.LocationsKey, config.LocationsKey.In(service.Annotations)).Alone()
	switch {
	case len(mistakes) > 0:
		return nil, &problem.OfMistakes(problem.InvalidAnnotation, mistakes)[0]
	case strings.TrimSpace(service.Spec.LoadBalancerIP) != "":
		return nil, RefuseLocations("spec.loadBalancerIP names one address, which only one balancer can have",
			"remove that field")
	}
	for _, key := range []config.Key{config.PrivateIPv4Key, config.PublicNetIPv4Key, config.PublicNetIPv6Key} {
		if key.In(service.Annotations) != "" {
			return nil, RefuseLocations(key.Name()+" names one address, which only one balancer can have",
				"remove that annotation")
		}
	}
	return settings.Locations.Value, nil
}

// MisspeltLocations returns the refusal for an unknown annotation that may be meant as "locations", or nil.
// Without it, a typo would count as removing the annotation.
func MisspeltLocations(annotations map[string]string) *problem.Problem {
	_, unknowns := config.ReadAnnotations(annotations)
	for _, unknown := range unknowns {
		if config.Resembles(unknown.Name, string(config.LocationsKey)) {
			return new(problem.LocationsRefused.Warning(
				"no balancer is created or retired, because "+config.Quote(unknown.Name)+
					" is not a known name",
				"remove it, or use hcloud-lb-sync/locations",
			))
		}
	}
	return nil
}

// RefuseLocations returns the problem of a list that cannot be followed.
func RefuseLocations(because, remedy string) *problem.Problem {
	return new(problem.LocationsRefused.Warning(
		"hcloud-lb-sync/locations creates and retires no balancer, because "+because,
		remedy+", or remove hcloud-lb-sync/locations",
	))
}

// NameInLocation returns the name of a location's balancer. Hetzner allows 128 characters.
func NameInLocation(base, location string) string {
	if location == "" {
		return base
	}
	return fmt.Sprintf("%.*s-%s", 127-len(location), base, location)
}
