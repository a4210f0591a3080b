package jobs

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/fault"
)

// busyAfter spares a short job the requests that say that its worker is busy. By then its own sender has been told that it runs.
const busyAfter = 2 * firstRunningStatus

// queue is the jobs of one worker. It attends to each once.
type queue struct {
	workers *Workers
	kind    Kind
	// full is set while a further job would have to wait.
	full atomic.Bool

	mu       sync.Mutex
	attended map[string]bool
	err      error
}

func (q *queue) fail(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.err = fault.Join(q.err, err)
}

// waiting gives the jobs that have yet to get their turn, oldest first.
func (q *queue) waiting() []*ledger.Entry {
	jobs, err := q.workers.owed(q.kind)
	q.fail(err)
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.DeleteFunc(jobs, func(e *ledger.Entry) bool { return q.attended[e.Key] })
}

// next gives the key of the first of those, or "".
func (q *queue) next(ctx context.Context) string {
	if jobs := q.waiting(); len(jobs) > 0 && ctx.Err() == nil {
		return jobs[0].Key
	}
	return ""
}

func (q *queue) slots() int {
	if kind, ok := q.kind.(Parallel); ok {
		return kind.Slots()
	}
	return 1
}

// run returns when no job is left.
func (q *queue) run(ctx context.Context) {
	if q.next(ctx) == "" {
		return
	}
	working, stop := context.WithCancel(ctx)
	var flagging sync.WaitGroup
	flagging.Go(func() { q.flagBusy(working) })
	defer flagging.Wait()
	defer stop()

	ended := make(chan struct{})
	for slots, running := q.slots(), 0; ; {
		q.full.Store(running >= slots)
		var arrivals <-chan time.Time
		if running < slots {
			if key := q.next(ctx); key != "" {
				running++
				q.begin(ctx, key, ended)
				continue
			}
			arrivals = time.After(PollEvery)
		}
		if running == 0 {
			q.workers.jobs.fileAnswered(ctx)
			return
		}
		select {
		case <-ended:
			running, slots = running-1, q.slots()
		case <-arrivals:
		}
	}
}

func (q *queue) begin(ctx context.Context, key string, ended chan<- struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.attended[key] = true
	go func() {
		q.fail(q.workers.attendOnce(ctx, key))
		q.releaseLater(ctx)
		ended <- struct{}{}
	}()
}

// releaseLater lets a job that waits for another on this same machine go on without a further cycle.
func (q *queue) releaseLater(ctx context.Context) {
	j := q.workers.jobs
	book, _, _ := j.Ledger.Read() // The next cycle does what this could not.
	if book.Find(func(e *ledger.Entry) bool { return e.Waits() && waitsForMachine(e.Order(), j.self.Name) }) == nil {
		return
	}
	var log local.Journal
	if changed, _ := j.Receipts.Await(ctx, &log, j.self.BriefVisit(ctx)); changed {
		q.fail(q.workers.Start(&log))
	}
}

// flagBusy tells the other machines while the queue is full, until ctx ends. That is only a hint, so what fails is not tried again.
func (q *queue) flagBusy(ctx context.Context) {
	flagged := false
	flag := func(ctx context.Context, busy bool) {
		if busy == flagged {
			return
		}
		flagged = busy
		if visit, err := q.workers.jobs.self.Visit(ctx, local.BriefTimeout); err == nil {
			_ = visit.SetBusy(ctx, q.kind.Role(), busy)
		}
	}
	for began := time.Now(); local.Sleep(ctx, PollEvery, nil); {
		flag(ctx, q.full.Load() && (flagged || time.Since(began) >= busyAfter || len(q.waiting()) > 0))
	}
	flag(context.WithoutCancel(ctx), false)
}
