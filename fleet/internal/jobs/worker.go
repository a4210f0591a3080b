package jobs

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
)

// WorkerCommand is the first argument of a worker's process.
const WorkerCommand = "__worker"

const (
	// lockProbe outlasts a process that only looks whether a lock is held.
	lockProbe    = 250 * time.Millisecond
	maxWorkerLog = 1 << 20
)

// Workers starts a worker for each kind of job, and knows those that this process has started.
type Workers struct {
	// Detached makes workers processes that outlive this one. Otherwise they are goroutines.
	Detached bool

	jobs *Jobs
	// running counts them all, and inProcess only the goroutines.
	running, inProcess sync.WaitGroup
}

// NewWorkers starts none.
func NewWorkers(j *Jobs) *Workers { return &Workers{jobs: j} }

// Close waits for the workers that are not detached.
func (w *Workers) Close() { w.inProcess.Wait() }

func (w *Workers) path(kind Kind, suffix string) string {
	return w.jobs.self.Path(layout.Worker(kind.Role(), suffix))
}

// owed gives the jobs that a kind's worker must attend to, oldest first. A paused machine starts none, and attends to no received one.
func (w *Workers) owed(kind Kind) ([]*ledger.Entry, error) {
	book, _, ledgerErr := w.jobs.Ledger.Read()
	record, serialErr := w.jobs.marks.Record()
	jobs := slices.DeleteFunc(book.Jobs, func(e *ledger.Entry) bool {
		return !e.Owed() || w.jobs.kindNamed(e.Order().Kind) != kind || e.Waits() || record.Paused && (e.Side == ledger.Received || e.State == ledger.Pending)
	})
	slices.SortStableFunc(jobs, func(a, b *ledger.Entry) int { return a.Letter.Created.Compare(b.Letter.Created) })
	return jobs, errors.Join(ledgerErr, serialErr)
}

// Start starts a worker for each kind that has something to do and has none.
func (w *Workers) Start(log *local.Journal) (err error) {
	if w.jobs.self.Settings.MailOnly {
		return nil
	}
	for _, kind := range w.jobs.Kinds {
		err = fault.Join(err, w.startIfDue(kind, log))
	}
	return err
}

func (w *Workers) startIfDue(kind Kind, log *local.Journal) error {
	scheduleErr := w.schedule(kind, log)
	jobs, err := w.owed(kind)
	err = fault.Join(scheduleErr, err)
	tender, ok := kind.(Tender)
	tending := ok && tender.Due()
	if tending {
		// A running worker that has already fetched finds this file, and does another round.
		err = fault.Join(err, statefile.Write(w.path(kind, layout.WorkerDue), nil))
	}
	if len(jobs) == 0 && !tending {
		return err
	}
	if working, lockErr := statefile.IsLocked(w.path(kind, layout.WorkerLock)); working || lockErr != nil {
		return fault.Join(err, lockErr)
	}
	startErr := w.start(kind)
	if len(jobs) > 0 && startErr == nil {
		log.Say("started the %s worker", kind.Role())
	}
	return fault.Join(err, startErr)
}

// schedule adds nothing while the machine is paused, since it may be a copy.
func (w *Workers) schedule(kind Kind, log *local.Journal) error {
	scheduler, ok := kind.(Scheduler)
	if !ok {
		return nil
	}
	if record, err := w.jobs.marks.Record(); err != nil || record.Paused {
		return err
	}
	return scheduler.Schedule(log)
}

func (w *Workers) start(kind Kind) error {
	if !w.Detached {
		w.inProcess.Add(1)
		w.running.Go(func() {
			defer w.inProcess.Done()
			_ = w.work(context.Background(), kind) // A failure is in the worker's events.
		})
		return nil
	}
	_, exited, err := w.jobs.startSelf(kind.Role(), nil, nil, WorkerCommand, kind.Role())
	if err == nil {
		w.running.Go(func() { <-exited })
	}
	return err
}

