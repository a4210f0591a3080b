package commands

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// Project is what [Suggest] goes by.
type Project struct {
	// Files names what is at the repository's root.
	Files []string
	// Read gives the text of one of them, or nothing if it cannot be read.
	Read func(name string) string
	// SetupCommand and TestCommand are the owner's.
	SetupCommand, TestCommand string
}

func (p Project) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(p.Files, name) })
}

// Suggestion is a file for SELF_DEV_COMMANDS.
type Suggestion struct {
	Languages []string
	// File is empty if nothing is known to run in the repository.
	File string
	// Needs names the tools that come with no toolchain. A run has no network, so set-up must install them.
	Needs []string
}

// proposal is one suggested command.
type proposal struct {
	name, description string
	words             []string
	args              []parameter
	// env holds entries of the form KEY=value.
	env    []string
	writes bool
	// needs is the tool that it runs, if that has to be installed.
	needs string
}

// parameter must be given, unless it has a default or its pattern allows nothing.
type parameter struct{ name, pattern, preset string }

const (
	nameWord = "$FLEET_ARG_NAME"
	pathWord = "$FLEET_ARG_PATH"
	// pathPattern leaves out a leading @, with which several tools read flags from a file.
	pathPattern = `[\w.].*`

	formatDescription = "Format one file or folder"
)

var (
	// onePath has no default, so that a formatter touches only what the agent names.
	onePath = parameter{"path", pathPattern, ""}
	anyPath = parameter{"path", pathPattern, "."}
	// namePattern is a regular expression for tests' names, and namePart any filter for which nothing means all.
	namePattern = parameter{"name", ".+", "."}
	namePart    = parameter{"name", ".*", ""}
)

// Suggest proposes a test of one file or name, a build, a linter and a formatter, of the tools that the project uses.
func Suggest(p Project) Suggestion {
	type language struct {
		name      string
		proposals []proposal
	}
	languages := slices.DeleteFunc([]language{
		{"Go", forGo(p)}, {"Node", forNode(p)}, {"Python", forPython(p)}, {"Rust", forRust(p)},
	}, func(l language) bool { return len(l.proposals) == 0 })
	if len(languages) == 0 {
		return Suggestion{}
	}
	s := Suggestion{File: "version: 1\ncommands:\n"}
	for _, l := range languages {
		s.Languages = append(s.Languages, l.name)
		for _, c := range l.proposals {
			if len(languages) > 1 {
				c.name = strings.ToLower(l.name) + "-" + c.name
			}
			if c.needs != "" && !slices.Contains(s.Needs, c.needs) {
				s.Needs = append(s.Needs, c.needs)
			}
			s.File += c.yaml()
		}
	}
	return s
}

// yaml lays the command out as a person would write it.
func (c proposal) yaml() string {
	var words []string
	for _, word := range c.words {
		words = append(words, scalar(word))
	}
	var out strings.Builder
	fmt.Fprintf(&out, "  %s:\n    description: %s\n    command: [%s]\n", c.name, c.description, strings.Join(words, ", "))
	if len(c.args) > 0 {
		out.WriteString("    args:\n")
	}
	for _, a := range c.args {
		preset := ""
		if a.preset != "" {
			preset = ", default: " + scalar(a.preset)
		}
		fmt.Fprintf(&out, "      %s: {pattern: %s%s}\n", a.name, scalar(a.pattern), preset)
	}
	if len(c.env) > 0 {
		out.WriteString("    env:\n")
	}
	for _, entry := range c.env {
		key, value, _ := strings.Cut(entry, "=")
		fmt.Fprintf(&out, "      %s: %s\n", key, scalar(value))
	}
	if c.writes {
		out.WriteString("    writes: true\n")
	}
	return out.String()
}

// needsNoQuotes matches only words that YAML reads as text.
var needsNoQuotes = lazyregexp.New(`^(--?[a-zA-Z]|[a-zA-Z$]|\.\w*/)[\w./=$-]*$`)

func scalar(word string) string {
	if needsNoQuotes.MatchString(word) && !slices.Contains([]string{"null", "true", "false"}, strings.ToLower(word)) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", "''") + "'"
}

func forGo(p Project) []proposal {
	if !p.has("go.mod") {
		return nil
	}
	const packageWord = "$FLEET_ARG_PACKAGE"
	packages := parameter{"package", `\.(/[\w./-]*)?`, "./..."}
	return []proposal{
		{
			name: "test", description: "Run a package's tests whose names match a regular expression",
			words: []string{"go", "test", "-run", nameWord, packageWord},
			args:  []parameter{packages, namePattern},
		},
		{name: "build", description: "Compile every package", words: []string{"go", "build", "./..."}},
		{name: "lint", description: "Compile and vet a package and its tests", words: []string{"go", "vet", packageWord}, args: []parameter{packages}},
		{name: "format", description: formatDescription, words: []string{"gofmt", "-l", "-w", pathWord}, args: []parameter{onePath}, writes: true},
	}
}

var rustEdition = lazyregexp.New(`(?m)^\s*(?:[\w.]+\.)?edition\s*=\s*["'](\d{4})["']`)

func forRust(p Project) []proposal {
	if !p.has("Cargo.toml") {
		return nil
	}
	// `cargo fmt` cannot be kept to one file, and rustfmt does not read Cargo.toml.
	manifest, format := p.Read("Cargo.toml"), []string{"rustfmt"}
	if edition := rustEdition.FindStringSubmatch(manifest); edition != nil {
		format = append(format, "--edition="+edition[1])
	} else if !strings.Contains(manifest, "[package]") {
		format = append(format, "--edition=2021") // Only the workspace's members say, and this one reads most code.
	}
	return []proposal{
		{
			name: "test", description: "Run the tests whose names contain a text",
			words: []string{"cargo", "test", "--offline", "--workspace", nameWord}, args: []parameter{namePart},
		},
		{name: "build", description: "Check that the code and its tests compile", words: []string{"cargo", "check", "--offline", "--workspace", "--tests"}},
		{name: "lint", description: "Lint the code and its tests", words: []string{"cargo", "clippy", "--offline", "--workspace", "--tests"}},
		{name: "format", description: "Format a file and the modules that it declares", words: append(format, pathWord), args: []parameter{onePath}, writes: true},
	}
}
