package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/audit"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

// claim checks an agent's claim that it is done, and delivers the work if the gate passes.
// It gives either what the agent must still fix, or how the run ends.
func (r *run) claim(ctx context.Context, summary string) (feedback string, err error) {
	r.meter.change(func(p *progress) { p.Claim = &summary })
	r.result.Summary = r.safe(strings.TrimSpace(summary), maxSummaryBytes)
	last := r.result.Tests
	r.result.Delivery, err = r.task.Submit(ctx, r.submission(summary))
	switch tests := r.result.Tests; {
	case fault.Is(err, selfdev.NoChange) || err == nil && r.deliveredBefore():
		return "", fault.New(selfdev.NoChange, "the agent said that it was done, and changed nothing").Fix("Read its summary, and resume the task with advice.")
	case err == nil || r.result.Bundled:
		return "", err
	case fault.Is(err, selfdev.TestsFailed) && tests.AttemptsLeft == 0:
		return "", overBudget("SELF_DEV_MAX_ATTEMPTS", "the tests still fail, and every attempt is used")
	case fault.Is(err, selfdev.TestsFailed) && (last == nil || last.Tree != tests.Tree):
		r.meter.outcome(nil)
	case fault.Is(err, selfdev.TestsFailed):
		r.meter.outcome(fault.New(gateway.Repeated, "the work was claimed done again, unchanged since its tests failed"))
	case fault.Is(err, fault.Refused) || fault.Is(err, fault.HoldsSecret):
		r.meter.outcome(err)
	default:
		return "", err
	}
	feedback = explain(err)
	r.meter.change(func(p *progress) { p.Claim, p.TurnedBack = nil, &turnedBack{r.result.Summary, feedback} })
	return feedback, nil
}

// pendingClaim judges a claim that a crash cut off, so that finished work costs no further step of the agent's.
func (r *run) pendingClaim(ctx context.Context) (feedback string, ended bool, err error) {
	summary := r.meter.read().Claim
	if summary == nil {
		return "", false, nil
	}
	feedback, err = r.claim(ctx, *summary)
	return feedback, feedback == "", err
}

func (r *run) deliveredBefore() bool {
	return slices.ContainsFunc(r.request.Earlier, func(round Round) bool { return round.Failure == "" && round.Result.Commit == r.result.Commit })
}

// explain is a failure as an agent is told it.
func explain(err error) string {
	failure := fault.From(err)
	return strings.TrimSpace(fmt.Sprintf("Error (%s): %s\n%s", failure.Code, failure.Message, failure.Hint))
}

// observe makes an event of every call, notes the protected paths that were refused, and acts on a give_up.
func (r *run) observe(ctx context.Context, e audit.Entry) {
	if e.Tool == "salvage" && e.Code == selfdev.NoChange {
		return // That there is nothing to hand over is not why the run failed.
	}
	if e.Outcome == audit.OK && (e.Tool == "submit" || e.Tool == "salvage") {
		e.Message = "" // The result has it, and the gate's warnings in it should be shown once.
	}
	// A terminal shows the message without its step, so it must stand alone.
	message := cmp.Or(e.Message, "ran "+e.Tool)
	for _, subject := range []string{e.Arguments["query"], e.Arguments["path"]} {
		if !strings.Contains(e.Message, subject) {
			message += " (" + subject + ")"
		}
	}
	if e.Outcome != audit.OK {
		message = string(e.Outcome) + ": " + message
	}
	event.Tell(ctx, e.Tool, "%s", plaintext.Line(message))
	if e.Protected {
		r.meter.change(func(p *progress) {
			if !slices.Contains(p.Protected, e.ProtectedPath) {
				p.Protected = append(p.Protected, e.ProtectedPath)
			}
		})
	}
	if e.Tool == giveUpName && e.Outcome == audit.OK {
		r.meter.stop(r.whyGivenUp.Load())
	}
}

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
		r.whyGivenUp.Store(fault.New(codeGaveUp, "the agent gave up: %s", cmp.Or(r.safe(strings.TrimSpace(in.Why), maxSummaryBytes), "it gave no reason")).
			Fix("Do what only a person can, and resume the task."))
		return gaveUp{}, nil
	})
}
