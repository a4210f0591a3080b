package index

import (
	"strings"
	"unicode"
)

// definedBy gives the name that a line defines, or "". It goes by shapes that many languages share,
// which ranks files about as well as a parser for each of them does.
func definedBy(line string) string {
	rest := strings.TrimSpace(line)
	atMargin := strings.HasPrefix(line, rest)
	if method, ok := strings.CutPrefix(rest, "func ("); ok {
		_, rest, _ = strings.Cut(method, ") ")
		name, _ := cutName(rest)
		return name
	}
	rest = strings.TrimPrefix(strings.Replace(rest, "pub(crate)", "pub", 1), "#")
	for announced := false; ; {
		name, after := cutName(rest)
		switch name {
		case "", "if", "else", "for", "while", "switch", "match", "catch", "return", "new", "import", "from":
			return ""
		case "func", "function", "fn", "fun", "def", "define", "sub", "class", "struct", "enum", "trait", "interface", "type", "module":
			announced = true
		case "const", "var":
			announced = atMargin // Further in, it is local.
		default:
			// With no keyword, a function shows by its opening brace, or in C by standing at the margin.
			opens := strings.HasSuffix(after, "{") || atMargin && !strings.HasSuffix(after, ";")
			if announced || opens && strings.HasPrefix(after, "(") && !strings.Contains(after, "=>") {
				return name
			}
		}
		rest = strings.TrimPrefix(strings.TrimLeft(after, " \t*&<>[]"), "self.")
	}
}

// cutName cuts the identifier that text begins with.
func cutName(text string) (name, rest string) {
	end := strings.IndexFunc(text, func(r rune) bool { return !inName(r) })
	if end < 0 {
		return text, ""
	}
	return text[:end], text[end:]
}

func inName(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
