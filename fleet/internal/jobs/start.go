package jobs

import (
	"context"
	"errors"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
)

// start runs a job that has waited its turn, once the ledger and the shared folder both say that it is running.
// A scheduled one needs only the ledger, since it has no letter to play back.
func (r *Run) start(ctx context.Context) error {
	visit, reason := r.prepare(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if reason != nil {
		return r.decline(reason)
	}
	if safeguard.Removed(safeguard.LedgerFirst) {
		o, _ := r.jobs.OrderOf(r.Entry.Letter) // prepare has read it.
		return r.perform(ctx, o.Run)
	}
	// The ledger goes first, so that a backup which knows of the new mark has the job as started.
	err := r.change(func(e *ledger.Entry) {
		e.State, e.Error, e.Trouble, e.Started = ledger.Running, nil, "", time.Now().UTC()
	})
	if err != nil || r.Entry.State != ledger.Running {
		return errors.Join(err, statefile.RemoveAll(r.In()))
	}
	if !r.Entry.Scheduled {
		if err := r.jobs.marks.Publish(ctx, visit, func(s *serial.Record) { s.NoteJob(r.Entry.Letter.Created) }); err != nil {
			return r.postpone(err)
		}
	}
	// Fetching and publishing can take long enough for a cancel to come, or a grant to be removed.
	if reason := r.checkNow(); reason != nil {
		return r.decline(reason)
	}
	o, err := r.jobs.OrderOf(r.Entry.Letter)
	if err != nil {
		return err
	}
	return r.perform(ctx, o.Run)
}

// prepare fetches a job's files, or says why it may not start.
func (r *Run) prepare(ctx context.Context) (*mailbox.Visit, error) {
	if err := r.checkNow(); err != nil || r.Entry.Scheduled {
		return nil, err
	}
	visit, err := r.jobs.self.Visit(ctx, local.CycleTimeout)
	if err != nil {
		return nil, err
	}
	if _, err := r.jobs.marks.CheckNotRestored(ctx, visit); err != nil {
		return nil, err
	}
	if err := r.fetchInputs(ctx); err != nil || r.Entry.Order().Wave < 2 {
		return visit, err
	}
	known, err := r.jobs.peers.View()
	if err != nil {
		return nil, err
	}
	return visit, r.jobs.Receipts.searcherFor(known, r.Entry).lookAtSpare(ctx, visit)
}

func (r *Run) checkNow() error {
	known, knownErr := r.jobs.peers.View()
	now, ledgerErr := r.jobs.Ledger.Get(r.Entry.Key)
	switch err := fault.Join(knownErr, ledgerErr); {
	case err != nil:
		return err
	case now.CancelAsked:
		return cancelled("before it started")
	case known.Serial.Paused:
		return serial.PausedError()
	}
	// The ledger has recorded this job, so how old the ledger is no longer matters.
	if err := r.jobs.checkJob(known, new(r.Entry), time.Time{}, r.jobs.abilitiesOf(r.Entry.Order().Kind)); err != nil {
		return err
	}
	return r.jobs.Receipts.evidenceFor(known, r.Entry).obstacle()
}

// decline ends a job that may not start, unless a later cycle could start it after all.
func (r *Run) decline(reason error) error {
	if r.isTemporary(reason) {
		return r.postpone(reason)
	}
	err := r.change(func(e *ledger.Entry) {
		e.Started = time.Time{}
		e.End(stateFor(reason), r.jobs.self.Describe(reason))
	})
	return errors.Join(err, statefile.RemoveAll(r.In()))
}

func (r *Run) isTemporary(reason error) bool {
	if mailbox.MayBeArriving(reason) {
		// An earlier job's files are awaited like its receipt.
		return r.jobs.self.Passed().Sub(r.Entry.Recorded) < parcelTimeout || len(conditionsOf(r.Entry.Order())) > 0
	}
	switch fault.From(reason).Code {
	case fault.Unreachable, fault.NoFolder, fault.LoginExpired, fault.Throttled, fault.RemoteFull, fault.NameTaken, fault.BadSettings, fault.Restored, fault.Busy:
		return true
	case fault.Failed: // This machine's own trouble, such as a full disk.
		return !r.Entry.Letter.Expired(r.jobs.self.Passed())
	}
	return false
}

// postpone leaves a job that has not begun its work to a later cycle.
func (r *Run) postpone(why error) error {
	return r.change(func(e *ledger.Entry) {
		e.State, e.Started, e.Error, e.Trouble = ledger.Pending, time.Time{}, r.jobs.self.Describe(why), r.jobs.self.Explain(why)
		if errors.As(why, new(unmet)) {
			e.Waiting, e.Trouble = true, ""
		}
		if e.CancelAsked {
			askToCancel(e)
		}
	})
}

// hasBegun does not rely on the ledger, which may have been restored from a backup.
func (r *Run) hasBegun() (bool, error) {
	_, answered, err := r.jobs.self.Box.FindSent(r.Entry.StatusID)
	return (answered || r.jobs.leftFiles(r.Entry.Key)) && !safeguard.Removed(safeguard.BegunCheck), err
}

// leftFiles reports whether a job's folder shows that its work has begun.
func (j *Jobs) leftFiles(key string) bool {
	return statefile.Exists(j.Ledger.Path(key, layout.JobOut)) || statefile.Exists(j.reportPath(key))
}
