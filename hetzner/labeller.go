package hetzner

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
)

const (
	// labelBatchDelay lets every Service ask for its label on a new server before
	// the one write that covers them all.
	labelBatchDelay = 250 * time.Millisecond
	// labelWriters is how many servers are written at the same time.
	labelWriters = 8
)

// LabelChange asks that a server carry, or not carry, a target's Via label.
type LabelChange struct {
	Target Target
	Carry  bool
	// Done is called when the label has been tried.
	Done func(error)
}

// labelRequest is one change that an owner has asked for.
type labelRequest struct {
	LabelChange
	owner string
	// begun means that the write is under way, so the request can no longer be withdrawn.
	begun bool
}

// labeller is the only writer of server labels. It merges all requests for a
// server into one write. It uses the current token, and its goroutine runs only
// while there are requests.
type labeller struct {
	connection *Connection

	mu          sync.Mutex
	requests    map[int64][]labelRequest // by server
	requestedAt map[int64]time.Time      // the first request for each server whose write has not begun
	running     bool
}

// Label replaces what the same owner has asked for before.
func (p *Project) Label(owner string, labels []LabelChange) {
	l := &p.connection.labeller
	l.mu.Lock()
	defer l.mu.Unlock()
	for id := range l.requests {
		l.dropLocked(id, func(r labelRequest) bool { return r.owner == owner && !r.begun })
	}
	for _, label := range labels {
		id := label.Target.Server
		l.requests[id] = append(l.requests[id], labelRequest{LabelChange: label, owner: owner})
		l.requestedAt[id] = cmp.Or(l.requestedAt[id], time.Now())
	}
	if workers := &p.connection.workers; len(labels) > 0 && !l.running {
		l.running = true
		workers.Go(func() { l.run(workers.ctx) })
	}
}

func (l *labeller) dropLocked(id int64, drop func(labelRequest) bool) {
	l.requests[id] = slices.DeleteFunc(l.requests[id], drop)
	if len(l.requests[id]) == 0 {
		delete(l.requests, id)
	}
}

func (l *labeller) run(ctx context.Context) {
	for {
		select {
		case <-time.After(labelBatchDelay):
		case <-ctx.Done():
			return
		}
		ids, more := l.dueServers(l.connection.Project().servers.get().Items)
		if !more {
			return
		}
		l.labelServers(ctx, ids)
	}
}

// dueServers returns the servers that were first requested labelBatchDelay ago. It forgets the requests that were
// repeated while their write was under way.
func (l *labeller) dueServers(known Servers) (ids []int64, more bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, since := range l.requestedAt {
		server := known.ByID(id)
		isOpen := func(r labelRequest) bool { return server == nil || server.Carries(r.Target.Via) != r.Carry }
		switch {
		case time.Since(since) < labelBatchDelay:
		case slices.ContainsFunc(l.requests[id], isOpen):
			ids = append(ids, id)
		default:
			delete(l.requests, id)
			delete(l.requestedAt, id)
		}
	}
	slices.Sort(ids)
	l.running = len(l.requestedAt) > 0
	return ids, l.running
}

func (l *labeller) labelServers(ctx context.Context, ids []int64) {
	project := l.connection.current()
	// One listing costs less than many reads, if there is quota to write before it is too old.
	pages := project.serverPages()
	listedAfter := time.Now()
	if len(ids) > pages && l.connection.Usage().Left > 2*pages {
		_ = project.servers.refresh(ctx, listedAfter) // if it fails, each server is read by itself
	}
	var writers errgroup.Group
	writers.SetLimit(labelWriters)
	for _, id := range ids {
		writers.Go(func() error {
			l.labelServer(ctx, id, listedAfter)
			return nil
		})
	}
	_ = writers.Wait() // errors go to the owners
}

// labelServer writes a server's labels. It reads the server first, unless a listing after some time is still fresh.
func (l *labeller) labelServer(ctx context.Context, id int64, listedAfter time.Time) {
	if l.addsLabel(id) {
		ctx = First(ctx)
	}
	project := l.connection.current()
	listed := project.servers.get()
	server, readAt := listed.Items.ByID(id), listed.At
	var err error
	if server == nil || readAt.Before(listedAfter) || time.Since(readAt) > maxReadAge/2 {
		server, err = project.getServer(ctx, id)
		readAt = time.Now()
	}
	requests := l.begin(id)
	if err == nil {
		err = project.writeServerLabels(whileFresh(ctx, readAt), server, requests)
	}
	l.end(id)
	for _, request := range requests {
		request.Done(err)
	}
}

// addsLabel reports whether a server is to become a target. Traffic may be waiting for that.
func (l *labeller) addsLabel(id int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return anyCarries(l.requests[id])
}

func anyCarries(requests []labelRequest) bool {
	return slices.ContainsFunc(requests, func(r labelRequest) bool { return r.Carry })
}

// begin marks the requests for a server as begun, and returns them.
func (l *labeller) begin(id int64) []labelRequest {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.requestedAt, id)
	for i := range l.requests[id] {
		l.requests[id][i].begun = true
	}
	return slices.Clone(l.requests[id])
}

func (l *labeller) end(id int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dropLocked(id, func(r labelRequest) bool { return r.begun })
}

// coming returns the labels that some server may be about to get.
func (l *labeller) coming() map[string]bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	coming := map[string]bool{}
	for _, requests := range l.requests {
		for _, request := range requests {
			if request.Carry {
				coming[request.Target.Via] = true
			}
		}
	}
	return coming
}

// writeServerLabels changes the labels of a server that was just read, nil if it was not found.
func (p *Project) writeServerLabels(ctx context.Context, server *Server, labels []labelRequest) error {
	if server == nil {
		if anyCarries(labels) {
			return &Error{Kind: Refused, Code: "not_found", Message: "the server does not exist in this project"}
		}
		return nil
	}
	after := *server
	after.Labels = lo.Assign(server.Labels)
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
	p.inventory.forgetLabelHealth(server, &after)
	if err == nil {
		p.servers.edit(func(s Servers) Servers { return s.with(server.ID, &after) })
	}
	if current := p.connection.current(); current != p || KindOf(err) == Unanswered {
		current.servers.expire() // the write may have taken effect, and the listing does not show it
	}
	return err
}
