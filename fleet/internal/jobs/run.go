package jobs

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

const (
	// PollEvery is how often a process looks for what another may have changed, such as a cancel.
	PollEvery = 200 * time.Millisecond
	// A job that lasts sends a "running" status after this long, and further ones ever more rarely.
	firstRunningStatus = time.Second
	// parcelTimeout is how long a job waits for a parcel that a synced folder may still be bringing.
	parcelTimeout = time.Hour
)

// Run is a job in the hands of the one process that holds its lock.
type Run struct {
	jobs   *Jobs
	Entry  ledger.Entry
	output *outputLog
}

// In is the folder with the job's attachments.
func (r *Run) In() string { return r.jobs.Ledger.Path(r.Entry.Key, layout.JobIn) }

// Out is the folder whose files go back to the sender.
func (r *Run) Out() string { return r.jobs.Ledger.Path(r.Entry.Key, layout.JobOut) }

// Work is a folder that lasts until the job ends.
func (r *Run) Work() string { return r.jobs.Ledger.Path(r.Entry.Key, layout.JobWork) }

// Output takes what the job prints, masked and in UTF-8, for whoever follows it.
func (r *Run) Output() io.Writer { return r.output }

// Mailed reports whether another machine asked for the job.
func (r *Run) Mailed() bool { return r.Entry.Side == ledger.Received }

// attend takes a job as far as it can go: it starts one that is pending, settles one that
// was cut off, and answers one that has ended. It waits for the job's lock until wait ends.
func (j *Jobs) attend(ctx, wait context.Context, key string) error {
	unlock, err := statefile.Lock(wait, j.Ledger.Path(key, layout.JobLock))
	if err != nil {
		return err
	}
	defer unlock()
	r := &Run{jobs: j}
	r.Entry, err = j.Ledger.Get(key)
	if err != nil {
		return err
	}
	begun, err := r.hasBegun()
	switch {
	case err != nil || r.Entry.State.Final():
	case r.Entry.Waits() && !begun:
	case r.Entry.State == ledger.Pending && !begun:
		err = r.start(ctx)
	default:
		err = r.settle(ctx)
	}
	if isUnattended(&r.Entry) && r.Entry.State.Final() {
		_ = j.mail.Changed() // The next cycle raises or clears the signal too.
	}
	if err != nil || !r.Entry.State.Final() || !r.Entry.Owed() {
		return err
	}
	return j.answer(ctx, j.self.BriefVisit(ctx), r.Entry)
}

// fileAnswered moves the letters of answered jobs to handled/. It lists the inbox, so a
// worker does it once for its whole queue. The next cycle does what this could not.
func (j *Jobs) fileAnswered(ctx context.Context) { _ = j.mail.FileNow(ctx, j.self.BriefVisit(ctx)) }

// change alters the job in the ledger, unless a cancel has ended it meanwhile.
func (r *Run) change(change func(*ledger.Entry)) error {
	changed, err := r.jobs.Ledger.Change(r.Entry.Key, func(e *ledger.Entry) {
		if !e.State.Final() {
			change(e)
		}
	})
	if err == nil {
		r.Entry = changed
	}
	return err
}

// settle ends a job that was running when its process died.
func (r *Run) settle(ctx context.Context) error {
	saved, found, err := r.jobs.savedReport(r.Entry.Key)
	switch {
	case err != nil:
		return err
	case found:
		return r.change(func(e *ledger.Entry) { e.End(saved.State, saved.Error) })
	}
	o, err := r.jobs.OrderOf(r.Entry.Letter)
	if err != nil {
		return r.change(func(e *ledger.Entry) { e.End(ledger.Failed, fault.From(CutOff())) })
	}
	if safeguard.Removed(safeguard.NoRerun) {
		return r.perform(ctx, o.Run)
	}
	return r.perform(ctx, o.Recover)
}

// perform does the work, watching for a cancel, and records how it ended: first in the
// report, from which a crash can be settled, and then in the ledger.
func (r *Run) perform(ctx context.Context, work func(context.Context, *Run) (any, error)) error {
	out, err := r.openOut()
	if err != nil {
		return err
	}
	defer out.Close()
	r.output = newOutputLog(r.jobs, r.Entry)
	running, stop := context.WithCancelCause(r.jobs.logEvents(r.output.takeEvents(ctx), r.jobs.Ledger.Path(r.Entry.Key, layout.JobEvents)))
	var watchers sync.WaitGroup
	watchers.Go(func() { r.output.share(ctx, running.Done()) })
	watchers.Go(func() { r.watchForCancel(running, stop) })
	if r.Mailed() {
		watchers.Go(func() { r.reportRunning(running) })
	}
	result, workErr := func() (result any, err error) {
		defer fault.Recover(&err)
		return work(running, r)
	}()
	interrupted := context.Cause(running)
	stop(nil)
	watchers.Wait()

	outcome := report{State: ledger.Succeeded}
	switch {
	case workErr == nil:
	case ctx.Err() != nil && (r.Mailed() || isUnattended(&r.Entry)) && !fault.Is(interrupted, fault.Cancelled):
		return ctx.Err() // The worker was told to stop. The next one settles the job.
	case interrupted != nil && !fault.Is(workErr, fault.CutOff):
		outcome.State, outcome.Error = ledger.Cancelled, cancelled("while it was running")
	case fault.Is(workErr, fault.Superseded):
		outcome.State, outcome.Error = ledger.Cancelled, r.jobs.self.Describe(workErr)
	case errors.As(workErr, new(refusal)):
		outcome.State, outcome.Error = ledger.Refused, r.jobs.self.Describe(workErr)
	default:
		outcome.State, outcome.Error = ledger.Failed, r.jobs.self.Describe(workErr)
	}
	if result != nil {
		outcome.Result, err = r.jobs.self.MaskedJSON(result)
		if err != nil {
			return err
		}
	}
	r.collect(out, &outcome)
	if err := reportFormat.Save(r.jobs.reportPath(r.Entry.Key), outcome); err != nil {
		return err
	}
	return r.change(func(e *ledger.Entry) { e.End(outcome.State, outcome.Error) })
}

func (r *Run) watchForCancel(ctx context.Context, stop context.CancelCauseFunc) {
	for pause := time.Duration(0); local.Sleep(ctx, pause, nil); pause = PollEvery {
		if e, err := r.jobs.Ledger.Get(r.Entry.Key); err == nil && e.CancelAsked {
			stop(cancelled("while it was running"))
		}
	}
}

func (r *Run) reportRunning(ctx context.Context) {
	ctx = event.WithProgress(ctx, func(event.Event) {}) // What a status says of itself is no step of the job.
	told := -1
	for pause := firstRunningStatus; local.Sleep(ctx, pause, nil); pause = min(pause*4, 10*time.Minute) {
		now, err := r.jobs.reportOf(r.Entry)
		if err != nil || now.EventCount == told {
			continue
		}
		told = now.EventCount
		running := mail.Draft{Header: r.jobs.statusHeader(r.Entry, string(ledger.Running))}
		if sent, err := r.jobs.queueStatus(ctx, nil, running, now, ""); err == nil {
			r.jobs.mail.TrySending(ctx, r.jobs.self.BriefVisit(ctx), sent)
		}
	}
}
