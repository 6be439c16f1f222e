package hetzner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// Kind says what an Error means for the next attempt.
type Kind int

// The kinds.
const (
	// Refused means that the same request would be refused again.
	Refused Kind = iota + 1
	// Outdated means that the request was based on an outdated read.
	Outdated
	// Locked means that something else is changing the resource.
	Locked
	// Throttled means that the project's quota is used up.
	Throttled
	// Unauthorized means that Hetzner does not accept the token.
	Unauthorized
	// Unanswered means that it is not known whether the request took effect.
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

	// limits names the limits that were exceeded, in lower case.
	limits        string
	balancerLimit bool
}

func (e *Error) Error() string {
	if e.Code == "" {
		return e.Message
	}
	return fmt.Sprintf("%s (%s)", e.Message, e.Code)
}

// ErrorOf returns the Error in err. It is zero if err did not come from Hetzner.
func ErrorOf(err error) *Error {
	e, _ := errors.AsType[*Error](err)
	return cmp.Or(e, &Error{})
}

// KindOf returns the Kind of err, or 0 if it did not come from Hetzner.
func KindOf(err error) Kind { return ErrorOf(err).Kind }

// IsOutage reports whether err means that Hetzner is in maintenance, has an
// internal error or cannot be reached. No setting causes such an error.
func IsOutage(err error) bool {
	e := ErrorOf(err)
	return e.Kind == Unanswered && e != errActionNotSeen || e.Kind == Failed && slices.Contains(outageCodes, e.Code)
}

// IsBalancerLimit reports whether a Create was refused because the account has
// as many balancers as it may have. Every other Create would be refused too.
func IsBalancerLimit(err error) bool { return ErrorOf(err).balancerLimit }

var outageCodes = []string{"maintenance", "unavailable", "robot_unavailable", "server_error", "bad_gateway", "timeout"}

var errActionNotSeen = &Error{Kind: Unanswered, Message: "the end of the action was not seen"}

// ErrSuperseded means that the balancer or the token has changed since the Snapshot was taken, or may have.
var ErrSuperseded = errors.New("the balancer has changed since the plan was made")

// withheld is why a request was not sent at all.
type withheld struct{ error }

// One HTTP status covers several errors, so Hetzner's error code decides.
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
	if held, ok := errors.AsType[withheld](err); ok {
		return held.error
	}
	if err == nil || KindOf(err) != 0 || errors.Is(err, context.Canceled) {
		return err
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
	response := answer.Response()
	if answer.Code == hcloud.ErrorCodeResourceLimitExceeded && response != nil {
		e.limits = exceededLimits(response.Body)
	}
	switch {
	case e.Kind != 0:
	case response != nil && response.StatusCode >= http.StatusInternalServerError:
		e.Kind = Unanswered
	default:
		e.Kind = Refused
	}
	return e
}

// exceededLimits reads the details that hcloud-go does not decode.
func exceededLimits(body io.Reader) (names string) {
	var reply struct {
		Error struct {
			Details struct{ Limits []struct{ Name string } }
		}
	}
	_ = json.NewDecoder(body).Decode(&reply) // the details are optional
	for _, limit := range reply.Error.Details.Limits {
		names += strings.ToLower(limit.Name) + " "
	}
	return names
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
