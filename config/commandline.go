package config

import (
	"fmt"
	"strings"
)

// VariablesHelp describes every variable, for the daemon's help.
func VariablesHelp() string {
	var out strings.Builder
	for _, row := range allVariables() {
		fmt.Fprintf(&out, "\n  %s", row.name)
		if row.fallback != "" {
			fmt.Fprintf(&out, " (default %s)", row.fallback)
		}
		fmt.Fprintf(&out, "\n      %s Takes %s.", strings.ReplaceAll(row.field.help, "`", ""), row.field.accepts)
	}
	return out.String()
}

// ParseClusterID reads the argument of teardown.
func ParseClusterID(text string) (string, error) {
	id, err := labelValue.parse(strings.TrimSpace(text))
	if err != nil {
		return "", invalid("CLUSTER_ID", text, labelValue.accepts, err)
	}
	return id, nil
}
