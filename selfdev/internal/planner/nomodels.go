//go:build nomodels

package planner

import (
	"context"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// The tag nomodels is for a demo with no model configured: the two SDKs are half of its compile time.
var newResponses, newChat, newMessages = leftOut, leftOut, leftOut

func leftOut(o Options) func(context.Context, request) (response, error) {
	return func(context.Context, request) (response, error) {
		return response{}, fault.New(fault.BadSettings, "this program was built without the planner %s", o.API).
			Fix("Use a release, or `go install` without the tag nomodels.")
	}
}
