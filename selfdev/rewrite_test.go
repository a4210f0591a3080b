package selfdev_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev"
)

// proposed lists what the task's pull request would change.
func (r *rig) proposed() string { return r.origin.Git("diff", "--name-only", "main...selfdev/fix") }

// submitUnpushed leaves the task with a commit that the remote has turned down.
func (r *rig) submitUnpushed(a agent) {
	r.Helper()
	hook := filepath.Join(r.origin.Path, ".git", "hooks", "pre-receive")
	testkit.Must(r.T, os.MkdirAll(filepath.Dir(hook), 0o700))
	testkit.Must(r.T, os.WriteFile(hook, []byte("#!/bin/sh\nexit 1\n"), 0o700))
	a.submitFails(fault.Refused, "rejected")
	testkit.Must(r.T, os.Remove(hook))
}

// editingTheGuide is a task with an unsent fix that has also replaced the guide's first word.
func (r *rig) editingTheGuide(word string) agent {
	r.Helper()
	a := r.fixing("fixed\n", false)
	a.call("edit_file", editOf("docs/guide.md", "one", word))
	return a
}

func TestARewoundBranchUndoesNothingOfTheBase(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.submitted()
	first := r.origin.Git("rev-parse", "selfdev/fix")
	r.origin.Commit("Fix the guide", map[string]string{"docs/guide.md": "a person's fix\n"})
	a = r.restart(a)
	a.write("unwanted.txt", "x\n")
	a.submit()
	r.origin.Commit("Go on", map[string]string{"news.txt": "news\n"})
	a = r.restart(a)
	a.write("unsent.txt", "kept\n")
	r.origin.Git("branch", "--force", "selfdev/fix", first)
	holds(t, a.submit().Message, "Pushed", "People rewrote selfdev/fix")
	testkit.Equal(t, r.proposed(), "app.txt\nunsent.txt")
	testkit.Equal(t, r.origin.Git("show", "selfdev/fix:docs/guide.md"), "a person's fix")
}

func TestWhatPeoplePurgedFromTheBaseIsNeverPushedAgain(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name                       string
		pushed, committed, resumed bool
	}{
		{"an uncommitted merge", true, false, true},
		{"an uncommitted merge, while the task is open", true, false, false},
		{"a merge that was not pushed", true, true, true},
		{"a first commit that was not pushed", false, true, true},
		{"no commit yet", false, false, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			a := r.start("fix")
			a.write("app.txt", "fixed\n")
			if c.pushed {
				a.submit()
			}
			mistake := r.origin.Commit("A mistake", map[string]string{"customers.csv": "private\n", ".github/ci.yml": "on: push\n"})
			a = r.restart(a)
			testkit.Equal(t, a.read("customers.csv"), "private\n")
			a.write("more.txt", "more\n")
			if c.committed {
				r.submitUnpushed(a)
			}
			r.origin.Git("reset", "--hard", "HEAD^")
			if c.resumed {
				a = r.restart(a)
				holds(t, a.Opening().Notes(), "People rewrote main")
				lacks(t, a.Opening().Notes(), "afresh")
			}
			a.submit()
			testkit.Equal(t, r.proposed(), "app.txt\nmore.txt")
			lacks(t, r.origin.Git("rev-list", "--all"), mistake)
		})
	}
}

func TestACommitThatPeopleDroppedIsNotPushedAgainWithAnUnsentOne(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.submitted()
	a.write("unwanted.txt", "x\n")
	a.submit()
	a.write("more.txt", "more\n")
	r.submitUnpushed(a)
	r.origin.Git("branch", "--force", "selfdev/fix", "selfdev/fix^")
	a.submit()
	testkit.Equal(t, r.proposed(), "app.txt\nmore.txt")
}

