package files

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	maxReadLines = 2000
	// MaxReadBytes is the most that one call reads.
	MaxReadBytes = 48 << 10
	numberMark   = "| "
)

// Numbered puts a line's number before it.
func Numbered(number int, line string) string { return strconv.Itoa(number) + numberMark + line }

// Excerpt is some lines of a file.
type Excerpt struct {
	Path       string `json:"path"`
	Content    string `json:"content"`
	StartLine  int    `json:"start_line"`
	EndLine    int    `json:"end_line"`
	TotalLines int    `json:"total_lines"`
	// Notes say how the content differs from the whole file.
	Notes []string `json:"notes,omitempty"`
}

// Summary is for the audit log.
func (e Excerpt) Summary() string {
	return fmt.Sprintf("read %s, lines %d-%d", e.Path, e.StartLine, e.EndLine)
}

func (e Excerpt) String() string {
	if len(e.Notes) == 0 {
		return cmp.Or(e.Content, "[The file is empty.]")
	}
	return strings.TrimSuffix(e.Content, "\n") + "\n[" + strings.Join(e.Notes, " ") + "]"
}

// Excerpt gives lines first to last, counted from 1, or as many of them as fit. Zero means the file's own start or end.
func (t Text) Excerpt(first, last int, numbered bool) (Excerpt, error) {
	lines := slices.Collect(strings.Lines(t.shown()))
	first = cmp.Or(first, 1)
	if first < 1 || first > max(len(lines), 1) || last != 0 && last < first {
		return Excerpt{}, fault.New(fault.BadInput, "%q has %d lines, and that range is not among them", t.path, len(lines)).
			Fix("Lines count from 1, and end_line may not come before start_line.")
	}
	e := Excerpt{Path: t.path, StartLine: first, EndLine: first - 1, TotalLines: len(lines)}
	var content strings.Builder
	for _, line := range lines[first-1 : min(cmp.Or(last, len(lines)), len(lines), first-1+maxReadLines)] {
		if content.Len() > 0 && content.Len()+len(line) > MaxReadBytes {
			break
		}
		e.EndLine++
		if len(line) > MaxReadBytes {
			e.Notes = append(e.Notes, fmt.Sprintf("Line %d is cut to %d of its %d bytes.", e.EndLine, MaxReadBytes, len(line)))
		}
		line = plaintext.Cut(line, MaxReadBytes)
		if numbered {
			line = Numbered(e.EndLine, line)
		}
		content.WriteString(line)
	}
	e.Content = strings.ToValidUTF8(content.String(), "\ufffd")
	if t.unknownEncoding() {
		e.Notes = append(e.Notes, "The file's encoding is not UTF-8, and bytes that cannot be read are shown as \ufffd. Only its ASCII text can be changed, with edit_file.")
	}
	if first > 1 || e.EndLine < len(lines) {
		e.Notes = append(e.Notes, fmt.Sprintf("Lines %d-%d of %d; start_line and end_line choose others.", first, e.EndLine, len(lines)))
	}
	return e, nil
}
