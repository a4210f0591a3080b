package commands_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev/internal/commands"
)

// root holds the files at a repository's root, by name.
type root map[string]string

func (r root) suggest(setUp, gate string) commands.Suggestion {
	return commands.Suggest(commands.Project{
		Files: slices.Sorted(maps.Keys(r)), Read: func(name string) string { return r[name] }, SetupCommand: setUp, TestCommand: gate,
	})
}

func loadSuggestion(t *testing.T, s commands.Suggestion) commands.List {
	t.Helper()
	path := filepath.Join(t.TempDir(), "commands.yaml")
	testkit.Must(t, os.WriteFile(path, []byte(s.File), 0o600))
	list, err := commands.Load(path, nil)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, s.File)
	}
	return list
}

// wouldRun gives each command's line, with its defaults, or for the path P if it insists on one.
func wouldRun(t *testing.T, s commands.Suggestion) (lines []string) {
	t.Helper()
	for _, command := range loadSuggestion(t, s) {
		call, err := command.Call(nil)
		if err != nil {
			call, err = command.Call(map[string]string{"path": "P"})
		}
		testkit.Must(t, err)
		testkit.Equal(t, command.Writes, strings.HasSuffix(command.Name, "format"))
		env := slices.DeleteFunc(call.Env, func(entry string) bool { return strings.HasPrefix(entry, "FLEET_ARG_") })
		slices.Sort(env)
		lines = append(lines, command.Name+": "+strings.Join(append(env, call.String()), " "))
	}
	return lines
}

func TestSuggestionsLoadAndCallTheProjectsOwnTools(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		files              root
		setUp, gate, needs string
		want               []string
	}{
		"Go": {
			files: root{"go.mod": "module m\n"},
			want:  []string{"build: go build ./...", "format: gofmt -l -w P", "lint: go vet ./...", "test: go test -run . ./..."},
		},
		"Rust": {
			files: root{"Cargo.toml": "[package]\nname = \"c\"\nedition = \"2024\"\n"},
			want: []string{
				"build: cargo check --offline --workspace --tests", "format: rustfmt --edition=2024 P",
				"lint: cargo clippy --offline --workspace --tests", `test: cargo test --offline --workspace ""`,
			},
		},
		"TypeScript": {
			files: root{"tsconfig.json": "{}", "package.json": `{"scripts": {"build": "x", "lint": "eslint --fix --ext .ts,.tsx . && prettier -c src"},
				"devDependencies": {"vitest": "1", "typescript": "5"}}`},
			needs: "vitest typescript eslint prettier",
			want: []string{
				"format: node_modules/.bin/prettier --write P", "lint: node_modules/.bin/eslint . --ext .ts,.tsx",
				"test: node_modules/.bin/vitest run -t . P", "typecheck: node_modules/.bin/tsc --noEmit",
			},
		},
		"the runner that the script calls, with its variables": {
			files: root{"package.json": `{"scripts": {"test": "NODE_ENV=test node --experimental-vm-modules node_modules/jest/bin/jest.js --coverage"},
				"devDependencies": {"vitest": "1", "jest": "29"}}`},
			needs: "jest",
			want:  []string{"test: NODE_ENV=test NODE_OPTIONS=--experimental-vm-modules node_modules/.bin/jest -t . --runTestsByPath P"},
		},
		"mocha with a loader, and a build script": {
			files: root{"package.json": "\ufeff" + `{"scripts": {"build": "rollup -c", "test": "nyc mocha -r @babel/register --watch 'test/*.js'"}}`},
			needs: "mocha",
			want:  []string{"build: npm run build", "test: node_modules/.bin/mocha --grep . P -r @babel/register"},
		},
		"Node's own runner, and no tool that is downloaded": {
			files: root{"package.json": `{"scripts": {"start": "node app.js", "test": "node --import=tsx --test", "format": "npx prettier -w ."}}`},
			want:  []string{"test: node --import=tsx --test --test-name-pattern=. P"},
		},
		"a runner that only the gate names": {
			files: root{"package.json": "{}"}, gate: "node --test",
			want: []string{"test: node --test --test-name-pattern=. P"},
		},
		"Python with settings for its tools": {
			files: root{"pyproject.toml": "[tool.ruff.lint]\n[tool.mypy]\n[dependency-groups]\ndev = [\"pytest>=8\"]\n"}, setUp: "uv sync",
			needs: "pytest mypy ruff",
			want: []string{
				"format: .venv/bin/python -m ruff format P", "lint: .venv/bin/python -m ruff check --no-fix .",
				`test: .venv/bin/python -m pytest -q --tb=short -k "" P`, "typecheck: .venv/bin/python -m mypy P",
			},
		},
		"Python with requirements": {
			files: root{"requirements-dev.txt": "black==24.1\r\nflake8\r\n", "conftest.py": ""},
			needs: "pytest flake8 black",
			want: []string{
				"build: python3 -m compileall -q P", "format: python3 -m black P", "lint: python3 -m flake8 P", `test: python3 -m pytest -q --tb=short -k "" P`,
			},
		},
		"Python that only mentions tools": {
			files: root{"setup.py": "# ruff is not used\nsetup(description='black box tests', install_requires=['mypy_extensions', 'blacksheep'])\n"},
			gate:  "PYTHONPATH=src python3 -m unittest",
			want:  []string{"build: PYTHONPATH=src python3 -m compileall -q P", "test: PYTHONPATH=src python3 -m unittest P"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := c.files.suggest(c.setUp, c.gate)
			testkit.DeepEqual(t, wouldRun(t, s), c.want)
			testkit.Equal(t, strings.Join(s.Needs, " "), c.needs)
		})
	}
}

