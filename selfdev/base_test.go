package selfdev_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/selfdev"
)

// fixing is a task that has written its fix, and may have pushed it.
func (r *rig) fixing(text string, pushed bool) agent {
	r.Helper()
	a := r.start("fix")
	a.write("app.txt", text)
	if pushed {
		a.submit()
	}
	return a
}

// submitted is a task whose fix has been pushed.
func (r *rig) submitted() agent {
	r.Helper()
	return r.fixing("fixed\n", true)
}

func (r *rig) restart(a agent) agent {
	r.Helper()
	testkit.Must(r.T, a.Close())
	return r.start(a.Name())
}

func (r *rig) squash(branch string) {
	r.origin.Git("merge", "--squash", branch)
	r.origin.Git("commit", "--message", "Squash")
}

func TestUpdateBaseTakesInADependency(t *testing.T) {
	t.Parallel()
	r := newWalledRig(t)
	r.origin.Commit("List dependencies", map[string]string{"requirements.txt": "old\n"})
	r.config.SetupCommand, r.config.TestCommand = "cp requirements.txt installed.log", "./check.sh && { test ! -e needs.txt || grep -f needs.txt installed.log; }"
	a := r.submitted()
	holds(t, a.call("update_base", nil), "already has all of main")
	a.write("needs.txt", "new\n")
	testkit.Equal(t, a.gate().Passed, false)

	main := r.origin.Commit("Add a dependency", map[string]string{"requirements.txt": "old\nnew\n"})
	holds(t, a.call("update_base", nil), "Merged 1 new commit of main, which changed requirements.txt.", "The set-up command ran")
	lacks(t, a.call("update_base", nil), "set-up")
	lacks(t, a.call("diff", nil), "requirements.txt")
	holds(t, a.call("history", args{"path": "requirements.txt"}), "Add a dependency")
	a.refused("write_file", args{"path": "requirements.txt", "content": "x"}, fault.Refused)
	testkit.Equal(t, a.submit().Base, main)
	testkit.Equal(t, r.origin.Git("log", "--format=%s", "main..selfdev/fix"), "Fix the app\nMerge main into selfdev/fix\nFix the app")
	testkit.Equal(t, r.origin.Git("diff", "--name-only", "main", "selfdev/fix"), "app.txt\nneeds.txt")

	r.origin.Git("rm", "--quiet", "requirements.txt")
	r.origin.Commit("Break the set-up", nil)
	a.refused("update_base", nil, fault.Failed, "Merged 1 new commit", "the set-up command failed")
	holds(t, a.call("read_output", nil), "$ cp requirements.txt", "No such file")
}

func TestAResumedTaskMergesItsBaseOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.submitted()
	r.origin.Commit("Add a module", map[string]string{"go.mod": "module one\n"})
	a = r.restart(a)
	testkit.Equal(t, a.Opening().FromBase.Commits, 1)
	a = r.restart(a)
	testkit.Equal(t, a.Opening().Notes(), "")

	// The merge is not committed yet, and meanwhile a person has merged a later base into the branch.
	r.origin.Commit("Rename the module", map[string]string{"go.mod": "module two\n"})
	r.origin.Git("switch", "--quiet", "selfdev/fix")
	r.origin.Git("merge", "--quiet", "--no-edit", "main")
	theirs := r.personCommits("selfdev/fix", map[string]string{"theirs.txt": "hello\n"})
	a.write("more.txt", "more\n")
	a.submit()
	testkit.Equal(t, r.origin.Git("log", "-1", "--format=%P", "selfdev/fix"), theirs)
	testkit.Equal(t, r.origin.Git("diff", "--name-only", "main", "selfdev/fix"), "app.txt\nmore.txt\ntheirs.txt")
}

