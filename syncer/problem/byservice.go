// This file collects the problems of the Services on one balancer.

package problem

import (
	"fmt"

	"github.com/samber/lo"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/config"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/hetzner"
)

// ByService holds problems in the order in which they were found.
type ByService []entry

type entry struct {
	serviceKey string // empty for every Service
	problem    Problem
}

// Add adds problems of one Service.
func (l *ByService) Add(serviceKey string, found ...Problem) {
	for _, p := range found {
		*l = append(*l, entry{serviceKey, p})
	}
}

// AddForAll adds a problem of the balancer, which every Service on it reports.
func (l *ByService) AddForAll(p Problem) { l.Add("", p) }

// For returns the problems of one Service, each once.
func (l ByService) For(serviceKey string) (found Problems) {
	seen := map[Problem]bool{}
	for _, e := range l {
		id := Problem{Reason: e.problem.Reason, Subject: e.problem.Subject}
		if (e.serviceKey == "" || e.serviceKey == serviceKey) && !seen[id] {
			found, seen[id] = append(found, e.problem), true
		}
	}
	return found
}

// maxPerReason bounds the log lines and Events that one Service can cause.
const maxPerReason = 10

// Cap keeps the first problems of each reason, and replaces the rest by one that counts them.
func Cap(all Problems) (kept Problems) {
	for _, alike := range lo.PartitionBy(all, func(p Problem) Reason { return p.Reason }) {
		kept = append(kept, alike[:min(len(alike), maxPerReason)]...)
		if rest := lo.Drop(alike, maxPerReason); len(rest) > 0 {
			kept = append(kept, Problem{
				Reason: rest[0].Reason, Subject: "more", Notice: lo.EveryBy(rest, func(p Problem) bool { return p.Notice }),
				Message: fmt.Sprintf("%d more of this kind are not listed", len(rest)), Remedy: "fix the listed ones to see the others",
			})
		}
	}
	return kept
}

const tokenRefused = "Hetzner does not accept the token"

// Outage explains why Hetzner cannot be read.
func Outage(err error) Problem {
	if hetzner.KindOf(err) == hetzner.Unauthorized {
		return HetznerUnauthorized.Warning(
			tokenRefused+": "+err.Error(),
			"put a read and write token of the project into HCLOUD_TOKEN or its file; balancers stay as they are",
		)
	}
	return HetznerUnreachable.Warning(
		"the Hetzner API gives no usable answer: "+err.Error(),
		"check HCLOUD_ENDPOINT, the pod's access to the internet and Hetzner's status page; balancers stay as they are, and the daemon keeps trying",
	)
}

// WithRemedy explains an error from Hetzner to somebody who runs a subcommand, which does not try again by itself.
func WithRemedy(err error) error {
	switch hetzner.KindOf(err) {
	case hetzner.Throttled:
		return fmt.Errorf("the project's quota of requests to Hetzner is used up: %w; one request comes back each second, so try again in a few seconds", err)
	case hetzner.Unauthorized:
		return fmt.Errorf("%s: %w; put a token of the project into HCLOUD_TOKEN or its file", tokenRefused, err)
	case 0:
		return err
	}
	return fmt.Errorf("the Hetzner API gives no usable answer: %w; check HCLOUD_ENDPOINT, the access to the internet and Hetzner's status page, and try again", err)
}

// Count returns "1 Service" or "2 Services".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// OfMistakes returns the problems of names and values that could not be used. An unknown annotation
// is only a notice, unless it may be meant to restrict access.
func OfMistakes(reason Reason, mistakes []config.Mistake) (found Problems) {
	for _, mistake := range mistakes {
		found = append(found, Problem{
			Reason: reason, Subject: mistake.Name, Message: mistake.Message, Remedy: mistake.Remedy,
			Notice: reason == UnknownAnnotation && !mistake.Restricts,
		})
	}
	return found
}
