package files

import (
	"context"
	"fmt"
	"iter"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	maxMatches        = 100
	maxMatchesPerFile = 20
	maxMatchBytes     = 240
	shownBeforeHits   = 80
	maxQueryBytes     = 1000
	maxContext        = 20
	// maxShownLines bounds matches and their context together.
	maxShownLines = 600
)

// Query is what to look for in each line.
type Query struct {
	pattern  *regexp.Regexp
	mayMatch func(text string) bool
	context  int
}

// NewQuery looks for text, or for a regular expression. Context is how many lines to give on each side of a match.
func NewQuery(text string, isRegexp, ignoreCase bool, context int) (Query, error) {
	if text == "" || len(text) > maxQueryBytes {
		return Query{}, fault.New(fault.BadInput, "the query must have 1 to %d bytes", maxQueryBytes)
	}
	if context < 0 || context > maxContext {
		return Query{}, fault.New(fault.BadInput, "context must be 0 to %d lines", maxContext).Fix("To see more, read from a line on.")
	}
	if !isRegexp {
		text = regexp.QuoteMeta(text)
	}
	if ignoreCase {
		text = "(?i)" + text
	}
	pattern, err := regexp.Compile(text)
	if err != nil {
		return Query{}, fault.New(fault.BadInput, "%w", err).Fix("Correct the expression, or leave regex out to find the text as it is.")
	}
	return Query{pattern, prefilter(pattern), context}, nil
}

// Limit is how many matches fit in one result.
func (q Query) Limit() int { return min(maxMatches, maxShownLines/(1+2*q.context)) }

// Find gives the first matches among the lines, up to limit, and says whether there are more. No line is given twice.
func (q Query) Find(lines iter.Seq2[int, string], limit int) (found []Match, more bool) {
	var before []string
	toFollow := 0
	for number, line := range lines {
		var at []int
		if q.mayMatch(line) {
			at = q.pattern.FindStringIndex(line)
		}
		switch {
		case at != nil && len(found) == limit:
			return found, true
		case at != nil:
			for i := range before {
				before[i] = around(before[i], 0)
			}
			found, before, toFollow = append(found, Match{Line: number, Text: around(line, at[0]), Before: before}), nil, q.context
		case toFollow > 0:
			last := &found[len(found)-1]
			last.After, toFollow = append(last.After, around(line, 0)), toFollow-1
		case q.context > 0:
			before = append(before[max(len(before)+1-q.context, 0):], line)
		}
	}
	return found, false
}

// Lines numbers the lines of a text from 1, and gives those from first on, without their endings.
func Lines(text string, first int) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(text) {
			number++
			if number >= first && !yield(number, strings.TrimRight(line, "\r\n")) {
				return
			}
		}
	}
}

// Match is a line that a search found.
type Match struct {
	Path string `json:"path"`
	Line int    `json:"line"`
	Text string `json:"text"`
	// Before and After are the lines next to it, up to those of another match.
	Before []string `json:"before,omitempty"`
	After  []string `json:"after,omitempty"`
}

// Shown gives the match and its context, by line number.
func (m Match) Shown() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for i, line := range slices.Concat(m.Before, []string{m.Text}, m.After) {
			if !yield(m.Line-len(m.Before)+i, line) {
				return
			}
		}
	}
}

// Matches is what a search found.
type Matches struct {
	Matches []Match `json:"matches"`
	// Truncated says that there are more.
	Truncated bool `json:"truncated"`
	// MoreIn are the files that had more than their share.
	MoreIn []string `json:"more_in,omitempty"`
}

// Summary is for the audit log.
func (m Matches) Summary() string { return fmt.Sprint("lines found: ", len(m.Matches)) }

func (m Matches) String() string {
	if len(m.Matches) == 0 {
		return "Nothing matches."
	}
	var out strings.Builder
	for _, match := range m.Matches {
		for number, line := range match.Shown() {
			if number == match.Line {
				fmt.Fprintf(&out, "%s:%d: %s\n", match.Path, number, line)
			} else {
				fmt.Fprintf(&out, "%s-%d- %s\n", match.Path, number, line) // As grep shows context.
			}
		}
	}
	if m.Truncated {
		out.WriteString("[There are more")
		if len(m.MoreIn) > 0 {
			out.WriteString(", as in " + strings.Join(m.MoreIn, ", "))
		}
		out.WriteString(". Narrow the search with path, glob or a longer query.]")
	}
	return out.String()
}

// Search looks through the text files among paths, line by line. It follows no link.
func (f *Folder) Search(ctx context.Context, paths []string, query Query) (Matches, error) {
	found := Matches{Matches: []Match{}}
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
		if err != nil || !query.mayMatch(content) {
			continue
		}
		room := query.Limit() - len(found.Matches)
		share := room
		if len(paths) > 1 {
			share = min(room, maxMatchesPerFile, query.Limit()/2) // One noisy file must not hide the others.
		}
		matches, more := query.Find(Lines(content, 1), share)
		for _, match := range matches {
			match.Path = path
			found.Matches = append(found.Matches, match)
		}
		found.Truncated = found.Truncated || more
		if more && share == room {
			break
		}
		if more {
			found.MoreIn = append(found.MoreIn, path)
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
