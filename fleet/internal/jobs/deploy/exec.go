package deploy

import (
	"context"
	"strconv"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher"
)

// Execs is the kind of job that runs a command in a service's setting.
type Execs struct{ besideWatcher }

// NewExecs touches no file.
func NewExecs(d *Deploys) *Execs { return &Execs{besideWatcher{d}} }

// Role implements [jobs.Kind].
func (*Execs) Role() string { return "exec" }

// Slots implements [jobs.Parallel].
func (*Execs) Slots() int { return 16 }

// NewOrder implements [jobs.Kind].
func (e *Execs) NewOrder(name string) jobs.Order {
	if name != "exec" {
		return nil
	}
	return &execOrder{deploys: e.deploys}
}

// ExecRequest asks for a command to be run once. The job's result is a [jobs.CommandResult].
type ExecRequest struct {
	jobs.Dispatch
	watcher.ExecRequest
}

// Run runs a command in the setting of a service's live release, here or on other machines.
func (e *Execs) Run(ctx context.Context, r ExecRequest) (jobs.Job, error) {
	if err := r.Check(); err != nil {
		return jobs.Job{}, err
	}
	return e.deploys.jobs.Submit(ctx, r.Dispatch, &execOrder{Service: r.Service, Command: r.Command, deploys: e.deploys}, nil)
}

type execOrder struct {
	jobs.CommandPrinter
	Service string   `json:"service"`
	Command []string `json:"command"`

	deploys *Deploys
}

func (o *execOrder) request() watcher.ExecRequest {
	return watcher.ExecRequest{Service: o.Service, Command: o.Command}
}

func (o *execOrder) Profile() jobs.Profile {
	words := []string{o.Service, "--"}
	for _, word := range o.Command {
		if word == "" || strings.ContainsAny(word, " \t\n\"") {
			word = strconv.Quote(word)
		}
		words = append(words, word)
	}
	p := watcherProfile("exec", "deploy", words...)
	p.Needs = descriptors.Exec
	return p
}

func (o *execOrder) Check(d descriptors.Machine) error {
	return checkWatcher(d, o.request().Check)
}

func (o *execOrder) Run(ctx context.Context, r *jobs.Run) (any, error) {
	w, err := o.deploys.watcher()
	if err != nil {
		return nil, jobs.Refuse(err)
	}
	output := jobs.NewCapture(r.Output(), nil) // The watcher masks the machine's secrets, and the release's.
	exitCode, err := w.Exec(ctx, o.request(), output)
	result := output.Finish(exitCode)
	switch {
	case fault.Is(err, fault.NotFound):
		return nil, jobs.Refuse(err)
	case err == nil && exitCode != 0:
		return result, fault.New(fault.Failed, "the command in %s failed: exit status %d", o.Service, exitCode).Fix("Its output is in the result.")
	}
	return result, err
}

// Recover runs nothing again, since nobody knows how far the command got.
func (o *execOrder) Recover(ctx context.Context, _ *jobs.Run) (any, error) {
	if err := o.deploys.keepers().EndAbandoned(ctx); err != nil {
		event.Tell(ctx, "failure", "the command may still be running: %s", o.deploys.self.Explain(err))
	}
	return nil, jobs.CutOff()
}
