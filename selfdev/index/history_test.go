package index_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/selfdev/index"
)

// project is a checkout whose files say nothing, so that only its history can find them.
type project struct {
	*gittest.Repo
	options index.Options

	t     *testing.T
	edits int
}

func newProject(t *testing.T) *project {
	repo, options := tree(t, files{"first.go": ""})
	repo.Commit("Genesis", nil)
	options.History = index.History{Repo: repo.Repo, Commit: "HEAD"}
	return &project{Repo: repo, options: options, t: t}
}

func (p *project) change(message string, names ...string) string {
	p.edits++
	content := files{}
	for _, name := range names {
		content[name] = strings.Repeat("\n", p.edits)
	}
	return p.Commit(message, content)
}

func (p *project) expect(query string, want ...string) {
	p.t.Helper()
	if got := paths(open(p.t, p.options), index.Query{Text: query}); !slices.Equal(got, want) {
		p.t.Errorf("%q gave %v, want %v", query, got, want)
	}
}

func TestEarlierSubjectsPointToFiles(t *testing.T) {
	p := newProject(t)
	p.change("Mend the lunar orbit", "c.go")
	p.change("Widen the orbit", "b.go")
	p.expect("lunar orbit", "c.go", "b.go")

	p.change("Comet", "a.go")
	p.change("Comet", "b.go")
	p.expect("comet", "b.go", "a.go") // The newer.

	p.change("Nebula", "c.go")
	p.change("Nebula", "a.go", "b.go")
	p.expect("nebula", "c.go", "a.go", "b.go") // The one that changed alone.

	p.change("Quasar", "gone.go", "odd name é.go")
	p.Git("rm", "--quiet", "gone.go")
	p.expect("quasar", "odd name é.go")
}

func TestCommitsThatSayNothing(t *testing.T) {
	p := newProject(t)
	p.change("Orbit", "a.go")
	var many []string
	for i := range 31 {
		many = append(many, fmt.Sprintf("f%d.go", i))
	}
	p.change("Sweep", many...)
	p.change("Leak ghp_"+strings.Repeat("aB3x", 9), "b.go")
	p.change("Empty")
	p.Write(files{"c.go": ""})
	p.Git("add", "--all")
	p.Git("commit", "--quiet", "--allow-empty-message", "--message=")
	p.expect("genesis sweep leak empty orbit", "a.go")
	if kept := strings.ToLower(testkit.ReadFile(t, p.options.File)); strings.Contains(kept, "orbit") {
		t.Error("the index holds a commit's text")
	}
}

func TestHistoryEndsAtItsCommitAndKeepsToItsFolder(t *testing.T) {
	p := newProject(t)
	older := p.change("Orbit", "a.go", "sub/b.go", "subway/c.go")
	p.change("Comet", "sub/c.go", "b.go")
	p.expect("comet", "b.go", "sub/c.go")
	p.options.History.Commit = older
	p.expect("comet")

	p.options.Dir, p.options.History.Folder = filepath.Join(p.Path, "sub"), "sub"
	p.expect("orbit", "b.go")
	p.options.History.Commit = "no-such-branch"
	p.expect("orbit")
}

func TestHistoryIsKeptOnlyIfItWasRead(t *testing.T) {
	p := newProject(t)
	p.change("Orbit", "a.go")
	id := p.Git("rev-parse", "HEAD^{tree}")
	object, aside := filepath.Join(p.Dir, "objects", id[:2], id[2:]), filepath.Join(t.TempDir(), "object")

	testkit.Must(t, os.Rename(object, aside))
	p.expect("orbit")
	p.expect("first", "first.go")
	testkit.Must(t, os.Rename(aside, object))
	p.expect("orbit", "a.go")
	testkit.Must(t, os.Rename(object, aside))
	p.expect("orbit", "a.go")
}

func TestAHugeLogIsCutShort(t *testing.T) {
	p := newProject(t)
	p.change("Comet", "a.go")
	p.Write(files{"b.go": ""})
	p.Git("add", "--all")
	_, err := p.Feed(t.Context(), strings.Repeat("x", 17<<20), "commit", "--quiet", "--file=-")
	testkit.Must(t, err)
	p.change("Orbit", "c.go")
	p.expect("orbit comet", "c.go")
}
