package mailbox

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// maxAbsences is how many listings must lack a file before we stop looking for it.
const maxAbsences = 2

// unfiled is the remote inbox files whose letters have been handled here.
func (ix *index) unfiled(waiting []Received) []seenFile {
	waits := make(map[string]bool, len(waiting))
	for i := range waiting {
		waits[waiting[i].Key] = true
	}
	return slices.DeleteFunc(ix.seen.Values(), func(s seenFile) bool { return s.Key == "" || waits[s.Key] })
}

// FileHandled moves the letters that were handled here to handled/ in the shared folder,
// and names them. The caller holds the mail lock.
func (b *Box) FileHandled(ctx context.Context, v *Visit) (filed []string, err error) {
	ix, err := b.load()
	answerQueued := make(map[string]bool)
	for _, sent := range ix.sent.Values() {
		for _, key := range sent.Handles {
			answerQueued[key] = answerQueued[key] || sent.State() == Queued
		}
	}
	unfiled := slices.DeleteFunc(ix.unfiled(ix.waiting.Values()), func(seen seenFile) bool { return answerQueued[seen.Key] })
	if len(unfiled) == 0 {
		return nil, err
	}
	if err := v.lookUpUnlisted(ctx, unfiled); err != nil {
		return nil, v.passOver(err, "A handled letter could not be looked for")
	}
	byName := make(map[string][]remote.File)
	for _, file := range v.inbox.Files {
		byName[file.Name] = append(byName[file.Name], file)
	}
	// Files of one name take turns, or each would find the name free in handled/.
	turns := make(map[string]*semaphore.Weighted)
	for _, seen := range unfiled {
		turns[caseless(seen.Name)] = semaphore.NewWeighted(1)
	}
	moved, settled := make([]bool, len(unfiled)), make([]bool, len(unfiled))
	fileErr := parallel.Each(movesAtOnce(v), unfiled, func(i int, seen seenFile) (err error) {
		turn := turns[caseless(seen.Name)]
		if err := turn.Acquire(ctx, 1); err != nil {
			return err
		}
		defer turn.Release(1)
		for _, file := range seen.among(byName[seen.Name]) {
			moved[i], err = v.fileAway(ctx, file, seen)
			if moved[i] || err != nil {
				break
			}
		}
		settled[i] = err == nil
		return v.passOver(err, "%q cannot be moved to handled/", seen.Name)
	})
	forget := make(map[string]bool)
	for i, seen := range unfiled {
		forget[seen.version()] = settled[i]
		if moved[i] {
			filed = append(filed, seen.Name)
		}
	}
	return filed, errors.Join(fileErr, b.update(func(ix *index) error {
		ix.seen.DeleteFunc(func(s *seenFile) bool { return forget[s.version()] })
		return nil
	}))
}

// movesAtOnce is more than other work gets on an object store, where a move is five small requests in a row.
func movesAtOnce(v *Visit) int {
	const objectStore = 32
	if v.Parallel() < objectStore {
		return v.Parallel()
	}
	return 2 * v.Parallel()
}

// among picks the files of its name that may be a letter's. Two envelopes of it can have one stamp. A file with
// another stamp may hold the same text, if it was only touched, or was fetched by an out-of-date listing.
func (s seenFile) among(files []remote.File) []remote.File {
	stamped := slices.DeleteFunc(slices.Clone(files), func(f remote.File) bool { return s.Stamp != "" && s.Stamp != f.Stamp() })
	if len(stamped) > 0 {
		return stamped
	}
	if at := slices.IndexFunc(files, s.canCompare); at >= 0 {
		return files[at : at+1]
	}
	return nil
}

// canCompare reports whether reading a file shows if it is this letter.
func (s seenFile) canCompare(file remote.File) bool {
	return s.Form != letter.Oversized && !isExported(file)
}

