package report

// Stands reports whether a topic has a current problem.
//
// Deprecated: Use HasProblems.
func (j *Journal) Stands(topic string) bool { return j.HasProblems(topic) }
