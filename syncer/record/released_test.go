package record

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

// releasedRecords returns, by name, the records that the binary of commit
// 6f914d7 wrote. `make test-compat TESTFLAGS=-update` has it write them again.
func releasedRecords(t *testing.T) map[string]string {
	t.Helper()
	paths, err := filepath.Glob("testdata/6f914d7/*.json")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no records in testdata: %v", err)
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
func TestReleasedRecordsAreReadWhole(t *testing.T) {
	for name, text := range releasedRecords(t) {
		record, ok := decode(text)
		again, err := json.Marshal(record)
		if !ok || err != nil || string(again) != text {
			t.Errorf("%s: accepted %v, error %v\nread:    %s\nwritten: %s", name, ok, err, text, again)
		}
	}
}

func TestReleasedUndoNamesThePartToPutBack(t *testing.T) {
	records := releasedRecords(t)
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
