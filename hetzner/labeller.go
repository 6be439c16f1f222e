package hetzner

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

const (
	// gatherTime lets every Service ask for its label on a new server before the
	// one write that covers them all.
	gatherTime = 250 * time.Millisecond
	// labelsFreshFor bounds the time in which another tool's label could be lost.
	labelsFreshFor = 2 * time.Second
	labelWriters   = 8
)

// LabelWish asks that a server carry, or not carry, a target's Via label.
type LabelWish struct {
	Target Target
	Carry  bool
}

type labelOrder struct {
	wishes []LabelWish
	done   func(LabelWish, error)
}

// labeller is the only writer of server labels. It merges all wishes for a
// server into one write, and its goroutine runs only while there are any.
type labeller struct {
	api     *hcloud.Client
	workers *background
	servers *listing[Servers]

	mu      sync.Mutex
	orders  map[string]labelOrder
	asked   map[int64]time.Time // when each server was first wished for
	writing map[int64][]labelOrder
	running bool
}

// Label replaces the wishes that the same owner has made before. done is called
// for each wish that was tried.
func (p *Project) Label(owner string, wishes []LabelWish, done func(LabelWish, error)) {
	l := &p.labeller
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(wishes) == 0 {
		delete(l.orders, owner)
		return
	}
	l.orders[owner] = labelOrder{wishes, done}
	if !l.running {
		l.running, l.asked = true, map[int64]time.Time{}
		l.workers.Go(func() { l.run(l.workers.ctx) })
	}
	for _, wish := range wishes {
		if _, ok := l.asked[wish.Target.Server]; !ok {
			l.asked[wish.Target.Server] = time.Now()
		}
	}
}

func (l *labeller) run(ctx context.Context) {
	for {
		select {
		case <-time.After(gatherTime):
		case <-ctx.Done():
			return
		}
		ripe, more := l.ripe()
		if !more {
			return
		}
		l.writeAll(ctx, ripe)
	}
}

// ripe returns the servers whose wishes have had time to gather.
func (l *labeller) ripe() (ids []int64, more bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, since := range l.asked {
		if time.Since(since) >= gatherTime {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	l.running = len(l.asked) > 0
	return ids, l.running
}

func (l *labeller) writeAll(ctx context.Context, ids []int64) {
	// Held throughout, so that no listing begun before a write can undo it.
	l.servers.reading.Lock()
	defer l.servers.reading.Unlock()
	known := l.servers.get().Items
	ids = slices.DeleteFunc(ids, func(id int64) bool { return l.dropIfGranted(id, known.ByID(id)) })
	var listErr error
	listingIsCheaper := len(ids) > len(known.All)/pageSize+1
	if listingIsCheaper {
		listErr = l.servers.refreshLocked(ctx, time.Now())
	}
	var writers sync.WaitGroup
	slots := make(chan struct{}, labelWriters)
	for _, id := range ids {
		slots <- struct{}{}
		writers.Go(func() {
			defer func() { <-slots }()
			var server *Server
			err := listErr
			if err == nil {
				server, err = l.read(ctx, id, listingIsCheaper)
			}
			orders := l.begin(id)
			if err == nil {
				err = l.write(ctx, id, server, orders)
			}
			l.end(id)
			for _, order := range orders {
				for _, wish := range order.wishes {
					order.done(wish, classify(err))
				}
			}
		})
	}
	writers.Wait()
}

// dropIfGranted forgets wishes that were repeated while their write was under way.
func (l *labeller) dropIfGranted(id int64, server *Server) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, order := range l.orders {
		for _, wish := range order.wishes {
			if wish.Target.Server == id && (server == nil || server.Carries(wish.Target.Via) != wish.Carry) {
				return false
			}
		}
	}
	l.takeLocked(id)
	return true
}

// begin returns the wishes for a server, which can then no longer be withdrawn.
func (l *labeller) begin(id int64) []labelOrder {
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
	orders, labels := slices.Collect(maps.Values(l.orders)), map[string]bool{}
	for _, begun := range l.writing {
		orders = append(orders, begun...)
	}
	for _, order := range orders {
		for _, wish := range order.wishes {
			if wish.Carry {
				labels[wish.Target.Via] = true
			}
		}
	}
	return labels
}

// takeLocked removes and returns every owner's wishes for one server.
func (l *labeller) takeLocked(id int64) (taken []labelOrder) {
	delete(l.asked, id)
	for owner, order := range l.orders {
		mine := without(order.wishes, func(w LabelWish) bool { return w.Target.Server != id })
		taken = append(taken, labelOrder{mine, order.done})
		order.wishes = without(order.wishes, func(w LabelWish) bool { return w.Target.Server == id })
		if l.orders[owner] = order; len(order.wishes) == 0 {
			delete(l.orders, owner)
		}
	}
	return taken
}

// read returns a server as it is now, or nil if there is none.
func (l *labeller) read(ctx context.Context, id int64, justListed bool) (*Server, error) {
	listed := l.servers.get()
	if server := listed.Items.ByID(id); justListed && server != nil && time.Since(listed.At) < labelsFreshFor {
		return server, nil
	}
	read, _, err := l.api.Server.GetByID(ctx, id)
	if read == nil {
		return nil, err
	}
	return serverFrom(read), nil
}

func (l *labeller) write(ctx context.Context, id int64, server *Server, orders []labelOrder) error {
	var wishes []LabelWish
	for _, order := range orders {
		wishes = append(wishes, order.wishes...)
	}
	if server == nil {
		l.servers.amend(func(s Servers) Servers {
			return indexServers(without(s.All, func(other *Server) bool { return other.ID == id }))
		})
		if slices.ContainsFunc(wishes, func(w LabelWish) bool { return w.Carry }) {
			return &Error{Kind: Refused, Code: "not_found", Message: "the server does not exist in this project"}
		}
		return nil
	}
	after := *server
	after.Labels = map[string]string{}
	maps.Copy(after.Labels, server.Labels)
	for _, wish := range wishes {
		if key, value, _ := strings.Cut(wish.Target.Via, "="); wish.Carry {
			after.Labels[key] = value
		} else if server.Carries(wish.Target.Via) {
			delete(after.Labels, key)
		}
	}
	if !maps.Equal(after.Labels, server.Labels) {
		if _, _, err := l.api.Server.Update(ctx, &hcloud.Server{ID: id}, hcloud.ServerUpdateOpts{Labels: after.Labels}); err != nil {
			l.servers.expire() // the write may have taken effect
			return err
		}
	}
	l.servers.amend(func(s Servers) Servers { return s.with(&after) })
	return nil
}
