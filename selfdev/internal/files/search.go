package files

import (
	"context"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	maxMatches        = 100
	maxMatchesPerFile = 20
	maxMatchBytes     = 240
	shownBeforeHits   = 80
)

// Match is a line that a search found.
type Match struct {
	Path string `json:"path"`
	Line int    `json:"line"`
	Text string `json:"text"`
}

// Matches is what a search found.
type Matches struct {
	Matches []Match `json:"matches"`
	// Truncated says that there are more.
	Truncated bool `json:"truncated"`
}

// Summary is for the audit log.
func (m Matches) Summary() string { return fmt.Sprint("lines found: ", len(m.Matches)) }

func (m Matches) String() string {
	if len(m.Matches) == 0 {
		return "Nothing matches."
	}
	var out strings.Builder
	for _, match := range m.Matches {
		fmt.Fprintf(&out, "%s:%d: %s\n", match.Path, match.Line, match.Text)
	}
	if m.Truncated {
		out.WriteString("[There are more. Narrow the search with path, glob or a longer query.]")
	}
	return out.String()
}

// Search looks through the text files among paths, line by line. It follows no link.
func (f *Folder) Search(ctx context.Context, paths []string, pattern *regexp.Regexp) (Matches, error) {
	found, mayMatch := Matches{Matches: []Match{}}, prefilter(pattern)
	for _, path := range paths {
		if ctx.Err() != nil {
			return found, context.Cause(ctx)
		}
		data, _, err := f.load(path)
		if err != nil {
			continue
		}
		t, err := decode(path, data)
		content := t.shown()
		if err != nil || !mayMatch(content) {
			continue
		}
		// One noisy file must not hide the others.
		room := maxMatchesPerFile
		if len(paths) == 1 {
			room = maxMatches
		}
		for i, line := range strings.Split(strings.TrimSuffix(content, "\n"), "\n") {
			if !mayMatch(line) {
				continue
			}
			at := pattern.FindStringIndex(line)
			if at == nil {
				continue
			}
			if len(found.Matches) == maxMatches {
				found.Truncated = true
				return found, nil
			}
			room--
			if room < 0 {
				found.Truncated = true
				break
			}
			found.Matches = append(found.Matches, Match{path, i + 1, around(line, at[0])})
		}
	}
	return found, nil
}

// prefilter looks for the longest plain text that every match holds, which is many times faster than matching.
func prefilter(pattern *regexp.Regexp) func(text string) bool {
	longest := &syntax.Regexp{}
	if parsed, err := syntax.Parse(pattern.String(), syntax.Perl); err == nil {
		parts := []*syntax.Regexp{parsed}
		if parsed.Op == syntax.OpConcat {
			parts = parsed.Sub
		}
		for _, part := range parts {
			if part.Op == syntax.OpLiteral && len(part.Rune) > len(longest.Rune) {
				longest = part
			}
		}
	}
	if longest.Flags&syntax.FoldCase == 0 {
		needle := string(longest.Rune)
		return func(text string) bool { return strings.Contains(text, needle) }
	}
	needle := strings.ToUpper(string(longest.Rune))
	return func(text string) bool { return strings.Contains(strings.ToUpper(text), needle) }
}

// around keeps the part of a long line in which the match begins.
func around(line string, at int) string {
	if len(line) > maxMatchBytes && at > shownBeforeHits {
		line = "…" + line[len(plaintext.Cut(line, at-shownBeforeHits)):]
	}
	if len(line) > maxMatchBytes {
		line = plaintext.Cut(line, maxMatchBytes) + "…"
	}
	return strings.ToValidUTF8(line, "\ufffd")
}
