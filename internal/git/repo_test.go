package git_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
)

func fails(t *testing.T, err error, code fault.Code) {
	t.Helper()
	if !fault.Is(err, code) {
		t.Errorf("got %v, want %s", err, code)
	}
}

func bare(t *testing.T) git.Repo {
	t.Helper()
	repo, err := git.Init(t.Context(), filepath.Join(t.TempDir(), "new", "repo.git"))
	testkit.Must(t, err)
	return repo
}

// userSettings makes text the user's own git configuration.
func userSettings(t *testing.T, text string) {
	path := filepath.Join(t.TempDir(), "gitconfig")
	testkit.Must(t, os.WriteFile(path, []byte(text), 0o600))
	t.Setenv("GIT_CONFIG_GLOBAL", path)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
}

func TestResolveAndAncestry(t *testing.T) {
	repo := gittest.New(t)
	first, second := repo.Commit("One", nil), repo.Commit("Two", nil)
	repo.Git("tag", "--annotate", "--message", "v1", "v1", first)
	for ref, want := range map[string]string{"main": second, "main~1": first, "v1": first, first[:8]: first} {
		got, err := repo.Resolve(t.Context(), ref)
		testkit.Must(t, err)
		testkit.DeepEqual(t, got, want)
	}
	for ref, code := range map[string]fault.Code{"absent": fault.NotFound, "main~9": fault.NotFound, strings.Repeat("1", 40): fault.NotFound, "--all": fault.BadInput} {
		_, err := repo.Resolve(t.Context(), ref)
		fails(t, err, code)
	}
	_, err := git.Repo{Dir: t.TempDir()}.Resolve(t.Context(), "main")
	fails(t, err, fault.Failed)

	for pair, want := range map[[2]string]bool{{first, second}: true, {first, first}: true, {second, first}: false} {
		got, err := repo.IsAncestor(t.Context(), pair[0], pair[1])
		testkit.Must(t, err)
		testkit.DeepEqual(t, got, want)
	}
	_, err = repo.IsAncestor(t.Context(), "absent", second)
	fails(t, err, fault.Failed)
}

func TestReadFile(t *testing.T) {
	repo := gittest.New(t)
	files := map[string]string{"a b/ü.txt": "one\r\n\x00\n", "[x].txt": "two", "x.txt": "", "run": "#!/bin/sh\n"}
	commit := repo.Commit("Add", files)
	repo.Git("update-index", "--add", "--cacheinfo", "120000,"+repo.Git("rev-parse", "HEAD:run")+",link", "--cacheinfo", "160000,"+commit+",module")
	repo.Git("commit", "--quiet", "--message", "Add a link and a submodule")
	for path, want := range files {
		got, err := repo.ReadFile(t.Context(), commit, path, int64(len(want)))
		testkit.Must(t, err)
		testkit.DeepEqual(t, string(got), want)
	}
	for path, code := range map[string]fault.Code{
		"absent": fault.NotFound, "*.txt": fault.NotFound, "run": fault.TooLarge,
		"a b": fault.BadInput, "link": fault.BadInput, "module": fault.BadInput, "../x": fault.BadInput, ".": fault.BadInput,
	} {
		_, err := repo.ReadFile(t.Context(), "HEAD", path, 5)
		fails(t, err, code)
	}
	_, err := repo.ReadFile(t.Context(), strings.Repeat("1", 40), "run", 100)
	fails(t, err, fault.Failed) // Not being able to look is not the file's absence.
}

func TestDiscover(t *testing.T) {
	repo := gittest.New(t)
	commit := repo.Commit("Add", map[string]string{"deep/er/a": ""})
	outside := t.TempDir()
	t.Setenv("GIT_DIR", bare(t).Dir) // as when a hook starts us
	found, err := git.Discover(t.Context(), filepath.Join(repo.Path, "deep", "er"))
	testkit.Must(t, err)
	head, err := found.Resolve(t.Context(), "HEAD")
	testkit.Must(t, err)
	testkit.DeepEqual(t, []string{head, filepath.Base(found.WorkTree)}, []string{commit, filepath.Base(repo.Path)})

	for _, dir := range []string{outside, filepath.Join(outside, "absent")} {
		_, err = git.Discover(t.Context(), dir)
		fails(t, err, fault.NotFound)
	}
}

