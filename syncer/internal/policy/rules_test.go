package policy

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
)

func TestEveryAnnotationHasAnEntryInTheTable(t *testing.T) {
	for _, key := range config.Keys() {
		var limited, unrestricted bool
		for _, r := range rules {
			checks := r.checkClaim != nil || r.checkBalancer != nil || r.checkService != nil
			limited = limited || checks && slices.Contains(r.keys, key)
			unrestricted = unrestricted || !checks && slices.Contains(r.keys, key)
		}
		if limited == unrestricted {
			t.Errorf("decide what a tenant can do with %s, and list it in rules.go: either under rules that limit it, or as unrestricted", key)
		}
	}
}

func TestSecurityPageExplainsEveryRule(t *testing.T) {
	page, err := os.ReadFile("../../../docs/security.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range rules {
		if r.name != "unrestricted" && !strings.Contains(string(page), "\n| `"+r.name+"` |") {
			t.Errorf("docs/security.md has no row for the rule %s", r.name)
		}
	}
}
