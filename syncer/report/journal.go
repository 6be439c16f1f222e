package report

import (
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	// Location is set if the Service has several balancers.
	Location string
}

func (s Subject) reference() *corev1.ObjectReference {
	if s.Service == nil {
		return nil
	}
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Service", Namespace: s.Service.Namespace, Name: s.Service.Name, UID: s.Service.UID}
}

// Journal logs each problem when it begins, changes and ends, and rarely in between.
type Journal struct {
	log    *zap.Logger
	events record.EventRecorder // nil if no Events are to be written

	mu      sync.Mutex
	current map[string][]loggedProblem
}

type loggedProblem struct {
	problem.Problem
	// key and service say whom the problem is about. service is nil if it gets no Event.
	key     string
	service *corev1.ObjectReference
	// loggedAt is zero for a problem that is not logged.
	loggedAt, eventAt time.Time
}

// NewJournal returns a journal that writes no Events.
func NewJournal(log *zap.Logger) *Journal {
	return &Journal{log: log, current: map[string][]loggedProblem{}}
}

// WriteEvents makes the journal write Events too, until stop is called. It must come before any line about a Service.
func (j *Journal) WriteEvents(client corev1client.EventsGetter) (stop func()) {
	broadcaster := record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{
		// By default all Events of a Service share one rate limit, so many normal Events could suppress a warning.
		SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Reason },
		// The journal already keeps repeats rare. The default would hold megabytes about Services that are long gone.
		LRUCacheSize: 512,
	}))
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: client.Events("")})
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
	if about.Location != "" {
		fields = append(fields, zap.String("location", about.Location))
	}
	return j.log.WithLazy(fields...)
}

// Problems replaces the current problems of a topic, and logs the differences.
func (j *Journal) Problems(topic string, about Subject, problems ...problem.Problem) {
	j.replace(topic, about, problems, true)
}

// ProblemIf begins or ends the one problem of a topic that is about no Service.
func (j *Journal) ProblemIf(holds bool, topic string, p problem.Problem) {
	j.Problems(topic, Subject{}, lo.Ternary(holds, problem.Problems{p}, nil)...)
}

// ProblemsWithoutLog is for a problem that many Services share, and that is logged once for all of them.
func (j *Journal) ProblemsWithoutLog(topic string, about Subject, problems ...problem.Problem) {
	j.replace(topic, about, problems, false)
}

func (j *Journal) replace(topic string, about Subject, problems problem.Problems, logs bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	before, now := j.current[topic], time.Now()
	var after []loggedProblem
	for _, p := range problems {
		entry := loggedProblem{Problem: p, key: about.Key}
		entry = lo.FindOrElse(before, entry, func(old loggedProblem) bool { return old.Problem == p })
		entry.service = about.reference()
		if logs && (entry.loggedAt.IsZero() || !p.Notice && now.Sub(entry.loggedAt) >= repeatAfter) {
			j.logProblem(about, p)
			entry.loggedAt = now
		}
		j.writeEventIfDue(&entry)
		after = append(after, entry)
	}
	for _, old := range before {
		lasts := slices.ContainsFunc(problems, func(p problem.Problem) bool { return !p.Notice && p.Same(old.Problem) })
		if !lasts && !old.Notice && !old.loggedAt.IsZero() {
			j.Log(about).Info("problem ended", zap.String("reason", string(old.Reason)), zap.String("detail", old.Message))
		}
	}
	j.current[topic] = after
	if len(after) == 0 {
		delete(j.current, topic)
	}
}

// Warn logs a one-time problem, which has no end to log.
func (j *Journal) Warn(about Subject, p problem.Problem) {
	j.logProblem(about, p)
	j.writeEventIfDue(&loggedProblem{Problem: problem.InLocation(p, about.Location), service: about.reference()})
}

// RepeatEvents writes the Event of each current problem again before Kubernetes
// drops it. It does not depend on reconciles, because they fail during an outage.
func (j *Journal) RepeatEvents() { j.forEach(j.writeEventIfDue) }

