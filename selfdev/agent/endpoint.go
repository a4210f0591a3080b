package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/mcplimit"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/version"
	"github.com/fleetpost/fleetpost/selfdev/internal/planner"
)

const (
	serverName = "fleet"
	// roomForRemarks holds the warning of a loop and the reminder of the budgets, which follow a result.
	roomForRemarks = 600
)

// endpoint is the task's gateway on loopback, for one start of an external agent.
type endpoint struct {
	url, token string
	close      func()
}

func (r *run) serve(ctx context.Context) (endpoint, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return endpoint{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	tools := mcp.NewServer(&mcp.Implementation{Name: serverName, Version: version.String()}, nil)
	limiter := mcplimit.New(ctx, r.config.callLimits())
	limiter.Offer(tools)
	r.task.Gateway().Offer(tools, limiter)
	tools.AddReceivingMiddleware(r.metered(ctx))

	token := rand.Text()
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, &mcp.StreamableHTTPOptions{Stateless: true})
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if subtle.ConstantTimeCompare([]byte(request.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "send "+tokenVariable+" as the bearer token", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, request)
	})}
	go server.Serve(listener) //nolint:errcheck // It ends when it is closed.
	return endpoint{"http://" + listener.Addr().String() + "/mcp", token, func() {
		cancel()
		_ = server.Close() // The agent has gone.
		limiter.Close()
	}}, nil
}

// callLimits lets a call last as long as the run for the presets, whose own timeouts are set to that.
func (c Config) callLimits() mcplimit.Limits {
	limits := mcplimit.Limits{Timeout: c.MaxTime, ResultBytes: mcplimit.DefaultResultBytes - roomForRemarks}
	if c.Planner == "command" {
		limits.Timeout = cmp.Or(c.answerWithin, mcplimit.DefaultTimeout)
	}
	return limits
}

// metered holds an external agent's calls to the limits of the built-in loop, and ends them with running.
func (r *run) metered(running context.Context) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			call, isCall := request.(*mcp.CallToolRequest)
			if !isCall || call.Params == nil {
				return next(ctx, method, request)
			}
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(running, cancel)()

			// Collecting a result is part of the step that asked for it. A call that comes after the run has ended is no step.
			if call.Params.Name != mcplimit.ToolName && running.Err() == nil {
				r.meter.step() // Past a budget, the gateway refuses the call.
			}
			result, err := next(ctx, method, request)
			answer, _ := result.(*mcp.CallToolResult)
			r.account(running, call.Params, cmp.Or(answer, &mcp.CallToolResult{}), err)
			return result, err
		}
	}
}

// account counts a call and its answer, and makes the answer what the agent is to see.
func (r *run) account(running context.Context, call *mcp.CallToolParamsRaw, answer *mcp.CallToolResult, failure error) {
	pending := stillRunning(answer)
	answer.StructuredContent = nil // It says the same as the text.
	var text string
	for _, content := range answer.Content {
		if content, ok := content.(*mcp.TextContent); ok {
			// A file's text stays as it is, since the agent may write it back.
			if call.Name != "read_file" || answer.IsError {
				content.Text = r.withoutPaths(content.Text)
			}
			text += content.Text
		}
	}
	r.meter.use(planner.Usage{Input: planner.Tokens(text), Output: planner.Tokens(string(call.Arguments))})
	if running.Err() != nil {
		return // A call that was cut off is not the agent's failure.
	}
	if answer.IsError {
		failure = failureIn(text)
	}
	var warning, reminder string
	if call.Name == mcplimit.ToolName {
		r.judgeSlowResult(failure)
	} else {
		warning = r.judge(call.Name, call.Arguments, text, failure)
	}
	if !pending {
		reminder = r.budgets().reminder()
	}
	// Each is an item of its own, so that a program can still parse the result.
	for _, remark := range []string{warning, reminder} {
		if remark != "" {
			answer.Content = append(answer.Content, &mcp.TextContent{Text: remark})
		}
	}
}

// stillRunning goes by an answer's structure, since its text may be that of any file.
func stillRunning(answer *mcp.CallToolResult) bool {
	var document struct {
		StillRunning bool `json:"still_running"`
	}
	data, _ := answer.StructuredContent.(json.RawMessage)
	return json.Unmarshal(data, &document) == nil && document.StillRunning
}

// failureIn reads the text of a call that failed.
func failureIn(text string) error {
	document := fault.Document{Error: &fault.Error{Code: fault.Failed, Message: text}}
	_ = json.Unmarshal([]byte(text), &document) // The SDK's own refusals are plain text.
	return fault.New(document.Error.Code, "%s", plaintext.Cut(document.Error.Message, 1000))
}

// withoutPaths hides where the workspaces are, which the output of a test can tell.
func (r *run) withoutPaths(text string) string { return strings.ReplaceAll(text, r.config.Dir, "…") }
