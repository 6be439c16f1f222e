package hetzner

import (
	"cmp"
	"maps"
	"net/http"
	"strings"
)

// RequestKind says what a request is for.
type RequestKind string

// The kinds of request.
const (
	Read  RequestKind = "read"
	Write RequestKind = "write"
	Poll  RequestKind = "poll"
)

// RequestClass is what requests are counted by. Its values suit metric labels.
type RequestClass struct {
	Kind RequestKind
	// Result is "success", "unauthorized" (401), "not_found" (404), "throttled" (429),
	// "refused" (any other 4xx), "server_error" (5xx) or "no_answer".
	Result string
}

// pathKind groups the requests that Hetzner is known to take from the same quota.
type pathKind int

const (
	mainPath pathKind = iota
	// actionPath is a write such as POST /load_balancers/1/actions/add_target.
	actionPath
	// pollPath is a read of actions.
	pollPath
)

func kindsOf(request *http.Request) (RequestKind, pathKind) {
	isAction, reads := strings.Contains(request.URL.Path+"/", "/actions/"), request.Method == http.MethodGet
	switch {
	case isAction && reads:
		return Poll, pollPath
	case isAction:
		return Write, actionPath
	case reads:
		return Read, mainPath
	}
	return Write, mainPath
}

// noRequests has every class, because increase() in Prometheus does not count the first value of a series.
func noRequests() map[RequestClass]int {
	counts := map[RequestClass]int{}
	for _, result := range []string{"success", "unauthorized", "not_found", "throttled", "refused", "server_error", "no_answer"} {
		for _, kind := range []RequestKind{Read, Write, Poll} {
			counts[RequestClass{kind, result}] = 0
		}
	}
	return counts
}

var resultOfStatus = map[int]string{
	http.StatusUnauthorized: "unauthorized", http.StatusNotFound: "not_found", http.StatusTooManyRequests: "throttled",
}

func resultOf(response *http.Response) string {
	switch {
	case response == nil:
		return "no_answer"
	case response.StatusCode < http.StatusBadRequest:
		return "success"
	case response.StatusCode < http.StatusInternalServerError:
		return cmp.Or(resultOfStatus[response.StatusCode], "refused")
	}
	return "server_error"
}

// Requests returns how many requests of each class have ended. The counts only grow.
func (c *Connection) Requests() map[RequestClass]int {
	c.transport.mu.Lock()
	defer c.transport.mu.Unlock()
	return maps.Clone(c.transport.counts)
}
