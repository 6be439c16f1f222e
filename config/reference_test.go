package config

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the reference pages")

const generated = "<!-- Made from the tables in config/ by `make generate`. -->\n\n"

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

func variablesPage() string {
	var page strings.Builder
	page.WriteString("# Variables\n\n" + generated + `The daemon is configured by environment variables, and only the token is required. Outside a cluster, ` + "`KUBECONFIG`" + ` says how
to reach Kubernetes.

A bad value stops the daemon with a message that lists all bad values. An unknown name gets a warning in the log. So
does a variable of robotlb, and the warning names the variable to use instead.

## The daemon

| Variable | Default | Takes | Meaning |
|---|---|---|---|
`)
	for _, row := range new(Config).table() {
		fmt.Fprintf(&page, "| %s | %s | %s | %s |\n", code(row.name), code(row.fallback), row.field.accepts, row.field.help)
	}
	page.WriteString(`
## Defaults for all Services

Each of these variables replaces the default of an [annotation](annotations.md), and takes the same values.

| Variable | Annotation |
|---|---|
`)
	for _, row := range annotations {
		if row.variable != "" {
			fmt.Fprintf(&page, "| %s | %s |\n", code(row.variable), code(row.name))
		}
	}
	return page.String()
}

const annotationsIntroduction = `A Service needs no annotation. To change a default, set an annotation for the whole Service, or for one port:

~~~yaml
metadata:
  annotations:
    load-balancer.hetzner.cloud/uses-proxyprotocol: "true"
    hcloud-lb-sync/ports: |
      22: {uses-proxyprotocol: false}
~~~

The value for a port wins over the annotation. Next come a setting [inherited](migration.md#inherited-settings) at a
takeover, the [variable](variables.md), and the default. An empty value counts as unset.

An invalid value is reported on the Service, and the balancer keeps what it has. If the mistake could make a port public or
choose a wrong location, the daemon does not create that port or balancer until you correct it. An unknown name is reported with the nearest known one.
`

func annotationsPage() string {
	var page strings.Builder
	page.WriteString("# Annotations\n\n" + generated + strings.ReplaceAll(annotationsIntroduction, "~", "`"))
	for scope, title := range []string{BalancerScope: "The balancer", ServiceScope: "The Service", ListenerScope: "Listeners"} {
		fmt.Fprintf(&page, "\n## %s\n\n| Annotation | Default | Takes | Meaning |\n|---|---|---|---|\n", title)
		for _, row := range annotations {
			if row.scope != Scope(scope) {
				continue
			}
			name := code(row.name)
			if row.robotlb != "" {
				name += " or " + code(row.robotlb)
			}
			fmt.Fprintf(&page, "| %s | %s | %s | %s |\n", name, code(row.fallback), row.field.accepts, row.field.help)
		}
	}
	return page.String()
}

func TestReferencePagesAreCurrent(t *testing.T) {
	for path, want := range map[string]string{"../docs/variables.md": variablesPage(), "../docs/annotations.md": annotationsPage()} {
		if *update {
			if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		got, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, string(got)); diff != "" {
			t.Errorf("%s is stale; run make generate:\n%s", path, diff)
		}
	}
}
