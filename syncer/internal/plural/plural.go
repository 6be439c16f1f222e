// Package plural writes a number with its noun.
package plural

import "fmt"

// Count returns "1 Service" or "2 Services".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