// Work is the work of the process that [WorkerCommand] starts.
func (w *Workers) Work(ctx context.Context, role string) error {
	i := slices.IndexFunc(w.jobs.Kinds, func(kind Kind) bool { return kind.Role() == role })
	if i < 0 {
		return fault.New(fault.BadInput, "there is no worker called %q", role)
	}
	w.Detached = true // It starts the worker of another kind whose job was waiting for one of its own.
	return w.work(ctx, w.jobs.Kinds[i])
}

// work attends to a kind's jobs until none is left.
func (w *Workers) work(ctx context.Context, kind Kind) error {
	q := &queue{workers: w, kind: kind, attended: make(map[string]bool)}
	events, due := w.path(kind, layout.WorkerEvents), w.path(kind, layout.WorkerDue)
	ctx = w.jobs.logEvents(ctx, events)
	// A job that arrives just as the lock is let go starts no worker, hence the second look.
	for first := true; first || q.next(ctx) != "" || statefile.Exists(due) && ctx.Err() == nil; first = false {
		wait, cancel := context.WithTimeout(ctx, lockProbe)
		unlock, lockErr := statefile.Lock(wait, w.path(kind, layout.WorkerLock))
		cancel()
		if lockErr != nil {
			break
		}
		if info, err := os.Stat(events); err == nil && info.Size() > maxWorkerLog {
			_ = statefile.Rename(events, events+".old") // At worst it grows to its own limit.
		}
		if dueErr := statefile.Remove(due); dueErr != nil {
			unlock()
			return dueErr
		}
		if tender, ok := kind.(Tender); ok {
			tender.Tend(ctx, func() { q.run(ctx) }, q.waiting)
		} else {
			q.run(ctx)
		}
		unlock()
	}
	return fault.Join(q.err, q.readErr)
}

func (w *Workers) attendOnce(ctx context.Context, key string) error {
	wait, cancel := context.WithTimeout(ctx, lockProbe)
	defer cancel()
	err := w.jobs.attend(ctx, wait, key)
	e, _ := w.jobs.Ledger.Get(key)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil // A command is running it.
	case err != nil:
		event.Tell(ctx, "failure", "job %s: %v", e.Letter.ID, err)
		_, _ = w.jobs.Ledger.Change(key, func(e *ledger.Entry) { e.Trouble = w.jobs.self.Explain(err) }) // This fails if the ledger itself is the cause.
	default:
		event.Tell(ctx, "job", "job %s from %s (%s): %s", e.Letter.ID, e.Letter.From, e.Letter.Topic, e.State)
	}
	return err
}

// LowerFlags takes back this machine's word that a worker is busy, if that worker was killed.
func (w *Workers) LowerFlags(ctx context.Context, c *local.Cycle, visit *mailbox.Visit) (err error) {
	for _, role := range visit.Busy(w.jobs.self.Name) {
		if working, _ := statefile.IsLocked(w.jobs.self.Path(layout.Worker(role, layout.WorkerLock))); !working {
			err = fault.Join(err, visit.SetBusy(ctx, role, false))
		}
	}
	return c.WarnUnlessOutage("Saying that no job is running", err)
}

// Follow notes how far the workers' logs have come. The function that it gives passes on
// their later events until all workers have finished, or ctx ends.
func (w *Workers) Follow() (wait func(context.Context)) {
	offsets := make(map[Kind]int64)
	relay := func(ctx context.Context) {
		for _, kind := range w.jobs.Kinds {
			var events []event.Event
			events, offsets[kind] = readEvents(w.path(kind, layout.WorkerEvents), offsets[kind])
			for _, e := range events {
				event.Emit(ctx, e)
			}
		}
	}
	isWorking := func(kind Kind) bool {
		working, _ := statefile.IsLocked(w.path(kind, layout.WorkerLock)) // The cycle has told of a lock that cannot be had.
		return working
	}
	relay(context.Background())
	return func(ctx context.Context) {
		exited := make(chan struct{})
		go func() {
			w.running.Wait()
			close(exited)
		}()
		for busy := true; busy; {
			select {
			case <-exited:
				busy = slices.ContainsFunc(w.jobs.Kinds, isWorking) && local.Sleep(ctx, PollEvery, nil)
			case <-time.After(PollEvery):
				busy = ctx.Err() == nil
			}
			relay(ctx)
		}
	}
}
