// Package problems collects the problems of the Services on one balancer.
package problems

import "github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"

// List holds problems in the order in which they were found.
type List []entry

type entry struct {
	serviceKey string // empty for every Service
	problem    problem.Problem
}

// Add adds problems of one Service.
func (l *List) Add(serviceKey string, found ...problem.Problem) {
	for _, p := range found {
		*l = append(*l, entry{serviceKey, p})
	}
}

// AddForAll adds a problem of the balancer, which every Service on it reports.
func (l *List) AddForAll(p problem.Problem) { l.Add("", p) }

// For returns the problems of one Service, each once.
func (l List) For(serviceKey string) (found []problem.Problem) {
	seen := map[problem.Problem]bool{}
	for _, e := range l {
		id := problem.Problem{Reason: e.problem.Reason, Subject: e.problem.Subject}
		if (e.serviceKey == "" || e.serviceKey == serviceKey) && !seen[id] {
			found, seen[id] = append(found, e.problem), true
		}
	}
	return found
}
