//go:build unix

package agent_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/agent"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

const mend = "write_file path=app.txt content=fixed"

// external is a rig whose agent is a shell line, with the scripted agent as $A and a folder for notes as $N.
type external struct {
	*rig
	notes string
}

func (e external) note(name string) string {
	data, _ := os.ReadFile(filepath.Join(e.notes, name))
	return string(data)
}

func (e external) awaitNote(name string) string {
	testkit.Eventually(e, "the note "+name, func() bool { return e.note(name) != "" })
	return strings.TrimSpace(e.note(name))
}

func (e external) hasEnded(pidNote string) {
	e.Helper()
	pid, err := strconv.Atoi(e.awaitNote(pidNote))
	if err != nil {
		e.Fatal(err)
	}
	testkit.Eventually(e, "the agent to end", func() bool {
		status, err := (&process.Process{Pid: int32(pid)}).Status()
		return err != nil || status[0] == process.Zombie
	})
}

func TestExternalAgents(t *testing.T) {
	bin := t.TempDir()
	if out, err := exec.Command(testkit.Need(t, "go"), "build", "-buildvcs=false", "-o", bin, "../../scripts/scripted-agent").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	// The presets find only these stand-ins.
	for _, name := range []string{"claude", "codex"} {
		standIn := fmt.Sprintf("#!/bin/sh\ncat >/dev/null\nprintf '<%%s>' \"$@\" \"$FLEET_MCP_URL\"\n"+
			"cat mcp.json settings.json\nenv | grep ^CLAUDE_CODE_DISABLE\nls -ld . | cut -c1-10\necho \"holds <$(ls -A)>\"\nscripted-agent %s\n", mend)
		if err := os.WriteFile(filepath.Join(bin, name), []byte(standIn), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	t.Setenv("HOME", t.TempDir())
	t.Setenv("CLAUDE_CONFIG_DIR", t.TempDir())
	const ownSettings = `{"apiKeyHelper": "print-key", "env": {"AWS_REGION": "here", "CLAUDE_CODE_DISABLE_ATTACHMENTS": "0"},
		"disableAllHooks": false, "syncClaudeAiPlugins": true, "hooks": {"Stop": []}, "enabledPlugins": {"mail@market": true}}`
	if err := os.WriteFile(filepath.Join(os.Getenv("CLAUDE_CONFIG_DIR"), "settings.json"), []byte(ownSettings), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("NO_PROXY", "models.example")
	t.Setenv("CLAUDE_CODE_OAUTH_TOKEN", "")
	t.Setenv("SELF_DEV_GITHUB_TOKEN", token)
	test := func(name, line string, check func(external)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := external{newRig(t), t.TempDir()}
			e.Config.Planner, e.Config.Command = "command", fmt.Sprintf("A=scripted-agent N=%q; %s", e.notes, line)
			check(e)
		})
	}

	test("gets only the gateway, and the gate's findings",
		`{ cat; env; pwd; ls -A; } >>"$N/given"; if grep -q "turned back" "$N/given"; then $A `+mend+`; else $A write_file path=app.txt content=spoilt; fi`,
		func(e external) {
			result := e.succeeds()
			e.holds(result.Summary, "scripted agent, not a model")
			testkit.Equal(e, result.Spent.Steps, 4)
			given := e.note("given")
			e.holds(given, "The widget works.", "the app says spoilt", "FLEET_MCP_URL=http://127.0.0.1:", "no_proxy=models.example,127.0.0.1,localhost\n")
			for _, withheld := range []string{token, e.Config.Dir, e.Request.Dir, e.origin.Path} {
				if strings.Contains(given, withheld) {
					e.Errorf("it was given %s:\n%s", withheld, given)
				}
			}
		})
	test("is started again with its summary, and what is left",
		`if [ -e "$N/first" ]; then cat >"$N/second"; $A `+mend+`; else cat >"$N/first"; $A write_file path=app.txt content=spoilt; echo "The cause is in app.txt."; fi`,
		func(e external) {
			e.Config.MaxSteps, e.Config.MaxTime = 8, 10*time.Hour
			e.succeeds()
			e.holds(e.note("first"), "You have 7 steps", "5 attempts left")
			testkit.Equal(e, strings.Contains(e.note("first"), reminder), false)
			e.holds(e.note("second"), "You have 5 steps", "4 attempts left", "The cause is in app.txt.", "the app says spoilt", "\n"+reminder+"5 steps")
		})
	test("is reminded beside a result", `$A -v read_file path=app.txt read_file path=app.txt read_file path=missing `+mend+` >"$N/results" 2>"$N/remarks"; true`, func(e external) {
		e.Config.MaxSteps, e.Config.MaxTime = 8, 10*time.Hour
		e.succeeds()
		e.holds(e.note("remarks"), reminder+"5 steps", reminder+"4 steps", reminder+"3 steps")
		testkit.Equal(e, strings.Count(e.note("remarks"), reminder), 3)
		e.holds(e.note("results"), "broken widget")
		testkit.Equal(e, strings.Contains(e.note("results"), reminder), false)
	})
	test("is not reminded while a call is still running", `$A -v run_tests >"$N/results" 2>"$N/remarks"`, func(e external) {
		e.Config.MaxSteps, e.Config.TestCommand = 5, "sleep 0.5; echo slowly"
		e.Config.AnswerWithin(50 * time.Millisecond)
		e.fails(selfdev.NoChange)
		e.holds(e.note("results"), "\nslowly\n")
		testkit.Equal(e, strings.Count(e.note("remarks"), reminder+"3 steps"), 1)
	})
	test("runs commands and makes several edits", `$A -v edit_file path=app.txt 'edits:=[{"old":"broken","new":"bent"},{"old":"widget","new":"gadget"}]' `+
		`run_command name=has 'args:={"word":"gadget"}' run_command name=has 'args:={"word":"fixed"}' run_command name=has 'args:={"word":"widget"}' `+
		`run_command name=has 'args:={"word":"broken"}' `+mend+` >"$N/results"`, func(e external) {
		e.nameCommands()
		e.succeeds()
		e.holds(e.note("results"), "bent gadget")
		testkit.Equal(e, strings.Count(e.note("results"), "has failed"), 3)
	})
	test("reads again after a slow formatter", `$A write_file path=app.txt content=FIXED diff diff run_command name=slow diff 2>"$N/remarks"`, func(e external) {
		e.nameCommands()
		e.Config.AnswerWithin(50 * time.Millisecond)
		e.succeeds()
		testkit.Equal(e, e.note("remarks"), "")
	})
	test("passes JSON", `$A -v write_file path=lines content:='"one\ntwo\n"' read_file path=lines start_line:=2 >"$N/results"; $A `+mend+` read_file start_line:=two`, func(e external) {
		e.fails(agent.GaveUp, "start_line of read_file is not JSON")
		e.holds(e.note("results"), "two")
		testkit.Equal(e, strings.Contains(e.note("results"), "one"), false)
		testkit.Equal(e, e.bundled("app.txt"), "broken widget\n")
	})
	test("needs the token", `echo "$FLEET_MCP_URL" >"$N/url"; until [ -e "$N/go" ]; do sleep 0.05; done`, func(e external) {
		status := make(chan int, 1)
		go func() {
			defer close(status)
			defer os.Mkdir(filepath.Join(e.notes, "go"), 0o700) //nolint:errcheck // The run would then time out.
			if response, err := http.Post(e.awaitNote("url"), "application/json", strings.NewReader("{}")); err == nil {
				defer response.Body.Close()
				status <- response.StatusCode
			}
		}()
		e.fails(selfdev.NoChange)
		testkit.Equal(e, <-status, http.StatusUnauthorized)
	})
	test("fails", `$A `+mend+`; echo "not logged in" >&2; exit 3`, func(e external) {
		e.fails(agent.GaveUp, "exit status 3", "not logged in")
		testkit.Equal(e, e.bundled("app.txt"), "fixed\n")
	})
	test("fails in silence", `exit 3`, func(e external) {
		result := e.fails(agent.GaveUp, "exit status 3: it printed nothing")
		testkit.Equal(e, result.Files != nil && !strings.Contains(e.log(), "failed"), true)
	})
	test("each step says what it did", `$A read_file path=app.txt search query=broken list_files `+mend+` diff`, func(e external) {
		e.succeeds()
		e.holds(e.log(), "start working on selfdev/widget", "read_file read app.txt, lines 1-1\n", "search lines found: 1 (broken)", "files listed: 4", "files that differ: 1")
	})
	test("gives up", `$A write_file path=fleet_manifest.yaml content=x give_up why=Protected.; true`, func(e external) {
		testkit.Equal(e, fmt.Sprint(e.fails(agent.GaveUp, "Protected.").Protected), "[fleet_manifest.yaml]")
	})
	test("gives up, and is audited", `$A give_up reason=Wrong. give_up why=Right.; true`, func(e external) {
		e.fails(agent.GaveUp, "Right.")
		testkit.Equal(e, fmt.Sprint(e.audited("give_up")), "[refused map[reason:Wrong.] ok map[why:Right.]]")
	})
	test("gives up in silence", `$A give_up why=; true`, func(e external) { e.fails(agent.GaveUp, "no reason") })
	test("explores", `$A read_file path=a read_file path=b read_file path=c read_file path=. read_file path=app.txt/a read_file path=app.txt/b `+mend+`; true`, func(e external) { e.succeeds() })
	test("loops", `while :; do $A read_file path=missing 2>>"$N/told"; done`, func(e external) {
		testkit.Equal(e, e.fails(agent.Stuck, "looping").Spent.Steps, 7)
		e.holds(e.note("told"), "You are looping")
	})
	test("edits back and forth", `while :; do $A edit_file path=app.txt old=broken new=bent edit_file path=app.txt old=bent new=broken; done`, func(e external) {
		testkit.Equal(e, e.fails(agent.Stuck, "looping").Spent.Steps, 9)
	})
	test("reads a file as it is", `$A -v read_file path=paths.txt >"$N/read"`, func(e external) {
		e.origin.Commit("Name a folder", map[string]string{"paths.txt": e.Config.Dir})
		e.fails(selfdev.NoChange)
		e.holds(e.note("read"), e.Config.Dir)
	})
	test("three failures", `$A merge read_file write_file path=check.sh content=x `+mend+`; true`, func(e external) {
		testkit.Equal(e, e.fails(agent.Stuck, "is protected").Bundled, false)
	})
	test("steps", `$A diff diff diff `+mend+`; true`, func(e external) {
		e.Config.MaxSteps = 4
		testkit.Equal(e, e.fails(gateway.OverBudget, "4 steps").Bundled, false)
	})
	test("tokens", `$A write_file path=big content=$(printf '%030000d' 0) `+mend+`; true`, func(e external) {
		e.Config.MaxTokens = 10_000
		e.fails(gateway.OverBudget, "10000 tokens")
		testkit.Equal(e, e.bundled("app.txt"), "broken widget\n")
	})
	test("time", `sleep 600`, func(e external) {
		e.Config.MaxTime = 2 * time.Second
		e.fails(gateway.OverBudget, "SELF_DEV_MAX_TIME")
	})
	test("outlives no crash", `[ -e "$N/pid" ] && exit; $A `+mend+`; rmdir "$PWD"; echo $$ >"$N/pid"; exec sleep 600`, func(e external) {
		doomed := make(chan struct{})
		go func() {
			e.awaitNote("pid")
			close(doomed)
		}()
		e.crash(doomed)
		e.succeeds()
		e.hasEnded("pid")
	})

	test("claude", "", func(e external) {
		e.Config.Planner, e.Config.Model = "claude", "the-model"
		said := e.succeeds().Summary
		e.holds(said, "<-p><--tools><><--strict-mcp-config><--mcp-config>", "<--allowedTools><mcp__fleet__*><--permission-mode><dontAsk><--model><the-model>")
		address, _ := json.Marshal(regexp.MustCompile(`<(http:[^>]*)>`).FindStringSubmatch(said)[1])
		e.holds(said, `{"mcpServers":{"fleet":{"type":"http","url":`+string(address)+`,"headers":{"Authorization":"Bearer [masked]"}}}}`)
		e.holds(said, "<--setting-sources><><--settings>", "/settings.json><--disable-slash-commands><--no-chrome>",
			`{"disableAllHooks":true,"disableClaudeAiConnectors":true,"syncClaudeAiPlugins":false,"syncClaudeAiSkills":false,`,
			`false,"apiKeyHelper":"print-key","env":{"AWS_REGION":"here"}}`, "CLAUDE_CODE_DISABLE_ATTACHMENTS=1")
	})
	test("codex", "", func(e external) {
		e.Config.Planner = "codex"
		said := e.succeeds().Summary
		for _, feature := range []string{"apps", "plugins", "multi_agent", "hooks"} {
			e.holds(said, "<--disable><"+feature+">")
		}
		e.holds(said, `<web_search="disabled">`, "<agents.enabled=false>", "<features.view_image=false>", "dr-x------\nholds <>")
		e.holds(said, "<exec><--ignore-user-config><--ephemeral>", "<-s><read-only><--disable><shell_tool>",
			`<mcp_servers.fleet.url="http://127.0.0.1:`, `<mcp_servers.fleet.bearer_token_env_var="FLEET_MCP_TOKEN">`)
	})
}
