package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

const (
	cancelPoll = 200 * time.Millisecond
	// A job that lasts sends a "running" status after this long, and further ones ever more rarely.
	firstRunningStatus = time.Second
	// parcelAllowance is how long a job waits for a parcel that a synced folder may still be bringing.
	parcelAllowance = time.Hour
)

// jobRun is a job in the hands of the one process that holds its lock.
type jobRun struct {
	*Machine
	entry ledger.Entry
}

func (r *jobRun) in() string   { return r.ledger.Path(r.entry.Key, "in") }
func (r *jobRun) out() string  { return r.ledger.Path(r.entry.Key, "out") }
func (r *jobRun) work() string { return r.ledger.Path(r.entry.Key, "work") }

func (r *jobRun) mailed() bool { return r.entry.Side == ledger.Received }

func (m *Machine) jobLock(key string) string    { return m.ledger.Path(key, "lock") }
func (m *Machine) eventsPath(key string) string { return m.ledger.Path(key, "events.v1.jsonl") }

// runHere does a job that this machine asks of itself, in this process.
func (m *Machine) runHere(ctx context.Context, h letter.Header, o order, attach []string) (Job, error) {
	if _, err := m.key(); err != nil { // The ledger begins with the key.
		return Job{}, err
	}
	now := time.Now().UTC()
	r := &jobRun{m, ledger.Entry{Key: "local-" + h.ID, Side: ledger.Local, Letter: h, State: ledger.Running, Recorded: now, Started: now}}
	unlock, err := statefile.Lock(ctx, m.jobLock(r.entry.Key))
	if err != nil {
		return Job{}, err
	}
	defer unlock()
	objection := o.check(m.abilities(o.profile().role))
	if objection != nil {
		r.entry.Started = time.Time{}
		r.entry.End(ledger.Refused, fault.From(objection))
	} else if err := r.copyInputs(ctx, attach); err != nil {
		return Job{}, errors.Join(err, statefile.RemoveAll(m.ledger.Path(r.entry.Key)))
	}
	if err := m.ledger.Update(func(book *ledger.Book) error {
		book.Jobs = append(book.Jobs, new(r.entry))
		return nil
	}); err != nil {
		return Job{}, err
	}
	if objection == nil {
		if err := r.perform(ctx, o.run); err != nil {
			return Job{}, err
		}
	}
	return m.jobOf(r.entry)
}

// attend takes a job as far as it can go: it starts one that is pending, settles one that
// was cut off, and answers one that has ended. It waits for the job's lock until wait ends.
func (m *Machine) attend(ctx, wait context.Context, key string) error {
	unlock, err := statefile.Lock(wait, m.jobLock(key))
	if err != nil {
		return err
	}
	defer unlock()
	r := &jobRun{Machine: m}
	if r.entry, err = m.ledger.Get(key); err != nil {
		return err
	}
	begun, err := r.hasBegun()
	switch {
	case err != nil || r.entry.State.Final():
	case r.entry.State == ledger.Pending && !begun:
		err = r.start(ctx)
	default:
		err = r.settle(ctx)
	}
	if err != nil || !r.entry.State.Final() || !r.entry.Owed() {
		return err
	}
	visit := m.errand(ctx)
	if err := m.answer(ctx, visit, r.entry); err != nil {
		return err
	}
	_ = m.fileNow(ctx, visit) // The next cycle does what this could not.
	return nil
}

// change alters the job in the ledger, unless a cancel has ended it meanwhile.
func (r *jobRun) change(change func(*ledger.Entry)) error {
	changed, err := r.ledger.Change(r.entry.Key, func(e *ledger.Entry) {
		if !e.State.Final() {
			change(e)
		}
	})
	if err == nil {
		r.entry = changed
	}
	return err
}

// settle ends a job that was running when its process died.
func (r *jobRun) settle(ctx context.Context) error {
	saved, found, err := r.savedReport(r.entry.Key)
	switch {
	case err != nil:
		return err
	case found:
		return r.change(func(e *ledger.Entry) { e.End(saved.State, saved.Error) })
	}
	o, err := orderOf(r.entry.Letter)
	if err != nil {
		return r.change(func(e *ledger.Entry) { e.End(ledger.Failed, fault.From(cutOff())) })
	}
	return r.perform(ctx, o.recover)
}

// perform does the work, watching for a cancel, and records how it ended: first in the
// report, from which a crash can be settled, and then in the ledger.
func (r *jobRun) perform(ctx context.Context, work func(context.Context, *jobRun) (any, error)) error {
	out, err := r.openOut()
	if err != nil {
		return err
	}
	defer out.Close()
	running, stop := context.WithCancelCause(r.logEvents(ctx, r.eventsPath(r.entry.Key)))
	var watchers sync.WaitGroup
	watchers.Go(func() { r.watchForCancel(running, stop) })
	if r.mailed() {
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
	case ctx.Err() != nil && r.mailed() && !fault.Is(interrupted, fault.Cancelled):
		return ctx.Err() // The worker was told to stop. The next one settles the job.
	case interrupted != nil && !fault.Is(workErr, fault.CutOff):
		outcome.State, outcome.Error = ledger.Cancelled, cancelled("while it was running")
	case fault.Is(workErr, fault.Superseded):
		outcome.State, outcome.Error = ledger.Cancelled, r.describe(workErr)
	case errors.As(workErr, new(refusal)):
		outcome.State, outcome.Error = ledger.Refused, r.describe(workErr)
	default:
		outcome.State, outcome.Error = ledger.Failed, r.describe(workErr)
	}
	if result != nil {
		if outcome.Result, err = r.maskedJSON(result); err != nil {
			return err
		}
	}
	outcome.Files, outcome.Warnings = r.collect(out)
	if err := reportFormat.Save(r.reportPath(r.entry.Key), outcome); err != nil {
		return err
	}
	return r.change(func(e *ledger.Entry) { e.End(outcome.State, outcome.Error) })
}

func (r *jobRun) watchForCancel(ctx context.Context, stop context.CancelCauseFunc) {
	for pause := time.Duration(0); sleep(ctx, pause, nil); pause = cancelPoll {
		if e, err := r.ledger.Get(r.entry.Key); err == nil && e.CancelAsked {
			stop(cancelled("while it was running"))
		}
	}
}

func (r *jobRun) reportRunning(ctx context.Context) {
	told := -1
	for pause := firstRunningStatus; sleep(ctx, pause, nil); pause = min(pause*4, 10*time.Minute) {
		now, err := r.reportOf(r.entry)
		if err != nil || now.EventCount == told {
			continue
		}
		told = now.EventCount
		if sent, err := r.queueStatus(ctx, r.statusHeader(r.entry.Letter, string(ledger.Running)), now, ""); err == nil {
			r.trySending(ctx, r.errand(ctx), sent)
		}
	}
}
