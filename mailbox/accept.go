package mailbox

import (
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// accept turns arrivals into waiting letters, unless they repeat one or are still on their way.
func (b *Box) accept(ix *index, arrivals []arrival, listed map[string]bool) error {
	if err := os.MkdirAll(b.files.path("inbox"), 0o700); err != nil {
		return err
	}
	opened := openedAmong(arrivals)
	if err := b.dropUnopened(ix, opened); err != nil {
		return err
	}
	keysByName := make(map[string]string)
	for _, r := range ix.waiting.All() {
		keysByName[caseless(r.Name)] = r.Key
	}
	for _, a := range arrivals {
		seen := ix.seenFileOf(a, b.Passed())
		var err error
		switch waiting := ix.waiting.Get(a.Key); {
		case !seen.Arriving.IsZero():
		case waiting != nil:
			if isExported(a.source) {
				waiting.Size, waiting.SHA256 = a.Size, a.SHA256
			}
			if a.Name == waiting.Name {
				waiting.Envelope = a.Envelope // A rebuilt index lacks it.
			}
			err = b.files.place(a, *waiting) // In case the local copy was lost.
		case a.Form == letter.Unopenable && opened.has(a.Name):
		case !b.files.archived(a.Key) || safeguard.Removed(safeguard.Deduplication):
			if namesake := ix.waiting.Get(keysByName[caseless(a.Name)]); namesake != nil {
				err = b.makeRoom(ix, &a, *namesake, listed)
			}
			if err == nil {
				err = b.files.place(a, a.Received)
			}
			ix.waiting.Put(a.Key, &a.Received)
			keysByName[caseless(a.Name)] = a.Key
		}
		if err != nil {
			return err
		}
		ix.see(seen)
	}
	return statefile.SyncDir(b.files.path("inbox"))
}

// opened has the headers of the signed letters that have just come, by id.
type opened map[string]letter.Header

func openedAmong(arrivals []arrival) opened {
	headers := make(opened)
	for _, a := range arrivals {
		if a.Form == letter.Signed {
			headers[a.ID] = a.Header
		}
	}
	return headers
}

// has reports whether a name is that of one of the letters.
func (o opened) has(name string) bool {
	h, found := o[letter.IDInName(name)]
	return found && letter.IsNameOf(name, h)
}

// dropUnopened puts the waiting letters that could not be opened into history, once they have come again.
func (b *Box) dropUnopened(ix *index, again opened) error {
	var keys []string
	for _, r := range ix.waiting.All() {
		if r.Envelope.Flaw != "" && again.has(r.Name) {
			keys = append(keys, r.Key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	if err := b.close(ix, Superseded, keys...); err != nil {
		return err
	}
	// Committed apart, because a newcomer may be about to take an old file's place.
	return b.commit(ix)
}

// caseless is a name as a file system that ignores case and composition sees it.
func caseless(name string) string { return norm.NFC.String(strings.ToLower(name)) }

func (ix *index) seenFileOf(a arrival, passed time.Time) seenFile {
	_, digest := a.stored()
	seen := seenFile{Name: a.Name, Stamp: a.source.Stamp(), Key: a.Key, SHA256: digest, Form: a.Form, Misnamed: a.Misnamed()}
	if a.Form != letter.CutShort {
		return seen
	}
	since := passed.UTC()
	if earlier := ix.seen.Get(seen.version()); earlier != nil {
		since = earlier.Arriving
	}
	if passed.Sub(since) > uploadAllowance || a.source.HasTime() && passed.Sub(a.Modified) > uploadAllowance {
		return seen
	}
	return seenFile{Name: seen.Name, Stamp: seen.Stamp, Arriving: since}
}

// place makes a fetched file the local copy of a letter.
func (f localFiles) place(a arrival, as Received) error {
	if a.Form == letter.Oversized || a.SHA256 != as.SHA256 {
		return nil
	}
	return statefile.Rename(a.staged, f.path(as.file()))
}

// makeRoom settles two letters under one name. An unsigned file that was overwritten
// gives way and goes into history. Otherwise both wait, the newcomer under a marked name.
func (b *Box) makeRoom(ix *index, a *arrival, namesake Received, listed map[string]bool) error {
	stillThere := slices.ContainsFunc(ix.seen.All(), func(s *seenFile) bool { return s.Key == namesake.Key && listed[s.version()] })
	if stillThere || namesake.Form == letter.Signed || namesake.Name != a.Name {
		a.Name = letter.Variant(a.Name, a.Key[:8])
		return nil
	}
	a.Replaces = namesake.ID
	ix.seen.DeleteFunc(func(s *seenFile) bool { return s.Key == namesake.Key })
	if err := b.close(ix, Superseded, namesake.Key); err != nil {
		return err
	}
	// Committed apart, because the newcomer is about to take the old file's place.
	if err := statefile.SyncDir(b.files.path("inbox")); err != nil {
		return err
	}
	return b.commit(ix)
}
