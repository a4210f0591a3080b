package secrets

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

const (
	// maxLineBytes is how much a [Writer] holds back while it waits for a line to end.
	maxLineBytes = 256 << 10
	// maxWordBytes is more than any token, so cutting a line this far from its end cuts none that is still arriving.
	maxWordBytes = 16 << 10
)

var keyArmour = lazyregexp.New(`-----(BEGIN|END) [A-Z0-9 ]*PRIVATE KEY`)

// Writer masks a stream, also where a secret is split across writes. It passes on whole lines.
type Writer struct {
	to      io.Writer
	scanner *Scanner
	// tiny masks the values that are too short for the scanner. It may be nil.
	tiny   *strings.Replacer
	held   []byte
	inKey  bool
	tokens tokenLines
}

// NewWriter masks the known shapes and the given values. Unlike [Mask], it masks a value however short it is,
// and inside longer words too: in a program's output a false match costs little.
func NewWriter(to io.Writer, own []string) *Writer {
	var values, tiny []string
	for _, value := range own {
		if trimmed := strings.TrimSpace(value); trimmed != "" && len(trimmed) < minOwnBytes {
			tiny = append(tiny, trimmed)
		}
		// The scanner leaves out the short lines of a longer secret, such as a lone brace, which are no secret themselves.
		values = append(append(values, value), strings.Split(value, "\n")...)
	}
	return &Writer{to: to, scanner: newScanner(values, func(string) bool { return false }), tiny: replacer(tiny)}
}

// replacer masks values wherever they stand, but inside a mask.
func replacer(values []string) *strings.Replacer {
	if len(values) == 0 {
		return nil
	}
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, value := range slices.Concat([]string{masked}, values) {
		pairs = append(pairs, littleEndian.encode(value), littleEndian.encode(masked), value, masked)
	}
	return strings.NewReplacer(pairs...)
}

func (w *Writer) Write(data []byte) (int, error) {
	end := bytes.LastIndexByte(data, '\n') + 1
	if end > 0 {
		end += len(w.held)
	}
	w.held = append(w.held, data...)
	ready := w.mask(string(w.held[:end]))
	w.held = w.held[:copy(w.held, w.held[end:])]
	if len(w.held) > maxLineBytes {
		// Masked before it is cut, so that a secret across the cut is seen whole.
		line := w.mask(string(w.held))
		cut := max(len(line)-maxWordBytes, 0)
		ready, w.held = ready+line[:cut], append(w.held[:0], line[cut:]...)
	}
	if ready == "" {
		return len(data), nil
	}
	_, err := io.WriteString(w.to, ready)
	return len(data), err
}

// Close passes on the last, unfinished line.
func (w *Writer) Close() error {
	if len(w.held) == 0 {
		return nil
	}
	_, err := io.WriteString(w.to, w.mask(string(w.held)))
	w.held = nil
	return err
}

func (w *Writer) mask(text string) string {
	if w.inKey || strings.Contains(withoutNULs(text), "PRIVATE KEY") {
		text = w.dropKeys(text)
	}
	text = w.scanner.Mask(w.tokens.mask(text))
	if w.tiny != nil {
		text = w.tiny.Replace(text)
	}
	return text
}

// withoutNULs makes ASCII of ASCII in UTF-16.
func withoutNULs(text string) string { return strings.ReplaceAll(text, "\x00", "") }

// dropKeys leaves out the lines of a private key, whose end may come in a later write.
func (w *Writer) dropKeys(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		plain := withoutNULs(line)
		armour := keyArmour.FindAllStringSubmatch(plain, -1)
		switch {
		case len(armour) > 0:
			w.inKey = armour[len(armour)-1][1] == "BEGIN"
			kept.WriteString(line)
		case !w.inKey || !keyLine.MatchString(plain):
			kept.WriteString(line)
		case plain != line: // After a newline's byte, either order of UTF-16 goes on with a NUL.
			kept.WriteString(bigEndian.encode(masked + "\n"))
		default:
			kept.WriteString(masked + "\n")
		}
	}
	return kept.String()
}

var keyLine = lazyregexp.New(`(^|\s)[A-Za-z0-9+/=]{16,}\s*$|^[A-Za-z0-9+/]+=+\s*$`)
