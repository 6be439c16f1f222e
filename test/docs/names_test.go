package docs

import (
	"strings"
	"testing"
)

// Messages write the names of annotations and labels out, so the compiler cannot find a mistyped one.
func TestEveryAnnotationInAMessageExists(t *testing.T) {
	known := read(t, "docs/annotations.md") + "`hcloud-lb-sync/tenant` `hcloud-lb-sync/cleanup` `hcloud-lb-sync/hetzner` " +
		"`hcloud-lb-sync/chain-digest` `hcloud-lb-sync/secret`"
	for _, name := range matches(t, `[\s"(]((?:load-balancer\.hetzner\.cloud|hcloud-lb-sync)/[\w-]*\w)`, source(t, false)) {
		if !strings.Contains(known, "`"+name+"`") {
			t.Errorf("%s is not an annotation", name)
		}
	}
}