// fileAway moves one file to handled/, if it is still the text that was handled.
// One that has changed stays, and the next fetch finds it new.
func (v *Visit) fileAway(ctx context.Context, file remote.File, seen seenFile) (moved bool, err error) {
	if seen.canCompare(file) {
		if same, err := v.holds(ctx, file, seen.SHA256); !same {
			return false, err
		}
	}
	names := []string{file.Name, letter.Variant(file.Name, seen.Key[:8]), letter.Variant(file.Name, letter.NewID()[:8])}
	if seen.Form != letter.Signed && letter.HasOurName(file.Name) || seen.Misnamed {
		// Under this name, a broken copy or another letter would tell the sender that the letter was handled.
		names = names[1:]
	}
	for _, name := range names {
		target := path.Join(handledDir(v.me), name)
		archived, err := v.folder.Stat(ctx, target)
		if err == nil && archived.Is(file) {
			return false, nil // The listing was from before its move.
		}
		if err == nil && seen.Form == letter.Signed && archived.Size < file.Size {
			err = v.dropIfCutShort(ctx, archived)
		}
		if errors.Is(err, remote.ErrNotFound) || safeguard.Removed(safeguard.NoOverwrite) {
			err = v.folder.Move(ctx, file, target)
			return err == nil, err
		}
		same := false
		if err == nil && archived.Size == file.Size && !isExported(file) {
			same, err = v.holds(ctx, archived, seen.SHA256)
		}
		if same {
			err = v.folder.Remove(ctx, file)
		}
		if same || err != nil {
			return err == nil, err
		}
	}
	return false, fault.New(fault.Failed, "found no free name for %s in %s", file.Name, handledDir(v.me))
}

// dropIfCutShort removes what a broken-off copy or upload left in handled/, where it would keep the
// whole letter from the name that its sender asks for. It gives [remote.ErrNotFound] if the name is now free.
func (v *Visit) dropIfCutShort(ctx context.Context, file remote.File) error {
	data, err := v.folder.Read(ctx, file, letter.MaxSealed)
	if err != nil || letter.Parse(file.Name, data).Form != letter.CutShort {
		return err
	}
	if err := v.folder.Remove(ctx, file); err != nil {
		return err
	}
	return remote.ErrNotFound
}

// holds reports whether a remote file has exactly the content with that digest.
func (v *Visit) holds(ctx context.Context, file remote.File, digest string) (bool, error) {
	data, err := v.folder.Read(ctx, file, letter.MaxSealed)
	if errors.Is(err, remote.ErrNotFound) || fault.Is(err, fault.TooLarge) {
		return false, nil
	}
	return err == nil && Digest(data) == digest, err
}

// noteAbsences forgets files that have left the inbox. A waiting letter among them stays
// here, unless it turns up in handled/: then its owner has moved it there by hand.
func (b *Box) noteAbsences(ctx context.Context, v *Visit, listed map[string]bool) error {
	ix, err := b.load()
	if err != nil {
		return err
	}
	present, gone := make(map[string]bool), false
	for _, seen := range ix.seen.Values() {
		present[seen.Key] = present[seen.Key] || listed[seen.version()]
		gone = gone || !listed[seen.version()]
	}
	absences := func(r Received) int {
		if present[r.Key] {
			return 0
		}
		return min(r.Absences+1, maxAbsences)
	}
	changed := slices.DeleteFunc(ix.waiting.Values(), func(r Received) bool { return absences(r) == r.Absences })
	if len(changed) == 0 && !gone {
		return nil
	}
	movedByHand := make([]string, len(changed))
	if err := parallel.Each(v.Parallel(), changed, func(i int, r Received) error {
		if present[r.Key] {
			return nil
		}
		archived, err := v.folder.Stat(ctx, path.Join(handledDir(v.me), r.Name))
		if errors.Is(err, remote.ErrNotFound) {
			return nil
		}
		size, digest := r.stored()
		same := err == nil && (archived.Size == size || isExported(archived) && archived.Modified.Equal(r.Modified))
		if same && r.Form != letter.Oversized && !isExported(archived) {
			same, err = v.holds(ctx, archived, digest)
		}
		if same {
			movedByHand[i] = r.Key
		}
		return err
	}); err != nil {
		return err
	}
	return b.update(func(ix *index) error {
		ix.seen.DeleteFunc(func(s *seenFile) bool { return !listed[s.version()] })
		for _, r := range ix.waiting.All() {
			r.Absences = absences(*r)
		}
		return b.close(ix, Handled, movedByHand...)
	})
}

// DownloadOversized streams a file that was too large for a cycle to fetch.
func (v *Visit) DownloadOversized(ctx context.Context, r Received, to io.Writer) error {
	for _, dir := range []string{inboxDir(v.me), handledDir(v.me)} {
		file, err := v.folder.Stat(ctx, path.Join(dir, r.Name))
		if err == nil && file.Size == r.Size {
			return v.folder.Download(ctx, file, r.Size, to)
		}
		if err != nil && !errors.Is(err, remote.ErrNotFound) {
			return err
		}
	}
	return fault.New(fault.NotFound, "%s is no longer in the shared folder as it was listed", r.Name).
		Fix("Run `fleet sync` to see what is there now.")
}
