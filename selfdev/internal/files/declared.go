package files

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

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
