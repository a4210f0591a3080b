package mailbox

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/text/unicode/norm"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

const (
	// A letter cut short is taken for an upload under way until it is this old.
	uploadAllowance  = time.Hour
	maxBytesInFlight = 16 << 20
	// Each commit looks at every waiting letter's name, so a full inbox is fetched in larger batches.
	maxCommits = 5
	// batchBytes bounds what a kill makes the next cycle fetch again.
	batchBytes = 64 << 20
)

// seenFile ties one file of the remote inbox to the letter that it held.
type seenFile struct {
	Name string `json:"name"`
	// Stamp is empty for a file known only from shell Fleetpost's mirror.
	Stamp  string      `json:"stamp"`
	Key    string      `json:"key,omitempty"`
	SHA256 string      `json:"sha256,omitempty"`
	Form   letter.Form `json:"form,omitempty"`
	// Arriving is when a letter was first found cut short. It has no Key meanwhile.
	Arriving time.Time `json:"arriving,omitzero"`
}

// A version is a file's name and stamp.
func versionOf(file remote.File) string { return file.Name + "/" + file.Stamp() }
func (s seenFile) version() string      { return s.Name + "/" + s.Stamp }

// see records a file, in place of any record of it that had no stamp.
func (ix *index) see(seen seenFile) {
	ix.seen.Delete(seenFile{Name: seen.Name}.version())
	ix.seen.Put(seen.version(), &seen)
}

// arrival is a fetched file, staged on disk but not yet committed.
type arrival struct {
	Received
	source remote.File
	staged string
}

// Fetch brings in the inbox files that are new or changed. One that fails holds up no other.
// The caller holds the mail lock.
func (b *Box) Fetch(ctx context.Context, v *Visit) error {
	ix, err := b.load()
	if err != nil {
		return err
	}
	lookErr := v.lookUpUnlisted(ctx, ix.seen.Values())
	files := slices.DeleteFunc(slices.Clone(v.inbox.Files), func(f remote.File) bool { return letter.IsLitter(f.Name) })
	listed := make(map[string]bool, len(files))
	for _, file := range files {
		listed[versionOf(file)] = true
	}
	held, inPlay := b.files.held(ix), ix.inPlay()
	slices.SortStableFunc(files, func(a, b remote.File) int { return a.Modified.Compare(b.Modified) })
	errs := []error{statefile.RemoveAll(b.files.stagingDir())}
	for _, files := range batches(slices.DeleteFunc(files, func(f remote.File) bool { return held[versionOf(f)] })) {
		arrivals, err := b.download(ctx, v, files, inPlay)
		errs = append(errs, err, b.update(func(ix *index) error { return b.accept(ix, arrivals, listed) }))
	}
	if lookErr == nil {
		lookErr = b.noteAbsences(ctx, v, listed)
	}
	return fault.Join(append(errs, v.passOver(lookErr, "A letter that left the inbox could not be looked for"))...)
}

// batches cuts files into what one commit takes.
func batches(files []remote.File) (all [][]remote.File) {
	limit, start, bytes := max(batch, len(files)/maxCommits), 0, int64(0)
	for i, file := range files {
		bytes += weight(file)
		if end := i + 1; end-start == limit || bytes >= batchBytes || end == len(files) {
			all, start, bytes = append(all, files[start:end]), end, 0
		}
	}
	return all
}

// weight is the most that fetching a file reads.
func weight(file remote.File) int64 {
	switch {
	case file.Size < 0:
		return letter.MaxFile
	case file.Size > letter.MaxFile:
		return 0
	}
	return file.Size
}

func (f localFiles) stagingDir() string { return f.path("state", "incoming") }

// held is the remote files that need no fetching.
func (f localFiles) held(ix *index) map[string]bool {
	held := make(map[string]bool)
	for _, seen := range ix.seen.All() {
		waiting := ix.waiting.Get(seen.Key)
		held[seen.version()] = seen.Key != "" && (waiting == nil || f.looksWhole(waiting))
	}
	return held
}

func (b *Box) download(ctx context.Context, v *Visit, files []remote.File, inPlay map[string]bool) ([]arrival, error) {
	arrivals := make([]arrival, len(files))
	memory := semaphore.NewWeighted(maxBytesInFlight)
	err := parallel.Each(v.Parallel(), files, func(i int, file remote.File) error {
		if err := memory.Acquire(ctx, weight(file)); err != nil {
			return err
		}
		defer memory.Release(weight(file))
		a, data, err := v.read(ctx, file)
		if err == nil {
			err = b.renew(ctx, v, &a, inPlay)
		}
		if errors.Is(err, remote.ErrNotFound) {
			return nil // It was moved since the listing.
		}
		if err != nil {
			return v.passOver(err, "%q in the inbox cannot be fetched", file.Name)
		}
		a.staged, err = statefile.Stage(b.files.stagingDir(), func(w io.Writer) error {
			_, err := w.Write(data)
			return err
		})
		if err == nil {
			arrivals[i] = a
		}
		return err
	})
	// Letters that were queued together are uploaded in no order.
	slices.SortStableFunc(arrivals, func(a, b arrival) int { return cmp.Or(a.Created, a.Modified).Compare(cmp.Or(b.Created, b.Modified)) })
	return slices.DeleteFunc(arrivals, func(a arrival) bool { return a.Key == "" }), err
}

// read fetches and describes one file of the inbox.
func (v *Visit) read(ctx context.Context, file remote.File) (a arrival, data []byte, err error) {
	if err := outwaitStamp(ctx, file); err != nil {
		return arrival{}, nil, err
	}
	data, err = v.folder.Read(ctx, file, letter.MaxFile)
	if fault.Is(err, fault.TooLarge) {
		return arrival{Received: describeOversized(file.Name, file.Size, file.Modified), source: file}, nil, nil
	}
	if err != nil {
		return arrival{}, nil, err
	}
	a = arrival{Received: describe(file.Name, data, file.Modified), source: file}
	if isExported(file) && a.Form != letter.Signed {
		a.identify(keyOf("exported", file.Name, file.Stamp()))
	}
	return a, data, nil
}

// isExported reports whether a file is made anew for each download, as a Google Doc is.
// Its bytes may differ each time, so it is known by its name and time.
func isExported(file remote.File) bool { return file.Size < 0 }

// outwaitStamp lets the second in which a file was written pass before it is read. Where
// times are whole seconds, a later change of the same size would otherwise never show.
// Signed letters are never rewritten, so they need not wait.
func outwaitStamp(ctx context.Context, file remote.File) error {
	wait := time.Until(file.Modified.Add(time.Second))
	if file.Modified.Nanosecond() != 0 || wait <= 0 || wait > 2*time.Second || letter.HasOurName(file.Name) {
		return nil
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// accept turns arrivals into waiting letters, unless they repeat one or are still on their way.
func (b *Box) accept(ix *index, arrivals []arrival, listed map[string]bool) error {
	if err := os.MkdirAll(b.files.path("inbox"), 0o700); err != nil {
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
			err = b.files.place(a, *waiting) // In case the local copy was lost.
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

// caseless is a name as a file system that ignores case and composition sees it.
func caseless(name string) string { return norm.NFC.String(strings.ToLower(name)) }

func (ix *index) seenFileOf(a arrival, passed time.Time) seenFile {
	seen := seenFile{Name: a.Name, Stamp: a.source.Stamp(), Key: a.Key, SHA256: a.SHA256, Form: a.Form}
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
