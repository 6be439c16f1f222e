package problem

import (
	"slices"
	"testing"
)

// The first problem becomes the reason of a condition, whichever stage has found it.
func TestOrderDoesNotDependOnTheStage(t *testing.T) {
	want := []Reason{NoHealthyTarget, InvalidAnnotation, UnknownAnnotation, BalancerMissing, Paused, SettingIgnored}
	var problems Problems
	for _, reason := range slices.Backward(want) {
		problems = append(problems, reason.Warning("what", "remedy"))
	}
	for i, p := range Sorted(problems) {
		if p.Reason != want[i] {
			t.Errorf("place %d: got %s, want %s", i, p.Reason, want[i])
		}
	}
}
