// Package excerpt shortens a test run's output to its two ends, and the failures between them.
package excerpt

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/clip"
)

const (
	maxLineBytes = 400
	// A runner prints a failure's details before its verdict, or after it.
	linesBefore, linesAfter = 8, 24

	failuresTitle = "[Failures from the part that is left out below]\n"
	endsTitle     = "[The output]\n"
	gap           = "…\n"
)

// line is the beginning of the line that lies between two offsets of the output.
type line struct {
	text       string
	start, end int64
}

// cost is the most that the line adds to an excerpt.
func (l line) cost() int { return len(gap) + len(l.text) + 1 }

// quota keeps the first lines that fit in it.
type quota struct {
	lines []line
	room  int
}

func (q *quota) add(l line) {
	if l.cost() <= q.room && !slices.Contains(q.lines, l) {
		q.lines = append(q.lines, l)
		q.room -= l.cost()
	}
}

// Buffer is a writer that keeps a bounded excerpt. Drop colours and mask secrets before they reach it.
type Buffer struct {
	limit int
	// short holds the ends that leave room for failures.
	long, short *clip.Buffer
	// Each kind has its own room, so that errors which passing tests log cannot crowd out a verdict.
	verdicts, details, hints, hintDetails, errors quota

	goLogs goLogs
	index  index

	partial    []byte
	start, end int64
	recent     []line
	// following takes the next toFollow lines.
	following *quota
	toFollow  int
}

// New makes a buffer that keeps about limit bytes.
func New(limit int) *Buffer {
	return &Buffer{
		limit: limit, long: clip.New(limit), short: clip.New(limit / 2), goLogs: goLogs{open: make(map[string][]line)},
		verdicts: quota{room: limit / 4}, details: quota{room: limit / 2},
		hints: quota{room: limit / 4}, hintDetails: quota{room: limit / 2}, errors: quota{room: limit / 2},
	}
}

// Of is the excerpt of a text.
func Of(text string, limit int) string {
	b := New(limit)
	_, _ = b.Write([]byte(text)) // It writes to memory.
	return b.String()
}

func (b *Buffer) Write(data []byte) (int, error) {
	_, _ = b.long.Write(data) // Both write to memory.
	_, _ = b.short.Write(data)
	for part := range bytes.Lines(data) {
		b.end += int64(len(part))
		b.partial = append(b.partial, part[:min(len(part), maxLineBytes-len(b.partial))]...)
		if part[len(part)-1] == '\n' {
			b.take(line{strings.TrimRight(string(b.partial), "\r\n"), b.start, b.end})
			b.partial, b.start = b.partial[:0], b.end
		}
	}
	return len(data), nil
}

func (b *Buffer) take(l line) {
	b.keep(&b.details, b.goLogs.take(l)...)
	kind := kindOf(l.text)
	b.index.take(kind, l.text)
	switch {
	case kind == pass:
		b.recent, b.toFollow = b.recent[:0], 0
	case kind == verdict:
		b.keep(&b.verdicts, l)
		b.keep(&b.details, b.recent...)
		b.recent, b.following, b.toFollow = b.recent[:0], &b.details, linesAfter
	case b.toFollow > 0 && b.following == &b.details:
		if kind == hint {
			b.keep(&b.hints, l) // The details may have used up their room.
		}
		b.keep(&b.details, l)
		b.toFollow--
	default:
		switch {
		case kind == hint:
			b.keep(&b.hints, l)
			b.keep(&b.hintDetails, b.recent...)
			b.following, b.toFollow = &b.hintDetails, 1+linesAfter
		case kind == errorMessage && (b.toFollow == 0 || b.following == &b.errors):
			b.following, b.toFollow = &b.errors, linesBefore
		}
		if b.toFollow > 0 {
			b.keep(b.following, l)
			b.toFollow--
		}
		if len(b.recent) == linesBefore {
			b.recent = slices.Delete(b.recent, 0, 1)
		}
		b.recent = append(b.recent, l)
	}
}

// keep passes over the lines that the head shows.
func (b *Buffer) keep(on *quota, lines ...line) {
	for _, l := range lines {
		if l.end > int64(b.limit/4) {
			on.add(l)
		}
	}
}

// failures are the lines that neither end shows, in their order.
func (b *Buffer) failures() []line {
	chosen := quota{room: b.limit/2 - len(failuresTitle) - len(endsTitle)}
	for _, l := range slices.Concat(b.verdicts.lines, b.details.lines, b.hints.lines, b.hintDetails.lines, b.errors.lines) {
		if l.start < b.end-int64(b.limit/4) {
			chosen.add(l)
		}
	}
	return slices.SortedFunc(slices.Values(chosen.lines), func(a, b line) int { return cmp.Compare(a.start, b.start) })
}

// Truncated reports whether the excerpt leaves anything out.
func (b *Buffer) Truncated() bool { return b.long.Omitted() > 0 }

// String is the excerpt, as valid UTF-8. The failures come first, so that whoever cuts it again keeps them.
func (b *Buffer) String() string {
	failures := b.failures()
	if !b.Truncated() || len(failures) == 0 {
		return b.long.String()
	}
	var out strings.Builder
	for i, l := range failures {
		if i > 0 && l.start != failures[i-1].end {
			out.WriteString(gap)
		}
		out.WriteString(l.text + "\n")
	}
	return failuresTitle + strings.ToValidUTF8(out.String(), "\ufffd") + endsTitle + b.short.String()
}