func TestAConflictWithNoMarkersStopsOneSubmission(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.start("fix")
	a.write("app.txt", "fixed\n")
	a.write("docs/guide.md", "mine\n")
	a.write("extra", "a file\n")
	r.origin.Git("rm", "--quiet", "docs/guide.md")
	r.origin.Commit("Drop the guide", map[string]string{"extra/file.txt": "in a folder\n"})
	a = r.restart(r.restart(a))
	conflicts := a.Opening().Conflicts
	if len(conflicts) != 2 || conflicts[0] != "docs/guide.md" || !strings.HasPrefix(conflicts[1], "extra~") {
		t.Fatalf("the conflicts are %q", conflicts)
	}
	a.submitFails(fault.Refused, "docs/guide.md, extra~", "one side deleted it")
	a.submitFails(fault.Refused, "commits in extra~")
	a.write(conflicts[1], "edited\n")
	a.submitFails(fault.Refused, "commits in extra~")
	a.call("move_file", move(conflicts[1], "extra.txt"))
	a.submit()
	testkit.Equal(t, r.proposed(), "app.txt\ndocs/guide.md\nextra.txt")
}

func TestAConflictThatTheAgentLeftIsNeverNested(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		person func(*rig)
		want   string
	}{
		"resolved by a person": {func(r *rig) {
			r.origin.Git("switch", "--quiet", "selfdev/fix")
			r.origin.Git("merge", "--quiet", "--no-edit", "--strategy=ours", "main")
			r.personCommits("selfdev/fix", map[string]string{"app.txt": "fixed by both\n"})
		}, "fixed by both\n"},
		"thrown away":        {func(r *rig) { r.origin.Git("branch", "-D", "selfdev/fix") }, "fixed by a person\n"},
		"the branch went on": {func(r *rig) { r.personCommits("selfdev/fix", map[string]string{"theirs.txt": "x\n"}) }, ""},
		"the base went on":   {func(r *rig) { r.origin.Commit("Again", map[string]string{"app.txt": "fixed again\n"}) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			a := r.submitted()
			r.origin.Commit("Fix it too", map[string]string{"app.txt": "fixed by a person\n"})
			a = r.restart(a)
			a.write("unsent.txt", "kept\n")
			c.person(r)
			a = r.restart(a)
			testkit.Equal(t, a.read("unsent.txt"), "kept\n")
			if c.want != "" {
				testkit.Equal(t, a.read("app.txt"), c.want)
				testkit.Equal(t, len(a.Opening().Conflicts), 0)
				return
			}
			holds(t, a.read("app.txt"), "\nfixed by a person\n=======\nfixed\n>>>>>>> ")
			testkit.Equal(t, strings.Count(a.read("app.txt"), "\n"), 5)
			testkit.DeepEqual(t, a.Opening().Conflicts, []string{"app.txt"})
		})
	}
}

func TestMarkersThatAreLeftHoldUpTheNextMerge(t *testing.T) {
	t.Parallel()
	for _, pushed := range []bool{false, true} {
		r := newRig(t)
		a := r.fixing("fixed\n", pushed)
		r.origin.Commit("Fix it too", map[string]string{"app.txt": "first\n"})
		a = r.restart(a)
		a.call("edit_file", editOf("app.txt", "fixed", "fixed well"))
		r.origin.Commit("Again", map[string]string{"app.txt": "second\n"})
		a = r.restart(a)
		holds(t, a.Opening().Notes(), "not merged while the work has conflicts", "new commits in: app.txt")
		testkit.Equal(t, strings.Count(a.read("app.txt"), "<<<<<<<"), 1)
		a.write("app.txt", "first\n")
		a.call("update_base", nil)
		testkit.Equal(t, a.read("app.txt"), "second\n")
	}
}

func TestUnsentWorkOutlastsAConflictUnderAnotherName(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.submitted()
	a.call("edit_file", editOf("docs/guide.md", "one", "mine"))
	a.write("docs/new.md", "new\n")
	r.origin.Git("mv", "docs", "manual")
	r.origin.Commit("Rename the docs", map[string]string{"manual/guide.md": strings.Replace(project["docs/guide.md"], "one", "theirs", 1)})
	a = r.restart(a)
	r.personCommits("selfdev/fix", map[string]string{"theirs.txt": "x\n"})
	a = r.restart(a)
	holds(t, a.read("manual/guide.md")+a.read("manual/new.md"), "theirs\n=======\nmine\n", "seven\nnew\n")
	testkit.DeepEqual(t, a.Opening().Conflicts, []string{"manual/guide.md", "manual/new.md"})
}

