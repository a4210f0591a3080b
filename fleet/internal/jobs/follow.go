package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/remote"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

const (
	// A follower reads this often while output comes, and ever more rarely while none does.
	minFollowPause = time.Second
	maxFollowPause = 4 * time.Second
	// readsAtOnce is how many jobs of a group get their turn each time. Those that may not have started are sure of only quietReads.
	readsAtOnce = 8
	quietReads  = 2
	askEvery    = followLease / 3
)

// Output is a stretch of what a job has printed, masked.
type Output struct {
	Machine, Text string
	// InGroup is set if other machines' output comes too.
	InGroup bool
}

// Labelled is the text, with the machine's name before each line if it is one of a group.
func (o Output) Labelled() string {
	if !o.InGroup {
		return o.Text
	}
	var text strings.Builder
	for line := range strings.Lines(o.Text) {
		fmt.Fprintf(&text, "%s | %s\n", o.Machine, strings.TrimSuffix(line, "\n"))
	}
	return text.String()
}

// Printer is an [Order] whose result has what it printed.
type Printer interface {
	// Printed is empty unless the result has all of it.
	Printed(result json.RawMessage) string
}

// follower passes on the output of a job, or of a group's jobs, as it comes.
type follower struct {
	jobs  *Jobs
	ref   string
	show  func(Output)
	began time.Time
	visit *mailbox.Visit
	// progress is by the jobs' keys.
	progress map[string]*progress
	// ended is told when a job's output has ended, so that its status is about to come.
	ended chan struct{}
}

// follow starts to pass on output, unless show is nil. Stop ends that, and reports whether the output of a single job was shown to its end.
func follow(ctx context.Context, j *Jobs, ref string, show func(Output)) (f *follower, stop func() (whole bool)) {
	f = &follower{jobs: j, ref: ref, show: show, began: time.Now(), progress: make(map[string]*progress), ended: make(chan struct{}, 1)}
	if show == nil {
		return f, func() bool { return false }
	}
	following, cancel := context.WithCancel(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for pause := time.Duration(0); local.Sleep(following, pause, nil); {
			pause = f.round(following, pause)
		}
	})
	return f, func() bool {
		cancel()
		reading.Wait()
		return f.finish(ctx)
	}
}

// round reads what is new, and gives the pause before the next.
func (f *follower) round(ctx context.Context, pause time.Duration) time.Duration {
	v, s, err := f.jobs.lookUp(f.ref)
	if err != nil { // A local job is not in the ledger while its files are being copied.
		return PollEvery
	}
	jobs := f.stillPrinting(ctx, v, s.jobs)
	f.ask(ctx, jobs)
	switch news := f.read(ctx, v, s, f.inTurn(jobs)); {
	case s.jobs[0].Side != ledger.Sent:
		return PollEvery
	case news:
		return minFollowPause
	}
	return min(max(pause*3/2, minFollowPause), maxFollowPause)
}

// inTurn gives the jobs that were read longest ago. Machines that may be asleep do not crowd out those that run.
func (f *follower) inTurn(jobs []*ledger.Entry) []*ledger.Entry {
	slices.SortStableFunc(jobs, func(a, b *ledger.Entry) int { return f.progress[a.Key].read.Compare(f.progress[b.Key].read) })
	var running, quiet []*ledger.Entry
	for _, e := range jobs {
		switch {
		case e.State == ledger.Running || f.progress[e.Key].shown > 0:
			running = append(running, e)
		case time.Since(f.began) <= followLease: // Later, its status must first say that it runs.
			quiet = append(quiet, e)
		}
	}
	running = running[:min(len(running), readsAtOnce-min(len(quiet), quietReads))]
	return append(running, quiet[:min(len(quiet), readsAtOnce-len(running))]...)
}

// lastAsks has, by the jobs' ids, the asks of earlier commands that need no renewal yet.
func lastAsks(v view) map[string]time.Time {
	asks := make(map[string]time.Time)
	for _, sent := range v.sent {
		if sent.Kind == letter.Follow && time.Since(sent.Created).Abs() < askEvery && sent.Created.After(asks[sent.InReplyTo]) {
			asks[sent.InReplyTo] = sent.Created
		}
	}
	return asks
}

// stillPrinting leaves out the jobs whose output has ended or cannot be had, and tells once of those that cannot share it.
func (f *follower) stillPrinting(ctx context.Context, v view, jobs []*ledger.Entry) (printing []*ledger.Entry) {
	var older []string
	asks := lastAsks(v)
	for _, e := range jobs {
		if f.progress[e.Key] == nil {
			p := &progress{asked: asks[e.Letter.ID]}
			if e.Order().Follow && p.asked.IsZero() {
				p.asked = e.Letter.Created
			}
			switch {
			case e.Side != ledger.Sent || e.State.Final():
			case !v.Peers[e.Letter.To[0]].Descriptor.Has(descriptors.Follow):
				p.done, older = true, append(older, e.Letter.To[0])
			case e.ReceiptSecret == "":
				p.done = true
				event.Tell(ctx, "notice", "The output comes only at the end, since an older release sent this job.")
			}
			f.progress[e.Key] = p
		}
		if p := f.progress[e.Key]; !p.done && (!e.State.Final() || p.shown > 0) {
			printing = append(printing, e)
		}
	}
	if len(older) > 0 {
		event.Tell(ctx, "notice", "The output of %s comes only at the end. Upgrade Fleetpost there to follow it.", someOf(older))
	}
	return printing
}

