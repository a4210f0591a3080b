package mailbox

import (
	"context"
	"os"
	"path"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// After each refusal of a letter's attachments, twice as many cycles pass before the next try.
const (
	maxBackoffDoublings = 7
	maxBackoff          = 50 * time.Minute // So the hourly timer tries each time.
)

// backoff keeps an upload that the remote refuses from being repeated in every cycle.
type backoff struct {
	Why   string    `json:"why"`
	At    time.Time `json:"at"`
	Tries int       `json:"tries"`
	// Skip counts the cycles that are yet to pass.
	Skip int `json:"skip,omitempty"`
}

func (b backoff) after(why string) backoff {
	return backoff{why, time.Now().UTC(), b.Tries + 1, 1<<min(b.Tries, maxBackoffDoublings) - 1}
}

func (b backoff) holds() bool { return b.Skip > 0 && time.Since(b.At).Abs() < maxBackoff }

// AwaitsParcels reports whether the letter is open and its attachments have yet to go up, or to go up again.
func (s Sent) AwaitsParcels() bool {
	return len(s.Attachments) > 0 && !s.ParcelsUp && s.State().Open()
}

// uploadParcels sends a letter's attachments, once for all its recipients. If another process is at
// it, it does nothing. It fails only in an outage: any other cause is recorded on the letter.
func (c courier) uploadParcels(ctx context.Context, queued Sent, progress Progress) (lost []Change, err error) {
	unlock, err := statefile.TryLock(c.box.files.path(queued.lockFile()))
	if unlock == nil {
		return nil, c.visit.passOver(err, "Letter %s cannot be uploaded", queued.ID)
	}
	defer unlock()
	ix, err := c.box.load()
	sent := ix.sent.Get(queued.ID)
	if sent == nil || !sent.AwaitsParcels() || sent.Expired(c.box.Passed()) {
		return nil, err
	}
	if sent.Refused.holds() {
		sent.Refused.Skip--
		return nil, c.box.recordParcels(sent.ID, sent.Refused)
	}
	sent.justCopied = queued.justCopied
	switch whole, err := c.uploadMissing(ctx, *sent, progress); {
	case remote.IsOutage(err):
		return nil, err
	case err != nil:
		return nil, c.box.recordParcels(sent.ID, sent.Refused.after("its attachments cannot be uploaded: "+c.box.Explain(err)))
	case !whole:
		transitions := transitionsOf([]*Sent{sent}, func(d Delivery) bool { return d.State.Open() })
		for _, t := range transitions {
			t.after.State, t.after.Why = Lost, "the copy of its attachment in the outbox is missing or damaged"
		}
		return c.box.record(transitions)
	}
	return nil, c.box.recordParcels(sent.ID, backoff{})
}

// recordParcels notes that a letter's attachments are up, or with a backoff why they are not.
func (b *Box) recordParcels(id string, refused backoff) error {
	return b.updateSent([]string{id}, func(s *Sent, d *Delivery) {
		s.ParcelsUp, s.Refused, d.Why = refused.Why == "", refused, refused.Why
	})
}

// uploadMissing skips what a cut-off run has sent, and stops at an attachment whose copy is not whole.
func (c courier) uploadMissing(ctx context.Context, sent Sent, progress Progress) (whole bool, err error) {
	missing, err := c.visit.missingParcels(ctx, sent.Header)
	if err != nil {
		return false, err
	}
	for _, a := range missing {
		if !sent.justCopied {
			if whole, err := c.box.verifySent(sent.ID, sent.snapshotCopy(a)); !whole {
				return false, err
			}
		}
		if err := c.visit.uploadParcel(ctx, sent.Header, a, c.box.files.path(sent.snapshots(), a.SHA256), progress); err != nil {
			return false, err
		}
	}
	return true, nil
}

// missingParcels gives those of a letter's attachments that the shared folder lacks, one for each content.
func (v *Visit) missingParcels(ctx context.Context, h letter.Header) (missing []letter.Attachment, err error) {
	there, err := v.folder.List(ctx, h.ParcelFolder())
	if err != nil {
		return nil, err
	}
	for _, a := range h.Attachments {
		file, found := there.File(a.SHA256)
		if (!found || file.Size != a.Size) && !slices.ContainsFunc(missing, func(m letter.Attachment) bool { return m.SHA256 == a.SHA256 }) {
			missing = append(missing, a)
		}
	}
	return missing, nil
}

func (v *Visit) uploadParcel(ctx context.Context, h letter.Header, a letter.Attachment, from string, progress Progress) error {
	file, err := statefile.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	return v.folder.Upload(ctx, path.Join(h.ParcelFolder(), a.SHA256), meteredFile{file, a, progress}, a.Size)
}

// meteredFile reports how far an upload has read.
type meteredFile struct {
	*os.File
	attachment letter.Attachment
	progress   Progress
}

func (f meteredFile) ReadAt(buffer []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(buffer, offset)
	f.progress(f.attachment.Name, offset+int64(n), f.attachment.Size)
	return n, err
}

// followUpParcels finds the open letters whose attachments have left the shared folder, for [Box.Send] to upload again.
func (c courier) followUpParcels(ctx context.Context, letters []*Sent) error {
	open := slices.DeleteFunc(letters, func(s *Sent) bool { return !s.ParcelsUp || !s.State().Open() })
	return parallel.Each(c.visit.Parallel(), open, func(_ int, sent *Sent) error {
		missing, err := c.visit.missingParcels(ctx, sent.Header)
		if len(missing) == 0 {
			return c.visit.passOver(err, "The attachments of letter %s cannot be looked for", sent.ID)
		}
		return c.box.updateSent([]string{sent.ID}, func(s *Sent, _ *Delivery) { s.ParcelsUp = false })
	})
}

// SweepParcels removes this machine's parcels from the shared folder once their date has passed.
func (b *Box) SweepParcels(ctx context.Context, v *Visit) error {
	if !slices.Contains(v.own.Folders, parcelsDir) {
		return nil
	}
	dir, passed := path.Join(v.me, parcelsDir), b.Passed()
	listing, err := v.folder.List(ctx, dir)
	for _, name := range listing.Folders {
		if pastKeeping(name, passed) {
			err = fault.Join(err, v.folder.RemoveFolder(ctx, path.Join(dir, name)))
		}
	}
	return v.passOver(err, "Attachments that are past their date cannot be removed")
}

// pastKeeping reads the date that begins a parcel folder's name.
func pastKeeping(name string, passed time.Time) bool {
	day, err := time.Parse(time.DateOnly, name[:min(len(name), len(time.DateOnly))])
	return err == nil && passed.After(day.AddDate(0, 0, 1))
}
