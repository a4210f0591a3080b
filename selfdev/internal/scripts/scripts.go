// Package scripts finds the files of a repository that a shell line runs as programs.
package scripts

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

var (
	token       = lazyregexp.New(`[;&|()\n]|(?:"[^"]*"|'[^']*'|[^\s;&|()"'])+`)
	quoted      = lazyregexp.New(`"([^"]*)"|'([^']*)'`)
	here        = lazyregexp.New(`^\$(PWD|\{PWD\})/`)
	interpreter = lazyregexp.New(`^((ba|da|z|k)?sh|\.|source|python[\d.]*|py|node|deno|bun|tsx|ts-node|ruby|perl|php|lua|pwsh|powershell|Rscript|bats)(\.exe)?$`)
	// prelude is what can stand before a program: a wrapper, its options and numbers, a variable, a keyword.
	prelude = lazyregexp.New(`^(env|exec|time|timeout|nice|nohup|xargs|command|call|xvfb-run|npx|uv|poetry|pipenv|bundle|run|` +
		`if|then|elif|else|do|while|until|!|\{|-.*|[\d.]+[smh]|\d+|\w+=.*)$`)
	batchFile = lazyregexp.New(`(?i)\.(bat|cmd)$`)
)

// Of gives paths from the folder in which line starts. They need not exist: one that does not must not
// be made either. Files that are only a program's data, and what a script runs in turn, are not among them: see [Called].
func Of(line string) (found []string) {
	dir := "."
	for _, words := range commands(line) {
		if len(words) > 1 && words[0] == "cd" {
			dir = path.Join(dir, words[1])
		}
		for _, script := range ofCommand(words[0], words[1:]) {
			script = strings.ReplaceAll(script, `\`, "/")
			if inside := path.Join(dir, script); !path.IsAbs(script) && fs.ValidPath(inside) && inside != "." {
				found = append(found, inside)
			}
		}
	}
	return found
}

// OfProgram is [Of] for a program and its arguments, which no shell has to split.
func OfProgram(words []string) []string {
	var line strings.Builder
	for _, word := range words {
		line.WriteString(" '" + strings.ReplaceAll(word, "'", `'"'"'`) + "'")
	}
	return Of(line.String())
}

// commands splits shell code into its commands, each from its program on.
func commands(line string) (all [][]string) {
	var words []string
	for _, word := range append(token.FindAllString(line, -1), ";") {
		if strings.Trim(word, ";&|()\n") != "" {
			words = append(words, here.ReplaceAllString(quoted.ReplaceAllString(word, "$1$2"), "./"))
			continue
		}
		for len(words) > 0 && prelude.MatchString(words[0]) {
			words = words[1:]
		}
		if len(words) > 0 {
			all = append(all, words)
		}
		words = nil
	}
	return all
}

func ofCommand(program string, arguments []string) (found []string) {
	program = strings.ReplaceAll(program, `\`, "/")
	if strings.Contains(program, "/") || batchFile.MatchString(program) {
		found = append(found, program)
	}
	switch name := path.Base(program); {
	case interpreter.MatchString(name), name == "go" && slices.Index(arguments, "run") == 0:
		return append(found, ofInterpreter(name, arguments)...)
	case slices.Contains([]string{"make", "awk", "gawk"}, name) && slices.Contains(arguments, "-f"):
		return append(found, ofInterpreter(name, arguments[slices.Index(arguments, "-f"):])...)
	}
	return found
}

func ofInterpreter(name string, arguments []string) (found []string) {
	shell := strings.HasSuffix(name, "sh")
	for i := 0; i < len(arguments); i++ {
		word, next := arguments[i], strings.Join(arguments[i+1:min(i+2, len(arguments))], "")
		short := strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--")
		switch {
		case shell && short && strings.HasSuffix(word, "c"):
			return append(found, Of(next)...)
		case shell && word == "-n": // It only checks the syntax.
			return found
		case word == "<": // The code comes from the next word.
		case word == "-m": // Python looks in the current folder first, even for its own modules.
			module := strings.ReplaceAll(next, ".", "/")
			return append(found, module+".py", module+"/__init__.py", module+"/__main__.py")
		case !shell && slices.Contains([]string{"-c", "-e", "-p", "--test", "test"}, word):
			return found // Code follows, or tests.
		case slices.Contains([]string{"-r", "--require", "--import"}, word):
			found, i = append(found, next), i+1
		case shell && short && strings.HasSuffix(word, "o"), word == "-W", word == "-X":
			i++
		case !strings.HasPrefix(word, "-") && word != "run":
			return append(found, strings.TrimPrefix(word, "<"))
		}
	}
	return found
}
