// Package gateway stands between every agent and every side effect.
//
// A call passes, in order: permission, JSON Schema, repeated mutation, budgets,
// timeout, the tool itself, the audit log. An agent is given a [Gateway], or an MCP
// server on which one was offered, and never a tool's handler.
package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/selfdev/audit"
)

// The codes of the gateway's own refusals. Arguments that fail the schema are [fault.BadInput],
// and a call that takes too long is [fault.TimedOut].
const (
	NotPermitted fault.Code = "not_permitted"
	Repeated     fault.Code = "repeated"
	OverBudget   fault.Code = "over_budget"
)

const maxArgumentBytes = 8 << 20

// Options say whom a gateway serves.
type Options struct {
	// Actor names the agent in the audit log.
	Actor string
	// Task gives the name of the task that calls are acting on. It may be nil.
	Task  func() string
	Allow Permissions
	// Secrets are masked in every result, error and audit entry.
	Secrets []string
	// AuditFile is the log that every call is appended to. While it cannot be opened, no tool runs.
	AuditFile string
	Hooks
}

// Hooks let the caller take part in each call. Either may be nil, and calls may overlap.
type Hooks struct {
	// Budget is asked before a call that has passed every other check. An error refuses the call.
	Budget func() error
	// Observe is told of every call when it is over, refused ones too.
	Observe func(audit.Entry)
}

// Gateway checks, runs and records tool calls. It is safe for concurrent use.
type Gateway struct {
	options Options
	repeats repeats

	mu    sync.RWMutex
	tools []checkedTool
}

type checkedTool struct {
	Tool
	schema *jsonschema.Resolved
}

// New makes a gateway with no tools.
func New(options Options) *Gateway { return &Gateway{options: options} }

// Add makes tools known, up to the first that is incomplete or whose name is taken.
func (g *Gateway) Add(tools ...Tool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, tool := range tools {
		schema, err := tool.check()
		if err != nil {
			return err
		}
		if slices.ContainsFunc(g.tools, func(known checkedTool) bool { return known.Name == tool.Name }) {
			return fault.New(fault.Exists, "there are two tools named %s", tool.Name)
		}
		g.tools = append(g.tools, checkedTool{tool, schema})
	}
	return nil
}

// Tools describes the tools that are permitted, in the order they were added. They have no handlers.
func (g *Gateway) Tools() []Tool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	var permitted []Tool
	for _, tool := range g.tools {
		if g.options.Allow.Has(tool.Needs...) {
			tool.Handle = nil
			permitted = append(permitted, tool.Tool)
		}
	}
	return permitted
}

// Call runs the named tool if every check lets it. An error is a [*fault.Error].
func (g *Gateway) Call(ctx context.Context, name string, arguments json.RawMessage) (Result, error) {
	return g.audited(name, arguments, func() (Result, error) {
		tool, err := g.permitted(name)
		if err != nil {
			return Result{}, err
		}
		arguments, err := tool.validate(arguments)
		if err != nil {
			return Result{}, err
		}
		settle, err := g.repeats.admit(ctx, tool.Tool, arguments)
		if err != nil {
			return Result{}, err
		}
		if err := g.withinBudget(); err != nil {
			settle(err)
			return Result{}, err
		}
		result, err := tool.run(ctx, arguments)
		settle(err)
		return result, err
	})
}

// Do is for a step that the program takes by itself, such as the final test run. The step
// needs its permissions and is audited like a call, and no budget applies.
func (g *Gateway) Do(step string, needs []Permission, work func() (summary string, err error)) error {
	_, err := g.audited(step, nil, func() (Result, error) {
		if err := g.options.Allow.Require(step, needs...); err != nil {
			return Result{}, err
		}
		summary, err := work()
		return Result{Summary: summary}, err
	})
	return err
}

// permitted also gives a tool that is known and not permitted, with the error.
func (g *Gateway) permitted(name string) (checkedTool, error) {
	g.mu.RLock()
	known := g.tools
	g.mu.RUnlock()
	for _, tool := range known {
		if tool.Name == name {
			return tool, g.options.Allow.Require(name, tool.Needs...)
		}
	}
	var names []string
	for _, tool := range g.Tools() {
		names = append(names, tool.Name)
	}
	return checkedTool{}, fault.New(NotPermitted, "there is no tool %q", plaintext.Cut(name, maxNameBytes)).
		Fix("The tools are: %s.", strings.Join(names, ", "))
}

func (g *Gateway) withinBudget() error {
	if g.options.Budget == nil {
		return nil
	}
	err := g.options.Budget()
	if fault.Is(err, fault.Failed) {
		return fault.New(OverBudget, "%w", err)
	}
	return err
}

// validate gives the arguments in one spelling, so that identical calls compare equal.
func (t checkedTool) validate(arguments json.RawMessage) (json.RawMessage, error) {
	if len(arguments) > maxArgumentBytes {
		return nil, fault.New(fault.TooLarge, "the arguments take %d bytes, and the limit is %d", len(arguments), maxArgumentBytes)
	}
	if len(arguments) == 0 || string(arguments) == "null" {
		arguments = json.RawMessage("{}")
	}
	if err := checkArguments(t.schema, arguments); err != nil {
		return nil, fault.New(fault.BadInput, "the arguments of %s do not fit its schema: %s", t.Name, brief(err.Error(), 500)).
			Fix("Send a JSON object. Its properties are: %s.", t.properties())
	}
	// Decoded again, because the validator wants floats and those round long integers.
	var object map[string]any
	decoder := json.NewDecoder(strings.NewReader(string(arguments)))
	decoder.UseNumber()
	if err := decoder.Decode(&object); err != nil {
		return nil, err
	}
	for name, value := range object {
		// To a schema 12.0 is an integer, and some clients send every number so.
		if number, ok := value.(json.Number); ok {
			object[name] = json.Number(strings.TrimSuffix(number.String(), ".0"))
		}
	}
	return encode(object)
}

// run returns when the time is up, even if the handler does not.
func (t Tool) run(ctx context.Context, arguments json.RawMessage) (Result, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, t.Timeout, fault.New(fault.TimedOut, "%s did not finish within %s", t.Name, t.Timeout))
	defer cancel()
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}
	var result Result
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() { done <- err }()
		defer fault.Recover(&err)
		result, err = t.Handle(ctx, arguments)
	}()
	select {
	case err := <-done:
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			err = context.Cause(ctx)
		}
		return result, err
	case <-ctx.Done():
		return Result{}, context.Cause(ctx)
	}
}
