// Package fault describes a failure for the person or agent who must fix it.
package fault

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
)

// Code names a kind of failure. Scripts match on it, so codes are never renamed.
type Code string

// The codes of the error document.
const (
	Failed         Code = "failed"
	BadInput       Code = "bad_input"
	BadSettings    Code = "bad_settings"
	NoSettings     Code = "no_settings"
	NotFound       Code = "not_found"
	Ambiguous      Code = "ambiguous"
	UnknownMachine Code = "unknown_machine"
	NameTaken      Code = "name_taken"
	NoFolder       Code = "no_folder"
	Unreachable    Code = "unreachable"
	LoginExpired   Code = "login_expired"
	Throttled      Code = "throttled"
	RemoteFull     Code = "remote_full"
	TooLarge       Code = "too_large"
	HoldsSecret    Code = "holds_secret"
	Replaced       Code = "replaced"
	Damaged        Code = "damaged"
	Restored       Code = "restored"
	NewerFormat    Code = "newer_format"
	Exists         Code = "exists"
	Refused        Code = "refused"
	NoGrant        Code = "no_grant"
	MayHaveRun     Code = "may_have_run"
	Expired        Code = "expired"
	Cancelled      Code = "cancelled"
	Superseded     Code = "superseded"
	Stale          Code = "stale"
	RolledBack     Code = "rolled_back"
	Degraded       Code = "degraded"
	Halted         Code = "halted"
	CutOff         Code = "cut_off"
	TimedOut       Code = "timed_out"
	Busy           Code = "busy"
	Internal       Code = "internal"
)

// Error is a failure with its fix. It is also the "error" member of a JSON result.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	Hint    string `json:"hint"`

	cause error
}

// New formats a message as [fmt.Errorf] does, %w included.
func New(code Code, format string, args ...any) *Error {
	err := fmt.Errorf(format, args...)
	return &Error{Code: code, Message: err.Error(), cause: err}
}

// Fix sets the hint: what to do about the failure.
func (e *Error) Fix(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.cause }

// From describes any error, keeping the code and hint of the first [Error] inside it.
func From(err error) *Error {
	described := &Error{Code: Failed, Message: err.Error(), cause: err}
	if inner, ok := errors.AsType[*Error](err); ok {
		described.Code, described.Hint = inner.Code, inner.Hint
	}
	return described
}

// Is reports whether err has the given code.
func Is(err error, code Code) bool {
	return err != nil && From(err).Code == code
}

// Recover turns a panic into an error when deferred, so that one bad call cannot end a server.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		fmt.Fprintf(os.Stderr, "panic: %v\n%s", cause, debug.Stack())
		*err = New(Internal, "internal error: %v", cause).Fix("This is a bug in Fleetpost. Please report it with the trace on stderr.")
	}
}

// Document is what a failed command or tool returns in place of its result.
type Document struct {
	Error *Error `json:"error"`
}

// Join reports several failures as one, with the first one's code and every hint. A failure
// that repeats is told once, as when each step of a cycle meets the same outage.
func Join(errs ...error) error {
	var failures []error
	var messages, hints []string
	for _, err := range errs {
		if err == nil {
			continue
		}
		failures = append(failures, err)
		for line := range strings.SplitSeq(err.Error(), "\n") {
			if !slices.Contains(messages, line) {
				messages = append(messages, line)
			}
		}
		if hint := From(err).Hint; !strings.Contains(strings.Join(hints, " "), hint) {
			hints = append(hints, hint)
		}
	}
	switch len(failures) {
	case 0:
		return nil
	case 1:
		return failures[0]
	}
	return &Error{From(failures[0]).Code, strings.Join(messages, "\n"), strings.Join(hints, " "), errors.Join(failures...)}
}
