package server

import (
	"time"

	"github.com/fleetpost/fleetpost/internal/mcplimit"
)

// answerMargin is the time that a call reserves for the work before and after its wait.
const answerMargin = 5 * time.Second

// timeout is the argument of a tool that waits.
type timeout struct {
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty"`
}

// or returns the wait that was asked for, or else the default, shortened so that the call ends in time.
func (t timeout) or(fallback time.Duration, limits mcplimit.Limits) time.Duration {
	longest := max(limits.Timeout-answerMargin, limits.Timeout/2)
	if t.TimeoutSeconds <= 0 {
		return min(fallback, longest)
	}
	return max(time.Duration(min(t.TimeoutSeconds, longest.Seconds())*float64(time.Second)), time.Millisecond)
}
