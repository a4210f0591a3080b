package letter

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// maxName leaves room under crypt's 143 bytes for the mark that Variant adds.
const maxName = 128

// FileName is the name that a plain letter has in every inbox.
func FileName(h Header) string {
	start, end := nameEnds(h)
	slug := strings.Trim(plaintext.Cut(Slug(title(h)), maxName-len(start)-len(end)), "-")
	return start + cmp.Or(slug, "letter") + end
}

// Slug gives the words of a text as a file's name has them.
func Slug(text string) string {
	return strings.Join(strings.FieldsFunc(norm.NFC.String(strings.ToLower(text)), func(r rune) bool {
		// Some backends refuse what lies outside the Basic Multilingual Plane.
		return r > 0xffff || !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mn, unicode.Mc) || unicode.Is(unicode.Variation_Selector, r)
	}), "-")
}

// SealedName tells only who wrote a letter, and on which day. [FileName] never gives such a name.
func SealedName(h Header) string {
	start, end := nameEnds(h)
	return start + end[1:]
}

// ResealedName is that of a letter which was sealed again, to the key with that id.
func ResealedName(h Header, key string) string {
	start, end := nameEnds(h)
	return start + key[:8] + end
}

var keyInName = lazyregexp.New(`^[0-9a-f]{8}$`)

// IsSealedName reports whether name is one that the letter has when it is sealed, to any key.
func IsSealedName(name string, h Header) bool {
	start, end := nameEnds(h)
	return name == SealedName(h) || IsNameOf(name, h) && keyInName.MatchString(strings.TrimSuffix(name[len(start):], end))
}

func nameEnds(h Header) (start, end string) {
	return fmt.Sprintf("%s-from-%s-", h.Created.UTC().Format(time.DateOnly), h.From), "-" + h.ID + ".md"
}

// title is what a name tells of a letter. The topics of a job, its statuses and its cancel
// hold its arguments, and names end up in servers' logs and on sync clients' screens.
func title(h Header) string {
	switch {
	case h.Kind == Job && h.Job != nil:
		return "job " + h.Job.Kind
	case h.Kind == Job || h.Kind == Status || h.Kind == Cancel || h.Kind == Follow:
		return string(h.Kind)
	}
	return h.Topic
}

// IsNameOf reports whether name is the letter's, whichever words its sender put in the middle.
func IsNameOf(name string, h Header) bool {
	start, end := nameEnds(h)
	return strings.HasPrefix(name, start) && strings.HasSuffix(name, end)
}

var ourName = lazyregexp.New(`^\d{4}-\d\d-\d\d-from-.+-([0-9a-f]{16})\.md$`)

// HasOurName reports whether name is shaped like one from [FileName].
func HasOurName(name string) bool { return ourName.MatchString(name) }

// IDInName gives the id that ends such a name, or "".
func IDInName(name string) string {
	if match := ourName.FindStringSubmatch(name); match != nil {
		return match[1]
	}
	return ""
}

// Variant marks name so that it can stand beside another file of that name.
func Variant(name, mark string) string {
	ext := path.Ext(name)
	if len(ext) > 10 {
		ext = ""
	}
	return plaintext.Cut(strings.TrimSuffix(name, ext), maxName-len(ext)) + "." + mark + ext
}

var senderPart = lazyregexp.New(`^\d{4}-\d\d-\d\d-from-(.+)$`)

// SenderInName finds which of machines a file name claims as its sender, or "".
// Names may hold hyphens, so the longest that fits wins.
func SenderInName(name string, machines []string) (sender string) {
	rest := senderPart.FindStringSubmatch(name)
	for _, machine := range machines {
		if rest != nil && len(machine) > len(sender) && strings.HasPrefix(rest[1], machine+"-") {
			sender = machine
		}
	}
	return sender
}

// litter has patterns, in lower case, for names that are no mail.
var litter = []string{
	// Fleetpost's placeholders and uploads, and what file managers and editors leave.
	".keep*", ".ds_store", "._*", "thumbs.db", "desktop.ini", "*:zone.identifier", ".~lock.*", "~$*", ".*.sw[op]", ".#*", "*~", "#*#",
	// Transfers under way.
	"*.partial", "*.part", "*.filepart", "*.crdownload", ".syncthing.*", "~syncthing~*", "*.!sync", "*.!qb", "*.!ut", "*.syncpart", "*.synctemp", ".*.~*", ".unison.*",
	// What a sync client shows for a file that it has not downloaded, and what a mount shows for a deleted one.
	"*.icloud", "*.nextcloud", "*.owncloud", "*.rsls", "*.rslsc", ".fuse_hidden*", ".nfs[0-9a-f]*",
}

// IsLitter reports whether an inbox file is no mail: a placeholder, a transfer
// under way, or something that a file manager or an editor left.
func IsLitter(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(litter, func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // The patterns are well formed.
		return matches
	})
}
