package selfdev

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fleetpost/fleetpost/selfdev/internal/commands"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

const (
	fileTimeout    = 2 * time.Minute
	networkTimeout = 20 * time.Minute // A first fetch may be large.
)

// currentTask gives the task that tools act on.
type currentTask func() (*Task, error)

// workTools are those that every agent has.
func (c Config) workTools(current currentTask, named commands.List) []gateway.Tool {
	reads := func(name, description string) gateway.Tool {
		return gateway.Tool{Name: name, Description: description, Needs: []gateway.Permission{gateway.ReadFiles}, Timeout: fileTimeout}
	}
	writes := func(name, description string, state func(context.Context, json.RawMessage) string) gateway.Tool {
		return gateway.Tool{
			Name: name, Description: description, Needs: []gateway.Permission{gateway.WriteFiles}, Timeout: fileTimeout,
			Mutates: true, Destroys: true, State: state,
		}
	}
	return []gateway.Tool{
		inWorkspace(current, reads("read_file", "Read a text file, or a range of its lines."), readFile),
		inWorkspace(current, reads("list_files", "List files. A large tree is shown one level at a time."), listFiles),
		inWorkspace(current, reads("search", "Find lines in the repository's text files. Gives up to 100, as path:line: text."), search),
		inWorkspace(current, reads("history", "List the commits that changed a path, blame a range of a file's lines, or show one commit."), readHistory),
		inWorkspace(current, writes("write_file", "Make a file, or replace all of one. Its line endings and encoding are kept.", current.fileState), writeFile),
		inWorkspace(current, writes("edit_file", "Replace the one occurrence of old in a file with new, or every occurrence. Several edits in one call are made together or not at all.", current.fileState), editFile),
		inWorkspace(current, writes("move_file", "Move or rename a file or folder.", current.treeState), moveFile),
		inWorkspace(current, writes("delete_file", "Delete a file.", current.fileState), deleteFile),
		inWorkspace(current, writes("revert_file", "Undo the work on a file or folder, so that it is as in the base commit.", current.treeState), revertFile),
		onTask(current, reads("diff", "Show how the work differs from the base branch."),
			func(t *Task, ctx context.Context, in diffArguments) (Diff, error) { return t.work.diff(ctx, in.Path) }),
		onTask(current, c.commandTool(named), (*Task).runCommand),
		onTask(current, gateway.Tool{
			Name: "run_tests", Description: "Run the gate: the owner's test command, on a copy of the work, with no network. " +
				"Failing after edits uses one of a few attempts, so try your change with run_command first.",
			Needs: []gateway.Permission{gateway.Exec}, Timeout: c.gateTimeout(), Mutates: true, Idempotent: true,
		}, func(t *Task, ctx context.Context, _ struct{}) (TestRun, error) { return t.gate.runTests(ctx) }),
		onTask(current, reads("read_output", "Search or page the whole output of the last run."),
			func(t *Task, ctx context.Context, in outputArguments) (outputPage, error) {
				return t.runner.readOutput(ctx, in)
			}),
		onTask(current, gateway.Tool{
			Name: "update_base", Description: "Merge the base branch's new commits into the work, and fetch any dependencies that they add.",
			Needs:   []gateway.Permission{gateway.WriteFiles, gateway.Exec},
			Timeout: networkTimeout + c.gateTimeout(), Mutates: true, Idempotent: true, Remote: true,
		}, (*Task).updateBase),
	}
}

// commandTool tells of the commands in its schema, which no client shortens as some do a description.
func (c Config) commandTool(named commands.List) gateway.Tool {
	tool := gateway.Tool{
		Name: "run_command", Description: "Run one of the owner's commands on a copy of the work, with no network. It uses no attempt.",
		Needs: []gateway.Permission{gateway.Exec}, Timeout: c.gateTimeout(), Mutates: true, Idempotent: true,
	}
	if len(named) > 0 {
		tool.Description += " They are: " + strings.Join(named.Names(), ", ") + "."
	}
	for _, command := range named {
		tool.Timeout, tool.Destroys = max(tool.Timeout, c.gateTimeout()+command.Timeout), tool.Destroys || command.Writes
	}
	tool.Schema = &jsonschema.Schema{
		Type: "object", Required: []string{"name"}, AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
		Properties: map[string]*jsonschema.Schema{
			"name": {Type: "string", Description: named.String()},
			"args": {Type: "object", Description: "the command's arguments, by name", AdditionalProperties: &jsonschema.Schema{Types: []string{"string", "number", "boolean"}}},
		},
	}
	return tool
}

// gateTimeout leaves room for the set-up command and the tests to reach their own limits.
func (c Config) gateTimeout() time.Duration { return 2*c.testTimeout() + 2*fileTimeout }

func onTask[In, Out any](current currentTask, tool gateway.Tool, handle func(*Task, context.Context, In) (Out, error)) gateway.Tool {
	return gateway.Typed(tool, func(ctx context.Context, in In) (out Out, err error) {
		t, err := current()
		if err != nil {
			return out, err
		}
		return handle(t, ctx, in)
	})
}

func inWorkspace[In, Out any](current currentTask, tool gateway.Tool, handle func(context.Context, *workspace, In) (Out, error)) gateway.Tool {
	return onTask(current, tool, func(t *Task, ctx context.Context, in In) (Out, error) {
		return unpacked(ctx, t.work, func() (Out, error) { return handle(ctx, t.work, in) })
	})
}

// fileState lets a write be made again once its file has changed, as when an edit is undone and redone.
func (current currentTask) fileState(ctx context.Context, arguments json.RawMessage) string {
	var in pathArguments
	t, err := current()
	if err != nil || json.Unmarshal(arguments, &in) != nil {
		return ""
	}
	// The call itself will meet the same error.
	state, _ := unpacked(ctx, t.work, func() (string, error) { return t.Name() + " " + t.work.folder.Fingerprint(in.Path), nil })
	return state
}

// treeState lets a call be made again once any of the work has changed.
func (current currentTask) treeState(ctx context.Context, _ json.RawMessage) string {
	t, err := current()
	if err != nil {
		return ""
	}
	state, _ := t.work.current(ctx) // The call itself will meet the same error.
	return t.Name() + " " + state.Tree
}
