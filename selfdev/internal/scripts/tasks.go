package scripts

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

var (
	makeRule = lazyregexp.New(`^([^\s:=#][^:=]*)::?([^=].*)?$`)
	// recipeFlags are make's marks before a command.
	recipeFlags = lazyregexp.New(`^\t[\s@+-]*`)
	// namesHooks is a runner's settings, which name the files that it loads before the tests.
	namesHooks = lazyregexp.New(`(^|/)((jest|vitest|playwright|ava)\.config\.|karma\.conf\.|\.mocharc\.|\.rspec$)[^/]*$`)
	// taskFiles are those of the runners whose tasks are not told apart.
	taskFiles = map[string][]string{
		"just": {"justfile", "Justfile", ".justfile"}, "task": {"Taskfile.y*ml"}, "rake": {"Rakefile"},
		"tox": {"tox.ini"}, "nox": {"noxfile.py"}, "composer": {"composer.json"}, "deno": {"deno.json*"}, "ctest": {"CMakeLists.txt"},
	}
)

// task is a target of a makefile, or a script of a package.json.
type task struct{ file, name string }

// isNew is true the first time that it is asked.
func (s *search) isNew(t task) bool {
	seen := s.tasks[t]
	s.tasks[t] = true
	return !seen
}

// inTasks follows a command into the tasks that it names. The others, such as one that starts the product, are no part of it.
func (s *search) inTasks(words []string) {
	program, arguments := path.Base(words[0]), words[1:]
	switch program {
	case "make", "gmake":
		for _, file := range slices.Concat(s.named["Makefile"], s.named["makefile"], s.named["GNUmakefile"], s.matching("*.mk"), s.programs(words)) {
			s.inMakefile(file, arguments)
		}
	case "npm", "yarn", "pnpm", "bun", "turbo", "lerna", "run-s", "run-p", "npm-run-all":
		if slices.Contains(arguments, "t") {
			arguments = []string{"test"}
		}
		for _, file := range s.named["package.json"] {
			s.inPackage(file, arguments)
		}
	}
	for _, name := range taskFiles[program] {
		for _, file := range s.matching(name) {
			s.inText(path.Dir(file), s.text(file))
		}
	}
}

func (s *search) inPackage(file string, names []string) {
	var content struct {
		Scripts          map[string]string
		Jest, Mocha, Ava json.RawMessage
	}
	_ = json.Unmarshal([]byte(s.text(file)), &content) // npm can run nothing from one that is broken.
	s.inText(path.Dir(file), string(slices.Concat(content.Jest, content.Mocha, content.Ava)))
	for script, code := range content.Scripts {
		runs := func(name string) bool {
			matches, _ := path.Match(name, script) // A bad pattern matches nothing.
			return matches && name != "*" || script == "pre"+name || script == "post"+name
		}
		if slices.ContainsFunc(names, runs) && s.isNew(task{file, script}) {
			s.inShell(path.Dir(file), code)
		}
	}
}

// rule is what a makefile says of one target.
type rule struct {
	needs  []string
	recipe string
}

type makefile struct {
	rules map[string]rule
	first string
	// rest is what lies outside the rules, such as variables.
	rest string
}

func parseMakefile(text string) makefile {
	m := makefile{rules: make(map[string]rule)}
	var targets []string
	for line := range strings.SplitSeq(strings.NewReplacer("$(MAKE)", "make", "${MAKE}", "make", "$$", "$").Replace(text), "\n") {
		var needs, recipe string
		if parts := makeRule.FindStringSubmatch(line); parts != nil {
			targets = strings.Fields(parts[1])
			needs, recipe, _ = strings.Cut(parts[2], ";")
		} else if strings.HasPrefix(line, "\t") {
			recipe = recipeFlags.ReplaceAllString(line, "")
		} else {
			m.rest += line + "\n"
		}
		for _, target := range targets {
			if m.first == "" && !strings.HasPrefix(target, ".") {
				m.first = target
			}
			m.rules[target] = rule{append(m.rules[target].needs, strings.Fields(needs)...), m.rules[target].recipe + "\n" + recipe}
		}
	}
	return m
}

func (s *search) inMakefile(file string, arguments []string) {
	m := parseMakefile(s.text(file))
	s.inText(path.Dir(file), m.rest)
	s.variables.readMakefile(m.rest)
	targets := slices.Clone(arguments)
	if !slices.ContainsFunc(targets, func(name string) bool { return m.rules[name].recipe != "" }) {
		targets = append(targets, m.first)
	}
	for i := 0; i < len(targets); i++ {
		if r, found := m.rules[targets[i]]; found && s.isNew(task{file, targets[i]}) {
			targets = append(targets, r.needs...)
			s.inText(path.Dir(file), strings.Join(r.needs, " "))
			s.inShell(path.Dir(file), r.recipe)
		}
	}
}
