// Package problem is the vocabulary for what is wrong and what cures it.
package problem

import (
	"fmt"
	"slices"
	"strings"
)

// Problem is one gap between what was asked for and what is.
type Problem struct {
	Reason Reason `json:"reason"`
	// Subject tells problems of one reason apart.
	Subject string `json:"-"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
	// Node names the Nodes concerned, as List does.
	Node string `json:"node,omitempty"`
	// Notice marks what is worth knowing but most likely intended.
	Notice bool `json:"notice,omitempty"`
}

func (p Problem) String() string { return p.Message + "; " + p.Remedy }

// Same reports whether two problems are about the same thing.
func (p Problem) Same(other Problem) bool {
	return p.Reason == other.Reason && p.Subject == other.Subject
}

// Add appends p unless the list has the same problem already.
func Add(list []Problem, p Problem) []Problem {
	if slices.ContainsFunc(list, p.Same) {
		return list
	}
	return append(list, p)
}

const mostNames = 5

// List joins the first few names and counts the rest.
func List(names []string) string {
	if len(names) <= mostNames {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:mostNames], ", "), len(names)-mostNames)
}

// Nodes is List with the noun in front.
func Nodes(names []string) string {
	if len(names) == 1 {
		return "Node " + names[0]
	}
	return "Nodes " + List(names)
}

// Arguments joins the first few names for a command line.
func Arguments(names []string) string {
	return strings.Join(names[:min(len(names), mostNames)], " ")
}
