package files

import (
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

const (
	maskedSecret = "[masked]"
	// maxWholeLineBytes is a length at which no client's limit cuts a line.
	maxWholeLineBytes = 3000
	lineStartBytes    = 500
)

// partialNote is how a result says that it holds only a part of a text.
var partialNote = lazyregexp.New(`Lines \d+-\d+ of \d+; start_line and end_line|\[Line \d+ is cut to \d+|\[… \d+ bytes left out …\]`)

// checkNoStandIn refuses content that gains what a tool's result showed in place of a file's real text.
func (e Editor) checkNoStandIn(t Text, content string) error {
	switch {
	case strings.Contains(content, "\ufffd") && !strings.Contains(t.raw, "\ufffd"):
		return fault.New(fault.BadInput, "the text for %q holds U+FFFD, which read_file shows for bytes of an unknown encoding", t.path).
			Fix("Write the character that is meant. If it is U+FFFD itself, write it as an escape.")
	case strings.Count(content, maskedSecret) > strings.Count(t.raw, maskedSecret) && e.holdsSecret(t):
		return t.errMasked()
	case len(partialNote.FindAllString(content, -1)) > len(partialNote.FindAllString(t.raw, -1)):
		return fault.New(fault.BadInput, "the text for %q holds a tool's note that it showed only a part, so the rest would be lost", t.path).
			Fix("Use edit_file to change a part of a file.")
	}
	return nil
}

func (e Editor) holdsSecret(t Text) bool { return secrets.New(e.Secrets).MaskOwn(t.raw) != t.raw }

func (t Text) errMasked() error {
	return fault.New(fault.BadInput, "%q holds a secret, which read_file shows as %s, and that is not the file's text", t.path, maskedSecret).
		Fix("Use edit_file on the text beside it. To take the secret out, write the file without it.")
}

// checkNoCutLine refuses content in which a very long line is begun, but is shorter than it was.
func (t Text) checkNoCutLine(content string) error {
	longest := make(map[string]int) // by the line's start
	for _, l := range splitLines(content) {
		if len(l.text) >= lineStartBytes {
			start := l.text[:lineStartBytes]
			longest[start] = max(longest[start], len(l.text))
		}
	}
	for i, l := range splitLines(t.shown()) {
		if len(l.text) <= maxWholeLineBytes {
			continue
		}
		if length, begun := longest[l.text[:lineStartBytes]]; begun && length < len(l.text) {
			return fault.New(fault.BadInput, "line %d of %q has %d bytes and would keep %d, as if it had been cut when it was read", i+1, t.path, len(l.text), length).
				Fix("Use edit_file, which keeps the rest of the line.")
		}
	}
	return nil
}
