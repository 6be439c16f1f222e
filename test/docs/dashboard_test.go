package docs

import (
	"strconv"
	"strings"
	"testing"
)

// promtool cannot read a dashboard, so its tests hold copies of the queries.
func TestQueriesThatPromtoolTestsAreThoseOfTheDashboard(t *testing.T) {
	dashboard := read(t, "manifests/monitoring/dashboard.json")
	for _, query := range matches(t, `- expr: (.+)`, read(t, "test/alerts/rules.yaml")) {
		if !strings.Contains(dashboard, strconv.Quote(query)) {
			t.Errorf("the dashboard does not have the query %s", query)
		}
	}
}
