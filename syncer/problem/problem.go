// Package problem describes what is wrong and how to fix it.
package problem

import (
	"fmt"
	"slices"
	"strings"
)

// Problem is one difference between the wanted state and the live state.
type Problem struct {
	Reason Reason `json:"reason"`
	// Subject distinguishes problems that have the same reason.
	Subject string `json:"-"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
	// Node names the Nodes concerned, as List does.
	Node string `json:"node,omitempty"`
	// Notice marks what is worth knowing but most likely intended.
	Notice bool `json:"notice,omitempty"`
}

// Warning returns a problem. The message says what is wrong, and the remedy what to do about it.
func (r Reason) Warning(message, remedy string) Problem {
	return Problem{Reason: r, Message: message, Remedy: remedy}
}

// Notice returns a problem that only informs, because its cause is most likely intended.
func (r Reason) Notice(message, remedy string) Problem {
	return Problem{Reason: r, Message: message, Remedy: remedy, Notice: true}
}

// About returns the problem with a Subject.
func (p Problem) About(subject string) Problem {
	p.Subject = subject
	return p
}

// OnNodes returns the problem with the names of its Nodes.
func (p Problem) OnNodes(names string) Problem {
	p.Node = names
	return p
}

func (p Problem) String() string { return p.Message + "; " + p.Remedy }

// IsWarning reports whether p is more than a notice.
func (p Problem) IsWarning() bool { return !p.Notice }

// Problems is a list of problems.
type Problems []Problem

// HasWarning reports whether any of the problems is more than a notice.
func (all Problems) HasWarning() bool { return slices.ContainsFunc(all, Problem.IsWarning) }

// Add appends p unless the list has the same problem already.
func (all *Problems) Add(p Problem) {
	if !slices.ContainsFunc(*all, p.Same) {
		*all = append(*all, p)
	}
}

// Same reports whether two problems are about the same thing.
func (p Problem) Same(other Problem) bool {
	return p.Reason == other.Reason && p.Subject == other.Subject
}

// MostNames is how many names a message lists before it only counts.
const MostNames = 5

// List joins the first few names and counts the rest.
func List(names []string) string { return Sample(names, len(names)) }

// Sample is List for a caller that has kept only the first names of a total.
func Sample(names []string, total int) string {
	if total <= MostNames {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:MostNames], ", "), total-MostNames)
}

// Nodes is List with the noun in front.
func Nodes(names []string) string { return SampleOfNodes(names, len(names)) }

// SampleOfNodes is Sample with the noun in front.
func SampleOfNodes(names []string, total int) string {
	if total == 1 {
		return "Node " + names[0]
	}
	return "Nodes " + Sample(names, total)
}

// InLocation returns a problem that says which location it is about.
func InLocation(p Problem, location string) Problem {
	if location != "" {
		p.Subject, p.Message = location+" "+p.Subject, LocationPrefix(location)+p.Message
	}
	return p
}

// LocationPrefix begins a message about a location. It is empty for none.
func LocationPrefix(location string) string {
	if location == "" {
		return ""
	}
	return "in " + location + ": "
}

// Prefixed puts a prefix before a text. For an empty text it returns "".
func Prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}
