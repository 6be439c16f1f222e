package record

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

// forEachRelease runs a test with the records that a release's binary wrote, by name.
// `make test-compat TESTFLAGS='-update COMMIT'` has it write them again.
func forEachRelease(t *testing.T, test func(t *testing.T, records map[string]string)) {
	releases, err := os.ReadDir("testdata")
	if err != nil || len(releases) == 0 {
		t.Fatalf("no releases in testdata: %v", err)
	}
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) { test(t, releasedRecords(t, release.Name())) })
	}
}

func releasedRecords(t *testing.T, release string) map[string]string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join("testdata", release, "*.json"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no records of %s in testdata: %v", release, err)
	}
	records := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		records[strings.TrimSuffix(filepath.Base(path), ".json")] = strings.TrimSpace(string(text))
	}
	return records
}

// A field that is not read is missing when the record is written again.
func TestReleasedRecordsAreReadWhole(t *testing.T) { forEachRelease(t, recordsAreReadWhole) }

func recordsAreReadWhole(t *testing.T, records map[string]string) {
	for name, text := range records {
		record, ok := decode(text)
		again, err := json.Marshal(record)
		if !ok || err != nil || string(again) != text {
			t.Errorf("%s: accepted %v, error %v\nread:    %s\nwritten: %s", name, ok, err, text, again)
		}
	}
}

func TestReleasedUndoNamesThePartToPutBack(t *testing.T) {
	forEachRelease(t, undoNamesThePartToPutBack)
}

func undoNamesThePartToPutBack(t *testing.T, records map[string]string) {
	for name, isRight := range map[string]func(Undo) bool{
		"undo-attachment":              func(u Undo) bool { return u.Attachment == hetzner.Attachment{Network: 1001, IP: "10.0.0.2"} },
		"undo-attachment-with-address": func(u Undo) bool { return u.Attachment == hetzner.Attachment{Network: 1001, IP: "10.0.0.9"} },
		"undo-target":                  func(u Undo) bool { return u.Target == hetzner.Target{Server: 1004} },
		"undo-listener-for-add":        func(u Undo) bool { return u.Listener.Port == 80 && u.Listener.Protocol == "tcp" },
		"undo-listener-for-update":     func(u Undo) bool { return u.Listener.Port == 80 && len(u.Listener.HTTP.Certificates) == 1 },
	} {
		if record, _ := decode(records[name]); record.Balancer.Undo.For == "" || !isRight(record.Balancer.Undo) {
			t.Errorf("%s: got %+v", name, record.Balancer.Undo)
		}
	}
}

func TestFieldsThatCameWith8117ce9KeepTheirMeaning(t *testing.T) {
	records := releasedRecords(t, "8117ce9")
	read := func(name string) Record {
		record, _ := decode(records[name])
		return record
	}
	for _, c := range []struct {
		field     string
		got, want any
	}{
		{"named", read("adopted").Named, "terraform"},
		{"tenant", read("tenant").Tenant, &Tenant{}},
		{"keptPorts", read("tenant-with-kept-port").Tenant, &Tenant{KeptPorts: []int{10256}}},
		{"quickChecks", read("local").QuickChecks, []int{80}},
		{"unknownTargets", read("unknown-targets").Balancer.UnknownTargets, hetzner.Targets{{Server: 1002}, {Server: 1003}}},
		{"newTargets", read("new-targets").Balancer.NewTargets, hetzner.Targets{{Server: 1003}}},
		{"onlyHealthy", read("undo-target").Balancer.Undo.OnlyHealthy, true},
		{"original", read("original").Balancer.Original, Original{
			Name:        Change[string]{From: "terraform", To: "renamed"},
			Type:        Change[string]{From: "lb11", To: "lb21"},
			Algorithm:   Change[string]{From: "round_robin", To: "least_connections"},
			Public:      Change[bool]{From: true, To: false},
			Protected:   Change[bool]{From: false, To: true},
			ReverseIPv4: "four.example.com",
			ReverseIPv6: "six.example.com",
			Labels:      map[string]string{"team": "platform"},
		}},
	} {
		if !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("%s: got %+v, want %+v", c.field, c.got, c.want)
		}
	}
}

func TestFieldsThatCameWith16a6bedKeepTheirMeaning(t *testing.T) {
	records := releasedRecords(t, "16a6bed")
	read := func(name string) Record {
		record, _ := decode(records[name])
		return record
	}
	takenOut, kept := read("taken-out").Balancer.TakenOut, read("kept-targets").Balancer.KeptTargets
	if !slices.Equal(takenOut, []hetzner.Target{{Server: 1003}}) {
		t.Errorf("takenOut: got %+v", takenOut)
	}
	if !slices.Equal(kept, []hetzner.Target{{Server: 1001}}) {
		t.Errorf("keptTargets: got %+v", kept)
	}
	backoffs, refused := read("backoff").Balancer.Backoffs, hetzner.Target{Server: 1002, Private: true}
	if len(backoffs) != 1 || backoffs[0].Target != refused || backoffs[0].Tries != 1 || backoffs[0].Until.IsZero() {
		t.Errorf("backoffs: got %+v", backoffs)
	}
	old, replacement := read("retiring"), read("replacing")
	if old.Retiring.IsZero() || !replacement.Retiring.IsZero() {
		t.Errorf("retiring: got %v for the old balancer, and %v for the new one", old.Retiring, replacement.Retiring)
	}
}
