package excerpt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	maxIndexed     = 20
	maxIndexedLine = 200
)

// index has the first lines of each kind that tells of a failure, wherever they lie in the output.
type index struct {
	lines  int
	byKind [errorMessage + 1]struct {
		first []indexed
		count int
	}
}

type indexed struct {
	number int
	text   string
}

func (x *index) take(k kind, text string) {
	x.lines++
	if k < verdict {
		return
	}
	if k == verdict && (strings.HasPrefix(text, "E ") || strings.HasPrefix(text, "_")) {
		k = hint // pytest's details would crowd out its summary, which has one line for each failure.
	}
	found := &x.byKind[k]
	found.count++
	if found.count <= maxIndexed {
		found.first = append(found.first, indexed{x.lines, text})
	}
}

// Failures gives the first lines that say what failed, each after its number. Hints and errors get the room that verdicts leave.
func (b *Buffer) Failures() (lines []string) {
	x := b.index
	x.take(kindOf(string(b.partial)), string(b.partial)) // The last line may have no end.
	chosen := slices.Concat(x.byKind[verdict].first, x.byKind[hint].first, x.byKind[errorMessage].first)
	chosen = chosen[:min(len(chosen), maxIndexed)]
	slices.SortFunc(chosen, func(a, b indexed) int { return a.number - b.number })
	for _, l := range chosen {
		text := strings.ToValidUTF8(l.text, "\ufffd")
		lines = append(lines, fmt.Sprintf("%d| %s", l.number, plaintext.Cut(plaintext.Line(text), maxIndexedLine)))
	}
	if more := x.byKind[verdict].count - maxIndexed; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more such lines", more))
	}
	return lines
}
