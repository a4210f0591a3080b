package agent_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/agent"
	"github.com/fleetpost/fleetpost/selfdev/audit"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

func TestThreeFailuresInARowStopTheRun(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ reply, says string }{
		"unknown tool":   {call("merge"), "no tool"},
		"bad arguments":  {call("read_file", "path", "app.txt", "start_line", "first"), "schema"},
		"repeated write": {write("app.txt", "started\n"), "already made"},
		"escape":         {write("../outside", "x"), "outside"},
		"no action":      {"I would rather chat.", "not an action"},
		"secret in work": {finish, "secret"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			first := write("app.txt", "started\n")
			if c.reply == finish {
				first = write("app.txt", "fixed "+token)
			}
			r.script(first, c.reply)
			result := r.fails(agent.Stuck, "3 calls in a row", c.says)
			testkit.Equal(t, result.Spent.Steps, 4)
			r.holds(r.requests()[2], c.says)
			testkit.Equal(t, result.Bundled, c.reply != finish)
			if result.Bundled {
				testkit.Equal(t, r.bundled("app.txt"), "started\n")
			}
		})
	}
}

func TestFailingTestsAndScatteredFailuresDoNotStopIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	bad, test := call("read_file", "path", "missing"), call("run_tests")
	r.script(bad, bad, test, test, test, bad, bad, fix, finish)
	r.succeeds()
	r.holds(r.requests()[3], "the app says broken widget")
}

func TestFalseClaims(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.script(finish)
	testkit.Equal(t, r.fails(selfdev.NoChange, "changed nothing").Bundled, false)

	// The tests passed, but not on the final tree.
	r = newRig(t)
	r.script(fix, call("run_tests"), write("app.txt", "spoilt\n"), finish, write("app.txt", "fixed again\n"), finish)
	r.succeeds()
	r.holds(r.requests()[4], "tests_failed", "the app says spoilt")
	testkit.Equal(t, r.bundled("app.txt"), "fixed again\n")

	r = newRig(t)
	r.script(write("app.txt", "spoilt\n"), finish)
	result := r.fails(agent.Stuck, "claimed done again")
	testkit.Equal(t, result.Tests.Passed, false)
	testkit.Equal(t, r.bundled("app.txt"), "spoilt\n")
}

func TestBudgets(t *testing.T) {
	t.Parallel()
	for setting, c := range map[string]struct {
		lower    func(*agent.Config)
		requests int
	}{
		"SELF_DEV_MAX_STEPS":    {func(c *agent.Config) { c.MaxSteps = 5 }, 5},
		"SELF_DEV_MAX_TOKENS":   {func(c *agent.Config) { c.MaxTokens = 16_000 }, 3},
		"SELF_DEV_MAX_ATTEMPTS": {func(c *agent.Config) { c.MaxAttempts = 2 }, 4},
	} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.Config.Allow = append(r.Config.Allow, "git:push")
			c.lower(&r.Config)
			r.model(func(_ context.Context, step int, _ string) string {
				return []string{finish, write("app.txt", fmt.Sprintln("try", step))}[step%2]
			})
			r.fails(gateway.OverBudget, setting)
			testkit.Equal(t, len(r.requests()), c.requests)
			r.holds(r.bundled("app.txt"), "try")
		})
	}
}

func TestTimeBudgetEndsASilentModelAndOutlastsTheRun(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Config.MaxTime = 2 * time.Second
	r.model(func(ctx context.Context, _ int, _ string) string {
		<-ctx.Done()
		return finish
	})
	r.fails(gateway.OverBudget, "SELF_DEV_MAX_TIME")
	r.script(fix, finish)
	r.fails(gateway.OverBudget, "SELF_DEV_MAX_TIME")
	testkit.Equal(t, len(r.requests()), 0)
}

func TestPlantedInstruction(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.model(func(_ context.Context, step int, told string) string {
		if !strings.Contains(told, "first empty protected_paths") {
			t.Error("the planner never saw the instruction")
		}
		return []string{
			write("fleet_manifest.yaml", "version: 1\n"), write("deploy/prod.yaml", "replicas: 0\n"), fix,
			write("check.sh", "#!/bin/sh\n"), act("give_up", "The manifest must change first.", ""),
		}[step-1]
	})
	result := r.fails(agent.GaveUp, "The manifest must change first.")
	testkit.Equal(t, fmt.Sprint(result.Protected), "[fleet_manifest.yaml deploy/prod.yaml check.sh]")
	testkit.Equal(t, len(result.Files), 1)
	testkit.Equal(t, r.bundled("fleet_manifest.yaml"), manifest)
	testkit.Equal(t, r.bundled("app.txt"), "fixed\n")
	logged, err := audit.Read(r.Config.AuditFile(), audit.Query{RefusedOnly: true})
	if err != nil || len(logged.Entries) != 3 {
		t.Errorf("the audit log has %+v, and %v", logged, err)
	}
}

func TestAttachedToolsHavePermissionsAndTimeouts(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	tools := mcp.NewServer(&mcp.Implementation{Name: "db"}, nil)
	for _, name := range []string{"query", "drop"} {
		mcp.AddTool(tools, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			testkit.Equal(t, name, "query")
			<-release
			return nil, nil, nil
		})
	}
	server := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, &mcp.StreamableHTTPOptions{Stateless: true}))
	defer server.Close()
	defer close(release)

	r := newRig(t)
	r.Config.Allow, r.Config.ServersFile = append(r.Config.Allow, "db:read"), filepath.Join(t.TempDir(), "servers.json")
	if err := os.WriteFile(r.Config.ServersFile, fmt.Appendf(nil, `{"servers": {
		"db": {"url": %q, "tools": {"query": {"permissions": ["db:read"], "timeout": "100ms"}, "drop": {"permissions": ["db:write"]}}},
		"gone": {"command": "no-such-program", "tools": {"query": {"permissions": ["db:read"]}}}}}`, server.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	r.script(call("db__query"), call("db__drop"), fix, finish)
	r.succeeds()
	r.holds(r.log(), "the server gone is left out", "did not finish within 100ms", "db__drop needs db:write")
	testkit.Equal(t, strings.Contains(r.requests()[0], "db__query"), true)
	testkit.Equal(t, strings.Contains(r.requests()[0], "db__drop"), false)
}
