// Package servers attaches the owner's further MCP servers to a gateway, as tools named SERVER__TOOL.
package servers

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/internal/clip"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/internal/version"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

const (
	defaultTimeout = timeout(time.Minute)
	maxResultBytes = 64 << 10
)

// Attached is the servers of one run.
type Attached struct {
	// Problems names each server and tool that was left out, and why.
	Problems []string

	links []*link
}

// link is one server.
type link struct {
	server
	name    string
	secrets []string

	session *mcp.ClientSession
	listed  map[string]*mcp.Tool
	err     error
	end     func()
}

// Attach starts every server that has a tool which allow permits, all at once, and adds their declared
// tools to g. One that fails is left out. The mark lets a later run end what a crashed one left behind.
func (f File) Attach(ctx context.Context, g *gateway.Gateway, allow gateway.Permissions, mark string) *Attached {
	attached := new(Attached)
	var starting sync.WaitGroup
	for _, name := range slices.Sorted(maps.Keys(f.servers)) {
		permitted := func(r rule) bool { return len(r.Permissions) > 0 && allow.Has(r.Permissions...) }
		if s := f.servers[name]; slices.ContainsFunc(slices.Collect(maps.Values(s.Tools)), permitted) {
			l := &link{server: s, name: name, secrets: f.Secrets(), end: func() {}}
			attached.links = append(attached.links, l)
			starting.Go(func() { l.err = l.start(ctx, f.dir, mark+"/"+name) })
		}
	}
	starting.Wait()
	for _, l := range attached.links {
		problem := func(what string, err error) {
			attached.Problems = append(attached.Problems, secrets.Mask(fmt.Sprintf("%s is left out: %v", what, err), l.secrets))
		}
		if l.err != nil {
			problem("the server "+l.name, l.err)
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(l.Tools)) {
			if err := l.add(g, name); err != nil {
				problem("the tool "+name+" of "+l.name, err)
			}
		}
	}
	return attached
}

// Close ends the servers, with every process that they started.
func (a *Attached) Close() {
	var ending sync.WaitGroup
	for _, l := range a.links {
		ending.Go(func() {
			l.end()
			if l.session != nil {
				_ = l.session.Close() // It has nothing left to say.
			}
		})
	}
	ending.Wait()
}

func (l *link) start(ctx context.Context, dir, mark string) error {
	limit := time.Duration(cmp.Or(l.StartTimeout, defaultTimeout))
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it did not list its tools within %s", limit))
	defer cancel()
	transport, exitReport := l.transport(dir, mark)
	// A server that reads nothing would hold up even the cancellation.
	defer context.AfterFunc(ctx, l.end)()
	err := l.list(ctx, transport)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	l.end()
	return fmt.Errorf("%w%s", err, exitReport())
}

func (l *link) list(ctx context.Context, transport mcp.Transport) (err error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "fleetpost", Version: version.String()}, nil)
	l.session, err = client.Connect(ctx, transport, nil)
	if err != nil {
		return err
	}
	l.listed = make(map[string]*mcp.Tool)
	for tool, err := range l.session.Tools(ctx, nil) {
		if err != nil {
			return err
		}
		l.listed[tool.Name] = tool
	}
	return nil
}

func (l *link) add(g *gateway.Gateway, name string) error {
	rule, listed := l.Tools[name], l.listed[name]
	if listed == nil {
		return fmt.Errorf("the server has only %s", strings.Join(slices.Sorted(maps.Keys(l.listed)), ", "))
	}
	tool := gateway.Tool{
		Name: l.name + "__" + name, Description: listed.Description, Needs: rule.Permissions,
		Timeout: time.Duration(cmp.Or(rule.Timeout, defaultTimeout)), Remote: true,
		Mutates: *cmp.Or(rule.Mutates, new(listed.Annotations == nil || !listed.Annotations.ReadOnlyHint)),
		Handle: func(ctx context.Context, arguments json.RawMessage) (gateway.Result, error) {
			return l.call(ctx, name, arguments)
		},
	}
	tool.Destroys = tool.Mutates
	schema, _ := json.Marshal(listed.InputSchema) // It came as JSON.
	if err := json.Unmarshal(schema, &tool.Schema); err != nil {
		return err
	}
	return g.Add(tool)
}

func (l *link) call(ctx context.Context, name string, arguments json.RawMessage) (gateway.Result, error) {
	answer, err := l.session.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: arguments})
	if err != nil {
		return gateway.Result{}, fault.New(fault.Unreachable, "the server %s did not answer: %w", l.name, err)
	}
	var parts []string
	for _, content := range answer.Content {
		part := "[something other than text]"
		if text, ok := content.(*mcp.TextContent); ok {
			part = text.Text
		}
		parts = append(parts, part)
	}
	if parts == nil && answer.StructuredContent != nil {
		data, _ := json.Marshal(answer.StructuredContent) // It came as JSON.
		parts = []string{string(data)}
	}
	text := clip.New(maxResultBytes)
	fmt.Fprint(text, secrets.Mask(strings.Join(parts, "\n"), l.secrets))
	if answer.IsError {
		return gateway.Result{}, fault.New(fault.Failed, "%s", text)
	}
	return gateway.Result{Text: text.String()}, nil
}
