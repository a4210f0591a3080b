package selfdev_test

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func move(from, to string) args { return args{"from": from, "to": to} }

func TestFilesAndFoldersMoveAsTheyAre(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	fixture := "token = ghp_" + "abcdefghijklmnopqrstuvwxyz0123456789" + "\n"
	r.origin.Commit("Add files", map[string]string{"bin/run.sh": "#!/bin/sh\n", "bin/data": "\x00\xff\r\n", "bin/fixture.txt": fixture, "binder.txt": "stays\n"})
	a := r.start("fix")
	a.write("app.txt", "fixed\n")
	holds(t, a.call("move_file", move("docs/guide.md", "manual/en/guide.md")), `"did":"moved"`, `"from":"docs/guide.md"`)
	a.call("move_file", move("manual/en/guide.md", "docs/guide.md"))
	a.call("move_file", move("docs/guide.md", "manual/en/guide.md"))
	a.call("move_file", move("bin/", "tools/bin"))
	a.call("edit_file", editOf("manual/en/guide.md", "one", "ONE"))
	a.refused("list_files", args{"path": "docs"}, fault.NotFound)
	a.submit()
	testkit.Equal(t, r.origin.Git("rev-parse", "selfdev/fix:tools/bin"), r.origin.Git("rev-parse", "main:bin"))
	testkit.Equal(t, r.origin.Git("diff", "--name-only", "--no-renames", "--diff-filter=D", "main", "selfdev/fix"), "bin/data\nbin/fixture.txt\nbin/run.sh\ndocs/guide.md")
}

func TestAMoveThatCannotBeMadeChangesNothing(t *testing.T) {
	t.Parallel()
	r, _ := newMaze(t)
	r.origin.Git("update-index", "--force-remove", "library")
	r.origin.Commit("Add a module", map[string]string{"module/a.go": "package a\n", "module/go.mod": "module a\n", "kit/workflows/ci.yml": "on: push\n"})
	a := r.start("fix")
	before := contents(t, a.Dir())
	for _, paths := range [][2]string{
		{"app.txt", "deploy/app.txt"}, {"app.txt", "go.mod"}, {"app.txt", "to-deploy/app.txt"}, {"app.txt", "DEPLOY/x"}, {"kit", ".github"},
		{"deploy/prod.yaml", "prod.yaml"}, {"deploy", "old"}, {"to-deploy/prod.yaml", "prod.yaml"}, {"check.sh", "old.sh"}, {"module", "other"},
	} {
		a.refused("move_file", move(paths[0], paths[1]), fault.Refused, "is protected")
	}
	for _, paths := range [][2]string{{"app.txt", "../app.txt"}, {"../state.json", "x"}, {"app.txt", ".git/config"}, {"to-outside/private.txt", "x"}, {"app.txt", "to-outside/x"}} {
		a.refused("move_file", move(paths[0], paths[1]), fault.Refused)
	}
	a.refused("move_file", move("to-app", "docs/to-app"), fault.Refused, "symbolic link")
	a.refused("move_file", move("app.txt", "app.log"), fault.Refused, ".gitignore")
	a.refused("move_file", move("app.txt", "docs/guide.md"), fault.Exists, "delete it first")
	a.refused("move_file", move("app.txt", "docs"), fault.Exists, "whole new path")
	a.refused("move_file", move("app.txt", "new/"), fault.BadInput, "whole new path")
	a.refused("move_file", move("app.txt", "docs/guide.md/app.txt"), fault.BadInput)
	a.refused("move_file", move("tests", "tests/inner"), fault.BadInput, "into itself")
	a.refused("move_file", move(".", "all"), fault.BadInput)
	a.refused("move_file", move("absent.txt", "x"), fault.NotFound)
	if after := contents(t, a.Dir()); !maps.Equal(after, before) {
		t.Errorf("the workspace is now %v", after)
	}
}

func TestRevertingGivesTheBaseCommitsVersion(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.link("to-app", "app.txt")
	r.origin.Commit("Add a link", nil)
	a := r.start("fix")
	clean := contents(t, a.Dir())
	revert := func(path string) { t.Helper(); a.call("revert_file", args{"path": path}) }
	for range 2 {
		a.call("write_file", args{"path": "app.txt", "content": "fixed\n", "executable": true})
		a.write("new/file.txt", "new\n")
		a.call("delete_file", args{"path": "to-app"})
		a.call("move_file", move("docs", "manual"))
		revert("docs/guide.md")
		revert("new")
		testkit.Equal(t, a.read("app.txt")+a.read("docs/guide.md"), "fixed\n"+project["docs/guide.md"])
		revert(".")
		testkit.DeepEqual(t, contents(t, a.Dir()), clean)
	}
	a.write("to-app", "through the link\n")
	revert("to-app")
	a.refused("revert_file", args{"path": "app.txt"}, fault.NotFound, "no change")
	a.refused("revert_file", args{"path": ""}, fault.BadInput)
	a.refused("revert_file", args{"path": "../state.json"}, fault.Refused)

	a.call("delete_file", args{"path": "docs/guide.md"})
	a.write("docs", "a file now\n")
	a.refused("revert_file", args{"path": "docs/guide.md"}, fault.Exists, `"docs" is in the way`)
	revert("docs")
	testkit.DeepEqual(t, contents(t, a.Dir()), clean)
}

func TestRevertingLeavesAPersonsChanges(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.start("fix")
	a.write("app.txt", "fixed\n")
	a.submit()
	r.personCommits("selfdev/fix", map[string]string{"deploy/prod.yaml": "replicas: 4\n", "docs/guide.md": "theirs\n"})
	holds(t, a.call("update_base", nil), "Merged 1 new commit of selfdev/fix, which changed deploy/prod.yaml, docs/guide.md.")
	a.write("docs/guide.md", "mine\n")
	a.refused("revert_file", args{"path": "deploy/prod.yaml"}, fault.Refused, "is protected")
	a.call("revert_file", args{"path": "."})
	testkit.Equal(t, a.read("app.txt")+a.read("deploy/prod.yaml")+a.read("docs/guide.md"), "broken\nreplicas: 4\ntheirs\n")
	a.write("app.txt", "fixed again\n")
	holds(t, a.submit().Message, "already on this branch change protected paths: deploy/prod.yaml.")
}

func TestAChangeToManyFilesOutlastsACrashWhileTheyAreWritten(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.start("fix")
	a.write("app.txt", "fixed\n")
	a.call("move_file", move("docs", "manual"))
	// Until its last file is written, the folder has this other name.
	crashed := filepath.Join(t.TempDir(), "state")
	testkit.Must(t, os.CopyFS(crashed, os.DirFS(r.config.Dir)))
	r.config.Dir = crashed
	left := r.workspaces()[0]
	testkit.Must(t, os.RemoveAll(filepath.Join(left, "manual")))
	testkit.Must(t, os.Rename(left, filepath.Join(left, "..", "moving")))
	a = r.start("fix")
	testkit.Equal(t, a.read("app.txt")+a.read("manual/guide.md"), "fixed\n"+project["docs/guide.md"])
}
