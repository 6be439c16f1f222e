package hetzner

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/sync/errgroup"
)

const (
	// labelBatchDelay lets every Service ask for its label on a new server before
	// the one write that covers them all.
	labelBatchDelay = 250 * time.Millisecond
	// maxLabelAge is how old a listing may be for a write that replaces all of a
	// server's labels. A label that another tool sets in that time is lost.
	maxLabelAge = 2 * time.Second
	// labelWriters is how many servers are written at the same time.
	labelWriters = 8
)

// LabelChange asks that a server carry, or not carry, a target's Via label.
type LabelChange struct {
	Target Target
	Carry  bool
}

// labelRequest is what one owner has asked for.
type labelRequest struct {
	labels []LabelChange
	done   func(LabelChange, error)
}

// labeller is the only writer of server labels. It merges all requests for a
// server into one write. It uses the current token, and its goroutine runs only
// while there are requests.
type labeller struct {
	connection *Connection

	mu          sync.Mutex
	requests    map[string]labelRequest // by owner
	requestedAt map[int64]time.Time     // the first request for each server
	writing     map[int64][]labelRequest
	running     bool
}

// Label replaces what the same owner has asked for before. done is called for
// each label that was tried.
func (p *Project) Label(owner string, labels []LabelChange, done func(LabelChange, error)) {
	l := &p.connection.labeller
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(labels) == 0 {
		delete(l.requests, owner)
		return
	}
	l.requests[owner] = labelRequest{labels, done}
	if workers := &p.connection.workers; !l.running {
		l.running, l.requestedAt = true, map[int64]time.Time{}
		workers.Go(func() { l.run(workers.ctx) })
	}
	for _, label := range labels {
		if _, ok := l.requestedAt[label.Target.Server]; !ok {
			l.requestedAt[label.Target.Server] = time.Now()
		}
	}
}

func (l *labeller) run(ctx context.Context) {
	for {
		select {
		case <-time.After(labelBatchDelay):
		case <-ctx.Done():
			return
		}
		ids, more := l.dueServers()
		if !more {
			return
		}
		l.labelServers(ctx, ids)
	}
}

// dueServers returns the servers that were first requested labelBatchDelay ago.
func (l *labeller) dueServers() (ids []int64, more bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, since := range l.requestedAt {
		if time.Since(since) >= labelBatchDelay {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	l.running = len(l.requestedAt) > 0
	return ids, l.running
}

func (l *labeller) labelServers(ctx context.Context, ids []int64) {
	project := l.connection.Project()
	known := project.servers.get().Items
	ids = slices.DeleteFunc(ids, func(id int64) bool { return l.dropIfDone(id, known.ByID(id)) })
	// One listing costs less than many reads, if there is quota to write before it is too old.
	pages := pagesFor(len(known.All))
	useListing := len(ids) > pages && l.connection.Usage().Left > 2*pages
	var listErr error
	if useListing {
		listErr = project.servers.refresh(ctx, time.Now())
	}
	var writers errgroup.Group
	writers.SetLimit(labelWriters)
	for _, id := range ids {
		writers.Go(func() error {
			var requests []labelRequest
			err := listErr
			if err == nil {
				requests, err = l.labelServer(ctx, id, useListing)
			} else {
				requests = l.begin(id)
			}
			l.end(id)
			for _, request := range requests {
				for _, label := range request.labels {
					request.done(label, err)
				}
			}
			return nil
		})
	}
	_ = writers.Wait() // errors go to the owners
}

// labelServer reads a server and writes its labels. It takes the write's budget
// first, so that no wait for the quota comes between the two.
func (l *labeller) labelServer(ctx context.Context, id int64, useListing bool) ([]labelRequest, error) {
	fromListing := func(project *Project) *Server {
		if listed := project.servers.get(); useListing && time.Since(listed.At) < maxLabelAge {
			return listed.Items.ByID(id)
		}
		return nil
	}
	tokens := 2
	if fromListing(l.connection.current()) != nil {
		tokens = 1
	}
	began := time.Now()
	ctx, release, err := l.connection.transport.budget.reserve(ctx, tokens)
	defer release()
	project := l.connection.current()
	server := fromListing(project)
	if err == nil && (server == nil || time.Since(began) > maxQuotaWait) {
		server, err = project.getServer(ctx, id)
	}
	requests := l.begin(id)
	if err != nil {
		return requests, err
	}
	var labels []LabelChange
	for _, request := range requests {
		labels = append(labels, request.labels...)
	}
	return requests, project.writeServerLabels(ctx, server, labels)
}

// dropIfDone forgets requests that were repeated while their write was under way.
func (l *labeller) dropIfDone(id int64, server *Server) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, request := range l.requests {
		for _, label := range request.labels {
			if label.Target.Server == id && (server == nil || server.Carries(label.Target.Via) != label.Carry) {
				return false
			}
		}
	}
	l.takeLocked(id)
	return true
}

// begin returns the requests for a server, which can then no longer be withdrawn.
func (l *labeller) begin(id int64) []labelRequest {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writing[id] = l.takeLocked(id)
	return l.writing[id]
}

func (l *labeller) end(id int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.writing, id)
}

// coming returns the labels that some server may be about to get.
func (l *labeller) coming() map[string]bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	requests, coming := slices.Collect(maps.Values(l.requests)), map[string]bool{}
	for _, begun := range l.writing {
		requests = append(requests, begun...)
	}
	for _, request := range requests {
		for _, label := range request.labels {
			if label.Carry {
				coming[label.Target.Via] = true
			}
		}
	}
	return coming
}

// takeLocked removes and returns every owner's requests for one server.
func (l *labeller) takeLocked(id int64) (taken []labelRequest) {
	delete(l.requestedAt, id)
	for owner, request := range l.requests {
		taken = append(taken, labelRequest{without(request.labels, func(c LabelChange) bool { return c.Target.Server != id }), request.done})
		request.labels = without(request.labels, func(c LabelChange) bool { return c.Target.Server == id })
		if l.requests[owner] = request; len(request.labels) == 0 {
			delete(l.requests, owner)
		}
	}
	return taken
}

// writeServerLabels changes the labels of a server that was just read, nil if it was not found.
func (p *Project) writeServerLabels(ctx context.Context, server *Server, labels []LabelChange) error {
	if server == nil {
		if slices.ContainsFunc(labels, func(c LabelChange) bool { return c.Carry }) {
			return &Error{Kind: Refused, Code: "not_found", Message: "the server does not exist in this project"}
		}
		return nil
	}
	after := *server
	after.Labels = map[string]string{}
	maps.Copy(after.Labels, server.Labels)
	for _, label := range labels {
		if key, value, _ := strings.Cut(label.Target.Via, "="); label.Carry {
			after.Labels[key] = value
		} else if server.Carries(label.Target.Via) {
			delete(after.Labels, key)
		}
	}
	if maps.Equal(after.Labels, server.Labels) {
		return nil
	}
	_, _, err := p.api.Server.Update(ctx, &hcloud.Server{ID: server.ID}, hcloud.ServerUpdateOpts{Labels: after.Labels})
	err = classify(err)
	p.connection.inventory.forgetLabelHealth(server, &after)
	if err == nil {
		p.servers.edit(func(s Servers) Servers { return s.with(&after) })
	}
	if current := p.connection.current(); current != p || KindOf(err) == Unanswered {
		current.servers.expire() // the write may have taken effect, and the listing does not show it
	}
	return err
}
