package config

import (
	"math"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	// maxSuggestions is how many unknown names in one set get the nearest known
	// name. That search is slow, and a Service can have thousands of annotations.
	maxSuggestions = 20
	// maxComparedLength is above the length of every known name.
	maxComparedLength = 100
)

// unknown reports a name, and suggests the nearest of the candidates if there are any.
func unknown(name string, candidates []string) Mistake {
	mistake := Mistake{Name: name, Message: Quote(name) + " is not a known name and has no effect", Remedy: "remove it"}
	if len(candidates) > 0 {
		mistake.Remedy += ", or use " + nearest(name, candidates)
	}
	return mistake
}

func nearest(name string, candidates []string) (found string) {
	typed, least := strings.ToLower(name), math.MaxInt
	for _, candidate := range candidates {
		lower := strings.ToLower(candidate)
		if _, short, ok := strings.Cut(lower, "/"); ok && strings.HasSuffix(typed, "/"+short) {
			return candidate // the right name under the wrong prefix
		}
		if distance := levenshtein.ComputeDistance(typed[:min(len(typed), maxComparedLength)], lower); distance < least {
			found, least = candidate, distance
		}
	}
	return found
}

// candidatesFor returns the names to suggest from, after so many unknown ones.
func candidatesFor(unknownSoFar int, known []string) []string {
	if unknownSoFar >= maxSuggestions {
		return nil
	}
	return known
}
