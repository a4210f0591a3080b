package agent

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/selfdev/gateway"
)

const giveUpName = "give_up"

type giveUpArguments struct {
	Why string `json:"why" jsonschema:"and what a person should do"`
}

type gaveUp struct{}

func (gaveUp) Summary() string { return "gave up" }

// giveUpTool only notes the reason. The run is ended once the call is in the audit log, or that would show it as cut off.
func (r *run) giveUpTool() gateway.Tool {
	return gateway.Typed(gateway.Tool{
		Name: giveUpName, Description: "End the run because the task cannot be done. The work so far is handed over.",
		Needs: []gateway.Permission{gateway.ReadFiles}, Timeout: time.Minute, Mutates: true, Idempotent: true,
	}, func(_ context.Context, in giveUpArguments) (gaveUp, error) {
		r.whyGivenUp.Store(fault.New(GaveUp, "the agent gave up: %s", cmp.Or(r.safe(strings.TrimSpace(in.Why), maxSummaryBytes), "it gave no reason")).
			Fix("Do what only a person can, and resume the task."))
		return gaveUp{}, nil
	})
}

func (r *run) endIfGivenUp(e gateway.Entry) {
	if e.Tool == giveUpName && e.Outcome == gateway.OK {
		r.meter.stop(r.whyGivenUp.Load())
	}
}
