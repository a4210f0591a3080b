package mailbox

import (
	"context"
	"io"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/remote"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// After each refusal of a letter's attachments, twice as many cycles pass before the next try.
const (
	maxBackoffDoublings = 7
	maxBackoff          = 50 * time.Minute // So the hourly timer tries each time.
)

// parcelLooks bounds what sleeping machines cost that each have a copy of the attachments, as those on an older release do.
const parcelLooks = 6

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

func (s Sent) hasSealedParcels() bool { return len(s.Attachments) > 0 && !s.HasPlainParcels() }

// uploadParcels sends a letter's attachments, once for all its recipients and for all letters that share them. If another
// process is at it, it does nothing. It fails only in an outage: any other cause is recorded on the letters.
func (c *courier) uploadParcels(ctx context.Context, queued Sent, progress Progress) (lost []Change, err error) {
	unlock, err := statefile.TryLock(c.box.files.path(queued.parcelLock()))
	if unlock == nil {
		return nil, c.visit.passOver(err, "Letter %s cannot be uploaded", queued.ID)
	}
	defer unlock()
	ix, err := c.box.load()
	passed := c.box.Passed()
	letters := slices.DeleteFunc(ix.sharing(queued), func(s *Sent) bool { return !s.AwaitsParcels() || s.Expired(passed) })
	if len(letters) == 0 {
		return nil, err
	}
	sent := letters[0]
	if sent.Refused.holds() {
		sent.Refused.Skip--
		return nil, c.recordParcels(letters, sent.Refused)
	}
	if due, err := c.chooseForm(ctx, letters); !due || err != nil {
		return nil, err
	}
	sent.justCopied = queued.justCopied
	switch whole, err := c.uploadMissing(ctx, *sent, progress); {
	case remote.IsOutage(err):
		return nil, err
	case err != nil:
		return nil, c.recordParcels(letters, sent.Refused.after("its attachments cannot be uploaded: "+c.box.Explain(err)))
	case !whole:
		transitions := transitionsOf(letters, func(d Delivery) bool { return d.State.Open() })
		for _, t := range transitions {
			t.after.State, t.after.Why = Lost, "the copy of its attachment in the outbox is missing or damaged"
		}
		return c.box.record(transitions)
	}
	return nil, c.recordParcels(letters, backoff{})
}

// sharing gives the letters that have the same parcels as that one, itself included.
func (ix *index) sharing(sent Sent) []*Sent {
	if sent.ParcelID == "" {
		return ix.sentWith([]string{sent.ID})
	}
	return slices.DeleteFunc(ix.sent.All(), func(other *Sent) bool { return other.ParcelID != sent.ParcelID })
}

func idsOf(letters []*Sent) (ids []string) {
	for _, sent := range letters {
		ids = append(ids, sent.ID)
	}
	return ids
}

// recordParcels notes that the letters' attachments are up, or with a backoff why they are not.
func (c *courier) recordParcels(letters []*Sent, refused backoff) error {
	return c.box.updateSent(idsOf(letters), func(s *Sent, d *Delivery) {
		s.ParcelsUp, s.Refused, d.Why = refused.Why == "", refused, refused.Why
	})
}

// chooseForm makes the parcels of these letters plain if one recipient needs that. It reports whether any recipient can use them yet.
func (c *courier) chooseForm(ctx context.Context, letters []*Sent) (due bool, err error) {
	open := transitionsOf(letters, func(d Delivery) bool { return d.State.Open() })
	if err := c.ask(ctx, open); err != nil {
		return false, err
	}
	if letters[0].hasSealedParcels() && slices.ContainsFunc(open, func(t *transition) bool { return c.route(t).plain }) {
		for _, sent := range letters {
			sent.PlainParcels, sent.ParcelsUp = true, false
		}
		err = c.box.updateSent(idsOf(letters), func(s *Sent, _ *Delivery) { s.PlainParcels, s.ParcelsUp = true, false })
	}
	return slices.ContainsFunc(open, func(t *transition) bool { return !c.route(t).waits() }), err
}

// parcelFile is one file of a letter's parcel folder: a sealed part, or all of a plain attachment.
type parcelFile struct {
	letter.Part
	attachment letter.Attachment
	// stored is its size in the shared folder.
	stored int64
}

// parcelFiles has each content once.
func (s Sent) parcelFiles() (files []parcelFile) {
	met := make(map[string]bool)
	for _, a := range s.Attachments {
		switch {
		case met[a.SHA256]:
		case s.HasPlainParcels():
			files = append(files, parcelFile{letter.Part{Name: a.SHA256, Size: a.Size}, a, a.Size})
		default:
			for _, part := range s.Parts(a) {
				files = append(files, parcelFile{part, a, sealing.Size(part.Size)})
			}
		}
		met[a.SHA256] = true
	}
	return files
}

// missingParcels gives those of a letter's files that the shared folder lacks.
func (v *Visit) missingParcels(ctx context.Context, sent Sent) ([]parcelFile, error) {
	there, err := v.folder.List(ctx, sent.ParcelFolder())
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(sent.parcelFiles(), func(wanted parcelFile) bool {
		file, found := there.File(wanted.Name)
		return found && file.Size == wanted.stored
	}), nil
}

// uploadMissing skips what a cut-off run has sent, and sends nothing if the copy of an attachment is not whole.
func (c *courier) uploadMissing(ctx context.Context, sent Sent, progress Progress) (whole bool, err error) {
	missing, err := c.visit.missingParcels(ctx, sent)
	if err != nil {
		return false, err
	}
	meters := make(map[letter.Attachment]*meter)
	for _, file := range missing {
		a := file.attachment
		if meters[a] == nil && !sent.justCopied {
			if whole, err := c.box.verifySent(sent.ID, sent.snapshotCopy(a)); !whole {
				return false, err
			}
		}
		if meters[a] == nil {
			meters[a] = &meter{name: a.Name, total: a.Size, progress: progress}
			meters[a].done.Store(a.Size)
		}
		meters[a].done.Add(-file.Size)
	}
	seal := func(plain io.Reader) (io.Reader, error) { return plain, nil }
	if sent.hasSealedParcels() {
		key, err := sealing.ParseKey(sent.ParcelKey)
		if err != nil {
			return false, err
		}
		seal = key.Seal
	}
	return true, parallel.UntilFailure(partsAtOnce, missing, func(_ int, file parcelFile) error {
		snapshot, err := statefile.Open(c.box.files.path(sent.snapshots(), file.attachment.SHA256))
		if err != nil {
			return err
		}
		defer snapshot.Close()
		return c.visit.folder.Upload(ctx, path.Join(sent.ParcelFolder(), file.Name), remote.Content{Size: file.stored, Open: func() (io.Reader, error) {
			return seal(io.TeeReader(io.NewSectionReader(snapshot, file.Offset, file.Size), meters[file.attachment]))
		}})
	})
}

// followUpParcels finds the open letters whose attachments have left the shared folder, or are now needed plain, for [Box.Send] to upload again.
// While it passes over some recipients, it looks at only a few folders.
func (c *courier) followUpParcels(ctx context.Context, letters []*Sent, unseen map[string]bool) error {
	open := ByParcels(slices.DeleteFunc(letters, func(s *Sent) bool { return !s.ParcelsUp || !s.State().Open() }))
	for _, sharing := range open {
		if !sharing[0].hasSealedParcels() {
			continue
		}
		if _, err := c.chooseForm(ctx, sharing); err != nil {
			return err
		}
	}
	if len(open) > parcelLooks && slices.Contains(slices.Collect(maps.Values(unseen)), true) {
		// By chance, so that each has its turn with no record to keep.
		rand.Shuffle(len(open), func(i, j int) { open[i], open[j] = open[j], open[i] })
		open = open[:parcelLooks]
	}
	return parallel.Each(c.visit.Parallel(), open, func(_ int, sharing []*Sent) error {
		missing, err := c.visit.missingParcels(ctx, *sharing[0])
		if len(missing) == 0 {
			return c.visit.passOver(err, "The attachments of letter %s cannot be looked for", sharing[0].ID)
		}
		return c.box.updateSent(idsOf(sharing), func(s *Sent, _ *Delivery) { s.ParcelsUp = false })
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
		if PastKeeping(name, passed) {
			err = fault.Join(err, v.folder.RemoveFolder(ctx, path.Join(dir, name)))
		}
	}
	return v.passOver(err, "Attachments that are past their date cannot be removed")
}

// PastKeeping reads the date that begins the name of a parcel folder or a receipt.
func PastKeeping(name string, passed time.Time) bool {
	day, err := time.Parse(time.DateOnly, name[:min(len(name), len(time.DateOnly))])
	return err == nil && passed.After(day.AddDate(0, 0, 1))
}