// ask writes to each target once, and again from time to time while its job runs.
func (f *follower) ask(ctx context.Context, jobs []*ledger.Entry) {
	due := slices.DeleteFunc(slices.Clone(jobs), func(e *ledger.Entry) bool {
		asked := f.progress[e.Key].asked
		return e.Side != ledger.Sent || e.State.Final() || time.Since(asked) < askEvery || !asked.IsZero() && e.State != ledger.Running
	})
	if _, err := f.jobs.Sent.writeAbout(ctx, due, letter.Follow, followLease); err != nil && ctx.Err() == nil {
		event.Tell(ctx, "notice", "The output could not be asked for: %s", f.jobs.self.Explain(err))
	}
	for _, e := range due {
		f.progress[e.Key].asked = time.Now()
	}
}

// read reports whether anything was new.
func (f *follower) read(ctx context.Context, v view, s subject, jobs []*ledger.Entry) (news bool) {
	if len(jobs) > 0 && jobs[0].Side == ledger.Sent && f.visit == nil {
		if visit, err := f.jobs.self.Visit(ctx, local.BriefTimeout); err == nil { // The cycles tell of a failure.
			f.visit = visit
		}
	}
	windows := make([]window, len(jobs))
	outage := parallel.Each(readsAtOnce, jobs, func(i int, e *ledger.Entry) (err error) {
		windows[i], err = f.windowOf(ctx, v, *e)
		return err
	})
	if outage != nil && ctx.Err() == nil {
		f.visit = nil // It would make no further request.
	}
	for i, e := range jobs {
		p := f.progress[e.Key]
		text := p.advance(windows[i])
		// The last window is written before the job ends, so none will come now.
		lacksEnd := !p.done && e.State.Final() && ctx.Err() == nil
		if lacksEnd {
			text += p.conclude(f.printedBy(*e))
		}
		if text != "" {
			news = true
			f.show(Output{e.Letter.To[0], text, s.group != nil})
		}
		if lacksEnd && !p.whole {
			event.Tell(ctx, "notice", "The end of the output from %s could not be fetched. The job's result may repeat what was shown.", e.Letter.To[0])
		}
		if p.done && s.group == nil { // With many jobs, cycles would never slow down.
			select {
			case f.ended <- struct{}{}:
			default:
			}
		}
	}
	return news
}

// printedBy gives all the output of a job that has ended, or nothing.
func (f *follower) printedBy(e ledger.Entry) string {
	o, _ := f.jobs.OrderOf(e.Letter) // What cannot be read has no output.
	result, _ := f.jobs.Result(e)
	if printer, ok := o.(Printer); ok {
		return printer.Printed(result)
	}
	return ""
}

// windowOf gives an empty one if there is none, or none that the job's target has signed. It fails only if the remote does.
func (f *follower) windowOf(ctx context.Context, v view, e ledger.Entry) (window, error) {
	if e.Side != ledger.Sent {
		return savedWindow(f.jobs.Ledger, e.Key), nil
	}
	key, keyErr := sealing.ParseKey(e.ReceiptSecret)
	if keyErr != nil || f.visit == nil {
		return window{}, nil //nolint:nilerr // stillPrinting has told of that.
	}
	signed, err := f.visit.ReadReceipt(ctx, e.Letter.To[0], outputName(e), key)
	if err != nil && !errors.Is(err, remote.ErrNotFound) && !fault.Is(err, fault.Damaged) {
		return window{}, err
	}
	if status, err := checkStatus(v.View, earlierJobOf(e), signed); err == nil && status.told.Output != nil {
		return *status.told.Output, nil
	}
	return window{}, nil
}

// finish shows the rest of each output that has begun.
func (f *follower) finish(ctx context.Context) (whole bool) {
	v, s, err := f.jobs.lookUp(f.ref)
	if err != nil {
		return false
	}
	f.read(ctx, v, s, slices.DeleteFunc(slices.Clone(s.jobs), func(e *ledger.Entry) bool {
		p := f.progress[e.Key]
		return p == nil || p.shown == 0 || p.done
	}))
	return s.group == nil && f.isWhole(s.jobs[0].Key)
}

// markWhole sets Followed on a group's jobs, and on the group if no result is left to print.
func (f *follower) markWhole(group *Job) {
	for i, job := range group.Jobs {
		group.Jobs[i].Followed = f.isWhole(sentKey(job.ID))
	}
	group.Followed = !slices.ContainsFunc(group.Jobs, func(job Job) bool { return !job.Followed && len(job.Result) > 0 })
}

// isWhole reports whether a job had output, and it was shown to its end. The follower must have stopped.
func (f *follower) isWhole(key string) bool {
	p := f.progress[key]
	return p != nil && p.shown > 0 && p.whole
}
