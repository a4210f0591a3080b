package mailbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path"
	"path/filepath"
	"sync/atomic"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/parcel"
)

const (
	parcelsDir = "parcels"
	// partsAtOnce fills a link, and bounds what a transfer that is cut off has to repeat.
	partsAtOnce = 3
)

// Progress is told how many of a transfer's bytes are done. It may be called concurrently, and must not be nil.
type Progress func(name string, done, total int64)

func (s Sent) snapshots() string { return path.Join("outbox", parcelsDir, s.Parcels()) }

// parcelLock is held while the attachments go up. Unless letters share them, it is the letter's own lock.
func (s Sent) parcelLock() string { return path.Join("state", "sending", s.Parcels()) }

// parcelsInUse has the ids of the attachments that the open ones of these letters need.
func parcelsInUse(letters []*Sent) map[string]bool {
	ids := make(map[string]bool)
	for _, sent := range letters {
		if sent.State().Open() {
			ids[sent.Parcels()] = true
		}
	}
	return ids
}

// ByParcels puts the letters together that share their attachments. It keeps their order.
func ByParcels[T interface{ Parcels() string }](letters []T) [][]T {
	return lists.GroupBy(letters, T.Parcels)
}

// copyLock is held from the first snapshot until the letter is queued. It is not the lock for uploads,
// since a sender takes whoever holds that one to be uploading.
func (s Sent) copyLock() string { return s.parcelLock() + ".copy" }

// Snapshot copies what the letters with that id for their parcels will carry into the outbox, so that later
// changes to the files do not travel. Call release once the letter is queued or given up.
func (b *Box) Snapshot(ctx context.Context, id string, sources []parcel.Source, progress Progress) (attachments []letter.Attachment, release func(), err error) {
	if len(sources) == 0 {
		return nil, func() {}, nil
	}
	total, err := parcel.Measure(sources)
	if err != nil {
		return nil, nil, err
	}
	sent := Sent{Header: letter.Header{ID: id}}
	unlock, err := statefile.Lock(ctx, b.files.path(sent.copyLock()))
	if err != nil {
		return nil, nil, err
	}
	release = func() {
		unlock()
		_ = os.Remove(b.files.path(sent.copyLock())) // It also goes when the letter closes.
		_ = b.dropOrphans()                          // The next cycle tries again.
	}
	meter := &meter{name: "attachments", total: total, progress: progress}
	for _, source := range sources {
		attachment, err := snapshot(ctx, source, b.files.path(sent.snapshots()), meter)
		if err != nil {
			release()
			if ctx.Err() == nil && fault.From(err).Hint == "" {
				err = fault.New(fault.Failed, "cannot copy %s into the outbox, and nothing was sent: %w", source.Name, err).
					Fix("Make room in %s, which keeps a copy until the letter is handled.", b.files.root)
			}
			return nil, nil, err
		}
		attachments = append(attachments, attachment)
	}
	return attachments, release, nil
}

func snapshot(ctx context.Context, source parcel.Source, dir string, meter *meter) (letter.Attachment, error) {
	a, hash, before := letter.Attachment{Name: source.Name}, sha256.New(), meter.done.Load()
	staged, err := statefile.Stage(dir, func(file io.Writer) error {
		info, err := source.Pack(ctx, io.MultiWriter(file, hash, meter))
		if err == nil {
			a.Folder, a.Executable = info.IsDir(), !info.IsDir() && info.Mode()&0o100 != 0
		}
		return err
	})
	if err != nil {
		return a, err
	}
	a.Size, a.SHA256 = meter.done.Load()-before, hex.EncodeToString(hash.Sum(nil))
	if err := statefile.Rename(staged, filepath.Join(dir, a.SHA256)); err != nil {
		return a, err
	}
	return a, statefile.SyncDir(dir)
}

// meter reports the bytes written to it, by any number of writers.
type meter struct {
	name     string
	total    int64
	done     atomic.Int64
	progress Progress
}

func (m *meter) Write(data []byte) (int, error) {
	m.advance(int64(len(data)))
	return len(data), nil
}

func (m *meter) advance(bytes int64) { m.progress(m.name, min(m.done.Add(bytes), m.total), m.total) }

// dropOrphans deletes the snapshots of letters that were never queued.
func (b *Box) dropOrphans() error {
	folders, _ := os.ReadDir(b.files.path("outbox", parcelsDir)) // None is the usual case.
	if len(folders) == 0 {
		return nil
	}
	if err := b.reconcileOutbox(); err != nil {
		return err
	}
	queued, err := b.load()
	if err != nil {
		return err
	}
	needed := parcelsInUse(queued.sent.All())
	for _, folder := range folders {
		if needed[folder.Name()] {
			continue
		}
		orphan := Sent{Header: letter.Header{ID: folder.Name()}}
		unlock, err := statefile.TryLock(b.files.path(orphan.copyLock()))
		if unlock == nil {
			continue
		}
		ix, loadErr := b.load()
		if loadErr == nil && !parcelsInUse(ix.sent.All())[orphan.ID] {
			err = statefile.RemoveAll(b.files.path(orphan.snapshots()))
		}
		unlock()
		_ = os.Remove(b.files.path(orphan.copyLock())) // Its letter is queued or given up, so nobody needs it.
		if err := fault.Join(loadErr, err); err != nil {
			return err
		}
	}
	return nil
}
