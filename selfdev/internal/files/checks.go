package files

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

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
var partialNote = lazyregexp.New(`Lines \d+-\d+ of \d+; start_line and end_line|\[Line \d+ is cut to \d+|\[… \d+ bytes left out …\]|\[Budgets left: \d`)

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
	case t.hasLineNumbers(content):
		return t.errLineNumbers()
	}
	return nil
}

var numberedLine = lazyregexp.New(`^\d+\| `)

func (t Text) errLineNumbers() error {
	return fault.New(fault.BadInput, "the text for %q holds the line numbers that a tool showed", t.path).Fix("Leave out each number and the | after it.")
}

// hasLineNumbers reports whether content has a line of the file after its own number, as [Numbered] shows it.
func (t Text) hasLineNumbers(content string) bool {
	old := splitLines(t.shown())
	return slices.ContainsFunc(splitLines(content), func(l line) bool {
		digits, text, _ := strings.Cut(l.text, numberMark)
		n, err := strconv.Atoi(digits)
		return err == nil && n >= 1 && n <= len(old) && text != "" && old[n-1].text == text && !strings.Contains(t.raw, l.text)
	})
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

// headerBytes is as far as a browser looks for a page's encoding.
const headerBytes = 1024

// legacyHeader matches how XML, HTML, CSS, Python and Ruby name an encoding that is not Unicode.
var legacyHeader = lazyregexp.New(`(?i)\A(?:<\?xml[^>]*encoding\s*=\s*["']|\s*<(?s:.*)meta[^>]*charset\s*=\s*["']?|@charset "|(?:.*\n)?[ \t]*#.*coding[:=][ \t]*)` +
	`((?:iso|latin|windows|cp\d|ibm|koi8|shift|sjis|euc|gb|big5)[\w-]*)`)

// checkDeclared refuses text that its readers would not get in the encoding that is declared for it.
// The folder has a file as git stores it, so one with a working-tree-encoding is UTF-8 here.
func (e Editor) checkDeclared(ctx context.Context, t Text, raw string) error {
	if t.unknownEncoding() {
		return nil // Only its ASCII has changed.
	}
	declared, err := e.Git.EncodingOf(ctx, t.path, string(t.encode(raw)))
	switch {
	case err != nil:
		return err
	case declared.Lacks:
		return fault.New(fault.BadInput, "%q has the encoding %s, in which git cannot write that text", t.path, declared.Name).
			Fix("Use only characters that the encoding has.")
	case declared.Name != "" || t.mark != "" || !isASCII(t.raw) || isASCII(raw):
		return nil // The bytes tell more than a header does.
	}
	if header := legacyHeader.FindStringSubmatch(raw[:min(len(raw), headerBytes)]); header != nil {
		return fault.New(fault.BadInput, "%q says that its encoding is %s, but that text would be written in UTF-8", t.path, header[1]).
			Fix("Write what is not ASCII as escapes, or make the header say UTF-8.")
	}
	return nil
}

func isASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}
