package agent_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev/agent"
	"github.com/fleetpost/fleetpost/selfdev/audit"
)

func TestLookingForFilesThatAreNotThereIsExploring(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	missing := func(path string) string { return call("read_file", "path", path) }
	r.script(missing("a"), missing("b"), missing("c"), call("list_files", "path", "d"), call("search", "query", "x", "path", "e"), fix, finish)
	r.succeeds()

	r = newRig(t)
	r.origin.Commit("Add", map[string]string{"logo.png": "\x89PNG\x00\x00\x00", "docs/a.md": ""})
	r.script(missing("docs"), missing("logo.png"), missing("app.txt/x"), fix, finish)
	r.succeeds()

	// It does not excuse the failures around it.
	r = newRig(t)
	r.script(call("merge"), missing("a"), call("delete_file", "path", "b"), missing("c"), call("deploy"), fix, finish)
	testkit.Equal(t, r.fails(agent.Stuck, "3 calls in a row").Spent.Steps, 5)
}

func TestALoopIsPointedOutAndThenEnded(t *testing.T) {
	t.Parallel()
	change := func(old, replacement string) string {
		return call("edit_file", "path", "app.txt", "old", old, "new", replacement)
	}
	there, back := change("broken", "cracked"), change("cracked", "broken")
	for name, c := range map[string]struct {
		round       []string
		told, steps int
	}{
		"one read":                  {[]string{look}, 3, 6},
		"one missing file":          {[]string{call("read_file", "path", "missing")}, 3, 6},
		"back and forth":            {[]string{there, back}, 5, 8},
		"back and forth, and reads": {[]string{there, look, back, look}, 8, 11},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.model(func(_ context.Context, step int, _ string) string { return c.round[(step-1)%len(c.round)] })
			testkit.Equal(t, r.fails(agent.Stuck, "looping").Spent.Steps, c.steps)
			testkit.Equal(t, strings.Contains(r.requests()[c.told-1], "You are looping"), false)
			r.holds(r.requests()[c.told], "You are looping")
		})
	}
}

func TestReadingAgainAfterEachNewEditIsNoLoop(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var replies []string
	for i := range 8 {
		replies = append(replies, write("app.txt", fmt.Sprintln("fixed", i)), look)
	}
	r.script(append(replies, finish)...)
	r.succeeds()
	testkit.Equal(t, strings.Contains(r.requests()[16], "You are looping"), false)
}

// audited gives the outcome and arguments of each call of a tool.
func (r *rig) audited(tool string) (calls []string) {
	r.Helper()
	logged, err := audit.Read(r.Config.AuditFile(), audit.Query{})
	if err != nil {
		r.Fatal(err)
	}
	for _, entry := range logged.Entries {
		if entry.Tool == tool {
			calls = append(calls, fmt.Sprint(entry.Outcome, " ", entry.Arguments))
		}
	}
	return calls
}

func TestAModelThatGivesUpIsAudited(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.script(act("give_up", "It needs "+token, ""))
	r.fails(agent.GaveUp, "It needs [masked]")
	testkit.Equal(t, fmt.Sprint(r.audited("give_up")), "[ok map[why:It needs [masked]]]")
}
