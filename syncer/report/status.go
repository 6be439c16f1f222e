package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

var conflictBackoff = queue.Backoff{Base: 250 * time.Millisecond, Max: time.Minute}

const (
	// After this many overwrites in a row, another controller is managing the status too.
	maxOverwrites = 3
	// conflictResetAfter is how long our status must stay unchanged before the count of overwrites is reset.
	conflictResetAfter = 10 * time.Second
)

// Publisher writes each Service's state into its status and the journal.
type Publisher struct {
	services *kube.Services
	journal  *Journal

	mu   sync.Mutex
	last map[string]*statusWrite
}

// statusWrite is our last write to a status, and whether it was overwritten.
type statusWrite struct {
	uid     types.UID
	ingress []corev1.LoadBalancerIngress
	at      time.Time
	// loggedAddresses is the last addresses that were logged. It is kept while the Service has none.
	loggedAddresses string
	// overwrites counts how often in a row another controller has changed it.
	overwrites   int
	overwritten  bool
	resumeAt     time.Time
	otherManager string
}

// NewPublisher returns a publisher.
func NewPublisher(services *kube.Services, journal *Journal) *Publisher {
	return &Publisher{services: services, journal: journal, last: map[string]*statusWrite{}}
}

// compareWith notes that our write was overwritten, or has stayed long enough.
func (p statusWrite) compareWith(service *corev1.Service, now time.Time) statusWrite {
	if p.uid != service.UID {
		return statusWrite{uid: service.UID}
	}
	unchanged := HasConditions(service) && equality.Semantic.DeepEqual(p.ingress, service.Status.LoadBalancer.Ingress)
	switch {
	case p.at.IsZero():
	case unchanged && now.Sub(p.at) >= conflictResetAfter:
		p.overwrites, p.overwritten, p.resumeAt = 0, false, time.Time{}
	case !unchanged && !p.overwritten:
		p.overwrites, p.overwritten, p.otherManager = p.overwrites+1, true, cmp.Or(lastOtherWriter(service), p.otherManager)
		p.resumeAt = p.at.Add(conflictBackoff.After(p.overwrites))
	}
	return p
}

// lastOtherWriter is empty if the other controller only removes fields, which leaves no trace.
func lastOtherWriter(service *corev1.Service) (manager string) {
	var latest time.Time
	for _, entry := range service.ManagedFields {
		isOther := entry.Subresource == "status" && entry.Manager != kube.Name
		if isOther && entry.Time != nil && !entry.Time.Time.Before(latest) {
			manager, latest = entry.Manager, entry.Time.Time
		}
	}
	return manager
}

func (p statusWrite) conflictProblem() problem.Problem {
	otherManager := "another controller"
	if p.otherManager != "" {
		otherManager = fmt.Sprintf("another controller, probably %q,", p.otherManager)
	}
	return problem.StatusFight.Warning(
		otherManager+" keeps overwriting the Service's status.loadBalancer",
		"recreate the Service with spec.loadBalancerClass set to a class of ours, or make the other controller ignore it",
	)
}

// Publish writes the status if it differs. It returns when to be called again, or zero.
// Calls for one Service must not overlap.
func (p *Publisher) Publish(ctx context.Context, about Subject, state State) (again time.Time, err error) {
	service, now := about.Service, time.Now()
	p.mu.Lock()
	last := new(lo.FromPtr(p.last[about.Key]).compareWith(service, now))
	p.last[about.Key] = last
	p.mu.Unlock()

	if last.overwrites >= maxOverwrites {
		state.Problems = append(slices.Clone(state.Problems), last.conflictProblem())
	}
	if !state.Stalled {
		p.journal.Problems(about.Key, about, state.Problems...)
	}
	status := state.applyTo(service.Status)
	if !equality.Semantic.DeepEqual(status, service.Status) {
		if last.overwritten && now.Before(last.resumeAt) {
			return last.resumeAt, nil
		}
		written, err := p.services.SetStatus(ctx, service, status)
		if err != nil {
			return time.Time{}, err
		}
		was, is := cmp.Or(last.loggedAddresses, addresses(service)), addresses(written)
		p.logAddresses(about, was, is)
		last.loggedAddresses = cmp.Or(is, was)
		last.ingress, last.at, last.overwritten = written.Status.LoadBalancer.Ingress, now, false
	}
	if last.overwrites > 0 && !last.overwritten {
		return last.at.Add(conflictResetAfter), nil
	}
	return time.Time{}, nil
}

func (p *Publisher) logAddresses(about Subject, was, is string) {
	switch {
	case was == is || is == "":
	case was == "":
		p.journal.Milestone(about, problem.AddressPublished, "the Service is reached at "+is)
	default:
		p.journal.Milestone(about, problem.AddressChanged, fmt.Sprintf("the Service is now reached at %s, and was at %s", is, was))
	}
}

func addresses(service *corev1.Service) string {
	var all []string
	for _, entry := range service.Status.LoadBalancer.Ingress {
		all = append(all, cmp.Or(entry.IP, entry.Hostname))
	}
	return strings.Join(all, ", ")
}

// Forget ends the problems of a Service that is no longer ours.
func (p *Publisher) Forget(key string) {
	p.journal.Problems(key, Subject{Key: key})
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.last, key)
}
