package git_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
)

// mirror is a program's own copy of a repository.
type mirror struct {
	t      *testing.T
	store  git.Repo
	of     *gittest.Repo
	origin git.Remote
}

func mirrorOf(t *testing.T, repo *gittest.Repo) *mirror {
	return &mirror{t, bare(t), repo, git.Remote{URL: repo.Path}}
}

// try checks out the head of main.
func (m *mirror) try(folders ...string) (git.Repo, error) {
	m.t.Helper()
	testkit.Must(m.t, m.store.FetchWithTags(m.t.Context(), git.Remote{URL: m.of.Path}, "+refs/heads/main:refs/got"))
	dir := filepath.Join(m.t.TempDir(), "out")
	err := m.store.CheckOut(m.t.Context(), git.Checkout{Commit: m.of.Git("rev-parse", "main"), Dir: dir, Folders: folders, Origin: m.origin})
	return git.Repo{Dir: filepath.Join(dir, ".git"), WorkTree: dir}, err
}

func (m *mirror) checkOut(folders ...string) git.Repo {
	m.t.Helper()
	out, err := m.try(folders...)
	testkit.Must(m.t, err)
	return out
}

func (m *mirror) refuses(code fault.Code, says ...string) {
	m.t.Helper()
	_, err := m.try()
	fails(m.t, err, code)
	for _, want := range says {
		if err != nil && !strings.Contains(err.Error(), want) {
			m.t.Errorf("want %q in: %v", want, err)
		}
	}
}

// filesIn gives the content of each file under dir, but for git's own.
func filesIn(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	testkit.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git" && path != ".":
			return fs.SkipDir
		case entry.IsDir() || entry.Name() == ".git":
			return nil
		}
		content, err := os.ReadFile(filepath.Join(dir, path))
		files[path] = string(content)
		return err
	}))
	return files
}

func ask(t *testing.T, repo git.Repo, args ...string) string {
	t.Helper()
	out, err := repo.Output(t.Context(), args...)
	testkit.Must(t, err)
	return out
}

func TestACheckoutEqualsAClone(t *testing.T) {
	testkit.Long(t)
	ran := filepath.ToSlash(filepath.Join(t.TempDir(), "ran"))
	userSettings(t, "[filter \"x\"]\nsmudge = touch "+ran+"\n[core]\nautocrlf = true\n")
	origin, library, inner := gittest.New(t), gittest.New(t), gittest.New(t)
	library.Pin("inner", inner.Path, inner.Commit("Begin", map[string]string{"deep.bat": "a\n"}))
	pinned := library.Commit("Begin", map[string]string{".gitattributes": "*.c eol=crlf\n", "lib.c": "a\n"})
	library.Commit("Move on", map[string]string{"lib.c": "b\n"})
	origin.Commit("Begin", map[string]string{
		"w [eb]/run.bat": "a\nb\n", "w [eb]/id.c": "$Id$\n", "w [eb]/wide.ps1": "é\n", "w [eb]/plain": "a\n", "w [eb]/keep/raw.bat": "a\n", "other/x.bat": "a\n",
	})
	origin.Pin("w [eb]/lib", "../"+filepath.Base(library.Path), pinned)
	origin.Write(map[string]string{
		".gitattributes":             "*.bat text eol=crlf\n*.c ident\n*.ps1 working-tree-encoding=UTF-16LE\nplain filter=x export-ignore\n",
		"w [eb]/keep/.gitattributes": "*.bat -text\n",
	})
	origin.Git("add", ".gitmodules", ".gitattributes", "*/.gitattributes")
	origin.Git("commit", "--quiet", "--message", "Ask for conversions")
	clone := t.TempDir()
	testkit.Must(t, git.Repo{Dir: origin.Dir, Env: origin.Env}.Run(t.Context(), "clone", "--quiet", origin.Path, clone))
	testkit.Must(t, git.Repo{Dir: filepath.Join(clone, ".git"), WorkTree: clone, Env: origin.Env}.Run(t.Context(), "submodule", "update", "--init", "--recursive"))
	want := filesIn(t, clone)
	testkit.DeepEqual(t, []string{want["w [eb]/run.bat"], want["w [eb]/wide.ps1"], want["w [eb]/lib/lib.c"], want["w [eb]/lib/inner/deep.bat"]}, []string{"a\r\nb\r\n", "\xe9\x00\n\x00", "a\r\n", "a\n"})

	m := mirrorOf(t, origin)
	testkit.DeepEqual(t, filesIn(t, m.checkOut().WorkTree), want)
	for _, outside := range []string{".gitattributes", ".gitmodules", "other/x.bat"} {
		delete(want, outside)
	}
	part := m.checkOut("w [eb]")
	testkit.DeepEqual(t, filesIn(t, part.WorkTree), want)
	testkit.DeepEqual(t, ask(t, part, "status", "--porcelain"), "")
	_, err := os.Stat(ran)
	testkit.DeepEqual(t, os.IsNotExist(err), true)
}

