package agent_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev/agent"
	"github.com/fleetpost/fleetpost/selfdev/internal/planner"
)

const commandsFile = `version: 1
commands:
  has:
    description: Look for a word in the app
    command: [grep, $FLEET_ARG_WORD, app.txt]
    args: {word: {pattern: '\w+'}}
  format:
    command: [sh, -c, 'tr A-Z a-z <app.txt >lower && mv lower app.txt']
    writes: true
  slow:
    command: [sh, -c, 'sleep 0.5; echo fixed >app.txt']
    writes: true
  stamp:
    command: [sh, -c, 'echo again >>app.txt']
    writes: true
`

func (r *rig) nameCommands(more ...string) {
	r.Config.CommandsFile = filepath.Join(r.TempDir(), "commands.yaml")
	testkit.Must(r, os.WriteFile(r.Config.CommandsFile, []byte(commandsFile+strings.Join(more, "")), 0o600))
}

func has(word string) string {
	return call("run_command", "name", "has", "args", fmt.Sprintf(`{"word": %q}`, word))
}

var format = call("run_command", "name", "format", "args", "")

// lastTold is the last request, which holds the whole of a short run.
func (r *rig) lastTold() string { return r.requests()[len(r.requests())-1] }

func TestListsAndObjectsPassThroughAnAction(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.nameCommands()
	r.script(call("edit_file", "path", "app.txt", "edits", "[{\"old\": \"broken\", \"new\": \"a raw\nline break\"}]"),
		call("edit_file", "path", "app.txt", "edits", `[{"old": "broken", "new": "fixed\n\"twice\""}, {"old": "widget", "new": "[1]"}]`),
		has("twice"), finish)
	r.succeeds()
	r.holds(r.requests()[1], "the value of edits is not JSON", "escape twice")
	r.holds(r.log(), "has passed")
	testkit.Equal(t, r.bundled("app.txt"), "fixed\n\"twice\" [1]\n")
}

func TestRealWorkWithTheToolsIsNeitherFailureNorLoop(t *testing.T) {
	t.Parallel()
	try := func(n int) string { return write("app.txt", fmt.Sprintln("TRY", n)) }
	output, revert := call("read_output", "query", "widget"), call("revert_file", "path", "app.txt")
	for name, c := range map[string]struct {
		replies []string
		// told shows that the calls went as the case means them to, and times is how often.
		told  string
		times int
	}{
		"commands that fail":          {[]string{has("one"), has("two"), has("three"), has("four")}, "has failed", 4},
		"one test after each edit":    {[]string{try(1), has("a"), try(2), has("a"), try(3), has("a"), try(4), has("a")}, "has failed", 4},
		"a formatter after each edit": {[]string{try(1), format, try(2), format, try(3), format, try(4), format}, "It changed app.txt", 4},
		"reads around a formatter":    {[]string{try(1), look, look, format, look, look}, "It changed app.txt", 1},
		"a revert after each edit":    {[]string{try(1), revert, try(2), revert, try(3), revert}, "reverted app.txt", 3},
		"one query of each output":    {[]string{has("broken"), output, has("widget"), output, has("get"), output}, "read the output of", 3},
		"output that is not there": {[]string{output, call("read_output"), call("read_output", "query", "x"), has("widget"),
			call("read_output", "start_line", "7"), call("read_output", "start_line", "8"), call("read_output", "start_line", "9")}, "read_output (failed|refused)", 6},
		"history that is not there": {[]string{call("history", "path", "a"), call("history", "path", "b"), call("history", "commit", "abcdef"),
			call("history", "path", "app.txt", "start_line", "7"), call("history", "path", "app.txt", "start_line", "8"),
			call("history", "path", "app.txt", "start_line", "9")}, "history (failed|refused)", 6},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.nameCommands()
			r.script(append(c.replies, fix, finish)...)
			testkit.Equal(t, r.succeeds().Tests.AttemptsLeft, 5)
			testkit.Equal(t, strings.Contains(r.lastTold(), "You are looping"), false)
			if times := len(regexp.MustCompile(c.told).FindAllString(r.log(), -1)); times != c.times {
				t.Errorf("%q is told %d times:\n%s", c.told, times, r.log())
			}
		})
	}
}

func TestAMergeMakesCallsNewAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.model(func(_ context.Context, step int, _ string) string {
		if step == 3 {
			r.origin.Commit("Rename it", map[string]string{"app.txt": "broken gadget\n"})
		}
		return []string{look, look, call("update_base"), look, look, fix, finish}[step-1]
	})
	r.succeeds()
	r.holds(r.lastTold(), "broken gadget")
	testkit.Equal(t, strings.Contains(r.lastTold(), "You are looping"), false)
}

func TestCommandsHideNoLoop(t *testing.T) {
	t.Parallel()
	shout := write("app.txt", "BROKEN\n")
	for name, c := range map[string]struct {
		round []string
		steps int
	}{
		"one test":                         {[]string{has("a")}, 6},
		"one test and its output":          {[]string{has("widget"), call("read_output")}, 8},
		"a formatter that changes nothing": {[]string{format}, 6},
		"a merge of nothing":               {[]string{call("update_base")}, 6},
		"a generator that never settles":   {[]string{call("run_command", "name", "stamp")}, 6},
		"an edit that a formatter undoes":  {[]string{shout, format}, 8},
		"an edit and its revert":           {[]string{shout, call("revert_file", "path", "app.txt")}, 8},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.nameCommands()
			r.model(func(_ context.Context, step int, _ string) string { return c.round[(step-1)%len(c.round)] })
			testkit.Equal(t, r.fails(agent.Stuck, "looping").Spent.Steps, c.steps)
		})
	}
}

func TestARefusedCommandIsAFailedCall(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.nameCommands()
	r.script(call("run_command", "name", "deploy"), has("a; b"), call("history", "path", "../outside"), fix, finish)
	testkit.Equal(t, r.fails(agent.Stuck, "3 calls in a row").Spent.Steps, 3)
}

func TestTheBriefTellsOfTheMergeAndOfDependencies(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.script(fix, act("give_up", "It needs a library.", ""))
	first := r.fails(agent.GaveUp)
	r.holds(r.requests()[0], "you cannot add a dependency", "give up and name it")
	testkit.Equal(t, strings.Contains(r.requests()[0], "Where things stand"), false)

	r.origin.Commit("Add it", map[string]string{"requirements.txt": "library\n", "app.txt": "cracked widget\n"})
	r.Request.Earlier, r.Request.Dir = []agent.Round{{Want: r.Request.Want, Result: first, Failure: "It needs a library."}}, t.TempDir()
	r.script(fix, finish)
	r.succeeds()
	r.holds(r.requests()[0], "already holds work", "Merged 1 new commit of main", "requirements.txt", "conflicts with new commits in: app.txt")
}

func TestTheToolsLeaveRoomInASmallWindow(t *testing.T) {
	t.Parallel()
	const window = 32_000
	r := newRig(t)
	var more []string
	for i := range 8 {
		more = append(more, fmt.Sprintf("  test%d:\n    description: Run the tests of one package whose names match\n    command: [go, test, -run, $FLEET_ARG_NAME, $FLEET_ARG_PACKAGE]\n"+
			"    args: {package: {pattern: '\\./[\\w./-]*', default: ./...}, name: {pattern: '.+', default: .}}\n", i))
	}
	r.nameCommands(more...)
	long := strings.Repeat("A line of the widget's source, of the usual length.\n", 500)
	r.origin.Commit("Add", map[string]string{"widget.txt": long})
	r.Config.WindowTokens, r.Config.ContextTokens = window, 4000
	r.script(call("read_file", "path", "widget.txt"), fix, finish)
	r.succeeds()

	var request struct{ Messages []struct{ Content string } }
	testkit.Must(t, json.Unmarshal([]byte(r.requests()[1]), &request))
	instructions := request.Messages[0].Content
	r.holds(instructions, "update_base:", "test7")
	t.Logf("the instructions take %d tokens", planner.Tokens(instructions))
	if tokens := planner.Tokens(instructions); tokens > window/5 {
		t.Errorf("the instructions take %d tokens", tokens)
	}
	testkit.Equal(t, strings.Contains(request.Messages[3].Content, strings.TrimSpace(long)), true)
}