func (j *Journal) forEach(visit func(*loggedProblem)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, all := range j.current {
		for i := range all {
			visit(&all[i])
		}
	}
}

func (j *Journal) writeEventIfDue(entry *loggedProblem) {
	if time.Since(entry.eventAt) < repeatAfter || isSilent(entry.Problem) {
		return
	}
	j.event(entry.service, lo.Ternary(entry.Notice, corev1.EventTypeNormal, corev1.EventTypeWarning), entry.Reason, entry.String())
	entry.eventAt = time.Now()
}

// isSilent is true for a selector that leaves some Nodes out. It does its job, so only the condition and plan say it.
func isSilent(p problem.Problem) bool { return p.Notice && p.Reason == problem.NodeNotSelected }

func (j *Journal) logProblem(about Subject, p problem.Problem) {
	if isSilent(p) {
		return
	}
	fields := []zap.Field{zap.String("reason", string(p.Reason)), zap.String("detail", p.Message), zap.String("remedy", p.Remedy)}
	if p.Node != "" {
		fields = append(fields, zap.String("node", p.Node))
	}
	if p.Notice {
		j.Log(about).Info("notice", fields...)
	} else {
		j.Log(about).Warn("problem", fields...)
	}
}

// Milestone logs an important change, such as a new balancer, and writes an Event for it.
func (j *Journal) Milestone(about Subject, reason problem.Reason, detail string) {
	j.Log(about).Info("milestone", zap.String("reason", string(reason)), zap.String("detail", detail))
	j.event(about.reference(), corev1.EventTypeNormal, reason, problem.LocationPrefix(about.Location)+detail)
}

func (j *Journal) event(service *corev1.ObjectReference, kind string, reason problem.Reason, message string) {
	if service != nil && j.events != nil {
		j.events.Event(service, kind, string(reason), truncate(message))
	}
}

// HasProblems reports whether a topic has a current problem.
func (j *Journal) HasProblems(topic string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.current[topic]) > 0
}

// EachWarning visits the current problems, without notices. key is that of their subject.
func (j *Journal) EachWarning(visit func(key string, reason problem.Reason)) {
	j.forEach(func(p *loggedProblem) {
		if !p.Notice {
			visit(p.key, p.Reason)
		}
	})
}

// Count returns the number of current problems in the log, without notices.
func (j *Journal) Count() (problems int) {
	j.forEach(func(p *loggedProblem) {
		if !p.Notice && !p.loggedAt.IsZero() {
			problems++
		}
	})
	return problems
}

const clusterTopic = "kubernetes"

// ClusterReached takes the result of every request to the API server, and logs an outage once.
func (j *Journal) ClusterReached(err error) {
	switch down := j.ClusterIsDown(); {
	case err == nil && down:
		j.Problems(clusterTopic, Subject{})
	case err != nil && !down:
		if call, ok := errors.AsType[*os.SyscallError](err); ok {
			err = call.Err
		}
		j.Problems(clusterTopic, Subject{}, problem.KubernetesUnreachable.Warning(
			"the Kubernetes API server does not answer: "+err.Error(),
			"check the control plane and the network between it and the daemon; balancers stay as they are, and the daemon keeps trying",
		))
	}
}

// ClusterIsDown reports whether the last request to the API server got no answer.
func (j *Journal) ClusterIsDown() bool { return j.HasProblems(clusterTopic) }

// ClusterAnswered reports a repeated task whose request the API server refused, until it succeeds.
func (j *Journal) ClusterAnswered(task string, err error) {
	if err == nil {
		j.Problems(task, Subject{})
	} else if errors.As(err, new(apierrors.APIStatus)) {
		j.Problems(task, Subject{}, problem.KubernetesRefused.Warning(
			err.Error(),
			"check the API server's health, and that the service account has the rights in the shipped manifests",
		))
	}
}
