package protected

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

var (
	fixtureFolders = []string{"testdata", "fixtures", "__fixtures__"}
	// workspaceFiles take in packages by a glob, which need not name a fixture's folder to reach it.
	workspaceFiles = []string{"package.json", "pnpm-workspace.yaml", "cargo.toml", "pyproject.toml"}
	pathWord       = lazyregexp.New(`!?[\pL\pN_.*/@+-]+`)
)

// fixtureFolder gives the first folder of fixtures on a folded path, or "".
func fixtureFolder(file string) string {
	names := strings.Split(file, "/")
	i := slices.IndexFunc(names[:len(names)-1], isFixtureName)
	return strings.Join(names[:i+1], "/")
}

func isFixtureName(name string) bool { return slices.Contains(fixtureFolders, name) }

// reference is a folded path or glob in one of the project's real dependency, build or CI files.
type reference struct {
	glob string
	// foldersOnly keeps a glob such as **/*.json from counting.
	foldersOnly bool
}

// exempts reports that a rule covers a folded path only for a name inside a fixture that the project does not use.
func (s *Set) exempts(m matcher, file string) bool {
	if m.Reason != dependencyReason {
		return false
	}
	folder := fixtureFolder(file)
	if folder == "" || m.folded.covers(folder) {
		return false
	}
	return !slices.ContainsFunc(s.references, func(r reference) bool { return r.reaches(folder, file) })
}

// reaches matches the file, its own folder, and the folders between that and the fixtures' folder.
func (r reference) reaches(fixtures, file string) bool {
	if !r.foldersOnly && doublestar.MatchUnvalidated(r.glob, file) {
		return true
	}
	for dir := path.Dir(file); !doublestar.MatchUnvalidated(r.glob, dir); {
		dir = path.Dir(dir)
		if len(dir) <= len(fixtures) {
			return false
		}
	}
	return true
}

// findReferences notes the fixtures that are part of the real project, such as a workspace's member or an included makefile.
func (s *Set) findReferences(ctx context.Context, repo git.Repo, base string) error {
	listing, err := repo.Output(ctx, "grep", "-l", "-z", "--full-name", "-i", "-F",
		"-e", "testdata", "-e", "fixtures", "-e", `"workspaces"`, "-e", "workspace]", "-e", "packages:", base, "--")
	if git.ExitCode(err) == 1 {
		return nil
	}
	if err != nil {
		return err
	}
	for object := range strings.SplitSeq(strings.TrimSuffix(listing, "\x00"), "\x00") {
		file := fold(strings.TrimPrefix(object, base+":"))
		if !s.describesProject(file) {
			continue
		}
		content, err := repo.Output(ctx, "cat-file", "blob", object)
		if err != nil {
			return err
		}
		s.references = append(s.references, referencesIn(file, content)...)
	}
	return nil
}

// describesProject leaves out fixtures' own files, and what is in a folder such as vendor.
func (s *Set) describesProject(file string) bool {
	describes := false
	for _, m := range s.rules {
		switch m.Reason {
		case dependencyReason:
			if dir := path.Dir(file); dir != "." && m.folded.covers(dir) {
				return false
			}
			describes = describes || m.folded.covers(file)
		case ciReason, manifestReason:
			describes = describes || m.folded.covers(file)
		}
	}
	return describes && fixtureFolder(file) == ""
}

func referencesIn(file, content string) (found []reference) {
	dir, hasWorkspace := path.Dir(file), slices.Contains(workspaceFiles, path.Base(file))
	words := pathWord.FindAllString(fold(strings.ReplaceAll(content, `\`, "/")), -1)
	for _, word := range slices.Compact(slices.Sorted(slices.Values(words))) {
		switch {
		case strings.HasPrefix(word, "!"): // It leaves something out.
		case slices.ContainsFunc(strings.Split(word, "/"), isFixtureName):
			// CI and the manifest name paths from the root.
			found = append(found, reference{glob: path.Join(dir, word)}, reference{glob: path.Join(".", word)})
		case hasWorkspace && strings.Contains(word, "*"):
			found = append(found, reference{glob: path.Join(dir, word), foldersOnly: true})
		}
	}
	return found
}
