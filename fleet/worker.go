package fleet

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/ledger"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// role is a line of work with a worker of its own, so that a long job holds up no other role's.
type role string

const (
	actionsRole role = "actions"
	watcherRole role = "watcher"
	selfDevRole role = "selfdev"
)

func roles() []role { return []role{watcherRole, selfDevRole, actionsRole} }

const (
	// lockProbe outlasts a process that only looks whether a lock is held.
	lockProbe        = 250 * time.Millisecond
	longestWorkerLog = 1 << 20
)

// workers are those that this Machine has started.
type workers struct {
	detached bool
	// running counts them; inProcess only those that end with this process.
	running, inProcess sync.WaitGroup
}

// DetachWorkers makes cycles start their workers as processes that outlive them, by running
// this program again. Its main must then begin with [RunChild]. Without this, workers are
// goroutines that [Machine.Close] waits for.
func (m *Machine) DetachWorkers() { m.workers.detached = true }

func (m *Machine) workerPath(r role, suffix string) string {
	return m.path("state", "workers", string(r)+suffix)
}

func (m *Machine) isWorking(r role) (bool, error) {
	unlock, err := statefile.TryLock(m.workerPath(r, ".lock"))
	if unlock != nil {
		unlock()
	}
	return unlock == nil && err == nil, err
}

// owed gives the jobs that a role's worker must attend to, oldest first. A paused machine owes the others nothing.
func (m *Machine) owed(r role) ([]*ledger.Entry, error) {
	book, _, ledgerErr := m.ledger.Read()
	record, serialErr := m.serial()
	jobs := slices.DeleteFunc(book.Jobs, func(e *ledger.Entry) bool {
		return !e.Owed() || roleOf(e) != r || record.Paused && e.Side == ledger.Received
	})
	slices.SortStableFunc(jobs, func(a, b *ledger.Entry) int { return a.Letter.Created.Compare(b.Letter.Created) })
	return jobs, errors.Join(ledgerErr, serialErr)
}

func roleOf(e *ledger.Entry) role {
	if o, err := orderOf(e.Letter); err == nil {
		return o.profile().role
	}
	return actionsRole // Any worker can refuse it.
}

// startWorkers is the cycle's second step: a worker for each role that has something to do and has none.
func (m *Machine) startWorkers(log *journal) (err error) {
	if m.settings.MailOnly {
		return nil
	}
	for _, r := range roles() {
		err = fault.Join(err, m.startIfDue(r, log))
	}
	return err
}

func (m *Machine) startIfDue(r role, log *journal) error {
	jobs, err := m.owed(r)
	tending := r == watcherRole && m.watcherDue()
	if tending {
		// A worker that is past its fetch finds this, and goes round again.
		err = fault.Join(err, statefile.Write(m.workerPath(r, ".due"), nil))
	}
	if len(jobs) == 0 && !tending {
		return err
	}
	if working, lockErr := m.isWorking(r); working || lockErr != nil {
		return fault.Join(err, lockErr)
	}
	startErr := m.startWorker(r)
	if len(jobs) > 0 && startErr == nil {
		log.say("started the %s worker", r)
	}
	return fault.Join(err, startErr)
}

func (m *Machine) startWorker(r role) error {
	if !m.workers.detached {
		m.workers.inProcess.Add(1)
		m.workers.running.Go(func() {
			defer m.workers.inProcess.Done()
			_ = m.work(context.Background(), r) // It is in the worker's events.
		})
		return nil
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	crashes, err := os.Create(m.workerPath(r, ".stderr"))
	if err != nil {
		return err
	}
	defer crashes.Close()
	cmd := exec.Command(program, workerCommand, string(r), m.settings.Path)
	cmd.Stderr = crashes
	exited, err := proc.Detach(cmd)
	if err == nil {
		m.workers.running.Go(func() { <-exited })
	}
	return err
}

// work is a worker's life: it attends to each of its role's jobs once, and exits.
func (m *Machine) work(ctx context.Context, r role) (err error) {
	attended := make(map[string]bool)
	waiting := func() []*ledger.Entry {
		jobs, owedErr := m.owed(r)
		err = fault.Join(err, owedErr)
		return slices.DeleteFunc(jobs, func(e *ledger.Entry) bool { return attended[e.Key] })
	}
	next := func() (key string) {
		if jobs := waiting(); len(jobs) > 0 && ctx.Err() == nil {
			return jobs[0].Key
		}
		return ""
	}
	runJobs := func() {
		for key := next(); key != ""; key = next() {
			attended[key] = true
			err = fault.Join(err, m.attendOnce(ctx, key))
		}
	}
	events, due := m.workerPath(r, ".events.v1.jsonl"), m.workerPath(r, ".due")
	ctx = m.logEvents(ctx, events)
	// A job that arrives just as the lock is let go starts no worker, hence the second look.
	for first := true; first || next() != "" || exists(due) && ctx.Err() == nil; first = false {
		wait, cancel := context.WithTimeout(ctx, lockProbe)
		unlock, lockErr := statefile.Lock(wait, m.workerPath(r, ".lock"))
		cancel()
		if lockErr != nil {
			break
		}
		if info, err := os.Stat(events); err == nil && info.Size() > longestWorkerLog {
			_ = statefile.Rename(events, events+".old") // At worst it grows to its own limit.
		}
		if dueErr := statefile.Remove(due); dueErr != nil {
			unlock()
			return dueErr
		}
		if r == watcherRole {
			m.tendServices(ctx, runJobs, waiting)
		} else {
			runJobs()
		}
		unlock()
	}
	return err
}

func (m *Machine) attendOnce(ctx context.Context, key string) error {
	wait, cancel := context.WithTimeout(ctx, lockProbe)
	defer cancel()
	err := m.attend(ctx, wait, key)
	e, _ := m.ledger.Get(key)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil // A command is running it.
	case err != nil:
		event.Tell(ctx, "failure", "job %s: %v", e.Letter.ID, err)
		_, _ = m.ledger.Change(key, func(e *ledger.Entry) { e.Trouble = m.explain(err) }) // The ledger may be the trouble.
	default:
		event.Tell(ctx, "job", "job %s from %s (%s): %s", e.Letter.ID, e.Letter.From, e.Letter.Topic, e.State)
	}
	return err
}

// SyncAndWait is [Machine.Sync], and then stays until the workers have finished, telling of their progress.
func (m *Machine) SyncAndWait(ctx context.Context) (SyncResult, error) {
	offsets := make(map[role]int64)
	relay := func(ctx context.Context) {
		for _, r := range roles() {
			var events []event.Event
			events, offsets[r] = readEvents(m.workerPath(r, ".events.v1.jsonl"), offsets[r])
			for _, e := range events {
				event.Emit(ctx, e)
			}
		}
	}
	relay(context.Background()) // What is there already is no news.
	result, syncErr := m.Sync(ctx)
	if result.Log != "" {
		event.Tell(ctx, "cycle", "%s", result.Log)
	}

	exited := make(chan struct{})
	go func() {
		m.workers.running.Wait()
		close(exited)
	}()
	isWorking := func(r role) bool {
		working, _ := m.isWorking(r) // The cycle has told of a lock that cannot be had.
		return working
	}
	for busy := true; busy; {
		select {
		case <-exited:
			busy = slices.ContainsFunc(roles(), isWorking) && sleep(ctx, cancelPoll, nil)
		case <-time.After(cancelPoll):
			busy = ctx.Err() == nil
		}
		relay(ctx)
	}
	status, err := m.Status(Page{})
	result.Status = status
	return result, fault.Join(syncErr, ctx.Err(), err)
}
