// Package agent works on a request unattended, and answers with a tested change or with why there is none.
//
//	result, err := agent.Run(ctx, config, agent.Request{Task: "fix-login", Topic: "Fix the login", Want: "…", Dir: dir, Bundle: file})
//
// A model plans, or an external program does. Either acts only through the task's gateway, within
// the same budgets, and is believed only when the tests pass. Progress goes to [event.WithProgress].
package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/audit"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

// The codes with which a run ends, besides [gateway.OverBudget], [selfdev.NoChange] and those of what broke.
const (
	codeGaveUp fault.Code = "gave_up"
	codeStuck  fault.Code = "stuck"
)

const (
	maxSummaryBytes = 8 << 10
	// salvageTime is for handing over unfinished work, after the run's own time may be up.
	salvageTime = 5 * time.Minute
)

// Request is one change to make.
type Request struct {
	// Task is an issue's number or a short name, and names the branch.
	Task string
	// Topic is the title of the commit. Want may be empty for an issue.
	Topic, Want, Done string
	// Earlier, oldest first, are the runs that this one continues at a person's request. They renew the task's attempts.
	Earlier []Round
	// Only, unless empty, narrows the configured permissions.
	Only []string

	// Dir keeps the run's progress. A run with the same Dir goes on with what is left of its budgets.
	Dir string
	// Bundle is the file that the branch is written to.
	Bundle string
}

// Round is an earlier request for the same task, and its answer.
type Round struct {
	Want, Done string
	Result     Result
	// Failure is why it failed, or empty.
	Failure string
}

// Result is what a run made. One that failed has its work so far, untested.
type Result struct {
	Task  string `json:"task"`
	Title string `json:"title"`
	selfdev.Delivery
	// Summary is the agent's own account.
	Summary string `json:"summary,omitempty"`
	// Patch is the head and tail of the diff if PatchTruncated is set.
	Patch          string `json:"patch,omitempty"`
	PatchTruncated bool   `json:"patch_truncated,omitempty"`
	// Protected are the paths that the agent wanted to change and could not.
	Protected []string `json:"protected,omitempty"`
	Planner   string   `json:"planner"`
	Spent     Spent    `json:"spent"`
}

// run is a request being worked on.
type run struct {
	config  Config
	request Request
	task    *selfdev.Task
	meter   *meter
	result  Result
	// whyGivenUp is set by the tool give_up.
	whyGivenUp atomic.Pointer[fault.Error]
	// revision is the task's, when the last call was judged.
	revision atomic.Int64
}

// driver has an agent work until the task is delivered, or says why it is not.
type driver func(ctx context.Context, r *run, brief string) error

// Run works on a request until it is delivered or cannot be. The result holds also with an error.
// If ctx ends, the work stays with the task, for a later run.
func Run(ctx context.Context, config Config, request Request) (_ Result, err error) {
	Abandon(request.Dir)
	config.Allow = Narrow(config.Allow, request.Only)
	drive, attachable, err := config.prepare()
	if err != nil {
		return Result{}, err
	}
	if err := CanDeliver(config.Allow); err != nil {
		return Result{}, err
	}
	config.Secrets = slices.Concat(config.Secrets, attachable.Secrets(), []string{config.Key, config.Token})
	repo, err := selfdev.Open(ctx, config.Config)
	if err != nil {
		return Result{}, err
	}
	meter, limited, err := startMeter(ctx, config, request.Dir, repo.Remote())
	if err != nil {
		return Result{}, err
	}
	defer meter.close()
	r := &run{config: config, request: request, meter: meter}
	// Even a run that has nothing left must start, to hand over its work.
	starting, cancel := context.WithTimeout(ctx, max(config.MaxTime, salvageTime))
	defer cancel()
	r.task, err = repo.Start(starting, selfdev.Assignment{
		Name: request.Task, Actor: config.Planner, Allow: config.permissions(), Renew: len(request.Earlier) > 0 && !r.meter.resumed,
		Hooks: gateway.Hooks{Budget: func() error { return context.Cause(limited) }, Observe: func(e audit.Entry) { r.observe(ctx, e) }},
	})
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, r.task.Close()) }()
	r.revision.Store(r.task.Revision())

	attached := attachable.Attach(limited, r.task.Gateway(), config.permissions(), mark(request.Dir))
	defer attached.Close()
	for _, problem := range attached.Problems {
		event.Tell(ctx, "server", "%s", problem)
	}
	brief, err := r.brief(limited)
	if err == nil {
		err = drive(limited, r, brief)
	}
	if err != nil && limited.Err() != nil {
		err = context.Cause(limited)
	}
	return r.conclude(ctx, err)
}

// conclude completes the result, with the work so far if the run failed.
func (r *run) conclude(ctx context.Context, failure error) (Result, error) {
	if ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(ctx, salvageTime)
		defer cancel()
		if failure != nil && !r.result.Bundled && !fault.Is(failure, selfdev.NoChange) {
			r.salvage(ctx, failure)
		}
		if r.result.Bundled {
			diff, err := r.task.Diff(ctx)
			r.result.Patch, r.result.PatchTruncated = diff.Patch, diff.Truncated
			failure = fault.Join(failure, err)
		}
	}
	r.meter.tick()
	state := r.meter.read()
	r.result.Task, r.result.Branch, r.result.Title = r.task.Name(), r.task.Branch(), r.title()
	r.result.Files = append([]selfdev.FileChange{}, r.result.Files...) // Never null in JSON.
	r.result.Planner, r.result.Spent, r.result.Protected = r.config.Planner, state.Spent, state.Protected
	if failure != nil {
		described := fault.From(failure)
		described.Message = secrets.Mask(described.Message, r.config.Secrets)
		return r.result, described
	}
	return r.result, nil
}

func (r *run) salvage(ctx context.Context, failure error) {
	delivery, err := r.task.Salvage(ctx, r.submission(failure.Error()))
	switch {
	case err == nil:
		delivery.Tests = r.result.Tests
		r.result.Delivery = delivery
	case !fault.Is(err, selfdev.NoChange):
		r.result.Message = "The work so far stays on this machine: " + err.Error()
	}
}

func (r *run) title() string { return r.safe(plaintext.Line(r.request.Topic), 200) }

func (r *run) submission(body string) selfdev.Submission {
	return selfdev.Submission{Title: r.title(), Body: r.safe(body, maxSummaryBytes), Bundle: r.request.Bundle}
}

// safe makes an agent's words fit to leave this machine.
func (r *run) safe(text string, limit int) string {
	return plaintext.Cut(plaintext.Block(secrets.Mask(text, r.config.Secrets)), limit)
}

// mark finds the run's processes after a crash. They can read it, so it is not a path.
func mark(dir string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(dir))) }

// Abandon ends the external agent that a crashed run with that [Request.Dir] left behind.
func Abandon(dir string) { proc.KillMarked(mark(dir)) }
