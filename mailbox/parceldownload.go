package mailbox

import (
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/parcel"
	"github.com/fleetpost/fleetpost/mailbox/remote"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// download is one attachment on its way from its sender's folder.
type download struct {
	folder     *remote.Folder
	header     letter.Header
	attachment letter.Attachment
	meter      *meter
	// The rest is for a sealed one. Its parts wait in dir, still sealed, until all of it is saved.
	listing remote.Listing
	key     *sealing.Key
	dir     string
}

// cutShort is the damage of a sealed part that lacks its end.
type cutShort struct{ error }

func (c cutShort) Unwrap() error { return c.error }

// MayBeArriving reports whether a fetch failed as it does while a synced folder is still bringing the file.
func MayBeArriving(err error) bool {
	return fault.Is(err, fault.NotFound) || errors.As(err, new(cutShort))
}

// Parcel fetches an attachment from its sender's folder, and checks it against the letter.
// A sealed one goes on from the parts that an earlier try has left.
func (b *Box) Parcel(ctx context.Context, v *Visit, r Record, a letter.Attachment, progress Progress) parcel.Fetch {
	return func(to io.Writer) error {
		d := &download{
			folder: v.folder, header: *r.Header(), attachment: a, meter: &meter{name: a.Name, total: a.Size, progress: progress},
			dir: b.files.path(r.cacheDir(), a.SHA256+".parts"),
		}
		err := d.fetch(ctx, to)
		if errors.Is(err, remote.ErrNotFound) {
			return fault.New(fault.NotFound, "the attachment %q is missing from %s's folder, which keeps it until %s", a.Name, d.header.From, d.header.KeepUntil).
				Fix("If the folder is still syncing, try again later. Otherwise ask the sender to send it again.")
		}
		return err
	}
}

func (d *download) fetch(ctx context.Context, to io.Writer) (err error) {
	if d.header.ParcelKey != "" {
		// To ask for the plain file by name would tell the storage its hash.
		d.listing, err = d.folder.List(ctx, d.header.ParcelFolder())
		if err != nil {
			return err
		}
		if _, isPlain := d.listing.File(d.attachment.SHA256); !isPlain {
			return d.fetchSealed(ctx, to)
		}
	}
	return parcel.Checked(d.attachment, func(to io.Writer) error {
		file, err := d.find(ctx, d.attachment.SHA256)
		if err != nil {
			return err
		}
		if file.Size >= 0 && file.Size != d.attachment.Size {
			return parcel.Damaged(d.attachment)
		}
		return d.folder.Download(ctx, file, d.attachment.Size, io.MultiWriter(to, d.meter))
	})(to)
}

// find asks for a file that the listing lacks, since that may be out of date.
func (d *download) find(ctx context.Context, name string) (remote.File, error) {
	if file, listed := d.listing.File(name); listed {
		return file, nil
	}
	return d.folder.Stat(ctx, path.Join(d.header.ParcelFolder(), name))
}

func (d *download) damaged(format string, args ...any) error {
	return fault.New(fault.Damaged, "the attachment %q was changed or damaged: "+format, slices.Insert(args, 0, any(d.attachment.Name))...).
		Fix("It was not saved. Ask the sender to send it again.")
}

func (d *download) fetchSealed(ctx context.Context, to io.Writer) (err error) {
	d.key, err = sealing.ParseKey(d.header.ParcelKey)
	if err != nil || d.attachment.Size > 2*parcel.MaxBytes { // A tar archive is larger than its files.
		return d.damaged("its letter gives a key or a size that cannot be used")
	}
	unlock, err := statefile.Lock(ctx, d.dir+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	var partErr error
	err = parcel.Checked(d.attachment, func(to io.Writer) error {
		partErr = d.joinParts(ctx, to)
		return partErr
	})(to)
	switch {
	case partErr != nil:
		return err
	case err != nil:
		// Each part was sealed with this letter's key, and nothing says which is out of place.
		err = d.damaged("its parts were reordered, or swapped with those of another attachment")
	}
	return errors.Join(err, statefile.RemoveAll(d.dir))
}

// joinParts opens the parts in order, while later ones are being fetched.
func (d *download) joinParts(ctx context.Context, to io.Writer) error {
	parts := d.header.Parts(d.attachment)
	fetched := make([]chan error, len(parts))
	for i := range fetched {
		fetched[i] = make(chan error, 1)
	}
	ctx, stop := context.WithCancel(ctx)
	var fetching sync.WaitGroup
	defer fetching.Wait()
	defer stop()
	fetching.Go(func() {
		err := parallel.UntilFailure(partsAtOnce, parts, func(i int, part letter.Part) error {
			err := d.fetchPart(ctx, part)
			if err == nil {
				fetched[i] <- nil
			}
			return err
		})
		for _, part := range fetched {
			select {
			case part <- err:
			default: // It has come.
			}
		}
	})
	for i, part := range parts {
		if err := <-fetched[i]; err != nil {
			return err
		}
		if err := d.openPart(part, to); err != nil {
			return err
		}
	}
	return nil
}

// fetchPart does nothing if an earlier try has left the part whole.
func (d *download) fetchPart(ctx context.Context, part letter.Part) error {
	if d.openPart(part, io.Discard) == nil {
		d.meter.advance(part.Size)
		return nil
	}
	file, err := d.find(ctx, part.Name)
	size := sealing.Size(part.Size)
	switch {
	case err != nil:
		return err
	case file.Size >= 0 && file.Size < size:
		return d.tooShort(ctx, file, part)
	case file.Size > size:
		return d.damaged("its part %s is too long", part.Name)
	}
	// Opening a part checks it, so its file need be neither atomic nor durable.
	local, err := statefile.OpenFile(filepath.Join(d.dir, part.Name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(d.folder.Download(ctx, file, size, io.MultiWriter(local, d.meter)), local.Close())
}

// tooShort tells a part that may still be arriving from a small file that was put in its place.
func (d *download) tooShort(ctx context.Context, file remote.File, part letter.Part) error {
	damage := d.damaged("its part %s is cut short", part.Name)
	if start, err := d.folder.Read(ctx, file, sealing.Size(0)); err == nil && !sealing.MayBegin(start) {
		return damage
	}
	return cutShort{damage}
}

func (d *download) openPart(part letter.Part, to io.Writer) error {
	local, err := statefile.Open(filepath.Join(d.dir, part.Name))
	if err != nil {
		return err
	}
	defer local.Close()
	err = d.key.Open(to, local)
	if errors.Is(err, sealing.ErrUnopenable) {
		return d.damaged("its part %s was altered, or is that of another letter", part.Name)
	}
	return err
}