func TestAMergeThatConflictsIsTheAgentsToResolve(t *testing.T) {
	t.Parallel()
	for _, pushed := range []bool{false, true} {
		r := newRig(t)
		a := r.fixing("fixed by the agent\n", pushed)
		main := r.origin.Commit("Fix it too", map[string]string{"app.txt": "fixed by a person\n", "go.mod": "module app\n"})
		holds(t, a.call("update_base", nil), "conflicts with new commits in: app.txt")
		holds(t, a.read("app.txt"), "\nfixed by a person\n=======\nfixed by the agent\n>>>>>>> ")
		a.submitFails(fault.Refused, "conflict markers")
		a.write("app.txt", "fixed by both\n")

		if pushed {
			r.personCommits("selfdev/fix", map[string]string{"theirs.txt": "hello\n"})
		}
		a = r.restart(a)
		testkit.Equal(t, a.read("app.txt"), "fixed by both\n")
		lacks(t, a.Opening().Notes(), "conflict")
		a.submit()
		testkit.Equal(t, r.origin.Git("merge-base", "main", "selfdev/fix"), main)
		lacks(t, r.origin.Git("log", "--patch", "-m", "selfdev/fix"), "<<<<<<<")
	}
}

func TestAConflictInAProtectedFileIsLeftToAPerson(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.submitted()
	r.personCommits("selfdev/fix", map[string]string{"deploy/prod.yaml": "replicas: 4\n"})
	r.origin.Commit("Scale up", map[string]string{"deploy/prod.yaml": "replicas: 5\n", "news.txt": "news\n"})
	a.write("more.txt", "more\n")
	a.refused("update_base", nil, fault.Refused, `"deploy/prod.yaml" is protected`, "a person must merge main into selfdev/fix")
	a = r.restart(a)
	holds(t, a.Opening().Notes(), "main cannot be merged")
	testkit.Equal(t, a.read("deploy/prod.yaml")+a.read("more.txt"), "replicas: 4\nmore\n")
	a.refused("read_file", args{"path": "news.txt"}, fault.NotFound)
	a.submit()
}

func TestAMergedManifestHoldsAtOnce(t *testing.T) {
	t.Parallel()
	for _, pushed := range []bool{false, true} {
		r := newRig(t)
		a := r.fixing("fixed\n", pushed)
		a.call("edit_file", editOf("docs/guide.md", "one", "ONE"))
		manifest := "version: 1\nprotected_paths: [docs]\n"
		r.origin.Commit("Protect the docs instead", map[string]string{"fleet_manifest.yaml": manifest})
		holds(t, a.call("update_base", nil), "protected now, so use revert_file on them before you submit: docs/guide.md")
		testkit.Equal(t, a.read("fleet_manifest.yaml"), manifest)
		a.refused("edit_file", editOf("docs/guide.md", "two", "TWO"), fault.Refused, "protected_paths")
		a.refused("revert_file", args{"path": "fleet_manifest.yaml"}, fault.Refused)
		a.write("deploy/prod.yaml", "replicas: 4\n")
		a.submitFails(fault.Refused, "docs/guide.md")
		a.call("revert_file", args{"path": "docs/guide.md"})
		a.submit()
		testkit.Equal(t, r.origin.Git("diff", "--name-only", "main", "selfdev/fix"), "app.txt\ndeploy/prod.yaml")

		r.origin.Commit("Break the manifest", map[string]string{"fleet_manifest.yaml": "version: [\n"})
		a.refused("update_base", nil, fault.Refused, "repairs the manifest", "the work is kept")
		a.refused("write_file", args{"path": "app.txt", "content": "x"}, fault.Refused, "repair")
		a.refused("revert_file", args{"path": "."}, fault.Refused, "repair")
		lacks(t, r.restart(a).Opening().Notes(), "revert_file")
	}
}

