package config

import (
	"fmt"
	"strings"
)

// Help describes every variable, for a terminal.
func Help() string {
	var out strings.Builder
	for _, row := range allVariables() {
		fmt.Fprintf(&out, "  %s", row.name)
		if row.fallback != "" {
			fmt.Fprintf(&out, " (default %s)", row.fallback)
		}
		fmt.Fprintf(&out, "\n      %s\n      Takes %s.\n", strings.ReplaceAll(row.help, "`", ""), row.field.accepts)
	}
	return out.String()
}
