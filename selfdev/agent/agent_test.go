package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/agent"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

func TestRequestComesBackAsATestedBundle(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.script(call("find_relevant", "query", "grep"), fix, act("finish", "Mended, with "+token+"\x1b[2J.", ""))
	result := r.succeeds()
	testkit.Equal(t, r.bundled("app.txt"), "fixed\n")
	testkit.Equal(t, result.Branch, "selfdev/widget")
	testkit.Equal(t, result.Summary, "Mended, with [masked]\ufffd[2J.")
	testkit.Equal(t, result.Spent, agent.Spent{Steps: 3, InputTokens: 14_700, OutputTokens: 300, Seconds: result.Spent.Seconds})
	testkit.Equal(t, r.origin.Git("branch", "--list", "selfdev/*"), "")
	r.holds(result.Patch, "-broken widget\n+fixed")
	r.holds(r.requests()[0], "The widget works.", "The check passes.", `== app.txt:1\nbroken widget`)
	r.holds(r.requests()[1], "grep -q fixed")
	r.holds(r.log(), "plan call: To go on.", "find_relevant chose excerpts (grep)", "write_file changed app.txt", "test running ./check.sh", "submit ran submit")
	r.holds(result.Message, "The bundle holds")
}

func TestRequestNarrowsAndNeverWidens(t *testing.T) {
	t.Parallel()
	basics := []string{"filesystem:read", "filesystem:write", "process:exec"}
	pushing := append([]string{"git:push"}, basics...)
	for name, c := range map[string]struct {
		allow, only []string
		pushed      bool
	}{"given": {pushing, nil, true}, "narrowed": {pushing, basics, false}, "not widened": {basics, pushing, false}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Config.Allow, r.Request.Only = c.allow, c.only
			r.script(fix, finish)
			testkit.Equal(t, r.succeeds().Pushed, c.pushed)
			testkit.Equal(t, r.origin.Git("branch", "--list", "selfdev/*") != "", c.pushed)
		})
	}
	r := newRig(t)
	r.script(fix, finish)
	r.Config.Allow, r.Request.Only = nil, basics
	r.fails(gateway.NotPermitted, "filesystem:write", "SELF_DEV_ALLOW")
	testkit.Equal(t, len(r.requests()), 0)
}

func TestResumeWithFeedback(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Config.MaxAttempts = 1
	r.script(fix, finish)
	first := r.succeeds()

	r.Request.Earlier = []agent.Round{{Want: r.Request.Want, Result: first}}
	r.Request.Want, r.Request.Dir = "Say it more politely.", t.TempDir()
	r.script(finish)
	r.fails(selfdev.NoChange)

	r.Request.Dir = t.TempDir()
	r.script(write("app.txt", "fixed, thank you\n"), finish)
	second := r.succeeds()
	testkit.Equal(t, r.bundled("app.txt"), "fixed, thank you\n")
	testkit.Equal(t, r.origin.Git("rev-parse", second.Commit+"^"), first.Commit)
	testkit.Equal(t, second.Spent.Steps, 2)
	r.holds(r.requests()[0], "The widget works.", "The widget is mended.", "Say it more politely.", "already holds work")
}

// crash runs the request in a process of its own, and kills that when doomed closes.
func (r *rig) crash(doomed <-chan struct{}) {
	r.Helper()
	described, _ := json.Marshal(r.setup)
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), runVariable+"="+string(described))
	output := make(chan string, 1)
	pipe, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		r.Fatal(err)
	}
	go func() {
		said := make([]byte, 4096)
		n, _ := pipe.Read(said)
		output <- string(said[:n])
	}()
	select {
	case <-doomed:
	case said := <-output:
		r.Errorf("the run ended by itself: %s", said)
	}
	testkit.Must(r, cmd.Process.Kill())
	if err := cmd.Wait(); err == nil {
		r.Error("the kill did not land")
	}
}

func TestCrashKeepsWorkMemoryAndBudgets(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Config.MaxSteps = 6
	doomed := make(chan struct{})
	r.model(func(ctx context.Context, step int, _ string) string {
		switch step {
		case 1:
			return write("app.txt", "half done\n")
		case 3:
			close(doomed)
			<-ctx.Done()
		}
		return look
	})
	r.crash(doomed)

	// Three steps were begun before the crash, and going on costs one.
	result := r.fails(gateway.OverBudget, "6 steps")
	testkit.Equal(t, len(r.requests()), 5)
	testkit.Equal(t, result.Spent.InputTokens+result.Spent.OutputTokens, 4*5000)
	testkit.Equal(t, r.bundled("app.txt"), "half done\n")
	r.holds(r.requests()[3], "write_file", `\"did\":\"changed\"`)
	r.holds(r.log(), "resume going on after step 3")

	r.Config.Remote = t.TempDir()
	r.fails(fault.BadSettings, "the run began on")
}

func TestStoppedRunGoesOnFromItsClaim(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.script(fix, finish, look)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	result, err := agent.Run(event.WithProgress(ctx, func(e event.Event) {
		if e.Step == "test" {
			stop()
		}
	}), r.Config, r.Request)
	if !errors.Is(err, context.Canceled) || result.Bundled {
		t.Fatalf("it gave %+v and %v", result, err)
	}
	testkit.Equal(t, r.succeeds().Summary, "The widget is mended.")
	testkit.Equal(t, len(r.requests()), 2)
}

func TestIssueThatCannotBeRead(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.script(finish)
	r.Request.Task, r.Request.Want = "12", ""
	r.fails(fault.BadInput, "github:read")
	testkit.Equal(t, len(r.requests()), 0)
}

func TestReady(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.script(finish)
	r.Config.TestCommand = "TOKEN=" + token + " ./check.sh"
	ready := agent.Ready(t.Context(), r.Config)
	testkit.Equal(t, fmt.Sprint(ready), "{openai-chat scripted [filesystem:read filesystem:write process:exec] TOKEN=[masked] ./check.sh off []}")
	testkit.Equal(t, len(r.requests()), 0)

	for want, spoil := range map[string]func(*agent.Config){
		"test command":           func(c *agent.Config) { c.TestCommand = "" },
		"SELF_DEV_MODEL":         func(c *agent.Config) { c.Model = "" },
		"SELF_DEV_AGENT_COMMAND": func(c *agent.Config) { c.Planner = "command" },
		"SELF_DEV_SERVERS":       func(c *agent.Config) { c.ServersFile = c.Dir + "/missing.json" },
		"git:psuh":               func(c *agent.Config) { c.Allow = []string{"git:psuh"} },
	} {
		config := r.Config
		spoil(&config)
		if problems := agent.Ready(t.Context(), config).Problems; len(problems) != 1 || !strings.Contains(problems[0].Message, want) {
			t.Errorf("want a problem with %s, got %v", want, problems)
		}
	}
}
