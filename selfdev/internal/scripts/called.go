package scripts

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// Role is what a file is to the command that reaches it.
type Role int

const (
	// Subject is a program whose output the command examines, so it is taken for code under test.
	Subject Role = iota + 1
	// Either is a file that the command runs or loads, and whose name does not tell if it is that or a [Script].
	Either
	// Script is a part of the command: it can decide whether that passes.
	Script
)

var (
	comment   = lazyregexp.New(`(?m)^\s*(#|//|::|(?i:rem)\s).*$`)
	expansion = lazyregexp.New("\\$\\([^()]*\\)|`[^`\n]*`|\\$\\{[^{}]*\\}|\\$\\w+|%\\w+%")
	// examined is a pipeline whose output is compared, and dataOnly a command that runs none of its arguments.
	examined   = lazyregexp.New(`[^;&\n]*[^|\n]\|\s*([ef]?grep|diff|cmp|jq)\b`)
	dataOnly   = lazyregexp.New(`(?m)(^|[;&|(!]|\b(if|then|do)\b)\s*([ef]?grep|cat|diff|cmp|cp|chmod|echo|printf|test|\[\[?|shellcheck|shfmt|(ba|z)?sh -n)\s[^;&|\n]*`)
	captured   = lazyregexp.New("\\$\\(([^()]*)\\)|`([^`\n]*)`")
	pathChange = lazyregexp.New(`\bPATH\s*:?=`)
	pathLike   = lazyregexp.New(`[\pL\pN_.*/@+-]+`)
	anywhere   = lazyregexp.New(`^((\.\.?|\*+)/)+`)

	// windowsProgram is what cmd.exe takes for a bare name. It looks in the current folder before the PATH.
	windowsProgram = lazyregexp.New(`(?i)\.(bat|cmd|com|exe)$`)

	shellFile = lazyregexp.New(`(?i)\.((ba|z|k)?sh|bats|bat|cmd|ps1|mk)$`)
	// support is never the product. A toolName marks a file that is run, but the product may have such a module too.
	support = lazyregexp.New(`(?i)(^|/)\.?(scripts?|ci|tools?|hack|qa|checks?|(checks?|tests?)\.d)/|` +
		`(^|[/_.-])((expected|golden|baseline)([_.-][^/]*)?|setup([_.-][^/]*)?\.[cm]?[jt]sx?)$`)
	toolName = lazyregexp.New(`(?i)(^|[/_.-])(checks?|(run)?tests?|lint|verify|gate|ci|runner|harness|setup)([_.-][^/]*)?$`)
	prose    = lazyregexp.New(`(?i)\.(md|rst|adoc|html?)$`)
	// testCase is a file of tests. The programs that it starts are what it tests.
	testCase     = lazyregexp.New(`(?i)(^|/)test_[^/]*$|[_.](test|spec)\.\w+$`)
	walksFolders = lazyregexp.New(`\b(run-parts|go run|go build|find)\s+(-o\s+\S+\s+|-\S+\s+)*([^\s;&|]+)`)
)

// isTooling reports whether a file's folder or name suggests that it is not the product.
func isTooling(file string) bool {
	return support.MatchString(file) || toolName.MatchString(file) && !prose.MatchString(file)
}

// Called finds the files that line runs at any depth: through scripts, make and package.json.
// It runs nothing, so it goes by names, and takes every file that a name could mean.
// Paths are the repository's files, and read gives the text of one.
func Called(line string, paths []string, read func(path string) (string, error)) (map[string]Role, error) {
	s := search{paths: paths, read: read, roles: make(map[string]Role), tasks: make(map[task]bool), variables: make(variables)}
	s.named, s.onWindows = make(map[string][]string), make(map[string][]string)
	for _, file := range paths {
		s.named[path.Base(file)] = append(s.named[path.Base(file)], file)
		if windowsProgram.MatchString(file) {
			s.onWindows[windowsName(file)] = append(s.onWindows[windowsName(file)], file)
		}
	}
	s.inShell(".", line)
	for _, file := range paths {
		if namesHooks.MatchString(file) {
			s.inText(path.Dir(file), s.text(file))
		}
	}
	return s.roles, s.err
}

