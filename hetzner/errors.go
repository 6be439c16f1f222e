package hetzner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// Kind says what an Error means for the next attempt.
type Kind int

// The kinds.
const (
	// Refused is a definite no: the same request would get it again.
	Refused Kind = iota + 1
	// Outdated means that the request was made on an old picture.
	Outdated
	// Locked means that something else is changing the resource.
	Locked
	// Throttled means that the project's quota is used up.
	Throttled
	// Unauthorized means that the token opens nothing.
	Unauthorized
	// Unanswered leaves it open whether the request took effect.
	Unanswered
	// Failed is an action that was accepted and then ended in an error.
	Failed
)

// Error is a failed request or action. Its text is the same each time the same
// thing goes wrong, so that repeats can be recognised.
type Error struct {
	Kind    Kind
	Code    string
	Message string
}

func (e *Error) Error() string {
	if e.Code == "" {
		return e.Message
	}
	return fmt.Sprintf("%s (%s)", e.Message, e.Code)
}

// KindOf returns the Kind of err, or 0 if it did not come from Hetzner.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return 0
}

// ErrSuperseded means that the balancer changed after the Snapshot was taken.
var ErrSuperseded = errors.New("the balancer has changed since it was planned for")

// withheld is why a request was not sent at all.
type withheld struct{ error }

// Statuses are shared between codes that mean different things, so codes decide.
var kindOfCode = map[hcloud.ErrorCode]Kind{
	"unauthorized":        Unauthorized,
	"rate_limit_exceeded": Throttled,

	"locked": Locked, "resource_locked": Locked, "conflict": Locked,

	"not_found": Outdated, "uniqueness_error": Outdated, "target_already_defined": Outdated,
	"source_port_already_used": Outdated, "load_balancer_target_not_found": Outdated,
	"load_balancer_already_attached": Outdated, "load_balancer_not_attached_to_network": Outdated,

	"maintenance": Unanswered, "robot_unavailable": Unanswered, "unknown_error": Unanswered,
}

func classify(err error) error {
	if err == nil || KindOf(err) != 0 || errors.Is(err, context.Canceled) {
		return err
	}
	if held, ok := errors.AsType[withheld](err); ok {
		return held.error
	}
	answer, ok := errors.AsType[hcloud.Error](err)
	if !ok {
		return &Error{Kind: Unanswered, Message: withoutAddresses(err).Error()}
	}
	e := &Error{Kind: kindOfCode[answer.Code], Code: string(answer.Code), Message: answer.Message}
	if details, ok := answer.Details.(hcloud.ErrorDetailsInvalidInput); ok {
		for _, field := range details.Fields {
			e.Message += fmt.Sprintf("; %s: %s", field.Name, strings.Join(field.Messages, ", "))
		}
	}
	switch response := answer.Response(); {
	case e.Kind != 0:
	case response != nil && response.StatusCode >= http.StatusInternalServerError:
		e.Kind = Unanswered
	default:
		e.Kind = Refused
	}
	return e
}

// withoutAddresses drops the URL and the local port, which differ on each attempt.
func withoutAddresses(err error) error {
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return call.Err
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("cannot resolve %s", lookup.Name)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	}
	return err
}
