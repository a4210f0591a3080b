package selfdev_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

func TestResumingTakesInPeoplesCommits(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.start("7")
	testkit.Equal(t, a.Opening().Resumed, false)
	a.write("app.txt", "fixed\n")
	a.submit()
	a.write("unsent.txt", "kept\n")
	testkit.Must(t, a.Close())
	testkit.Equal(t, len(r.workspaces()), 0)
	a.refused("read_file", args{"path": "app.txt"}, fault.Refused, "closed")

	// A person may change what self-dev may not, and that lifts no protection.
	theirs := r.personCommits("selfdev/issue-7", map[string]string{"fleet_manifest.yaml": "version: 1\n", "theirs.txt": "hello\n"})
	a = r.start("issue-7")
	testkit.Equal(t, a.Opening().Resumed, true)
	testkit.Equal(t, a.read("theirs.txt")+a.read("unsent.txt"), "hello\nkept\n")
	a.refused("delete_file", args{"path": "deploy/prod.yaml"}, fault.Refused)
	a.submit()
	testkit.Equal(t, r.origin.Git("rev-parse", "selfdev/issue-7^"), theirs)

	r.config.Dir = t.TempDir()
	testkit.Equal(t, r.start("7").read("unsent.txt"), "kept\n")
}

func TestCommitsAddedDuringTheWorkAreJoinedAndTested(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.start("fix")
	a.write("app.txt", "fixed\n")
	a.submit()

	a.call("edit_file", args{"path": "docs/guide.md", "old": "one", "new": "ONE"})
	holds(t, a.call("run_tests", nil), "passed")
	theirs := r.personCommits("selfdev/fix", map[string]string{"docs/guide.md": strings.Replace(project["docs/guide.md"], "seven", "SEVEN", 1)})
	d := a.submit()
	holds(t, r.origin.Git("show", "selfdev/fix:docs/guide.md"), "ONE", "SEVEN")
	testkit.Equal(t, r.origin.Git("log", "-1", "--format=%P %T", "selfdev/fix"), theirs+" "+d.Tests.Tree)

	a.write("app.txt", "fixed by the agent\n")
	r.personCommits("selfdev/fix", map[string]string{"app.txt": "fixed by a person\n"})
	a.submitFails(fault.Refused, "conflict", "app.txt")
	holds(t, a.read("app.txt"), "by the agent", "by a person")
	a.submitFails(fault.Refused, "conflict markers")
	a.write("app.txt", "fixed by both\n")
	a.submit()
}

func TestAfterAMergeTheNameStartsAfresh(t *testing.T) {
	t.Parallel()
	for name, merge := range map[string][][]string{
		"merged":   {{"merge", "--no-ff", "-m", "Merge", "selfdev/fix"}},
		"squashed": {{"merge", "--squash", "selfdev/fix"}, {"commit", "-m", "Squash"}, {"branch", "-D", "selfdev/fix"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			a := r.start("fix")
			a.write("app.txt", "fixed\n")
			a.submit()
			testkit.Must(t, a.Close())
			for _, command := range merge {
				r.origin.Git(command...)
			}
			a = r.start("fix")
			testkit.Equal(t, a.Opening().Resumed, false)
			testkit.Equal(t, a.Opening().AttemptsLeft, selfdev.DefaultMaxAttempts)
			a.write("more.txt", "more\n")
			testkit.Equal(t, r.origin.Git("rev-parse", a.submit().Branch+"^"), r.origin.Git("rev-parse", "main"))
		})
	}
}

func TestAWorkspaceLeftByACrashIsRemovedAndItsWorkKept(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.start("crashed")
	a.write("app.txt", "nearly\n")
	testkit.Must(t, os.WriteFile(filepath.Join(a.Dir(), "..", "index.lock"), nil, 0o600))
	// A copy of the folder is what a kill leaves: everything as it was, and no lock held.
	crashed := filepath.Join(t.TempDir(), "state")
	testkit.Must(t, os.CopyFS(crashed, os.DirFS(r.config.Dir)))
	r.config.Dir = crashed

	other := r.start("other")
	testkit.Equal(t, slices.Equal(r.workspaces(), []string{other.Dir()}), true)
	a = r.start("crashed")
	testkit.Equal(t, a.read("app.txt"), "nearly\n")
	holds(t, a.call("run_tests", nil), fmt.Sprint("attempts left: ", selfdev.DefaultMaxAttempts-1))
}

