//go:build unix

package selfdev_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
)

func (r *rig) storedBlob(commit, path string) string {
	r.Helper()
	content, err := r.origin.ReadFile(r.Context(), commit, path, 1000)
	testkit.Must(r.T, err)
	return string(content)
}

func TestTestsGetWhatTheAttributesAskFor(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.origin.Commit("Add", map[string]string{".gitattributes": "*.bat text eol=crlf\n*.ps1 working-tree-encoding=UTF-16LE\n", "run.bat": "a\n"})
	r.config.TestCommand = `printf 'a\r\n' | cmp - run.bat && printf 'b\r\n' | cmp - new.bat && printf 'c\0\n\0' | cmp - new.ps1`
	a := r.start("fix")
	a.write("new.bat", "b\n")
	a.write("new.ps1", "c\n")
	a.passes()
}

func TestOnlyChangedFilesAreStoredAsGitAddWould(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.origin.Commit("Add", map[string]string{"untouched.bat": "a\r\n", "old.bat": "a\n"})
	r.origin.Write(map[string]string{".gitattributes": "*.bat text eol=crlf -diff\n"})
	r.origin.Git("add", ".gitattributes")
	r.origin.Git("commit", "--quiet", "--message", "Ask for conversions")
	a := r.start("fix")
	a.write("app.txt", "fixed\n")
	a.write("new.bat", "set TOKEN="+token+"\r\n")
	a.submitFails(fault.HoldsSecret, "new.bat")
	a.write("new.bat", "one\r\ntwo\r\n")
	a.write("old.bat", "b\r\n")
	a.write("plain.txt", "one\r\n")
	holds(t, a.call("diff", nil), "+two\n")
	commit := a.submit().Commit
	testkit.Equal(t, r.storedBlob(commit, "new.bat")+r.storedBlob(commit, "old.bat")+r.storedBlob(commit, "plain.txt"), "one\ntwo\nb\none\r\n")
	testkit.Equal(t, r.origin.Git("diff", "--name-only", "main", commit), "app.txt\nnew.bat\nold.bat\nplain.txt")
}

func TestTestsCanAskGitInTheSandbox(t *testing.T) {
	t.Parallel()
	r := newWalledRig(t)
	r.origin.Git("tag", "v1")
	base := r.origin.Commit("Later", nil)
	r.config.SetupCommand = `git describe --tags --dirty >setup.log`
	r.config.TestCommand = `cat setup.log && git rev-parse HEAD~ && git ls-files && test -z "$(git status --porcelain)$(git remote)" && git tag mine && rm -rf .git`
	a := r.start("fix")
	a.write("new.txt", "new\n")
	for range 2 {
		holds(t, a.passes().Output, "v1-1-g"+base[:7]+"\n", base+"\n", "new.txt\n")
	}
}

func TestTestsHaveSubmodulesAndLFSContent(t *testing.T) {
	t.Parallel()
	r, library := newRig(t), gittest.New(t)
	r.origin.Pin("lib", library.Path+"-moved", library.Commit("Begin", map[string]string{"lib.txt": "shared\n"}))
	r.origin.Commit("Add", map[string]string{".gitattributes": gittest.LFSAttributes, "model.bin": r.origin.InLFS("weights\n")})
	r.config.SetupCommand = "echo built >lib/made"
	r.config.TestCommand = "git checkout -- . && git reset --quiet --hard && cat lib/lib.txt lib/made model.bin"
	a := r.start("fix")
	a.refused("run_tests", nil, fault.Unreachable, `submodule "lib"`)
	testkit.Must(t, os.Rename(library.Path, library.Path+"-moved"))
	a.write("app.txt", "fixed\n")
	holds(t, a.passes().Output, "shared\nbuilt\nweights\n")

	a.refused("read_file", args{"path": "model.bin"}, fault.NotFound, "Git LFS")
	a.refused("read_file", args{"path": "lib/lib.txt"}, fault.NotFound, "submodule")
	a.refused("search", args{"query": "shared", "path": "lib"}, fault.NotFound, "submodule")
	a.refused("write_file", args{"path": "model.bin", "content": "x"}, fault.Refused, "Git LFS")
	a.refused("write_file", args{"path": "new.bin", "content": "x"}, fault.Refused, "Git LFS")
	testkit.Must(t, os.WriteFile(filepath.Join(a.Dir(), "new.bin"), []byte("x"), 0o644))
	a.submitFails(fault.Refused, "Git LFS")
}
