// Package gittest makes repositories for tests.
package gittest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// Repo is an ordinary checkout on the branch main. Its Path also serves as a remote.
type Repo struct {
	Path string
	git.Repo

	t testing.TB
}

// New makes a checkout with no commit, in a folder that goes with the test.
func New(t testing.TB) *Repo {
	t.Helper()
	path := t.TempDir()
	r := &Repo{Path: path, t: t, Repo: git.Repo{Dir: filepath.Join(path, ".git"), WorkTree: path, Env: []string{
		"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com",
		"GIT_ALLOW_PROTOCOL=file",
	}}}
	r.Git("init", "--quiet", "--template=", "--initial-branch=main")
	return r
}

// Git runs a command in the checkout and gives its output. A failure ends the test.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	out, err := r.Output(r.t.Context(), args...)
	if err != nil {
		r.t.Fatal(err)
	}
	return out
}

// Write writes files, given by path from the root. One that begins with "#!" is made executable.
func (r *Repo) Write(files map[string]string) {
	r.t.Helper()
	for name, content := range files {
		path, mode := filepath.Join(r.Path, filepath.FromSlash(name)), os.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			r.t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), mode); err != nil {
			r.t.Fatal(err)
		}
	}
}

// Commit writes files, commits everything that has changed, and gives the commit's id.
func (r *Repo) Commit(subject string, files map[string]string) string {
	r.t.Helper()
	r.Write(files)
	r.Git("add", "--all")
	r.Git("commit", "--quiet", "--allow-empty", "--message", subject)
	return r.Git("rev-parse", "HEAD")
}

// Pin makes path a submodule at that commit of the repository at url, for the next commit.
func (r *Repo) Pin(path, url, commit string) {
	r.t.Helper()
	// An empty folder is a submodule that is not checked out, and no folder one that was deleted.
	if err := os.MkdirAll(filepath.Join(r.Path, filepath.FromSlash(path)), 0o755); err != nil {
		r.t.Fatal(err)
	}
	r.Git("config", "--file", ".gitmodules", "submodule."+path+".path", path)
	r.Git("config", "--file", ".gitmodules", "submodule."+path+".url", url)
	r.Git("update-index", "--add", "--cacheinfo", "160000,"+commit+","+path)
}

// InLFS has git-lfs store content in the repository, and gives the pointer to commit.
func (r *Repo) InLFS(content string) string {
	r.t.Helper()
	testkit.Need(r.t, "git-lfs")
	var pointer strings.Builder
	if err := r.Stream(r.t.Context(), strings.NewReader(content), &pointer, "lfs", "clean"); err != nil {
		r.t.Fatal(err)
	}
	return pointer.String()
}

// LFSAttributes is a .gitattributes that puts *.bin in Git LFS.
const LFSAttributes = "*.bin filter=lfs diff=lfs merge=lfs -text\n"