func TestAPersonsCommitReachesAFileThatConflictsUnderAnotherName(t *testing.T) {
	t.Parallel()
	r, guide := newRig(t), project["docs/guide.md"]
	a := r.editingTheGuide("mine")
	a.submit()
	r.origin.Git("mv", "docs/guide.md", "manual.md")
	r.origin.Commit("Rename the guide", map[string]string{"manual.md": strings.Replace(guide, "one", "theirs", 1)})
	a = r.restart(a)
	r.personCommits("selfdev/fix", map[string]string{"docs/guide.md": strings.Replace(guide, "one", "mine", 1) + "eight\n"})
	holds(t, r.restart(a).read("manual.md"), "theirs\n=======\nmine\n", "eight")
}

func TestEditsToWhatAMergeBroughtOutlastARewordedBranch(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.submitted()
	r.origin.Commit("Go on", map[string]string{"app.txt": "fixed by a person\n", "dropped.txt": "x\n", "edited.txt": "theirs\n"})
	a = r.restart(a)
	a.write("app.txt", "fixed by both\n")
	a.call("delete_file", args{"path": "dropped.txt"})
	a.write("edited.txt", "mine\n")
	r.origin.Git("switch", "--quiet", "selfdev/fix")
	r.origin.Write(map[string]string{"docs/guide.md": "amended\n"})
	r.origin.Git("commit", "--quiet", "--all", "--amend", "--message", "Say it better")
	r.origin.Git("switch", "--quiet", "main")
	a = r.restart(a)
	testkit.Equal(t, a.read("app.txt")+a.read("edited.txt"), "fixed by both\nmine\n")
	a.refused("revert_file", args{"path": "docs"}, fault.NotFound)
	a.submit()
	testkit.Equal(t, r.proposed(), "app.txt\ndocs/guide.md\ndropped.txt\nedited.txt")
}

func TestAPurgedFileThatTheAgentMovedIsNotPushedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.origin.Commit("A mistake", map[string]string{"customers.csv": "private\n"})
	a := r.start("fix")
	a.write("app.txt", "fixed\n")
	a.call("move_file", move("customers.csv", "data/customers.csv"))
	r.origin.Git("reset", "--hard", "HEAD^")
	for range 2 {
		a.submitFails(fault.Refused, "taken out of the history of main", "Delete it")
	}
	a.call("delete_file", args{"path": "data/customers.csv"})
	a.submit()
	testkit.Equal(t, r.proposed(), "app.txt")
}

func TestAMergeTakesNoPushedChangeIntoAProtectedPath(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.editingTheGuide("ONE")
	a.submit()
	r.origin.Git("mv", "docs/guide.md", "deploy/guide.md")
	r.origin.Commit("Protect the guide", nil)
	a.refused("update_base", nil, fault.Refused, `"deploy/guide.md" is protected`, "a person must merge")
	a.refused("read_file", args{"path": "deploy/guide.md"}, fault.NotFound)
}

func TestNoCommitTakesAnUnsentChangeIntoAProtectedPath(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.editingTheGuide("ONE")
	r.submitUnpushed(a)
	r.origin.Git("mv", "docs/guide.md", "deploy/guide.md")
	r.origin.Commit("Protect the guide", nil)
	holds(t, a.call("update_base", nil), "protected now")
	a.call("revert_file", args{"path": "deploy/guide.md"})
	a.submit()
	lacks(t, r.origin.Git("log", "--patch", "-m", "--full-history", "selfdev/fix", "--", "deploy"), "ONE")
}

func TestMergedFilesAreNotTakenForTheAgents(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.submitted()
	r.origin.Commit("Upload files", map[string]string{"package.json": "{}\r\n", "run.bat": "one\r\n", "edited.bat": "one\r\ntwo\r\n"})
	r.origin.Write(map[string]string{".gitattributes": "* text=auto\n"})
	r.origin.Git("add", ".gitattributes")
	r.origin.Git("commit", "--quiet", "--message", "Ask for LF")
	a = r.restart(a)
	a.call("edit_file", editOf("edited.bat", "two", "2"))
	d, err := a.Submit(t.Context(), selfdev.Submission{Title: "Go on"})
	testkit.Must(t, err)
	testkit.Equal(t, r.origin.Git("diff", "--numstat", "main", d.Branch), "1\t1\tapp.txt\n1\t1\tedited.bat")
}
