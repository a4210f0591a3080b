package server

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/mcplimit"
	"github.com/fleetpost/fleetpost/internal/mcpprogress"
	"github.com/fleetpost/fleetpost/internal/mcpschema"
	"github.com/fleetpost/fleetpost/internal/version"
	"github.com/fleetpost/fleetpost/selfdev"
)

type server struct {
	options
	lastOpened atomic.Pointer[fleet.Machine]
	mcp        *mcp.Server
	limiter    *mcplimit.Limiter
	selfDev    *selfdev.Session
	// arguments has the input schema of each tool of the mail and deploy sets.
	arguments map[string]*jsonschema.Schema
	// deploying is nil without the deploy set.
	deploying *deploying
}

func newServer(ctx context.Context, o options) (*server, error) {
	s := &server{options: o, limiter: mcplimit.New(ctx, o.limits), arguments: make(map[string]*jsonschema.Schema)}
	s.mcp = mcp.NewServer(&mcp.Implementation{Name: "fleetpost", Version: version.String()}, &mcp.ServerOptions{
		Instructions:       o.instructions(),
		SubscribeHandler:   s.subscriber(ctx),
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	s.mcp.AddReceivingMiddleware(dropNulls, s.explainBadArguments)
	for _, set := range slices.Compact(slices.Sorted(slices.Values(o.sets))) {
		switch set {
		case "mail":
			s.addMailTools()
			s.addInbox()
			if o.allowJobs {
				s.addJobTools()
			}
		case "deploy":
			s.addDeployTools()
		case "selfdev":
			if err := s.addSelfDevTools(ctx); err != nil {
				return nil, err
			}
		default:
			return nil, fault.New(fault.BadInput, "there is no tool set %q", set).Fix("--tools takes: mail, deploy, selfdev.")
		}
	}
	switch {
	case s.deploying != nil:
		addSerial(s, "fleet_job", adds, jobDescription, s.job)
	case o.allowJobs && slices.Contains(o.sets, "mail"):
		add(s, "fleet_job", adds, jobDescription, s.job)
	}
	s.limiter.Offer(s.mcp)
	s.arguments[mcplimit.ToolName] = schemaOf[mcplimit.Arguments]()
	return s, nil
}

func (o options) instructions() string {
	var parts []string
	for _, set := range []struct{ name, instructions string }{{"mail", mailInstructions}, {"deploy", deployInstructions}, {"selfdev", selfdev.Instructions}} {
		if slices.Contains(o.sets, set.name) {
			parts = append(parts, set.instructions)
		}
	}
	return strings.Join(parts, "\n\n")
}

// effect is what a tool does to the world, which clients use to decide whether to ask first.
type effect int

const (
	reads    effect = iota // Local files only.
	adds                   // It writes to the shared folder, and takes nothing away.
	destroys               // It takes something off a list, or changes what runs.
)

func (e effect) annotations() *mcp.ToolAnnotations {
	hints := &mcp.ToolAnnotations{ReadOnlyHint: e == reads, DestructiveHint: new(e == destroys)}
	if e == reads {
		hints.OpenWorldHint = new(false) // Left out, it means true.
	}
	return hints
}

// call is one use of a tool.
type call struct {
	*fleet.Machine
	request *mcp.CallToolRequest
	limits  mcplimit.Limits
}

// add offers a tool that works on this machine. The settings are read for each call,
// so the server can start before `fleet init` and needs no restart after it.
func add[In, Out any](s *server, name string, e effect, description string, handle func(context.Context, call, In) (Out, error)) {
	s.arguments[name] = mcpschema.Input(schemaOf[In]())
	tool := &mcp.Tool{Name: name, Description: description, Annotations: e.annotations(), InputSchema: s.arguments[name], OutputSchema: outline[Out]()}
	run := func(ctx context.Context, request *mcp.CallToolRequest, in In) (out Out, err error) {
		defer fault.Recover(&err)
		m, err := fleet.Reopen(s.lastOpened.Load(), s.source)
		if err != nil {
			return out, err
		}
		s.lastOpened.Store(m)
		defer m.Close()
		m.DetachWorkers()
		m.Mail.ConfineFiles(s.files)
		return handle(ctx, call{m, request, s.limits}, in)
	}
	mcp.AddTool(s.mcp, tool, func(ctx context.Context, request *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		ctx, stop := withProgress(ctx, request)
		defer stop()
		return s.limiter.Run(ctx, name, func(ctx context.Context) mcplimit.Result { return resultOf(run(ctx, request, in)) }), nil, nil
	})
}

func schemaOf[T any]() *jsonschema.Schema {
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[names](): {Types: []string{"array", "string"}, Items: &jsonschema.Schema{Type: "string"}},
	}})
	if err != nil {
		panic(err) // A type that JSON cannot express is a mistake in this package.
	}
	return schema
}

// outline is a result's schema down to the keys that it always has. Agents pay for every byte of a
// tool's definition on every turn, and the results explain themselves.
func outline[Out any]() *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "object"}
	if reflect.TypeFor[Out]() == reflect.TypeFor[fleet.Job]() {
		return schema // Three tools would each repeat its keys.
	}
	full := schemaOf[Out]()
	for _, key := range full.Required {
		property := full.Properties[key]
		if schema.Properties == nil {
			schema.Properties = make(map[string]*jsonschema.Schema)
		}
		schema.Properties[key] = &jsonschema.Schema{Type: property.Type, Types: property.Types}
	}
	return mcpschema.Output(schema)
}

// withProgress turns a call's events into progress notifications until stop is called.
func withProgress(ctx context.Context, request *mcp.CallToolRequest) (_ context.Context, stop func()) {
	notify, stop := mcpprogress.Start(ctx, request)
	return event.WithProgress(ctx, func(e event.Event) {
		if e.Total > 0 {
			e.Message += fmt.Sprintf(": %d of %d bytes", e.Done, e.Total)
		}
		notify(e.Message)
	}), stop
}
