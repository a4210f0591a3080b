package commands

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

var (
	requirementsFile = lazyregexp.New(`^(\w+[_-])?requirements[\w.-]*\.(txt|in)$`)
	pythonSettings   = lazyregexp.New(`^(pyproject\.toml|setup\.(py|cfg)|tox\.ini|Pipfile|\.pre-commit-config\.yaml)$`)
	// usedEnvironment and madeEnvironment find a virtual environment in a shell's line.
	usedEnvironment = lazyregexp.New(`(?:^|[\s;&(])([\w./-]+/bin/)(?:(python[\d.]*)|pytest|pip3?|activate)\b`)
	madeEnvironment = lazyregexp.New(`(?:-m\s+venv|-m\s+virtualenv|(?:^|[;&]\s*)virtualenv|\buv\s+venv)(?: +-\S+)* +([\w.][\w./-]*)(?:$|[\s;&])`)
	flagWithValue   = lazyregexp.New(` (-p|--python|--prompt) +\S+`)
	makesDotVenv    = lazyregexp.New(`\b(uv\s+(sync|venv)|pdm\s+(install|sync))\b|IN_PROJECT=(1|true)\b`)
	managedRun      = lazyregexp.New(`\b(poetry|pipenv)\s+(?:run|install|sync)\b`)
	pythonPath      = lazyregexp.New(`\bPYTHONPATH=[\w./:-]+(\s|$)`)
)

// pythonProject knows which tools the project names, and how its Python is started.
type pythonProject struct {
	Project
	settings    string
	interpreter []string
	env         []string
}

func forPython(p Project) []proposal {
	if !p.has("pyproject.toml", "setup.py", "Pipfile") && !slices.ContainsFunc(p.Files, requirementsFile.MatchString) {
		return nil
	}
	py := pythonProject{Project: p, interpreter: interpreter(p.TestCommand + "\n" + p.SetupCommand)}
	for _, name := range p.Files {
		if requirementsFile.MatchString(name) || pythonSettings.MatchString(name) {
			py.settings += p.Read(name) + "\n"
		}
	}
	if entry := pythonPath.FindString(p.TestCommand); entry != "" {
		py.env = []string{strings.TrimSpace(entry)}
	}
	return slices.Concat([]proposal{py.test(), py.check()}, py.lint(), py.format())
}

// interpreter is the Python of the environment that the owner's commands make, or else the one that they call.
func interpreter(lines string) []string {
	for line := range strings.Lines(flagWithValue.ReplaceAllString(lines, "")) {
		if found := madeEnvironment.FindStringSubmatch(line); found != nil {
			return []string{strings.TrimSuffix(found[1], "/") + "/bin/python"}
		}
	}
	if makesDotVenv.MatchString(lines) {
		return []string{".venv/bin/python"}
	}
	if found := managedRun.FindStringSubmatch(lines); found != nil {
		return []string{found[1], "run", "python"}
	}
	if found := usedEnvironment.FindStringSubmatch(lines); found != nil {
		return []string{found[1] + cmp.Or(found[2], "python3")}
	}
	return []string{"python3"}
}

// uses looks for the tool as a requirement, a section of settings, a hook, a file of its own, or a word of the owner's commands.
func (py pythonProject) uses(tool string, ownFiles ...string) bool {
	named := regexp.MustCompile(`(?m)(^\s*|["']|^\[(tool[.:])?|\bid:\s*)` + tool + `(-(check|format|cov|asyncio|xdist))?[ \t]*(\r?$|["'\[\]<>=~!;.#])`)
	return py.has(ownFiles...) || named.MatchString(py.settings) ||
		regexp.MustCompile(`(^|[\s/"'])`+tool+`($|[\s"'<>=;&])`).MatchString(py.TestCommand+" "+py.SetupCommand)
}

// module runs a tool with -m, which needs no script of the environment to know where it lies.
func (py pythonProject) module(c proposal, words ...string) proposal {
	c.words, c.env = slices.Concat(py.interpreter, []string{"-m"}, words), py.env
	if words[0] != "unittest" && words[0] != "compileall" {
		c.needs = words[0]
	}
	return c
}

func (py pythonProject) test() proposal {
	if py.uses("pytest", "pytest.ini", "conftest.py") {
		return py.module(proposal{
			name: "test", description: "Run the tests of a file, folder or FILE::TEST whose names match a -k expression", args: []parameter{onePath, namePart},
		}, "pytest", "-q", "--tb=short", "-k", nameWord, pathWord)
	}
	return py.module(proposal{
		name: "test", description: "Run the tests of a file, or of a dotted name such as tests.test_app.Class.test_one", args: []parameter{onePath},
	}, "unittest", pathWord)
}

func (py pythonProject) check() proposal {
	if py.uses("mypy", "mypy.ini", ".mypy.ini") {
		return py.module(proposal{name: "typecheck", description: "Check the types of a file or folder", args: []parameter{onePath}}, "mypy", pathWord)
	}
	return py.module(proposal{name: "build", description: "Check the syntax of a file or folder", args: []parameter{onePath}}, "compileall", "-q", pathWord)
}

func (py pythonProject) usesRuff() bool { return py.uses("ruff", "ruff.toml", ".ruff.toml") }

func (py pythonProject) lint() []proposal {
	lint := proposal{name: "lint", description: "Lint a file or folder", args: []parameter{anyPath}}
	switch {
	case py.usesRuff():
		// With `fix = true` in its settings, ruff would repair the throwaway copy and report nothing.
		return []proposal{py.module(lint, "ruff", "check", "--no-fix", pathWord)}
	case py.uses("flake8", ".flake8"):
		lint.args = []parameter{onePath} // It would read a virtual environment too.
		return []proposal{py.module(lint, "flake8", pathWord)}
	}
	return nil
}

func (py pythonProject) format() []proposal {
	format := proposal{name: "format", description: formatDescription, args: []parameter{onePath}, writes: true}
	switch {
	case py.uses("black"):
		return []proposal{py.module(format, "black", pathWord)}
	case py.usesRuff():
		return []proposal{py.module(format, "ruff", "format", pathWord)}
	}
	return nil
}
