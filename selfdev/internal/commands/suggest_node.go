package commands

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

var (
	// A script's flags and variables that decide how code is loaded, without which the tool would fail on it.
	loadingSwitch   = lazyregexp.New(`^--(no-)?experimental-[a-z-]+$`)
	loadingFlag     = lazyregexp.New(`^(-r|--require|--import|--(experimental-)?loader|--config|--ext)(=[\w@./,-]+)?$`)
	loadingValue    = lazyregexp.New(`^[\w@.][\w@./,-]*$`)
	loadingVariable = lazyregexp.New(`^NODE_(OPTIONS|ENV)=[\w=-]+$`)
)

// nodePackage is package.json.
type nodePackage struct {
	Scripts         map[string]string `json:"scripts"`
	Dependencies    map[string]string `json:"dependencies"`
	DevDependencies map[string]string `json:"devDependencies"`
}

func forNode(p Project) (proposals []proposal) {
	var n nodePackage
	if !p.has("package.json") || json.Unmarshal([]byte(strings.TrimPrefix(p.Read("package.json"), "\ufeff")), &n) != nil {
		return nil
	}
	if test, found := n.test(p.TestCommand); found {
		proposals = append(proposals, test)
	}
	if p.has("tsconfig.json") && (n.dependsOn("typescript") || n.uses("tsc")) {
		proposals = append(proposals, proposal{
			name: "typecheck", description: "Check the types", words: []string{"node_modules/.bin/tsc", "--noEmit"}, needs: "typescript",
		})
	} else if n.Scripts["build"] != "" {
		proposals = append(proposals, proposal{name: "build", description: "Run the build script", words: []string{"npm", "run", "build"}})
	}
	if n.uses("eslint") {
		lint := n.installed("eslint", pathWord)
		lint.name, lint.description, lint.args = "lint", "Lint a file or folder", []parameter{anyPath}
		proposals = append(proposals, lint)
	}
	if n.uses("prettier") {
		format := n.installed("prettier", "--write", pathWord)
		format.name, format.description, format.args, format.writes = "format", formatDescription, []parameter{onePath}, true
		proposals = append(proposals, format)
	}
	return proposals
}

// test prefers the runner that the gate or a script calls to one that is only installed.
func (n nodePackage) test(gate string) (_ proposal, found bool) {
	runners := []string{"vitest", "jest", "mocha", "node"}
	for _, line := range slices.Concat([]string{gate}, n.scripts()) {
		for _, runner := range runners {
			if callOf(runner, line) != nil {
				return n.testWith(runner), true
			}
		}
	}
	for _, runner := range runners {
		if runner != "node" && n.dependsOn(runner) {
			return n.testWith(runner), true
		}
	}
	return proposal{}, false
}

func (n nodePackage) testWith(runner string) (test proposal) {
	switch runner {
	case "vitest":
		test = n.installed(runner, "run", "-t", nameWord, pathWord)
	case "jest":
		test = n.installed(runner, "-t", nameWord, "--runTestsByPath", pathWord)
	case "mocha":
		test = n.installed(runner, "--grep", nameWord, pathWord)
	default:
		flags, env := n.loading(runner)
		test = proposal{words: slices.Concat([]string{"node"}, flags, []string{"--test", "--test-name-pattern=" + nameWord, pathWord}), env: env}
	}
	test.name, test.description = "test", "Run a file's tests whose names match a regular expression"
	test.args = []parameter{onePath, namePattern}
	return test
}

// installed calls a tool of node_modules directly, since npx would try to download one that is missing.
func (n nodePackage) installed(tool string, arguments ...string) proposal {
	flags, env := n.loading(tool)
	return proposal{words: slices.Concat([]string{"node_modules/.bin/" + tool}, arguments, flags), env: env, needs: tool}
}

func (n nodePackage) dependsOn(name string) bool {
	return n.Dependencies[name] != "" || n.DevDependencies[name] != ""
}

func (n nodePackage) uses(tool string) bool { return n.dependsOn(tool) || n.call(tool) != nil }

// scripts gives the scripts' lines, with those of test and lint first.
func (n nodePackage) scripts() (lines []string) {
	for _, name := range slices.Concat([]string{"test", "lint"}, slices.Sorted(maps.Keys(n.Scripts))) {
		lines = append(lines, n.Scripts[name])
	}
	return lines
}

// call gives the words of the first command of a script that runs the tool.
func (n nodePackage) call(tool string) []string {
	return callOf(tool, strings.Join(n.scripts(), "\n"))
}

// callOf takes node to mean its test runner. It passes over a tool that is downloaded for the occasion.
func callOf(tool, line string) []string {
	for _, command := range strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune("&|;\n", r) }) {
		words := strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(command))
		at := slices.IndexFunc(words, func(word string) bool {
			return word == tool || strings.Contains(word, "node_modules/") && strings.TrimSuffix(path.Base(word), ".js") == tool
		})
		if at < 0 || tool == "node" && !slices.Contains(words, "--test") {
			continue
		}
		if !slices.ContainsFunc(words[:at], func(word string) bool { return word == "npx" || word == "dlx" || word == "bunx" }) {
			return words
		}
	}
	return nil
}

// loading gives the flags and variables with which the project's own script makes the tool understand its code.
func (n nodePackage) loading(tool string) (flags, env []string) {
	words := n.call(tool)
	variables := make(map[string]string)
	reached := false
	for i, word := range words {
		switch {
		case loadingVariable.MatchString(word):
			key, value, _ := strings.Cut(word, "=")
			variables[key] = value
		case !reached && loadingSwitch.MatchString(word): // As in `node --experimental-vm-modules node_modules/jest/bin/jest.js`.
			variables["NODE_OPTIONS"] = strings.TrimSpace(variables["NODE_OPTIONS"] + " " + word)
		case !reached:
			reached = strings.TrimSuffix(path.Base(word), ".js") == tool
		case loadingFlag.MatchString(word) && !strings.Contains(word, "="):
			if i+1 < len(words) && loadingValue.MatchString(words[i+1]) {
				flags = append(flags, word, words[i+1])
			}
		case loadingFlag.MatchString(word), loadingSwitch.MatchString(word):
			flags = append(flags, word)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, key+"="+variables[key])
	}
	return flags, env
}