// windowsName is the name by which cmd.exe would run a file.
func windowsName(file string) string {
	return strings.ToLower(windowsProgram.ReplaceAllString(path.Base(strings.ReplaceAll(file, `\`, "/")), ""))
}

type search struct {
	paths []string
	// named lists the paths by their last element, and onWindows the programs by their [windowsName].
	named, onWindows map[string][]string
	read             func(string) (string, error)

	roles     map[string]Role
	tasks     map[task]bool
	variables variables
	// setsPath says that a program's bare name may now mean a file of the repository.
	setsPath bool
	err      error
}

func (s *search) text(file string) string {
	if s.err != nil {
		return ""
	}
	var text string
	text, s.err = s.read(file)
	return strings.ReplaceAll(text, "\\\n", " ")
}

// follow notes files that are run, and what they call.
func (s *search) follow(files ...string) {
	for _, file := range files {
		s.note(file, isTooling(file))
	}
}

// note gives a file its role, and searches it the first time.
func (s *search) note(file string, isScript bool) {
	before := s.roles[file]
	s.roles[file] = max(before, Either)
	if isScript {
		s.roles[file] = Script
	}
	if before >= Either {
		return
	}
	text := s.text(file)
	if shellFile.MatchString(file) || path.Ext(file) == "" {
		s.inShell(path.Dir(file), text)
		return
	}
	s.inText(path.Dir(file), text)
	if !testCase.MatchString(file) {
		s.inProgram(text)
	}
}

// inProgram searches code that is not a shell's for the paths of programs, which it may start.
func (s *search) inProgram(code string) {
	for _, word := range wordsOf(comment.ReplaceAllString(code, "")) {
		if strings.Contains(word, "/") && !strings.Contains(word, "*") {
			s.follow(slices.DeleteFunc(s.matching(word), func(file string) bool { return !strings.HasPrefix(s.text(file), "#!") })...)
		}
	}
}

// inShell searches shell code that lies in dir.
func (s *search) inShell(dir, code string) {
	code = comment.ReplaceAllString(code, "")
	s.setsPath = s.setsPath || pathChange.MatchString(code)
	s.inText(dir, code)
	s.variables.readShell(code)
	code = s.variables.spelledOut(code)
	for _, words := range commands(withWildcards(examined.ReplaceAllString(code, " grep"))) {
		s.follow(s.programs(words)...)
		s.inTasks(words)
	}
	for _, folder := range walksFolders.FindAllStringSubmatch(withWildcards(code), -1) {
		name := strings.Trim(folder[3], `"'`) + "/"
		if folder[1] == "run-parts" || folder[1] == "go run" || isTooling(name) {
			s.follow(s.matching(name + "*")...)
		}
	}
	for _, inner := range captured.FindAllStringSubmatch(code, -1) {
		code += "\n" + inner[1] + inner[2]
	}
	for _, words := range commands(withWildcards(code)) {
		for _, file := range s.programs(words) {
			s.roles[file] = max(s.roles[file], Subject)
		}
	}
}

// inText searches code in any language for the names of tooling, and of shell scripts that are not just data.
func (s *search) inText(dir, text string) {
	text = comment.ReplaceAllString(text, "")
	// Expansions stay in the first copy, since a command can stand inside one.
	for _, word := range wordsOf(text + "\n" + withWildcards(text)) {
		for _, file := range s.mentioned(dir, word) {
			if isTooling(file) {
				s.note(file, support.MatchString(file))
			}
		}
	}
	for _, word := range wordsOf(dataOnly.ReplaceAllString(withWildcards(examined.ReplaceAllString(text, " grep")), "\n")) {
		if shellFile.MatchString(word) {
			s.follow(s.matching(word)...)
		}
	}
}

func wordsOf(text string) []string {
	words := make(map[string]bool)
	for _, word := range pathLike.FindAllString(strings.NewReplacer(`\`, "/", `"/`, "/", `'/`, "/").Replace(text), -1) {
		words[word] = true
	}
	return slices.Sorted(maps.Keys(words))
}

// withWildcards puts * for each variable and each command's output.
func withWildcards(code string) string {
	code = strings.ReplaceAll(code, "%~dp0", "./")
	for expansion.MatchString(code) {
		code = expansion.ReplaceAllString(code, "*")
	}
	return code
}

// programs are the files that one command runs.
func (s *search) programs(words []string) (files []string) {
	program := words[0]
	if program == "*" {
		program = "sh" // A variable names the interpreter.
	}
	files = slices.Clone(s.onWindows[windowsName(program)])
	if s.setsPath {
		files = append(files, s.named[program]...)
	}
	for _, name := range ofCommand(program, words[1:]) {
		// A bare wildcard in a folder is more often a case's pattern than a command.
		if !strings.HasSuffix(name, "*") {
			files = append(files, s.matching(name)...)
		}
	}
	return files
}

// mentioned gives the files that a word in dir could name, as a path or as a module.
func (s *search) mentioned(dir, word string) (files []string) {
	if strings.ContainsAny(word, "./") {
		files = s.matching(word)
	}
	module := strings.TrimLeft(strings.ReplaceAll(word, ".", "/"), "/")
	for _, stem := range []string{path.Join(dir, word), path.Join(dir, module)} {
		for _, ending := range []string{"", ".py", ".js", ".cjs", ".mjs", ".ts", ".rb", "/__init__.py", "/index.js"} {
			if file := stem + ending; slices.Contains(s.named[path.Base(file)], file) {
				files = append(files, file)
			}
		}
	}
	return files
}

// matching gives the files whose paths end in name, since the folder that a command runs in is not known.
func (s *search) matching(name string) (files []string) {
	name = anywhere.ReplaceAllString(path.Clean(strings.ReplaceAll(name, `\`, "/")), "")
	if path.IsAbs(name) || strings.Trim(name, "*./") == "" {
		return nil
	}
	candidates := s.named[path.Base(name)]
	if strings.Contains(path.Base(name), "*") {
		candidates = s.paths
	}
	for _, file := range candidates {
		if file == name || doublestar.MatchUnvalidated("**/"+name, file) {
			files = append(files, file)
		}
	}
	return files
}