func TestASquashMergedTaskStartsAfreshOnANewBranch(t *testing.T) {
	t.Parallel()
	for name, merge := range map[string]func(*rig){
		"squashed": func(r *rig) { r.squash("selfdev/fix") },
		"deleted":  func(r *rig) { r.squash("selfdev/fix"); r.origin.Git("branch", "-D", "selfdev/fix") },
		"rebased":  func(r *rig) { r.origin.Git("cherry-pick", "main..selfdev/fix") },
		"changed again": func(r *rig) {
			r.squash("selfdev/fix")
			r.origin.Commit("Improve the fix", map[string]string{"app.txt": "fixed better\n"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			a := r.submitted()
			a.write("second.txt", "second\n")
			a.submit()
			a.write("unsent.txt", "kept\n")
			r.origin.Commit("Go on meanwhile", map[string]string{"news.txt": "news\n"})
			merge(r)
			a = r.restart(a)
			holds(t, a.Opening().Notes(), "starts afresh as selfdev/fix.2")
			testkit.Equal(t, a.submit().Branch, "selfdev/fix.2")
			testkit.Equal(t, r.origin.Git("rev-parse", "selfdev/fix.2^"), r.origin.Git("rev-parse", "main"))
			testkit.Equal(t, r.origin.Git("diff", "--name-only", "main", "selfdev/fix.2"), "unsent.txt")
		})
	}
}

func TestEveryMachineFindsATasksLatestBranch(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.submitted()
	r.squash("selfdev/fix")
	a.write("more.txt", "more\n")
	testkit.Equal(t, a.submit().Branch, "selfdev/fix.2") // It was merged while the task was open.

	r.config.Dir = t.TempDir()
	other := r.start("selfdev/fix.2")
	testkit.Equal(t, other.Name()+" "+other.Branch()+" "+other.read("more.txt"), "fix selfdev/fix.2 more\n")
	r.squash("selfdev/fix.2")
	r.config.Dir = t.TempDir()
	third := r.start("fix").Opening()
	testkit.Equal(t, third.Branch == "selfdev/fix.3" && !third.Resumed, true)
}

func TestABranchThatIsOnlyPartlyInTheBaseGoesOn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.submitted()
	a.write("second.txt", "second\n")
	a.submit()
	r.origin.Commit("Take a part", map[string]string{"app.txt": "fixed\n"})
	a = r.restart(a)
	testkit.Equal(t, a.Branch()+" "+a.read("second.txt"), "selfdev/fix second\n")
}

func TestARewrittenBaseIsNoSquashMerge(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.origin.Commit("Add nwes", map[string]string{"news.txt": "news\n"})
	a := r.start("fix")
	a.write("app.txt", "fixed\n")
	r.origin.Git("commit", "--amend", "--message", "Add news")
	testkit.Equal(t, r.restart(a).submit().Branch, "selfdev/fix")
	testkit.Equal(t, r.origin.Git("rev-parse", "selfdev/fix^"), r.origin.Git("rev-parse", "main"))
}

func TestABundleThatWasSquashMergedStartsAfreshToo(t *testing.T) {
	t.Parallel()
	r, reviewer := newRig(t), gittest.New(t)
	s := selfdev.Submission{Title: "Fix the app", Bundle: filepath.Join(t.TempDir(), "change.bundle")}
	for _, want := range []string{"selfdev/fix", "selfdev/fix.2"} {
		a := r.assign(selfdev.Assignment{Name: "fix", Allow: offline})
		testkit.Equal(t, a.Opening().Resumed, false)
		a.write("app.txt", "fixed on "+want+"\n")
		d, err := a.Submit(t.Context(), s)
		testkit.Must(t, err)
		testkit.Must(t, a.Close())
		reviewer.Git("fetch", "--quiet", r.origin.Path, "main")
		commit, err := selfdev.FetchBundle(t.Context(), reviewer.Path, s.Bundle, d.Branch)
		testkit.Must(t, err)
		r.origin.Git("fetch", "--quiet", reviewer.Path, want)
		r.squash(commit)
	}
}

func TestATaskThatAnEarlierReleaseStoredResumes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.start("fix")
	a.write("app.txt", "nearly\n")
	testkit.Must(t, a.Close())
	file := filepath.Join(a.Dir(), "..", "state.json")
	state, attempts := testkit.ReadFile(t, file), `{"used":0,"round_writes":1,"round_bytes":7}`
	holds(t, state, attempts)
	// Format 1 counted the open attempt as used already.
	testkit.WriteFile(t, file, strings.Replace(state, attempts, `{"used":2,"open":true,"writes":1,"bytes":7}`, 1))
	holds(t, r.start("fix").call("run_tests", nil), "nearly", "attempts left: 3")
}