func TestSuggestionsUseThePythonThatSetUpMakes(t *testing.T) {
	t.Parallel()
	for setUp, want := range map[string]string{
		"pip install --user -r requirements.txt":           "python3",
		"python3 -m venv --system-site-packages env":       "env/bin/python",
		"python3 -m venv .venv && .venv/bin/pip install .": ".venv/bin/python",
		"virtualenv -p python3.12 ve; pip install .":       "ve/bin/python",
		"uv venv --python 3.12 && uv pip install -e .":     ".venv/bin/python",
		"poetry install": "poetry run python",
		"POETRY_VIRTUALENVS_IN_PROJECT=true poetry install": ".venv/bin/python",
		"/usr/bin/python3 -m venv env":                      "env/bin/python",
		"/opt/py/bin/python3.13 -m pip install --user .":    "/opt/py/bin/python3.13",
	} {
		if got := wouldRun(t, root{"setup.py": ""}.suggest(setUp, ""))[1]; got != "test: "+want+" -m unittest P" {
			t.Errorf("after %q: %s", setUp, got)
		}
	}
}

func TestRustfmtIsToldTheEdition(t *testing.T) {
	t.Parallel()
	for manifest, want := range map[string]string{
		"[package]\nname = 'old'\n":                 "rustfmt P",
		"[workspace]\nmembers = ['a']\n":            "rustfmt --edition=2021 P",
		"[workspace]\npackage.edition = '2018'\n":   "rustfmt --edition=2018 P",
		"[workspace.package]\nedition = \"2024\"\n": "rustfmt --edition=2024 P",
	} {
		testkit.Equal(t, wouldRun(t, root{"Cargo.toml": manifest}.suggest("", ""))[1], "format: "+want)
	}
}

func TestSeveralLanguagesShareOneFile(t *testing.T) {
	t.Parallel()
	s := root{"go.mod": "", "Cargo.toml": "", "setup.py": "", "package.json": `{"devDependencies": {"jest": "29"}}`}.suggest("", "")
	testkit.DeepEqual(t, s.Languages, []string{"Go", "Node", "Python", "Rust"})
	testkit.Equal(t, strings.Join(loadSuggestion(t, s).Names(), " "),
		"go-build go-format go-lint go-test node-test python-build python-test rust-build rust-format rust-lint rust-test")
}

func TestNothingIsSuggestedWithoutAKnownTool(t *testing.T) {
	t.Parallel()
	for _, files := range []root{{}, {"pom.xml": ""}, {"package.json": "{"}, {"package.json": `{"scripts": {"test": "node test.js"}}`}} {
		testkit.DeepEqual(t, files.suggest("", ""), commands.Suggestion{})
	}
}

func TestAScriptCannotWriteIntoTheSuggestion(t *testing.T) {
	t.Parallel()
	s := root{"package.json": `{"scripts": {"test": "mocha -r x]}\n  more: --require $FLEET_ARG_PATH", "lint": "eslint --config=a,b --ext null"}}`}.suggest("", "")
	testkit.DeepEqual(t, wouldRun(t, s), []string{"lint: node_modules/.bin/eslint . --config=a,b --ext null", "test: node_modules/.bin/mocha --grep . P"})
}
