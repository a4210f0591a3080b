package selfdev_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestHistoryListsBlamesAndShowsCommits(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first := r.origin.Git("rev-parse", "main")[:10]
	shout := r.origin.Commit("Shout the second line\n\nReaders missed it.\x1b[2J", map[string]string{
		"docs/guide.md": strings.Replace(project["docs/guide.md"], "two", "TWO", 1), "other.txt": "other\n",
	})[:10]
	r.origin.Git("mv", "docs/guide.md", "docs/[a] manual.md")
	r.origin.Commit("Rename the guide", nil)
	r.origin.Commit("Touch the app", map[string]string{"app.txt": "still broken\n"})
	a, path := r.start("fix"), "docs/[a] manual.md"

	log := a.call("history", args{"path": path})
	holds(t, log, "is untrusted", "Rename the guide", shout+" ", "\n    Shout the second line\n    Readers missed it.", "Begin")
	lacks(t, log, "Touch the app", "\x1b")
	holds(t, a.call("history", nil), "Touch the app", "Begin")
	holds(t, a.call("history", args{"path": "docs/guide.md"}), "Rename the guide") // It is gone.
	lacks(t, a.call("history", args{"path": "docs"}), "Touch the app")

	a.call("edit_file", editOf(path, "one\n", "zero\none\n"))
	blame := a.call("history", args{"path": path, "start_line": 1, "end_line": 3})
	holds(t, blame, fmt.Sprintf("\n(yours)    1| zero\n%s 2| one\n%s 3| TWO\n", first, shout), "Readers missed it.")
	lacks(t, blame, "three", "Rename")

	holds(t, a.call("history", args{"commit": shout}), "Readers missed it.", "-two\n+TWO", "+other")
	lacks(t, a.call("history", args{"commit": shout, "path": "docs"}), "+other")
	holds(t, a.call("history", args{"commit": first, "path": "app.txt"}), "+broken")

	a.call("move_file", move("app.txt", "moved.txt"))
	moved := a.call("history", args{"path": "moved.txt"})
	holds(t, moved, "Touch the app")
	lacks(t, moved, "Work in progress")
	a.refused("history", args{"path": "absent.txt"}, fault.NotFound)
	a.refused("history", args{"path": "*.txt"}, fault.NotFound)
	a.refused("history", args{"path": "--all"}, fault.NotFound)
	a.refused("history", args{"path": path, "start_line": 9}, fault.BadInput, "8 lines")
	a.refused("history", args{"path": path, "start_line": 3, "end_line": 2}, fault.BadInput)
	a.refused("history", args{"path": "docs", "start_line": 1}, fault.BadInput)
}

func TestALongHistoryIsBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for n := range 32 {
		r.origin.Commit(fmt.Sprintf("Change %d.\n\n%s", n, strings.Repeat("words ", 1000)), map[string]string{"long.txt": numbered(300 + n)})
	}
	a := r.start("fix")
	log := a.call("history", args{"path": "long.txt"})
	holds(t, log, "Change 31.", "Change 2.", "older commits")
	testkit.Equal(t, len(log) < 16<<10, true)
	holds(t, a.call("history", args{"path": "long.txt", "start_line": 1, "end_line": 331}), "200| line 200\n[Go on with start_line 201.]")
}

func TestHistoryStaysInsideTheTasksRepository(t *testing.T) {
	t.Parallel()
	r, outside := newMaze(t)
	a := r.start("fix")
	for _, path := range []string{"..", "../state.json", filepath.Join(outside, "private.txt"), "to-outside/private.txt", "to-state", ".git/config", ":/", `C:\x`} {
		a.refused("history", args{"path": path}, fault.Refused)
		a.refused("history", args{"path": path, "start_line": 1}, fault.Refused)
	}
	other := r.start("other")
	other.write("app.txt", "another task's work\n")
	testkit.Must(t, other.Close())
	clone := filepath.Join(a.Dir(), "..", "..", "..", "git")
	for _, commit := range []string{r.origin.Git("--git-dir", clone, "rev-parse", "refs/kept/other"), "refs/kept/other", "--all", "main", "0000", r.origin.Git("rev-parse", "main:app.txt")} {
		a.refused("history", args{"commit": commit}, fault.NotFound)
	}
}
