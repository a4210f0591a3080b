package dotenv

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

const typographicQuotes = "“”„‘’‚«»"

var (
	valueEnd    = lazyregexp.New(`^(?:` + blank + `+#|` + blank + `*(?:\n|$))`)
	gap         = lazyregexp.New(`^(?:` + blank + `+(?:\\\n)?)+`)
	shellWord   = lazyregexp.New(`^(?:"(?:[^"\\]|\\(?s:.))*"|'[^']*'|(?:[^"'\\\s\p{Zs}]|\\.?)+)`)
	windowsWord = lazyregexp.New(`^[^\s\p{Zs}]+`)
	windowsText = lazyregexp.New(`^"?(?:[A-Za-z]:|\\|%\w+%)\\[^\\]`)

	// A quote that runs over a comment or another setting was left open by mistake.
	// Asking for "_" in the key lets the padded lines of a PEM block through.
	swallowedLine = lazyregexp.New(`\n[ \t]*(?:#|(?:export +)?(?:FLEET|\w*_\w*) *=)`)
	secondCommand = lazyregexp.New(`(?:^|[^\\])(?:;(?:\s|$)|\s[A-Za-z_]\w*=)`)
)

// scanShell finds the parts of a value as a shell would.
func (s *statement) scanShell(text string) (end int) {
	start := len(gap.FindString(text))
	s.windows = windowsText.MatchString(text[start:])
	word := shellWord
	if s.windows && text[start] != '"' {
		word = windowsWord
	}
	spaced := false
	for !valueEnd.MatchString(text[end:]) {
		if space := gap.FindString(text[end:]); space != "" {
			end, spaced = end+len(space), end > 0
			continue
		}
		part := word.FindString(text[end:])
		if part == "" || swallowedLine.MatchString(part) {
			s.Problem = unclosedQuote(firstLine(text))
			return len(firstLine(text))
		}
		s.parts, end = append(s.parts, part), end+len(part)
	}
	if len(s.parts) > 0 && !slices.ContainsFunc(s.parts, isQuoted) {
		s.parts, spaced = []string{text[start:end]}, false
	}
	s.Problem = checkParts(s.parts, spaced)
	return end
}

func checkParts(parts []string, spaced bool) *Problem {
	for i, part := range parts {
		switch {
		case isQuoted(part):
		case strings.Trim(part, typographicQuotes) != part:
			return typographic()
		case secondCommand.MatchString(part):
			return &Problem{"is followed by a ';' or by another assignment", "Give each assignment its own line, with the whole value in quotes."}
		case strings.HasSuffix(part, "$") && i+1 < len(parts):
			return &Problem{"uses the shell's $'...' quoting", "Use plain quotes."}
		}
	}
	if spaced {
		return &Problem{"has text outside its quotes", "Put the whole value in one pair of quotes, and start a comment with #."}
	}
	return nil
}

func unclosedQuote(line string) *Problem {
	switch {
	case strings.ContainsAny(line, typographicQuotes):
		return typographic()
	case strings.Contains(line, `\"`):
		return &Problem{"has a quote that is never closed, because a backslash escapes the closing one", "Remove the last backslash, or use single quotes."}
	}
	return &Problem{"has a quote that is never closed", "Close the quote. A value with an apostrophe in it goes in double quotes."}
}

func typographic() *Problem {
	return &Problem{"has typographic quotes, as a word processor types them", `Replace them with straight quotes (").`}
}

func isQuoted(part string) bool { return part[0] == '"' || part[0] == '\'' }

var (
	keyShape   = lazyregexp.New(`^[A-Za-z_]\w*$`)
	plainValue = lazyregexp.New(`^(?:[\pL\pN_./:@+,=-]+(?: [\pL\pN_./:@+,=-]+)*)?$`)
)

// Set replaces each assignment of key in text, keeping its "export" and its comment, or else adds one.
func Set(text, key, value string) (string, error) {
	if !keyShape.MatchString(key) {
		return "", fault.New(fault.BadSettings, "a key is not a shell variable's name").Fix("Use letters, digits and '_'.")
	}
	if strings.ContainsAny(value, "\r"+placeholder+string(utf8.RuneError)) {
		return "", fault.New(fault.BadSettings, "%s holds a carriage return, a NUL or bytes that are not UTF-8", key).Fix("Type the value again.")
	}
	line := key + "=" + quote(value)
	statements, _ := split(text, (*statement).scanShell)
	statements = slices.DeleteFunc(statements, func(s statement) bool { return s.Key != key })
	for _, s := range slices.Backward(statements) {
		text = text[:s.start] + line + text[s.end:]
	}
	if len(statements) > 0 {
		return text, nil
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text + line + "\n", nil
}

// quote writes text so that both [Parse] and a shell read it back. Reopening the quotes
// after a line break keeps the next line from looking like a setting of its own.
func quote(text string) string {
	if plainValue.MatchString(text) {
		return `"` + text + `"`
	}
	return "'" + strings.NewReplacer("'", `'\''`, "\n", "\n''").Replace(text) + "'"
}