func TestNothingThatARepositoryNamesIsRun(t *testing.T) {
	const content = "$Id$ $Format:%H$\nline\n"
	origin, repo, ran := gittest.New(t), bare(t), filepath.ToSlash(filepath.Join(t.TempDir(), "ran"))
	origin.Commit("Add", map[string]string{"a.txt": content, "hooks/post-checkout": "#!/bin/sh\ntouch " + ran, "hooks/reference-transaction": "#!/bin/sh\ntouch " + ran})
	commit := origin.Commit("Add attributes", map[string]string{".gitattributes": "a.txt filter=x diff=x ident text eol=crlf export-ignore export-subst\n"})

	settings := "[core]\nhooksPath = " + filepath.ToSlash(origin.Path) + "/hooks\nfsmonitor = touch " + ran +
		"\n[filter \"x\"]\nsmudge = touch " + ran + "\nclean = touch " + ran + "\n[diff \"x\"]\ntextconv = touch " + ran + "\n"
	userSettings(t, settings)
	testkit.Must(t, repo.Run(t.Context(), "config", "include.path", os.Getenv("GIT_CONFIG_GLOBAL")))

	testkit.Must(t, repo.Fetch(t.Context(), git.Remote{URL: origin.Path}, "main:main"))
	repo.WorkTree = t.TempDir()
	testkit.Must(t, repo.Run(t.Context(), "checkout", "--quiet", "--detach", commit))
	checkedOut, err := os.ReadFile(filepath.Join(repo.WorkTree, "a.txt"))
	testkit.Must(t, err)
	testkit.DeepEqual(t, string(checkedOut), content)

	testkit.Must(t, os.WriteFile(filepath.Join(repo.WorkTree, "a.txt"), []byte("changed\r\n"), 0o600))
	testkit.Must(t, repo.Run(t.Context(), "add", "--all"))
	diff, err := repo.Output(t.Context(), "diff", "--cached")
	testkit.Must(t, err)
	archive, err := repo.Output(t.Context(), "archive", commit)
	testkit.Must(t, err)
	testkit.DeepEqual(t, []bool{strings.HasSuffix(diff, "+changed\r"), strings.Contains(archive, content)}, []bool{true, true})
	_, err = os.Stat(ran)
	testkit.DeepEqual(t, errors.Is(err, os.ErrNotExist), true)
}

func TestRecoveryAfterAKill(t *testing.T) {
	origin, repo := gittest.New(t), bare(t)
	commit := origin.Commit("One", nil)
	fetch := func() error { return repo.Fetch(t.Context(), git.Remote{URL: origin.Path}, "main:main") }
	testkit.Must(t, os.WriteFile(filepath.Join(repo.Dir, "refs", "heads", "main.lock"), nil, 0o600))
	testkit.DeepEqual(t, fetch() != nil, true)
	testkit.Must(t, repo.ClearLocks())
	testkit.Must(t, fetch())

	// An Init that was cut short is done again, and loses nothing.
	testkit.Must(t, os.Remove(filepath.Join(repo.Dir, "info", "attributes")))
	testkit.Must(t, os.WriteFile(filepath.Join(repo.Dir, "config.lock"), nil, 0o600))
	again, err := git.Init(t.Context(), repo.Dir)
	testkit.Must(t, err)
	got, err := again.Resolve(t.Context(), "main")
	testkit.Must(t, err)
	testkit.DeepEqual(t, got, commit)
}

func TestFailuresSayWhy(t *testing.T) {
	repo := bare(t)
	err := repo.Run(t.Context(), "-c", "a.b=c", "cat-file", "blob", "absent\x1b[2J")
	testkit.DeepEqual(t, []any{git.ExitCode(err), strings.HasPrefix(err.Error(), "git cat-file: fatal:"), strings.Contains(err.Error(), "\x1b")}, []any{128, true, false})

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	testkit.DeepEqual(t, errors.Is(repo.Run(ctx, "version"), context.Canceled), true)

	t.Setenv("PATH", t.TempDir())
	testkit.DeepEqual(t, fault.From(repo.Run(t.Context(), "version")).Hint, "Install git.")
}
