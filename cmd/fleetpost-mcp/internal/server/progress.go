package server

import (
	"context"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/mcpprogress"
)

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
