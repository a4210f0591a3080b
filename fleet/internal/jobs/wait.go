package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Watch says how to stay with a job until it ends.
type Watch struct {
	// Wait is for how long.
	Wait time.Duration
	// Proven stays beyond a deploy's end, for its verdict.
	Proven bool
	// Follow, if set, is given the output as it comes. A Wait of zero is then no limit.
	Follow func(Output)

	// shown counts the events of a job that has just run in this process.
	shown int
}

// Waits reports whether to stay at all.
func (w Watch) Waits() bool { return w.Wait > 0 || w.Follow != nil }

// waiter tells of the progress of a job or a group.
type waiter struct {
	jobs *Jobs
	ref  string
	// proven and shown are as in [Watch].
	proven bool
	shown  int
	told   Job
	// printing is set once output has been shown.
	printing atomic.Bool
}

// Wait runs cycles until a job or a group has ended or the time is up, and tells of its progress.
// One that is still under way then is no error. A wait of zero has no limit.
func (j *Jobs) Wait(ctx context.Context, ref string, watch Watch) (Job, error) {
	_, s, err := j.lookUp(ref)
	if err != nil {
		return Job{}, err
	}
	if watch.Proven && !j.isProvable(s.jobs[0].Letter) {
		return Job{}, fault.New(fault.BadInput, "job %s is no deploy, so it has no verdict to wait for", s.id).Fix("Leave --proven out.")
	}
	w := &waiter{jobs: j, ref: s.ref, proven: watch.Proven, shown: watch.shown}
	if watch.Follow != nil {
		ctx, watch.Follow = w.quieten(ctx, watch.Follow)
	}
	f, stopFollowing := follow(ctx, j, s.ref, watch.Follow)
	waitErr := w.wait(ctx, watch.Wait, f.ended)
	job, err := j.Get(s.ref) // First, so that it has no result which the follower has not seen.
	job.Followed = stopFollowing()
	if s.group != nil {
		f.markWhole(&job)
	}
	if waitErr != nil || err != nil {
		return job, fault.Join(waitErr, err)
	}
	if job.State.Final() {
		w.dismissStatus()
	}
	return job, nil
}

// quieten keeps output from drowning in what cycles do. Output and events take turns, since they share a screen.
func (w *waiter) quieten(ctx context.Context, show func(Output)) (context.Context, func(Output)) {
	var screen sync.Mutex
	quiet := event.WithProgress(ctx, func(e event.Event) {
		screen.Lock()
		defer screen.Unlock()
		// That the job has started is old news by then, and output would run into a transfer's bar.
		if e.Step != "cycle" && (!w.printing.Load() || e.Step != "run" && e.Done >= e.Total) {
			event.Emit(ctx, e)
		}
	})
	return quiet, func(o Output) {
		screen.Lock()
		defer screen.Unlock()
		w.printing.Store(true)
		show(o)
	}
}

// wait starts its cycles afresh when the output has ended, since by then they may be a minute apart.
func (w *waiter) wait(ctx context.Context, timeout time.Duration, outputEnded <-chan struct{}) error {
	deadline := time.Now().Add(timeout)
	for {
		cycling, stop := context.WithCancel(ctx)
		go func() {
			select {
			case <-outputEnded:
				stop()
			case <-cycling.Done():
			}
		}()
		_, err := w.jobs.self.WhileCycling(cycling, timeout, func(int) (bool, error) { return w.tell(ctx) })
		again := err != nil && cycling.Err() != nil && ctx.Err() == nil
		stop()
		if !again {
			return err
		}
		if timeout > 0 {
			timeout = max(time.Until(deadline), time.Millisecond)
		}
	}
}

// tell passes on what is new, and reports whether the end has come.
func (w *waiter) tell(ctx context.Context) (ended bool, err error) {
	v, s, err := w.jobs.lookUp(w.ref)
	if err != nil {
		return false, err
	}
	job, what := Job{Summary: v.summaryOf(s)}, "Group"
	if s.group == nil {
		what = "Job"
		job, err = v.documentOf(s)
	}
	if err != nil {
		return false, err
	}
	told := w.told
	if job.Machine != told.Machine {
		told = Job{EventCount: w.shown}
		if job.Why != "" {
			event.Tell(ctx, "job", "Job %s goes to %s. %s", job.ID, job.Machine, job.Why)
		}
	}
	changed := job.State != told.State || job.WaitingFor != told.WaitingFor || !local.TimeOf(job.NextCycle).Equal(local.TimeOf(told.NextCycle)) || job.Tally() != told.Tally()
	// Output comes sooner than the status that says that its job runs.
	if changed && !job.State.Final() && (s.group != nil || !w.printing.Load()) {
		event.Tell(ctx, "job", "%s", strings.TrimSpace(fmt.Sprintf("%s %s is %s. %s", what, job.ID, job.State, job.Note)))
	}
	tellEvents(ctx, told, job)
	w.told = job
	if !w.proven {
		return job.State.Final(), nil
	}
	if changed && job.State.Final() && !job.IsSettled() {
		event.Tell(ctx, "job", "%s %s is live, and in probation.", what, job.ID)
	}
	return job.IsSettled(), nil
}

// tellEvents passes on the events that a job has gained since it was last told of.
func tellEvents(ctx context.Context, told, job Job) {
	fresh := min(max(job.EventCount-told.EventCount, 0), len(job.Events))
	for _, e := range job.Events[len(job.Events)-fresh:] {
		event.Emit(ctx, e)
	}
}

// dismissStatus handles the final statuses that someone has just been shown. If that fails, they merely stay waiting.
func (w *waiter) dismissStatus() {
	_, s, _ := w.jobs.lookUp(w.ref)
	contents, _ := w.jobs.self.Box.Contents()
	var shown []string
	for _, r := range ofKind(contents.Waiting, letter.Status) {
		if r.Counted && len(r.Attachments) == 0 && slices.ContainsFunc(s.jobs, func(e *ledger.Entry) bool { return e.StatusID == r.ID }) {
			shown = append(shown, r.Key)
		}
	}
	if len(s.jobs) == 1 && isUnattended(s.jobs[0]) && !s.jobs[0].Scheduled {
		_, _ = w.jobs.Ledger.Change(s.jobs[0].Key, func(e *ledger.Entry) { e.Answered = true })
		_ = w.jobs.mail.Changed()
	}
	if len(shown) > 0 && w.jobs.self.Box.Handle(shown...) == nil {
		_ = w.jobs.mail.Changed()
	}
}
