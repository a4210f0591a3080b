package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
)

// A new mark is looked for this often, at growing intervals, in listings that may lag.
const (
	markListings  = 5
	firstMarkWait = 250 * time.Millisecond
)

func (m *Machine) serial() (serial.Record, error) {
	record, _, err := damage.Load(m.damage, serialFile, serialFormat.Load)
	return record, err
}

func (m *Machine) updateSerial(change func(*serial.Record)) error {
	return damage.Update(m.damage, serialFile, serialFormat, func(r *serial.Record) error {
		change(r)
		return nil
	})
}

// pausedError says why a machine that has gone back in time leaves all jobs waiting.
func pausedError() *Error {
	return fault.New(fault.Restored, "this machine's local folder is older than what it last published, so it was restored from a backup or copied, and runs no jobs").
		Fix("Check the grants in `fleet trust list`, remove any that should be gone, then run `fleet trust confirm`. " +
			"If the original machine is still in use, give this copy its own name instead: `fleet init --force --machine NAME`.")
}

// noticeRestore pauses jobs if this machine's folder has a mark that it does not remember.
func (m *Machine) noticeRestore(own mailbox.Pages) (record serial.Record, err error) {
	key, err := m.key()
	if err != nil {
		return record, err
	}
	// Read after the listing, so that it has every mark of ours that the listing shows.
	record, err = m.serial()
	if err != nil || len(record.Strange(own.Names(), key)) == 0 {
		return record, err
	}
	pins, err := m.storedPins()
	if err != nil {
		return record, err
	}
	err = m.updateSerial(func(r *serial.Record) {
		if strange := r.Strange(own.Names(), key); len(strange) > 0 {
			r.Pause(strange, grantsOf(pins))
		}
		record = *r
	})
	return record, err
}

// checkNotRestored fails unless the shared folder shows this machine to be the one that published last.
func (m *Machine) checkNotRestored(ctx context.Context, visit *mailbox.Visit) (mailbox.Pages, error) {
	own, err := visit.ListOwn(ctx)
	if err != nil {
		return own, err
	}
	record, err := m.noticeRestore(own)
	if err == nil && record.Paused {
		return own, pausedError()
	}
	return own, err
}

// publishSerial writes a new mark, and then looks for another copy's. Of two copies that do
// so at once, at least one sees the other, so the storage needs no lock.
func (m *Machine) publishSerial(ctx context.Context, visit *mailbox.Visit, change func(*serial.Record)) error {
	key, err := m.key()
	if err != nil {
		return err
	}
	unlock, err := statefile.Lock(ctx, m.path("state", "serial.publishing.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	var mark serial.Mark
	var changes int64
	err = damage.Update(m.damage, serialFile, serialFormat, func(r *serial.Record) (err error) {
		if r.Paused {
			return pausedError()
		}
		change(r)
		mark, err = r.Next(key)
		changes = r.Changes
		return err
	})
	if err != nil {
		return err
	}
	if err := visit.WriteOwn(ctx, mailbox.Page{Name: mark.Name, Data: []byte(serial.Text)}); err != nil {
		return err
	}
	own, err := m.awaitMark(ctx, visit, mark)
	if fault.Is(err, fault.Restored) {
		_ = own.Remove(ctx, func(name string) bool { return name == mark.Name }) // Left there, it pauses the other copy too.
	}
	if err != nil {
		return err
	}
	if err := m.updateSerial(func(r *serial.Record) { r.Settle(mark, changes) }); err != nil {
		return err
	}
	_ = own.Remove(ctx, func(name string) bool { return serial.IsMark(name) && name != mark.Name }) // Older marks say nothing.
	return nil
}

// awaitMark believes only a listing that shows the new mark, since an older one could hide another copy's.
func (m *Machine) awaitMark(ctx context.Context, visit *mailbox.Visit, mark serial.Mark) (mailbox.Pages, error) {
	for try := 1; ; try++ {
		own, err := m.checkNotRestored(ctx, visit)
		if err != nil || slices.Contains(own.Names(), mark.Name) {
			return own, err
		}
		if try == markListings || !sleep(ctx, firstMarkWait<<(try-1), nil) {
			return own, fault.New(fault.Unreachable, "%s does not list a file that was just written", m.remote).Fix("The next cycle tries again.")
		}
	}
}

// noteStartedJobs covers the jobs that started with no mark, as under a release that made none.
func (m *Machine) noteStartedJobs() error {
	book, _, ledgerErr := m.ledger.Read()
	record, serialErr := m.serial()
	newest := record.NewestJob
	for _, e := range book.Jobs {
		if e.Side == ledger.Received && !e.Started.IsZero() && e.Letter.Created.After(newest) {
			newest = e.Letter.Created
		}
	}
	if err := fault.Join(ledgerErr, serialErr); err != nil || newest.Equal(record.NewestJob) {
		return err
	}
	return m.updateSerial(func(r *serial.Record) { r.NoteJob(newest) })
}

// publishChanges makes a new mark if the folder, as it was listed, lacks one.
func (m *Machine) publishChanges(ctx context.Context, visit *mailbox.Visit, own mailbox.Pages) error {
	record, err := m.serial()
	if err != nil || !record.Due(own.Names()) {
		return err
	}
	err = m.publishSerial(ctx, visit, func(*serial.Record) {})
	if fault.Is(err, fault.Restored) {
		return nil // Status tells of that.
	}
	return err
}

// publishChangesNow is [Machine.publishChanges] between cycles.
func (m *Machine) publishChangesNow(ctx context.Context) error {
	visit, err := m.glance(ctx, briefPatience)
	if err != nil {
		return err
	}
	own, err := m.checkNotRestored(ctx, visit)
	if err != nil && !fault.Is(err, fault.Restored) {
		return err
	}
	return m.publishChanges(ctx, visit, own)
}
