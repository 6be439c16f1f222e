package config

import (
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func read(annotations map[string]string) (Settings, []Mistake) {
	layer, unknowns := ReadAnnotations(annotations)
	settings, mistakes := tableDefaults.With(layer, Annotation)
	return settings, append(mistakes, unknowns...)
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}

func TestValuesAreReadAsPeopleTypeThem(t *testing.T) {
	for key, spellings := range map[Key][]string{
		"health-check-interval":            {"5", "5s", " 5 S", "5000ms", "5.0"},
		"http-cookie-lifetime":             {"3600", "1h", "60m"},
		"algorithm-type":                   {"least_connections", "Least-Connections", "least connections", "least-connection"},
		"uses-proxyprotocol":               {"true", " True", "TRUE\n", "1", "yes", "on"},
		"location":                         {"hel1", "HEL1"},
		"network-zone":                     {"eu-central", "EU_Central"},
		"type":                             {"lb21", "LB21"},
		"hostname":                         {"lb.example.com", "LB.Example.com."},
		"http-status-codes":                {"2??,301", " 301, 2xx ,", "2??\n301"},
		"health-check-http-path":           {"/up", "up"},
		"http-managed-certificate-domains": {"*.a.example,b.example", "B.example, *.a.example., b.example"},
		"node-selector":                    {"a=b,c", " a = b , c,"},
		"labels":                           {"a=b,c=", "c , a = b"},
	} {
		want, _ := read(map[string]string{key.Name(): spellings[0]})
		if (Entry{Key: key, Text: spellings[0]}).Agrees(Entry{Key: key, Text: byKey[key].fallback}) {
			t.Errorf("%s: %q changed nothing", key, spellings[0])
		}
		for _, text := range spellings {
			if got, mistakes := read(map[string]string{key.Name(): text}); len(mistakes) > 0 || !reflect.DeepEqual(got, want) {
				t.Errorf("%s: %q does not read as %q (%v)", key, text, spellings[0], mistakes)
			}
		}
	}
}

func TestBadValuesNameKeyValueAndRemedy(t *testing.T) {
	for _, c := range []struct {
		key          Key
		text, remedy string
	}{
		{"health-check-interval", "2", "3 to 60"},
		{"health-check-interval", "4.5s", "whole seconds"},
		{"health-check-retries", "0", "1 to 5"},
		{"type", "lb.21", "lb21"},
		{"location", "fsn1,nbg1", "fsn1"},
		{"network-zone", "eu/central", "eu-central"},
		{"hostname", "192.0.2.1", "DNS name"},
		{"private-ipv4", "10.0.0.0/24", "IPv4 address"},
		{"node-selector", "a in b", "label selector"},
		{"labels", "hcloud-lb-sync/cluster=other", "key=value"},
		{"protocol", "udp", "tcp, http or https"},
		{"ports", "80: tcp", "YAML map"},
		{"ports", "{80: &a {protocol: tcp}, 81: *a}", "YAML map"},
		{"ports", "{80: {}, 80: {}}", "YAML map"},
	} {
		_, mistakes := read(map[string]string{c.key.Name(): c.text})
		if len(mistakes) != 1 {
			t.Errorf("%s: %q gives %v", c.key, c.text, mistakes)
			continue
		}
		wantAll(t, mistakes[0].Error(), c.key.Name(), c.text, c.remedy)
	}
}

func TestOversizedValueIsRefusedAndNotEchoed(t *testing.T) {
	settings, mistakes := read(map[string]string{Key("share-with").Name(): strings.Repeat("a,", maxValueSize)})
	if !settings.ShareWith.Invalid || len(mistakes) != 1 || len(mistakes[0].Error()) > 400 {
		t.Fatalf("got %.500v", mistakes)
	}
	wantAll(t, mistakes[0].Message, "16 KiB")
}

func TestUnknownAnnotationIsNoAlias(t *testing.T) {
	settings, mistakes := read(map[string]string{hccm + "http-redirect-https": "true", hccm + "ipv4": "x", own + "type": "lb21", "example.com/x": ""})
	if settings.Redirect.Value || settings.Type.Given() || len(mistakes) != 2 {
		t.Fatalf("redirect %v, mistakes %v", settings.Redirect.Value, mistakes)
	}
	wantAll(t, mistakes[0].Remedy, hccm+"type")
	wantAll(t, mistakes[1].Remedy, hccm+"http-redirect-http")
}

func TestLayersWinInOrder(t *testing.T) {
	c, err := Load([]string{"HCLOUD_LOAD_BALANCERS_LOCATION=NBG1", "HCLOUD_LOAD_BALANCERS_TYPE=lb31"}, false)
	if err != nil {
		t.Fatal(err)
	}
	if got := c.Defaults.Robotlb; got.Location.Value != "nbg1" || got.Algorithm.Value != "least_connections" {
		t.Errorf("robotlb's defaults: %v, %v", got.Location, got.Algorithm)
	}
	layer, _ := ReadAnnotations(map[string]string{hccm + "location": "", hccm + "type": "", robotlb + "balancer": "old", hccm + "name": "new", robotlb + "lb-network": "net"})
	got, _ := c.Defaults.Standard.With(layer, Annotation)
	if got.Location.Value != "" || got.Type.Value != "lb31" || got.Name.Value != "new" || !got.PrivateTargets.Value {
		t.Errorf("got %v, %v, %v, %v", got.Location, got.Type, got.Name, got.PrivateTargets)
	}
}

func TestPortsKeepsGoodEntriesDespiteBadOnes(t *testing.T) {
	settings, _ := read(map[string]string{own + "ports": "HTTPS:\n  Protocol: https\n  http_certificates: [b, 1]\n  health-check-retries: 9\n  location: ash\n"})
	port := settings.Ports.Value[0]
	layer, unknowns := port.Layer, port.Unknown
	got, mistakes := settings.With(layer, Annotation)
	if port.Port != "https" || got.Protocol.Value != "https" || strings.Join(got.Certificates.Value, " ") != "1 b" {
		t.Errorf("got %v and %v", got.Protocol, got.Certificates)
	}
	if len(unknowns) != 1 || len(mistakes) != 1 || !got.CheckRetries.Invalid {
		t.Errorf("unknown %v, invalid %v", unknowns, mistakes)
	}
}

func TestLoadReportsEveryBadValueAndHidesTheToken(t *testing.T) {
	_, err := Load([]string{"HCLOUD_TOKEN=top secret", "LBSYNC_WORKERS=0", "LBSYNC_RESYNC_INTERVAL=10ms", "LBSYNC_TARGET_MODE=ip"}, true)
	if err == nil || strings.Contains(err.Error(), "secret") {
		t.Fatalf("got %v", err)
	}
	wantAll(t, err.Error(), "HCLOUD_TOKEN", `LBSYNC_WORKERS: "0"`, `LBSYNC_RESYNC_INTERVAL: "10ms"`, "server or label")
}

func TestLoadFillsDefaultsAndWarnsOfTypos(t *testing.T) {
	c, err := Load([]string{"HCLOUD_TOKEN=t\n", "LBSYNC_HTTP_ADDRESS=", "LBSYNC_WORKERS=", "LBSYNC_DRYRUN=1", "HCLOUD_LOAD_BALANCERS_ENABLED=false", "KUBERNETES_SERVICE_HOST=h"}, true)
	if err != nil || c.Token != "t" || c.HTTPAddress != "" || c.Workers != 32 || c.ResyncInterval != time.Minute || c.QuotaReserve != 0.1 || !c.LeaderElect {
		t.Fatalf("got %+v, %v", c, err)
	}
	if len(c.Unknown) != 1 {
		t.Fatalf("unknown: %v", c.Unknown)
	}
	wantAll(t, c.Unknown[0].Remedy, "LBSYNC_DRY_RUN")
}

// wantPlain fails on a message that could flood a log or forge a line in it.
func wantPlain(t *testing.T, mistakes []Mistake) {
	t.Helper()
	for _, mistake := range mistakes {
		if text := mistake.Error(); len(text) > 2500 || !utf8.ValidString(text) || strings.ContainsAny(text, "\n\r\x1b") {
			t.Errorf("unsafe message %q", text)
		}
	}
}

var fuzzSeeds = []string{"", "true", "5s", "1e400", "a=b,!c", "10.0.0.1/8", "80: {protocol: [a]}", "{a: &x [*x]}", "x\n\x1b[2J$(id)\xff", "? [a]\n: {b: c}", "80: !!null [a]"}

func FuzzAnnotations(f *testing.F) {
	for _, seed := range fuzzSeeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		all := map[string]string{own + text: "x"}
		for name := range byName {
			all[name] = text
		}
		settings, mistakes := read(all)
		wantPlain(t, mistakes)
		if n := settings.CheckInterval.Value; n < 3 || n > 60 {
			t.Errorf("%q became an interval of %d", text, n)
		}
	})
}

func FuzzPorts(f *testing.F) {
	for _, seed := range fuzzSeeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		settings, mistakes := read(map[string]string{own + "ports": text})
		wantPlain(t, mistakes)
		for _, port := range settings.Ports.Value {
			layer, unknowns := port.Layer, port.Unknown
			got, mistakes := settings.With(layer, Annotation)
			wantPlain(t, append(mistakes, unknowns...))
			if got.Name.Given() || got.Network.Given() {
				t.Errorf("%q set more than a listener", text)
			}
		}
	})
}

func FuzzVariables(f *testing.F) {
	for _, seed := range fuzzSeeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, row := range allVariables() {
			c, err := Load([]string{row.name + "=" + text}, false)
			if err == nil && (c.Workers < 1 || c.ResyncInterval < time.Second || c.RequestsPerHour < 1 || !(c.QuotaReserve >= 0 && c.QuotaReserve < 1)) {
				t.Errorf("%s=%q gives %+v", row.name, text, c)
			}
			if err != nil {
				wantPlain(t, []Mistake{{Message: err.Error()}})
			}
		}
	})
}
