package serial

import (
	"context"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
)

// A new mark is looked for this often, at growing intervals, in listings that may lag.
const (
	markListings  = 5
	firstMarkWait = 250 * time.Millisecond
)

const format statefile.Format[Record] = 1

// File is where the [Record] is kept.
var File = damage.File{
	Name: layout.Serial, Cost: "this machine cannot tell whether it was restored from a backup",
	Fix: "Check the grants in `fleet trust list`, then run `fleet trust confirm`.",
}

// Marks keeps the record, publishes this machine's marks and looks for those of a copy.
type Marks struct {
	self *local.Machine
	// Grants gives the grants that a pause withholds.
	Grants func() ([]Grant, error)
}

// Open touches no file.
func Open(self *local.Machine) *Marks { return &Marks{self: self} }

// Record reads the record.
func (m *Marks) Record() (Record, error) {
	record, _, err := damage.Load(m.self.Damage, File, format.Load)
	return record, err
}

// Update changes the record.
func (m *Marks) Update(change func(*Record)) error {
	return damage.Update(m.self.Damage, File, format, func(r *Record) error {
		change(r)
		return nil
	})
}

// PausedError says why a machine that has gone back in time leaves all jobs waiting.
func PausedError() *fault.Error {
	return fault.New(fault.Restored, "this machine's local folder is older than what it last published, so it was restored from a backup or copied, and runs no jobs").
		Fix("Check the grants in `fleet trust list`, remove any that should be gone, then run `fleet trust confirm`. " +
			"If the original machine is still in use, give this copy its own name instead: `fleet init --force --machine NAME`.")
}

// noticeRestore pauses jobs if this machine's folder has a mark that it does not remember.
func (m *Marks) noticeRestore(own mailbox.Pages) (record Record, err error) {
	key, err := m.self.Key()
	if err != nil {
		return record, err
	}
	// Read after the listing, so that it has every mark of ours that the listing shows.
	record, err = m.Record()
	if err != nil || len(record.foreignMarks(own.Names(), key)) == 0 || safeguard.Removed(safeguard.RestorePause) {
		return record, err
	}
	grants, err := m.Grants()
	if err != nil {
		return record, err
	}
	err = m.Update(func(r *Record) {
		if strange := r.foreignMarks(own.Names(), key); len(strange) > 0 {
			r.pause(strange, grants)
		}
		record = *r
	})
	return record, err
}

// CheckNotRestored fails unless the shared folder shows this machine to be the one that published last.
func (m *Marks) CheckNotRestored(ctx context.Context, visit *mailbox.Visit) (mailbox.Pages, error) {
	own, err := visit.ListOwn(ctx)
	if err != nil {
		return own, err
	}
	record, err := m.noticeRestore(own)
	if err == nil && record.Paused {
		return own, PausedError()
	}
	return own, err
}

// Publish writes a new mark, and then looks for another copy's. Of two copies that do
// so at once, at least one sees the other, so the storage needs no lock.
func (m *Marks) Publish(ctx context.Context, visit *mailbox.Visit, change func(*Record)) error {
	key, err := m.self.Key()
	if err != nil {
		return err
	}
	unlock, err := statefile.Lock(ctx, m.self.Path(layout.MarkLock))
	if err != nil {
		return err
	}
	defer unlock()
	var mark Mark
	var changes int64
	err = damage.Update(m.self.Damage, File, format, func(r *Record) (err error) {
		if r.Paused {
			return PausedError()
		}
		change(r)
		mark, err = r.next(key)
		changes = r.Changes
		return err
	})
	if err != nil {
		return err
	}
	if err := visit.WriteOwn(ctx, mailbox.Page{Name: mark.Name, Data: []byte(Text)}); err != nil {
		return err
	}
	own, err := m.awaitMark(ctx, visit, mark)
	if fault.Is(err, fault.Restored) {
		_ = own.Remove(ctx, func(name string) bool { return name == mark.Name }) // Left there, it pauses the other copy too.
	}
	if err != nil {
		return err
	}
	if err := m.Update(func(r *Record) { r.settle(mark, changes) }); err != nil {
		return err
	}
	_ = own.Remove(ctx, func(name string) bool { return IsMark(name) && name != mark.Name }) // Older marks are of no use.
	return nil
}

// awaitMark believes only a listing that shows the new mark, since an older one could hide another copy's.
func (m *Marks) awaitMark(ctx context.Context, visit *mailbox.Visit, mark Mark) (mailbox.Pages, error) {
	for try := 1; ; try++ {
		own, err := m.CheckNotRestored(ctx, visit)
		if err != nil || slices.Contains(own.Names(), mark.Name) {
			return own, err
		}
		if try == markListings || !local.Sleep(ctx, firstMarkWait<<(try-1), nil) {
			return own, fault.New(fault.Unreachable, "%s does not list a file that was just written", m.self.Remote).Fix("The next cycle tries again.")
		}
	}
}

// PublishChanges makes a new mark if the folder, as it was listed, lacks one.
func (m *Marks) PublishChanges(ctx context.Context, visit *mailbox.Visit, own mailbox.Pages) error {
	record, err := m.Record()
	if err != nil || !record.due(own.Names()) {
		return err
	}
	err = m.Publish(ctx, visit, func(*Record) {})
	if fault.Is(err, fault.Restored) {
		return nil // Status reports that.
	}
	return err
}

// PublishChangesNow is [Marks.PublishChanges] between cycles.
func (m *Marks) PublishChangesNow(ctx context.Context) error {
	visit, err := m.self.Visit(ctx, local.BriefTimeout)
	if err != nil {
		return err
	}
	own, err := m.CheckNotRestored(ctx, visit)
	if err != nil && !fault.Is(err, fault.Restored) {
		return err
	}
	return m.PublishChanges(ctx, visit, own)
}

// Watch alerts once, when a cycle finds that the machine has gone back in time. Status goes on saying so.
func (m *Marks) Watch(c *local.Cycle, visit *mailbox.Visit) error {
	before, err := m.Record()
	if err != nil {
		return err
	}
	after, err := m.noticeRestore(visit.Own())
	if after.Paused && !before.Paused {
		c.Alert("jobs are paused until this machine's grants are confirmed")
	}
	return err
}
