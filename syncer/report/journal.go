package report

import (
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/kube"
	"github.com/hcloud-lb-sync/hcloud-lb-sync/syncer/problem"
)

// repeatAfter is just under the hour after which Kubernetes drops an Event.
const repeatAfter = 55 * time.Minute

// Subject is what a line is about. Any part may be zero.
type Subject struct {
	Key      string
	Service  *corev1.Service
	Balancer int64
}

// Journal logs each problem when it begins, changes and ends, and rarely in between.
type Journal struct {
	log *zap.Logger

	mu      sync.Mutex
	events  record.EventRecorder // nil if no Events are to be written
	current map[string][]loggedProblem
}

type loggedProblem struct {
	problem.Problem
	at time.Time
}

// NewJournal returns a journal that writes no Events.
func NewJournal(log *zap.Logger) *Journal {
	return &Journal{log: log, current: map[string][]loggedProblem{}}
}

// WriteEvents makes the journal write Events too, until stop is called.
func (j *Journal) WriteEvents(client corev1client.EventsGetter) (stop func()) {
	broadcaster := record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{
		// By default all Events of a Service share one rate limit, so many normal Events could suppress a warning.
		SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Reason },
		// The journal already keeps repeats rare. The default would hold megabytes about Services that are long gone.
		LRUCacheSize: 512,
	}))
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: client.Events("")})
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: kube.Name})
	return broadcaster.Shutdown
}

// Log returns a logger whose lines name the subject.
func (j *Journal) Log(about Subject) *zap.Logger {
	var fields []zap.Field
	if about.Key != "" {
		fields = append(fields, zap.String("service", about.Key))
	}
	if about.Balancer != 0 {
		fields = append(fields, zap.Int64("balancer", about.Balancer))
	}
	return j.log.WithLazy(fields...)
}

// Problems replaces the current problems of a topic, and logs the differences.
func (j *Journal) Problems(topic string, about Subject, problems ...problem.Problem) {
	j.mu.Lock()
	defer j.mu.Unlock()
	before := j.current[topic]
	var after []loggedProblem
	for _, p := range problems {
		i := slices.IndexFunc(before, func(t loggedProblem) bool { return t.Problem == p })
		if i >= 0 && (p.Notice || time.Since(before[i].at) < repeatAfter) {
			after = append(after, before[i])
			continue
		}
		j.logProblem(about, p)
		after = append(after, loggedProblem{p, time.Now()})
	}
	for _, old := range before {
		if !old.Notice && !slices.ContainsFunc(problems, func(p problem.Problem) bool { return !p.Notice && p.Same(old.Problem) }) {
			j.Log(about).Info("problem ended", zap.String("reason", string(old.Reason)), zap.String("detail", old.Message))
		}
	}
	if j.current[topic] = after; len(after) == 0 {
		delete(j.current, topic)
	}
}

// Warn logs a one-time problem, which has no end to log.
func (j *Journal) Warn(about Subject, p problem.Problem) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.logProblem(about, p)
}

func (j *Journal) logProblem(about Subject, p problem.Problem) {
	if p.Notice && p.Reason == problem.NodeNotSelected {
		return // a selector that leaves some Nodes out does its job, so only the condition and plan say it
	}
	fields := []zap.Field{zap.String("reason", string(p.Reason)), zap.String("detail", p.Message), zap.String("remedy", p.Remedy)}
	if p.Node != "" {
		fields = append(fields, zap.String("node", p.Node))
	}
	if p.Notice {
		j.Log(about).Info("notice", fields...)
		j.event(about, corev1.EventTypeNormal, p.Reason, p.String())
	} else {
		j.Log(about).Warn("problem", fields...)
		j.event(about, corev1.EventTypeWarning, p.Reason, p.String())
	}
}

// Milestone logs an important change, such as a new balancer, and writes an Event for it.
func (j *Journal) Milestone(about Subject, reason problem.Reason, detail string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.Log(about).Info("milestone", zap.String("reason", string(reason)), zap.String("detail", detail))
	j.event(about, corev1.EventTypeNormal, reason, detail)
}

func (j *Journal) event(about Subject, kind string, reason problem.Reason, message string) {
	if j.events != nil && about.Service != nil {
		j.events.Event(about.Service, kind, string(reason), truncate(message))
	}
}

// HasProblems reports whether a topic has a current problem.
func (j *Journal) HasProblems(topic string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.current[topic]) > 0
}

// Count returns the number of current problems, without notices.
func (j *Journal) Count() (problems int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, all := range j.current {
		for _, t := range all {
			if !t.Notice {
				problems++
			}
		}
	}
	return problems
}
