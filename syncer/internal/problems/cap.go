package problems

import (
	"fmt"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// maxPerReason bounds the log lines and Events that one Service can cause.
const maxPerReason = 10

// Cap keeps the first problems of each reason, and replaces the rest by one that counts them.
func Cap(all []problem.Problem) (kept []problem.Problem) {
	counts := map[problem.Reason]int{}
	summaries := map[problem.Reason]int{} // positions in kept
	for _, p := range all {
		switch counts[p.Reason]++; {
		case counts[p.Reason] <= maxPerReason:
			kept = append(kept, p)
		case counts[p.Reason] == maxPerReason+1:
			summaries[p.Reason] = len(kept)
			kept = append(kept, problem.Problem{Reason: p.Reason, Subject: "more", Notice: p.Notice, Remedy: "fix the listed ones to see the others"})
		case !p.Notice:
			kept[summaries[p.Reason]].Notice = false
		}
	}
	for reason, i := range summaries {
		kept[i].Message = fmt.Sprintf("%d more of this kind are not listed", counts[reason]-maxPerReason)
	}
	return kept
}
