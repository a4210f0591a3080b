package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

const maxNameBytes = 128

var toolName = lazyregexp.New(`^[\w.-]{1,128}$`)

// Tool is something that an agent can ask for.
type Tool struct {
	Name        string
	Description string
	// Schema describes the arguments, which are an object.
	Schema *jsonschema.Schema
	// Needs lists at least one permission. A call needs them all.
	Needs   []Permission
	Timeout time.Duration

	// Mutates says that a call changes something, so that an identical one is rejected.
	Mutates bool
	// Idempotent lifts that rule, for a tool that is meant to be called again.
	Idempotent bool
	// State, if set, fingerprints what a call acts on. An identical call is then
	// rejected only while that is still as the earlier call left it.
	State func(ctx context.Context, arguments json.RawMessage) string
	// Destroys and Remote tell a client that the tool can overwrite things, and that it reaches beyond this machine.
	Destroys, Remote bool

	// Handle gets arguments that fit the schema. It should return when ctx ends.
	Handle func(ctx context.Context, arguments json.RawMessage) (Result, error)
}

// Result is what a tool answers.
type Result struct {
	// Text is for a model to read.
	Text string
	// Data is the same as a JSON object, or nil.
	Data json.RawMessage
	// Summary is a few words for the audit log, or empty.
	Summary string
}

// Typed completes tool with the schema of In, unless it has one, and with a handler that decodes it.
// The result's text is Out's String method and its summary Out's Summary method, where it has them.
func Typed[In, Out any](tool Tool, handle func(context.Context, In) (Out, error)) Tool {
	if tool.Schema == nil {
		tool.Schema, _ = jsonschema.For[In](nil) // A type with no schema is reported by Add.
	}
	tool.Handle = func(ctx context.Context, arguments json.RawMessage) (Result, error) {
		var in In
		if err := json.Unmarshal(arguments, &in); err != nil {
			return Result{}, fault.New(fault.BadInput, "the arguments of %s cannot be read: %w", tool.Name, err)
		}
		out, err := handle(ctx, in)
		if err != nil {
			return Result{}, err
		}
		data, err := encode(out)
		result := Result{Text: string(data), Data: data}
		if text, ok := any(out).(fmt.Stringer); ok {
			result.Text = text.String()
		}
		if short, ok := any(out).(interface{ Summary() string }); ok {
			result.Summary = short.Summary()
		}
		return result, err
	}
	return tool
}

func (t Tool) check() (*jsonschema.Resolved, error) {
	var lacks string
	switch {
	case !toolName.MatchString(t.Name):
		lacks = "a name of letters, digits, _, - and ."
	case len(t.Needs) == 0:
		lacks = "a permission"
	case t.Timeout <= 0:
		lacks = "a timeout"
	case t.Handle == nil:
		lacks = "a handler"
	case t.Schema == nil || t.Schema.Type != "object":
		lacks = "the schema of an object"
	default:
		schema, err := t.Schema.Resolve(nil)
		if err != nil {
			return nil, fault.New(fault.BadInput, "the schema of the tool %s cannot be used: %w", t.Name, err)
		}
		return schema, nil
	}
	return nil, fault.New(fault.BadInput, "the tool %q needs %s", t.Name, lacks)
}

// Takes reports whether the arguments fit the tool's schema.
func (t Tool) Takes(arguments json.RawMessage) bool {
	schema, err := t.Schema.Resolve(nil)
	return err == nil && checkArguments(schema, arguments) == nil
}

func checkArguments(schema *jsonschema.Resolved, arguments json.RawMessage) error {
	var object map[string]any
	if err := json.Unmarshal(arguments, &object); err != nil {
		return err
	}
	return schema.Validate(object)
}

// properties names the arguments, for an agent that guessed them.
func (t Tool) properties() string {
	names := slices.Sorted(maps.Keys(t.Schema.Properties))
	for i, name := range names {
		if slices.Contains(t.Schema.Required, name) {
			names[i] += " (required)"
		}
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// encode leaves <, > and & alone: source code is full of them.
func encode(value any) (json.RawMessage, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(data.Bytes()), err
}
