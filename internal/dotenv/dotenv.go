// Package dotenv reads and edits files of KEY=value lines: config.env, whose values expand as in
// a shell, and the watcher's secrets file, whose values do not. No error repeats a value.
package dotenv

import (
	"strings"
	"unicode/utf8"

	"github.com/joho/godotenv"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/userpath"
)

// MaxBytes is the size of the largest file that is read.
const MaxBytes = 1 << 20

const (
	// placeholder stands in for text that godotenv would misread. [ReadText] refuses a file that holds one.
	placeholder = "\x00"
	blank       = `[\t\f\p{Zs}]`
)

var (
	skippedLine = lazyregexp.New(`^` + blank + `*(export( +\w+)+ *)?(#.*)?$`)
	keyAndEqual = lazyregexp.New(`^` + blank + `*(?:export` + blank + `+)?([A-Za-z_]\w*)` + blank + `*=`)
)

// Value is what one key is set to.
type Value struct {
	Key, Text string
	Line      int
	// Literal says that the value began with a single quote.
	Literal bool
	// Problem is set if the value cannot be read. The rest of the file still can.
	Problem *Problem
}

// Problem is what is wrong with a value. Cause is a sentence without its subject.
type Problem struct{ Cause, Fix string }

// statement is one assignment as it stands in the file.
type statement struct {
	Value
	start, end int      // the bytes from the key to the end of the value
	parts      []string // adjoining pieces of the value, each bare or with its quotes
	windows    bool     // an unescaped Windows path, whose backslashes are plain characters
}

// ReadText decodes the file at path, however an editor saved it. The error for a missing file wraps fs.ErrNotExist.
func ReadText(path string) (string, error) {
	data, err := userpath.ReadHead(path, MaxBytes+1)
	text := plaintext.DecodeLines(data)
	switch {
	case err != nil:
		return "", fault.New(fault.BadSettings, "cannot %w", err).Fix("Name a file that this user may read.")
	case len(data) > MaxBytes:
		return "", fault.New(fault.BadSettings, "%s is over 1 MiB, too large for a settings file", path).Fix("Check that this is the file you meant.")
	case strings.Contains(text, placeholder):
		return "", fault.New(fault.BadSettings, "%s is not UTF-8 text: it is binary, or UTF-16 with no byte order mark", path).Fix("Save it as UTF-8.")
	}
	return text, nil
}

// split cuts text into assignments, and also returns the first line that is not one, or 0.
// scanValue fills in a statement from the text after its "=", and returns the value's length.
func split(text string, scanValue func(*statement, string) int) (statements []statement, strayLine int) {
	for pos, line := 0, 1; pos < len(text); line++ {
		end := pos
		if m := keyAndEqual.FindStringSubmatchIndex(firstLine(text[pos:])); m != nil {
			s := statement{Value: Value{Key: text[pos+m[2] : pos+m[3]], Line: line}, start: pos + m[2]}
			s.end = pos + m[1] + scanValue(&s, text[pos+m[1]:])
			statements = append(statements, s)
			end, line = s.end, line+strings.Count(text[pos:s.end], "\n")
		} else if strayLine == 0 && !skippedLine.MatchString(firstLine(text[pos:])) {
			strayLine = line
		}
		pos = end + len(firstLine(text[end:])) + 1
	}
	return statements, strayLine
}

// unquote has godotenv read one part of a value. What shield matches is hidden from godotenv and goes
// through substitute, because godotenv drops backslashes and expands $HOME to nothing.
func (s *statement) unquote(part string, shield lazyregexp.Regexp, substitute func(token string) string) string {
	var held []string
	shielded := shield.ReplaceAllStringFunc(part, func(token string) string {
		held = append(held, substitute(token))
		return placeholder
	})
	parsed, err := godotenv.Unmarshal("V=" + shielded)
	pieces := strings.Split(parsed["V"], placeholder)
	if err != nil || len(pieces) != len(held)+1 {
		s.fail("cannot be read", "Put the value in single quotes.") // godotenv's own error would quote the value.
		return ""
	}
	for i, text := range held {
		pieces[i] += text
	}
	text := strings.Join(pieces, "")
	if strings.ContainsRune(text, utf8.RuneError) {
		s.fail("holds bytes that are not UTF-8", "Save the file as UTF-8.")
	}
	return text
}

// fail keeps the statement's first problem.
func (s *statement) fail(cause, fix string) {
	if s.Problem == nil {
		s.Problem = &Problem{cause, fix}
	}
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}
