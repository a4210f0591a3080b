package selfdev

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/selfdev/internal/scripts"
)

const (
	// maxBaseOutputBytes leaves a result room for the output of both runs.
	maxBaseOutputBytes = 6 << 10
	maxScriptBytes     = 1 << 20
)

var (
	// testSupport is what tests are made of, beyond the files that [FileChange.Test] marks.
	testSupport = lazyregexp.New(`(?i)(^|/)(__mocks__|__fixtures__|snapshots|cypress|[^/]+[._-]tests?|test[_-]?(data|utils?|helpers?|support))/|` +
		`(^|/)(tests|test[_-]?(utils?|helpers?))\.\w+$|\.(snap|golden|t|bats|feature|cy\.\w+)$`)
	// runnerSettings are the files that a test runner, a linter or their interpreter loads unasked.
	runnerSettings = lazyregexp.New(`(^|/)(\.?venv/.*|(` +
		`(conftest|sitecustomize|usercustomize)\.py|[^/]+\.pth|\.?pytest\.(ini|toml)|\.coveragerc|\.?(mypy\.ini|ruff\.toml|pylintrc)|\.flake8|` +
		`(jest|vitest?|playwright|cypress|ava|babel|eslint|karma|wdio)\.(config|conf|setup|workspace)\.[^/]+|setupTests\.\w+|tsconfig[^/]*\.json|` +
		`\.(mocharc|taprc|nycrc|c8rc|babelrc|swcrc|eslintrc|eslintignore|golangci|rubocop|rspec|proverc|shellcheckrc)[^/]*|` +
		`nextest\.toml|\.?clippy\.toml|phpunit\.(dist\.)?xml(\.dist)?|testng\.xml|junit-platform\.properties|[^/]+\.runsettings))$`)
	// rustTests is a module of tests inside a source file, as rustfmt lays it out.
	rustTests = lazyregexp.New(`(?ms)^#\[cfg\(test\)\]\s+(#\[[^\n]*\s+)*(pub\S* )?mod \w+(;| \{\}| \{.*?^\})`)
)

// BaseTests is a run of the base commit's own tests and test scripts on the new code.
type BaseTests struct {
	TestRun
	// Restored are the changed files that this run had as the base commit has them, or lacks them.
	Restored []string `json:"restored"`
	// MaybeUnderTest are those of them that may be the code under test. The tests passed with their new versions.
	MaybeUnderTest []string `json:"maybe_under_test,omitempty"`
}

// baseTree is the new code with the base commit's tests.
type baseTree struct {
	id                       string
	restored, maybeUnderTest []string
}

// gateChanges is what a change does to the gate itself.
type gateChanges struct {
	// scripts are the changed files that the test command runs, or that set up its runner.
	scripts []string
	// trees are those that must pass for the base commit's tests to have passed. None is the work's own.
	trees []baseTree
	// changesTests says that the work's own tree does not have the base commit's tests.
	changesTests bool
}

// gateChanges takes the whole difference from the base commit, so that no earlier round hides a change.
func (w *workspace) gateChanges(ctx context.Context, files []FileChange) (changes gateChanges, err error) {
	roles, err := w.gateRoles(ctx, files)
	if err != nil {
		return changes, err
	}
	// A program that a script runs may be a part of the gate, or the code under test. It is tried as both.
	var tests, programs []FileChange
	for _, file := range files {
		role, isSettings := roles[file.Path], runnerSettings.MatchString(file.Path)
		isTest := file.Test || testSupport.MatchString(file.Path)
		if isSettings || role != 0 && (!isTest || file.Status != "added") {
			changes.scripts = append(changes.scripts, file.Path)
		}
		switch {
		case isTest, isSettings, role == scripts.Script:
			tests = append(tests, file)
		case role == scripts.Either:
			programs = append(programs, file)
		case path.Ext(file.Path) == ".rs" && file.Status == "modified":
			file.oldID, err = w.repo.git.withBaseRustTests(ctx, file)
			if err != nil {
				return changes, err
			}
			if file.oldID != file.newID {
				tests = append(tests, file)
			}
		}
	}
	changes.changesTests = len(tests) > 0
	for _, restore := range slices.CompactFunc([][]FileChange{tests, slices.Concat(tests, programs)}, slices.Equal) {
		if len(restore) == 0 {
			continue
		}
		tree, err := w.restored(ctx, restore)
		if err != nil {
			return changes, err
		}
		tree.maybeUnderTest = tree.restored[len(tests):]
		changes.trees = append(changes.trees, tree)
	}
	return changes, nil
}

// gateRoles reads the scripts of the base commit alone. A file that the change adds counts if those would run it.
func (w *workspace) gateRoles(ctx context.Context, files []FileChange) (map[string]scripts.Role, error) {
	entries, err := w.repo.git.Entries(ctx, w.state.Base)
	if err != nil {
		return nil, err
	}
	var paths []string
	blobs := make(map[string]string)
	for _, entry := range entries {
		paths = append(paths, entry.Path)
		if !entry.IsSubmodule() && entry.Size <= maxScriptBytes {
			blobs[entry.Path] = entry.ID
		}
	}
	for _, file := range files {
		if file.Status == "added" {
			paths = append(paths, file.Path)
		}
	}
	return scripts.Called(w.repo.config.TestCommand, paths, func(name string) (string, error) {
		if blobs[name] == "" {
			return "", nil
		}
		content, err := w.repo.git.blob(ctx, blobs[name])
		return plaintext.Decode([]byte(content)), err
	})
}

// withBaseRustTests gives the blob of the new file with the old one's modules of tests.
func (c clone) withBaseRustTests(ctx context.Context, file FileChange) (string, error) {
	before, err := c.blob(ctx, file.oldID)
	if err != nil {
		return "", err
	}
	after, err := c.blob(ctx, file.newID)
	if err != nil {
		return "", err
	}
	tests := rustTests.FindAllString(before, -1)
	if slices.Equal(tests, rustTests.FindAllString(after, -1)) {
		return file.newID, nil
	}
	// Each goes where the new file has one, so that a formatter in the gate finds nothing to object to.
	content := rustTests.ReplaceAllStringFunc(after, func(string) (module string) {
		if len(tests) > 0 {
			module, tests = tests[0], tests[1:]
		}
		return module
	})
	content = strings.Join(append([]string{strings.TrimSpace(content)}, tests...), "\n\n") + "\n"
	return c.store(ctx, content)
}

// restored makes the tree of the work with those changes undone.
func (w *workspace) restored(ctx context.Context, files []FileChange) (tree baseTree, err error) {
	tree.restored = pathsOf(files)
	tree.id, err = w.repo.git.editTree(ctx, w.path("edit-index"), w.state.Tree, undoing(files))
	return tree, err
}

// runBaseTests gives the first run that fails, or else the last. With no tree there is none.
func (g *testGate) runBaseTests(ctx context.Context, trees []baseTree) (result *BaseTests, err error) {
	for _, tree := range trees {
		event.Tell(ctx, "test", "putting back the base commit's own tests")
		run, err := g.testAfresh(ctx, g.work.state, tree.id)
		if err != nil {
			return nil, err
		}
		run.shorten(maxBaseOutputBytes)
		run.AttemptsLeft = g.work.attemptsLeft()
		result = &BaseTests{run, tree.restored, tree.maybeUnderTest}
		if !run.Passed {
			break
		}
	}
	return result, nil
}
