package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/queue"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

var fightBackoff = queue.Backoff{Base: 250 * time.Millisecond, Max: time.Minute}

const (
	// fightRounds tells a fight from a single stray write.
	fightRounds = 3
	// truce is how long a status has to stand for a fight to be over.
	truce = 10 * time.Second
)

// Publisher writes each Service's state into its status and the journal.
type Publisher struct {
	services *kube.Services
	journal  *Journal

	mu   sync.Mutex
	last map[string]publication
}

// publication is our last write to a status, and what became of it.
type publication struct {
	uid     types.UID
	ingress []corev1.LoadBalancerIngress
	at      time.Time
	// announced outlasts a time without addresses.
	announced string
	// rounds counts how often in a row somebody has undone it.
	rounds   int
	undone   bool
	resumeAt time.Time
	rival    string
}

// NewPublisher returns a publisher.
func NewPublisher(services *kube.Services, journal *Journal) *Publisher {
	return &Publisher{services: services, journal: journal, last: map[string]publication{}}
}

// review notices that a write was undone, or has stood long enough.
func (p publication) review(service *corev1.Service, now time.Time) publication {
	if p.uid != service.UID {
		return publication{uid: service.UID}
	}
	intact := HasConditions(service) && equality.Semantic.DeepEqual(p.ingress, service.Status.LoadBalancer.Ingress)
	switch {
	case p.at.IsZero():
	case intact && now.Sub(p.at) >= truce:
		p.rounds, p.undone, p.resumeAt = 0, false, time.Time{}
	case !intact && !p.undone:
		p.rounds, p.undone, p.rival = p.rounds+1, true, cmp.Or(lastOtherWriter(service), p.rival)
		p.resumeAt = p.at.Add(fightBackoff.After(p.rounds))
	}
	return p
}

// lastOtherWriter is empty if the other side only removes fields, which leaves no trace.
func lastOtherWriter(service *corev1.Service) (manager string) {
	var latest time.Time
	for _, entry := range service.ManagedFields {
		if entry.Subresource == "status" && entry.Manager != kube.Name && entry.Time != nil && !entry.Time.Time.Before(latest) {
			manager, latest = entry.Manager, entry.Time.Time
		}
	}
	return manager
}

func (p publication) fight() problem.Problem {
	rival := "another controller"
	if p.rival != "" {
		rival = fmt.Sprintf("another controller, probably %q,", p.rival)
	}
	return problem.Problem{
		Reason: problem.StatusFight, Message: rival + " keeps overwriting the Service's status.loadBalancer",
		Remedy: "recreate the Service with spec.loadBalancerClass set to a class of ours, or make the other controller ignore it",
	}
}

// Publish writes the status if it differs. It returns when to be called again, or zero.
func (p *Publisher) Publish(ctx context.Context, about Subject, state State) (again time.Time, err error) {
	service, now := about.Service, time.Now()
	p.mu.Lock()
	last := p.last[about.Key].review(service, now)
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.last[about.Key] = last
	}()

	if last.rounds >= fightRounds {
		state.Problems = append(slices.Clone(state.Problems), last.fight())
	}
	if !state.Stalled {
		p.journal.Problems(about.Key, about, state.Problems...)
	}
	if status := state.over(service.Status); !equality.Semantic.DeepEqual(status, service.Status) {
		if last.undone && now.Before(last.resumeAt) {
			return last.resumeAt, nil
		}
		written, err := p.services.SetStatus(ctx, service, status)
		if err != nil {
			return time.Time{}, err
		}
		was, is := cmp.Or(last.announced, addresses(service)), addresses(written)
		p.announce(about, was, is)
		last.announced = cmp.Or(is, was)
		last.ingress, last.at, last.undone = written.Status.LoadBalancer.Ingress, now, false
	}
	if last.rounds > 0 && !last.undone {
		return last.at.Add(truce), nil
	}
	return time.Time{}, nil
}

func (p *Publisher) announce(about Subject, was, is string) {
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
