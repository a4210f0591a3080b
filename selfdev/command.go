package selfdev

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
	"github.com/fleetpost/fleetpost/selfdev/internal/sandbox"
	"github.com/fleetpost/fleetpost/selfdev/internal/survey"
)

type commandArguments struct {
	Name string                     `json:"name"`
	Args map[string]json.RawMessage `json:"args,omitempty"`
}

// values takes a number or a boolean as it was written, since a model sends one for a pattern of digits.
func (in commandArguments) values() map[string]string {
	values := make(map[string]string)
	for name, raw := range in.Args {
		text := string(raw)
		_ = json.Unmarshal(raw, &text) // The schema admits only those and strings.
		values[name] = text
	}
	return values
}

// commandRun is the result of run_command.
type commandRun struct {
	Name string `json:"name"`
	// Note says what became of the changes of a command that writes.
	Note    string   `json:"note,omitempty"`
	Changed []string `json:"changed,omitempty"`
	Run
}

func (c commandRun) Summary() string {
	return strings.TrimSpace(fmt.Sprintf("%s %s. %s", c.Name, c.outcome(), c.Note))
}

func (c commandRun) String() string { return "[" + c.Summary() + "]\n" + c.report() }

// runCommand costs no attempt, and is no evidence for the gate. A command that fails is a result, not an error.
func (t *Task) runCommand(ctx context.Context, in commandArguments) (result commandRun, err error) {
	command, err := t.repo.commands.Find(in.Name)
	if err != nil {
		return result, err
	}
	call, err := command.Call(in.values())
	if err == nil && command.Writes {
		err = t.allow.Require("the command "+command.Name, gateway.WriteFiles)
	}
	if err != nil {
		return result, err
	}
	return exclusively(ctx, t.runner, func(ctx context.Context) (commandRun, error) {
		state, err := t.work.current(ctx)
		if err != nil {
			return result, err
		}
		result.Name = command.Name
		err = t.runner.withCopy(ctx, state, state.Tree, func(folders sandbox.Folders) (err error) {
			job := sandbox.Job{Command: call.String(), Program: call.Words, Env: call.Env, Folders: folders, Limits: sandbox.Limits{Time: command.Timeout}}
			if command.Writes {
				return t.runWriter(ctx, job, state.Tree, &result)
			}
			result.Run, err = t.runner.run(ctx, "command", job)
			return err
		})
		return result, err
	})
}

// runWriter runs a job on its copy of tree, and makes the same changes to the work if it passes.
func (t *Task) runWriter(ctx context.Context, job sandbox.Job, tree string, result *commandRun) error {
	before, err := survey.Take(job.Work())
	if err != nil {
		return err
	}
	result.Run, err = t.runner.run(ctx, "command", job)
	if err != nil || !result.Passed {
		result.Note = "So none of its changes were applied."
		return err
	}
	applied, err := unpacked(ctx, t.work, func() (written, error) { return takeChanges(ctx, t.work, before, tree) })
	if err != nil {
		return fmt.Errorf("%s ran, but none of its changes were applied: %w", result.Name, err)
	}
	result.Changed, result.Note = applied.Files, "It changed nothing."
	if len(applied.Files) > 0 {
		result.Note = strings.TrimSpace(fmt.Sprintf("It changed %s. %s", named(applied.Files), applied.Note))
	}
	return nil
}
