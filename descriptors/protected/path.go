package protected

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	maxPathBytes = 1024
	maxNameBytes = 255
)

var (
	drive = lazyregexp.New(`^[A-Za-z]:`)
	// NTFS gives a long name a second one, such as FLEET_~1.YAM, and only the disk knows whose it is.
	shortName = lazyregexp.New(`^[^.]{0,6}~[0-9]{1,7}(\.[^.]{1,3})?$`)
	// hfsIgnored are the characters that HFS+ skips when it compares names.
	hfsIgnored = &unicode.RangeTable{R16: []unicode.Range16{
		{Lo: 0x200c, Hi: 0x200f, Stride: 1}, {Lo: 0x202a, Hi: 0x202e, Stride: 1},
		{Lo: 0x206a, Hi: 0x206f, Stride: 1}, {Lo: 0xfeff, Hi: 0xfeff, Stride: 1},
	}}
)

// Canonical gives the one spelling of a path in a repository: from the root, with single slashes
// for slashes and backslashes, and "." for the root itself. Case and Unicode form are kept.
//
// It fails with [fault.Refused] for a path that leads outside or into any .git, and for one that some
// file system would take for another. It does not look at the disk: resolving links is the caller's part.
func Canonical(path string) (string, error) {
	refuse := func(why string) (string, error) {
		return "", fault.New(fault.Refused, "the path %.200q %s", path, why).Fix("Give a plain path from the repository's root, such as src/main.go.")
	}
	slashed := strings.ReplaceAll(path, `\`, "/")
	switch {
	case len(path) > maxPathBytes:
		return refuse("is too long")
	case !utf8.ValidString(path) || strings.ContainsFunc(path, func(r rune) bool { return plaintext.Steers(r) || unicode.Is(hfsIgnored, r) }):
		return refuse("holds an invisible or unreadable character")
	case strings.HasPrefix(slashed, "/") || drive.MatchString(path):
		return refuse("is absolute")
	}
	names := slices.DeleteFunc(strings.Split(slashed, "/"), func(name string) bool { return name == "" || name == "." })
	for _, name := range names {
		if why := objection(name); why != "" {
			return refuse(why)
		}
	}
	return cmp.Or(strings.Join(names, "/"), "."), nil
}

// objection says what is wrong with one name of a path, if anything.
func objection(name string) string {
	switch {
	case name == "..": // After a link, "a/.." is not where it seems to be.
		return "holds '..'"
	case fold(name) == ".git":
		return "is in git's own folder"
	case len(name) > maxNameBytes:
		return "holds a name that is too long"
	case strings.Contains(name, ":"):
		return "holds ':', which on NTFS names a stream of another file"
	case strings.HasSuffix(name, ".") || strings.HasSuffix(name, " "):
		return "holds a name that ends in a dot or a space, which Windows drops"
	case shortName.MatchString(name):
		return "holds what on NTFS is the short name of another file"
	case !filepath.IsLocal(name):
		return "names a device"
	}
	return ""
}

// fold gives one string for all the spellings that some file system takes for the same name.
// It goes through upper case because that is how Windows compares, which makes 'ı' an 'i'.
func fold(s string) string {
	return norm.NFKC.String(cases.Fold().String(strings.ToUpper(norm.NFKD.String(s))))
}