func TestACheckoutHasItsOwnHistory(t *testing.T) {
	origin := gittest.New(t)
	origin.Commit("One", map[string]string{"web/a": "1", "b": "1"})
	origin.Git("tag", "--annotate", "--message", "v1", "v1")
	origin.Commit("Two", map[string]string{"web/a": "2"})
	head := origin.Commit("Three", map[string]string{"b": "3"})
	m := mirrorOf(t, origin)
	m.origin.Token = "the-token"
	var unsent strings.Builder
	testkit.Must(t, m.store.Stream(t.Context(), strings.NewReader("another task's work"), &unsent, "hash-object", "-w", "--stdin"))
	out := m.checkOut("web")

	stored := filesIn(t, m.store.Dir)
	for name, content := range filesIn(t, out.Dir) {
		if strings.Contains(content, m.store.Dir) || strings.Contains(content, origin.Path) || strings.Contains(content, "the-token") {
			t.Errorf("%s leads out of the checkout: %s", name, content)
		}
	}
	testkit.DeepEqual(t, git.ExitCode(out.Run(t.Context(), "cat-file", "-e", strings.TrimSpace(unsent.String()))), 1)
	testkit.DeepEqual(t, ask(t, out, "describe", "--dirty"), "v1-2-g"+head[:7])
	testkit.DeepEqual(t, ask(t, out, "log", "-1", "--format=%s", "--", "web")+ask(t, out, "show", "v1:b"), "Two1")
	ask(t, out, "fsck", "--full")
	for name := range filesIn(t, out.Dir) {
		path := filepath.Join(out.Dir, name)
		testkit.Must(t, os.Chmod(path, 0o600))
		testkit.Must(t, os.WriteFile(path, nil, 0o600))
	}
	testkit.DeepEqual(t, filesIn(t, m.store.Dir), stored)
}

func TestALargeRepositoryGivesEveryCommitButNotOldFiles(t *testing.T) {
	testkit.Long(t)
	origin, out := gittest.New(t), gittest.New(t)
	origin.Commit("One", map[string]string{"a": "1"})
	origin.Git("tag", "--annotate", "--message", "v1", "v1")
	origin.Commit("Two", map[string]string{"a": "2"})
	head := origin.Commit("Three", map[string]string{"a": "3"})
	testkit.Must(t, git.CopyCommits(origin.Repo, t.Context(), head, out.Repo, false))
	out.Git("read-tree", "--reset", "-u", "HEAD")
	testkit.DeepEqual(t, []string{out.Git("describe", "--dirty"), out.Git("rev-list", "--count", "HEAD"), out.Git("diff", "--name-only", "HEAD~")}, []string{"v1-2-g" + head[:7], "3", "a"})
	testkit.DeepEqual(t, out.Run(t.Context(), "show", "v1:a") != nil, true)
}

func TestAddStoresWhatGitAddWould(t *testing.T) {
	testkit.Long(t)
	repo := bare(t)
	repo.WorkTree = t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(repo.WorkTree, ".gitattributes"), []byte("*.bat text eol=crlf\n*.c ident\n*.auto text=auto\n*.ps1 working-tree-encoding=UTF-16\n"), 0o600))
	for path, versions := range map[string][2]string{
		"d/a.bat": {"a\r\n", "a\n"}, "a.c": {"$Id: 12 $\r\n", "$Id$\r\n"}, "a.auto": {"a\r\n", "a\n"}, "b.auto": {"\x00\r\n", "\x00\r\n"}, "a.ps1": {"é\r\n", "é\r\n"},
	} {
		id, err := repo.Add(t.Context(), path, []byte(versions[0]))
		testkit.Must(t, err)
		testkit.DeepEqual(t, ask(t, repo, "cat-file", "blob", id)+"\n", versions[1])
	}
}
