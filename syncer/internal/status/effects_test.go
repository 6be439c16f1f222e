package status

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/internal/spec"
)

// The reference page is generated from the table in package config, and a test there keeps it current.
func TestEveryAnnotationSaysWhenItHasNoEffect(t *testing.T) {
	page, err := os.ReadFile("../../../docs/annotations.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := regexp.MustCompile("(?m)^\\| `(?:[^`/]+/)?([a-z0-9-]+)` \\|").FindAllStringSubmatch(string(page), -1)
	if len(rows) == 0 {
		t.Fatal("the page lists no annotation")
	}
	for _, row := range rows {
		if annotationEffects[config.Key(row[1])] == nil {
			t.Errorf("annotationEffects has no row for %s", row[1])
		}
	}
}

func TestEveryServiceFieldSaysWhenItHasNoEffect(t *testing.T) {
	fields := reflect.VisibleFields(reflect.TypeFor[corev1.ServiceSpec]())
	if len(fields) != len(fieldEffects) {
		t.Errorf("there are %d fields, and %d rows in fieldEffects", len(fields), len(fieldEffects))
	}
	for _, field := range fields {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if _, ok := fieldEffects[name]; !ok {
			t.Errorf("fieldEffects has no row for %s", name)
		}
	}
}

func TestWhichPortsExpectTLS(t *testing.T) {
	port := func(number int32, target, appProtocol string) spec.Port {
		p := spec.Port{ServicePort: corev1.ServicePort{Port: number, TargetPort: intstr.Parse(target)}}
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
	} {
		p := port(443, c.target, c.appProtocol)
		if got := expectsTLS(p, []spec.Port{port(80, "3000", ""), p}); got != c.want {
			t.Errorf("targetPort %s with appProtocol %q: got %v", c.target, c.appProtocol, got)
		}
	}
}
