package gateway

import (
	"context"
	"errors"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/mcplimit"
	"github.com/fleetpost/fleetpost/internal/mcpprogress"
	"github.com/fleetpost/fleetpost/internal/mcpschema"
)

// Offer puts the gateway's permitted tools on server; add them all first. A refusal or failure is a result
// with isError. A call of a tool that is known but not permitted is refused and audited like any other.
// One of a tool that the server does not have is audited too, and stays the protocol's error.
// The caller offers the limiter's own tool.
func (g *Gateway) Offer(server *mcp.Server, limiter *mcplimit.Limiter) {
	serve := g.handler(limiter)
	for _, tool := range g.Tools() {
		server.AddTool(&mcp.Tool{
			Name: tool.Name, Description: tool.Description, InputSchema: mcpschema.Input(tool.Schema),
			Annotations: &mcp.ToolAnnotations{
				ReadOnlyHint: !tool.Mutates, IdempotentHint: tool.Idempotent,
				DestructiveHint: new(tool.Destroys), OpenWorldHint: new(tool.Remote),
			},
		}, serve)
	}
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			call, isCall := request.(*mcp.CallToolRequest)
			if !isCall || call.Params == nil {
				return next(ctx, method, request)
			}
			if tool, refusal := g.permitted(call.Params.Name); refusal != nil && tool.Name != "" {
				return serve(ctx, call)
			}
			result, err := next(ctx, method, request)
			if failure, ok := errors.AsType[*jsonrpc.Error](err); ok && strings.HasPrefix(failure.Message, "unknown tool") {
				_, _ = g.audited(call.Params.Name, call.Params.Arguments, func() (Result, error) { // Its error is this one.
					return Result{}, fault.New(NotPermitted, "%w", err)
				})
			}
			return result, err
		}
	})
}

func (g *Gateway) handler(limiter *mcplimit.Limiter) mcp.ToolHandler {
	return func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		notify, stop := mcpprogress.Start(ctx, request)
		defer stop()
		ctx = event.WithProgress(ctx, func(e event.Event) { notify(e.Message) })
		return limiter.Run(ctx, request.Params.Name, func(ctx context.Context) mcplimit.Result {
			result, err := g.Call(ctx, request.Params.Name, request.Params.Arguments)
			if err != nil {
				document, _ := encode(fault.Document{Error: fault.From(err)}) // It holds only strings.
				return mcplimit.Result{Text: string(document), Failed: true}
			}
			return mcplimit.Result{Text: result.Text, Data: result.Data}
		}), nil
	}
}
