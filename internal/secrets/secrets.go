// Package secrets recognises what must not leave a machine: its own secret
// values, private keys, passwords in URLs, and tokens of well-known shapes.
package secrets

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"sync"
)

const masked = "[masked]"

// Scanner finds and masks secrets. It may be used concurrently.
type Scanner struct {
	index index
	// reach is how far on either side of its start the text can decide whether something is a secret.
	reach int
}

var knownIndex = sync.OnceValue(func() *index {
	known := new(index)
	for i := range knownShapes {
		known.add(&knownShapes[i])
	}
	return known
})

// New makes a scanner for the known shapes and for own, this machine's secret values.
func New(own []string) *Scanner { return newScanner(own, isWeak) }

// newScanner takes the values for which wholeWord holds only where they stand as words of their own.
func newScanner(own []string, wholeWord func(value string) bool) *Scanner {
	s := &Scanner{index: *knownIndex(), reach: 2 * maxTokenBytes}
	for _, value := range slices.Compact(slices.Sorted(slices.Values(own))) {
		if value := strings.TrimSpace(value); len(value) >= minOwnBytes {
			s.index.add(ownShape(value, wholeWord(value)))
			s.reach = max(s.reach, maxSpellingGrowth*len(value))
		}
	}
	return s
}

// Find is [Scanner.Find] for a single text.
func Find(text string, own []string) (what string, found bool) { return New(own).Find(text) }

// FindKey is [Find] for private keys and tokens alone, where a URL with a password has to be let through.
func FindKey(text string) (what string, found bool) {
	for found := range knownIndex().search(text) {
		if found.what != passwordInURL {
			return found.what, true
		}
	}
	return "", false
}

// Mask is [Scanner.Mask] for a single text.
func Mask(text string, own []string) string { return New(own).Mask(text) }

// Find says what kind of secret text holds, in words that never include it.
// An own value that is a placeholder, such as "password", does not count.
func (s *Scanner) Find(text string) (what string, found bool) {
	for found := range s.index.search(text) {
		if !found.placeholder {
			return found.what, true
		}
	}
	return "", false
}

// Mask replaces with "[masked]" all that [Scanner.Find] would report, and own values that are placeholders too.
func (s *Scanner) Mask(text string) string {
	return mask(text, s.index.search(text), func(span) bool { return true })
}

// MaskOwn masks this machine's own values only, for text in which a mask over anything else would do damage.
func (s *Scanner) MaskOwn(text string) string {
	return mask(text, s.index.search(text), func(found span) bool { return found.own && !found.placeholder })
}

// span is where one secret lies in a text.
type span struct {
	*shape
	start, end int
	order      byteOrder
}

// mask writes each mask in the encoding of its secret, so that the text can still be decoded.
func mask(text string, found iter.Seq[span], wanted func(span) bool) string {
	var out strings.Builder
	done := 0
	for _, s := range slices.SortedFunc(found, func(a, b span) int { return cmp.Compare(a.start, b.start) }) {
		if !wanted(s) {
			continue
		}
		switch {
		case s.start >= done:
			out.WriteString(text[done:s.start])
			out.WriteString(s.order.encode(masked))
			done = s.end
		case s.order == notUTF16: // It only lengthens the last mask.
			done = max(done, s.end)
		default: // By whole code units, since ASCII in UTF-16 is also found a byte further on, in the other order.
			done += max(s.end-done, 0) &^ 1
		}
	}
	if done == 0 {
		return text
	}
	return out.String() + text[done:]
}
