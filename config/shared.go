package config

import (
	"cmp"
	"reflect"
)

// SharedVariables returns the variables that plan may take from the running daemon.
// None of them says where a request or the token goes.
func SharedVariables() (names []string) {
	for _, row := range allVariables() {
		if !row.local {
			names = append(names, row.name)
		}
	}
	return names
}

// SameValue reports whether two texts of a variable mean the same. An empty text stands for the default.
func SameValue(name, a, b string) bool {
	for _, row := range variables {
		if row.name == name && a != b {
			var first, second Config
			return row.field.set(&first, cmp.Or(a, row.fallback)) == nil && row.field.set(&second, cmp.Or(b, row.fallback)) == nil &&
				reflect.DeepEqual(first, second)
		}
	}
	for _, row := range annotations {
		// A variable that repeats the default still differs from none: some settings apply only when they are given.
		if row.variable == name && a != "" && b != "" {
			first, second := Entry{row.key, name, a}, Entry{row.key, name, b}
			return first.IsValid() && second.IsValid() && first.Agrees(second)
		}
	}
	return a == b
}