func TestATaskGivenUpLongAgoIsForgotten(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.start("old")
	a.write("app.txt", "forgotten\n")
	testkit.Must(t, a.Close())
	file := filepath.Join(a.Dir(), "..", "state.json")
	state, err := os.ReadFile(file)
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(file, regexp.MustCompile(`"saved":"\d+`).ReplaceAll(state, []byte(`"saved":"2000`)), 0o600))
	r.start("other")
	a = r.start("old")
	testkit.Equal(t, a.read("app.txt"), "broken\n")
	testkit.Equal(t, a.Opening().AttemptsLeft, selfdev.DefaultMaxAttempts)
}

func TestABranchThatPeopleRewroteIsNotPutBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.start("fix")
	a.write("app.txt", "fixed\n")
	a.write("unwanted.txt", "x\n")
	a.submit()
	r.origin.Git("branch", "--force", "selfdev/fix", "main")
	theirs := r.personCommits("selfdev/fix", map[string]string{"app.txt": "fixed\n"})
	a.write("later.txt", "x\n")
	a.submit()
	testkit.Equal(t, r.origin.Git("rev-parse", "selfdev/fix^"), theirs)
	testkit.Equal(t, r.origin.Git("diff", "--name-only", "main", "selfdev/fix"), "app.txt\nlater.txt")
}

func TestOverlappingCallsLoseNoEdit(t *testing.T) {
	t.Parallel()
	a := newRig(t).start("fix")
	a.write("app.txt", "fixed\n"+numbered(8))
	var calls sync.WaitGroup
	for i := range 8 {
		calls.Go(func() {
			_, edit := a.try("edit_file", args{"path": "app.txt", "old": fmt.Sprint("line ", i+1), "new": "edited"})
			_, other := a.try([]string{"diff", "run_tests", "list_files", "diff"}[i%4], nil)
			testkit.Equal(t, errors.Join(edit, other), nil)
		})
	}
	calls.Wait()
	testkit.Equal(t, strings.Count(a.read("app.txt"), "edited"), 8)
}

func TestATaskHasOneAgentAtATime(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a, b := r.start("one"), r.start("two")
	a.write("app.txt", "one's\n")
	testkit.Equal(t, b.read("app.txt"), "broken\n")
	_, err := r.open().Start(t.Context(), selfdev.Assignment{Name: "One"})
	fails(t, err, fault.Busy)
}

func TestTheAttemptCapOutlastsRestarts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.config.MaxAttempts = 2
	a := r.start("fix")
	a.refused("write_file", args{"path": "go.mod", "content": "x"}, fault.Refused)
	a.refused("edit_file", args{"path": "app.txt", "old": "absent", "new": "x"}, fault.BadInput)
	holds(t, a.call("run_tests", nil), "attempts left: 2")
	a.write("app.txt", "first\n")
	a.write("app.txt", "first, more\n")
	holds(t, a.call("run_tests", nil), "attempts left: 1")
	testkit.Must(t, a.Close())

	a = r.start("fix")
	a.write("app.txt", "second\n")
	testkit.Must(t, a.Close())

	a = r.start("fix")
	a.submitFails(selfdev.TestsFailed, "attempts left: 0")
	a.refused("delete_file", args{"path": "app.txt"}, gateway.OverBudget, "fleet selfdev renew fix")
	testkit.Must(t, a.Close())

	a = r.start("fix")
	a.refused("delete_file", args{"path": "app.txt"}, gateway.OverBudget)
	testkit.Must(t, r.open().Renew("person", "fix"))
	a.write("app.txt", "renewed while open\n")
	testkit.Must(t, a.Close())
	testkit.Equal(t, r.assign(selfdev.Assignment{Name: "fix", Renew: true}).Opening().AttemptsLeft, 2)
	fails(t, r.open().Renew("person", "unheard-of"), fault.NotFound)
}

func TestOneAttemptIsBounded(t *testing.T) {
	t.Parallel()
	a := newRig(t).start("fix")
	a.refused("write_file", args{"path": "app.txt", "content": strings.Repeat("x", 4<<20+1)}, fault.TooLarge)
	a.write("app.txt", strings.Repeat("x", 4<<20))
	a.refused("write_file", args{"path": "app.txt", "content": "y"}, gateway.OverBudget, "Run the tests")
	a.call("run_tests", nil)
	for i := range 200 {
		a.write("app.txt", strings.Repeat("z", i))
	}
	a.refused("write_file", args{"path": "app.txt", "content": "y"}, gateway.OverBudget, "200 writes")
}
