package dotenv

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// LiteralFix tells how to keep a value from being expanded.
const LiteralFix = "For the characters themselves, put the value in single quotes."

const expansions = "`" + `|\$\{(?:[^{}]|\{[^{}]*\})*\}|\$[A-Za-z_]\w*|\$[({0-9$@*#?!]?`

// What is shielded in each kind of text. A backslash that is matched alone is kept.
var (
	inSingleQuotes = lazyregexp.New(`\\`)
	inDoubleQuotes = lazyregexp.New(`\\[\\"$\n` + "`]?|" + expansions)
	inBareText     = lazyregexp.New(`\\[^\pL\pN._%-]?|` + expansions)
	inWindowsPath  = lazyregexp.New(`\\|` + expansions)

	reference = lazyregexp.New(`(?s)^\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?:(:?-)(.*))?\})$`)
)

// File is a parsed config.env.
type File struct {
	Values map[string]Value
	// StrayLine is the first line that is not an assignment, or 0.
	StrayLine int
	// Inherited has the variables that values looked up in the environment.
	Inherited map[string]bool
}

// Parse gives each assignment the value that a shell would, but runs no commands.
func Parse(text string) File {
	statements, strayLine := split(text, (*statement).scanShell)
	e := expander{file: File{map[string]Value{}, strayLine, map[string]bool{}}, room: 2 * MaxBytes}
	for _, s := range statements {
		if s.Problem == nil && len(s.parts) > 0 {
			e.evaluate(&s)
		}
		e.file.Values[s.Key] = s.Value
	}
	return e.file
}

type expander struct {
	file    File // the assignments before the current one
	current *statement
	room    int // bytes that may still be substituted, since a few lines of A=$A$A would fill memory
}

func (e *expander) evaluate(s *statement) {
	e.current = s
	var text strings.Builder
	for _, part := range s.parts {
		shield := shieldFor(part, s.windows)
		text.WriteString(s.unquote(part, shield, func(token string) string { return e.substitute(token, shield) }))
	}
	s.Text, s.Literal = text.String(), s.parts[0][0] == '\''
	if rest, ok := CutTilde(s.Text); ok && s.parts[0][0] == '~' {
		s.Text = e.variable("HOME", "", "", nil) + rest
	}
}

func shieldFor(part string, windows bool) lazyregexp.Regexp {
	switch {
	case part[0] == '\'':
		return inSingleQuotes
	case windows:
		return inWindowsPath
	case part[0] == '"':
		return inDoubleQuotes
	}
	return inBareText
}

func (e *expander) substitute(token string, shield lazyregexp.Regexp) string {
	switch {
	case token == `\` || token == "$":
		return token
	case token == "\\\n":
		return ""
	case token[0] == '\\':
		return token[1:]
	case token == "`" || token == "$(":
		e.current.fail("uses $(...) or backticks, and Fleetpost runs no commands from its settings", "Write the command's result in its place. "+LiteralFix)
		return ""
	}
	m := reference.FindStringSubmatch(token)
	if m == nil {
		e.current.fail("has a $ that is not $NAME, ${NAME} or ${NAME:-default}", "Use one of those forms. "+LiteralFix)
		return ""
	}
	return e.variable(cmp.Or(m[1], m[2]), m[3], m[4], shield)
}

// variable expands ${name}, or with an operator ${name-fallback} or ${name:-fallback}.
func (e *expander) variable(name, operator, fallback string, shield lazyregexp.Regexp) string {
	if _, inFile := e.file.Values[name]; !inFile {
		e.file.Inherited[name] = true
	}
	v, set := e.file.Lookup(name)
	switch {
	case v.Problem != nil:
		e.current.fail(fmt.Sprintf("uses the variable from line %d, which cannot be read", v.Line), v.Problem.Fix)
	case operator != "" && !set, operator == ":-" && v.Text == "":
		return shield.ReplaceAllStringFunc(fallback, func(token string) string { return e.substitute(token, shield) })
	case !set:
		e.current.fail("uses a variable that is not set", "Set it above this line or in the environment, or write its value out. "+LiteralFix)
	case len(v.Text) > e.room:
		e.current.fail("grows too large as its variables expand", "Write its value out.")
	default:
		e.room -= len(v.Text)
		return v.Text
	}
	return ""
}

// Lookup finds a variable among the file's keys, then in the environment.
func (f File) Lookup(name string) (Value, bool) {
	if v, set := f.Values[name]; set {
		return v, true
	}
	text, set := os.LookupEnv(name)
	if !set && name == "HOME" {
		home, err := os.UserHomeDir() // Windows has no $HOME.
		return Value{Text: home}, err == nil
	}
	return Value{Text: text}, set
}

// CutTilde returns what follows a leading "~" that stands for the home folder.
func CutTilde(path string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(path, "~")
	return rest, ok && (rest == "" || os.IsPathSeparator(rest[0]))
}
