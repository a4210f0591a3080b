package mailbox

import (
	"context"
	"os"
	"path"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// A cycle fetches the attachments that are this small, up to a total for each letter.
const (
	smallAttachment = 8 << 20
	smallTotal      = 32 << 20
	maxFetchTries   = 3
)

func (r Record) cacheDir() string { return path.Join(parcelsDir, r.Header().KeepUntil+"-"+r.key()) }

func (r Received) cacheDir() string { return Record{Received: &r}.cacheDir() }

// Cached gives the path of an attachment's local copy, or "" if there is none.
func (b *Box) Cached(r Received, a letter.Attachment) string {
	path := b.files.path(r.cacheDir(), a.SHA256)
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

// Uncached is the small attachments of a letter that a cycle has yet to fetch.
func (b *Box) Uncached(r Received) (due []letter.Attachment) {
	if r.FetchTries >= maxFetchTries {
		return nil
	}
	room := int64(smallTotal)
	for _, a := range r.Attachments {
		if a.Size <= min(smallAttachment, room) {
			room -= a.Size
			if b.Cached(r, a) == "" {
				due = append(due, a)
			}
		}
	}
	return due
}

// Cache fetches a letter's small attachments, so that they can be saved offline. It fails only
// in an outage. Any other cause is recorded on the letter, and after a few cycles only a request tries again.
func (b *Box) Cache(ctx context.Context, v *Visit, r Received) (err error) {
	dir := b.files.path(r.cacheDir())
	for _, a := range b.Uncached(r) {
		staged, fetchErr := statefile.Stage(dir, b.Parcel(ctx, v, Record{Received: &r}, a, func(string, int64, int64) {}))
		if fetchErr == nil {
			fetchErr = statefile.Rename(staged, b.files.path(r.cacheDir(), a.SHA256))
		}
		if remote.IsOutage(fetchErr) {
			return fetchErr
		}
		err = fault.Join(err, fetchErr)
	}
	switch {
	case err != nil:
		return b.updateWaiting(r.Key, func(r *Received) { r.FetchTries, r.FetchError = r.FetchTries+1, b.Explain(err) })
	case r.FetchError != "":
		return b.updateWaiting(r.Key, func(r *Received) { r.FetchError = "" })
	}
	return nil
}

// MarkSaved records that a waiting letter's attachments have been saved.
func (b *Box) MarkSaved(key string) error {
	return b.updateWaiting(key, func(r *Received) { r.Saved, r.FetchError = true, "" })
}

// Tidy deletes what is left of sends and writes that were cut off, and local copies of attachments
// past their date. It also rebuilds a damaged history.
func (b *Box) Tidy() error {
	folders, _ := os.ReadDir(b.files.path(parcelsDir)) // None is the usual case.
	ix, err := b.load()
	if err != nil {
		return err
	}
	needed := make(map[string]bool)
	for _, r := range ix.waiting.Values() {
		needed[r.cacheDir()] = true
	}
	passed := b.Passed()
	errs := []error{
		b.dropOrphans(), b.dropEnvelopes(), b.repairHistory(b.history.looksDamaged),
		statefile.Sweep(b.files.path("state"), passed), statefile.Sweep(b.files.path("outbox"), passed),
	}
	for _, folder := range folders {
		if dir := path.Join(parcelsDir, folder.Name()); PastKeeping(folder.Name(), passed) && !needed[dir] {
			errs = append(errs, statefile.RemoveAll(b.files.path(dir)))
		}
	}
	return fault.Join(errs...)
}
