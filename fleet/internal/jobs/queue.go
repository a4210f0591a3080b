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

const (
	// busyAfter spares a short job the requests that say that its worker is busy. By then its own sender has been told that it runs.
	busyAfter = 2 * firstRunningStatus
	// slotsEvery is how often a full queue looks whether it has been given more slots.
	slotsEvery = time.Second
)

// queue is the jobs of one worker. It attends to each once, unless a cycle comes while others still run.
type queue struct {
	workers *Workers
	kind    Kind
	// full is set while a further job would have to wait.
	full atomic.Bool

	mu       sync.Mutex
	attended map[string]bool
	// err has the jobs' failures. readErr is only the latest, since the ledger is polled.
	err, readErr error
}

func (q *queue) fail(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.err = fault.Join(q.err, err)
}

// waiting gives the jobs that have yet to get their turn, oldest first.
func (q *queue) waiting() []*ledger.Entry {
	jobs, err := q.workers.owed(q.kind)
	q.mu.Lock()
	defer q.mu.Unlock()
	if err != nil {
		q.readErr = err
	}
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

	ended := make(chan string)
	// done has the last cycle before each job's turn ended.
	done := make(map[string]time.Time)
	for running := 0; ; {
		slots, pause := q.slots(), slotsEvery
		if running < slots {
			if running > 0 {
				q.readmit(done)
			}
			if key := q.next(ctx); key != "" {
				running++
				q.begin(ctx, key, ended)
				continue
			}
			pause = PollEvery
		}
		q.full.Store(running >= slots)
		if running == 0 {
			q.workers.jobs.fileAnswered(ctx)
			return
		}
		select {
		case key := <-ended:
			running, done[key] = running-1, q.lastCycle()
		case <-time.After(pause):
		}
	}
}

func (q *queue) lastCycle() time.Time {
	last, _ := q.workers.jobs.self.LastCycle() // A cycle reports what is wrong with it.
	return last.Succeeded
}

// readmit gives a job that was put off another turn after each cycle. That cycle would have started a worker for it, had this one not been running.
func (q *queue) readmit(done map[string]time.Time) {
	last := q.lastCycle()
	q.mu.Lock()
	defer q.mu.Unlock()
	for key, cycle := range done {
		if !cycle.Equal(last) {
			delete(done, key)
			delete(q.attended, key)
		}
	}
}

func (q *queue) begin(ctx context.Context, key string, ended chan<- string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.attended[key] = true
	go func() {
		q.fail(q.workers.attendOnce(ctx, key))
		q.workers.jobs.Receipts.verdictsAfter(ctx, q.kind)
		q.releaseLater(ctx)
		ended <- key
	}()
}

// releaseLater lets a job that waits for another on this same machine go on without a further cycle.
func (q *queue) releaseLater(ctx context.Context) {
	j := q.workers.jobs
	if !j.Receipts.waitsForSelf() {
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
