package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

const (
	// A follower reads this often while output comes, and ever more rarely while none does.
	minFollowPause = time.Second
	maxFollowPause = 4 * time.Second
	// readsAtOnce is how many jobs of a group get their turn each time.
	readsAtOnce = 8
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

// progress is how far one job has been followed.
type progress struct {
	shown       int64
	ended       bool
	asked, read time.Time
}

// follow starts to pass on output, unless show is nil. The function that it gives stops that, and reports whether the output was shown to its end.
func follow(ctx context.Context, j *Jobs, ref string, show func(Output)) (ended <-chan struct{}, stop func() (whole bool)) {
	if show == nil {
		return nil, func() bool { return false }
	}
	f := &follower{jobs: j, ref: ref, show: show, began: time.Now(), progress: make(map[string]*progress), ended: make(chan struct{}, 1)}
	following, cancel := context.WithCancel(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for pause := time.Duration(0); local.Sleep(following, pause, nil); {
			pause = f.round(following, pause)
		}
	})
	return f.ended, func() bool {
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
	// A job that has not said that it runs is read only while the first ask lasts.
	jobs = slices.DeleteFunc(jobs, func(e *ledger.Entry) bool { return e.State != ledger.Running && time.Since(f.began) > followLease })
	slices.SortStableFunc(jobs, func(a, b *ledger.Entry) int { return f.turnOf(a).Compare(f.turnOf(b)) })
	switch news := f.read(ctx, v, s, jobs[:min(len(jobs), readsAtOnce)]); {
	case s.jobs[0].Side != ledger.Sent:
		return PollEvery
	case news:
		return minFollowPause
	}
	return min(max(pause*3/2, minFollowPause), maxFollowPause)
}

// turnOf lets running jobs be read more often than those of machines that may be asleep.
func (f *follower) turnOf(e *ledger.Entry) time.Time {
	if e.State == ledger.Running {
		return f.progress[e.Key].read
	}
	return f.progress[e.Key].read.Add(time.Minute)
}

// stillPrinting leaves out the jobs whose output has ended or cannot be had, and tells once of machines that cannot share it.
func (f *follower) stillPrinting(ctx context.Context, v view, jobs []*ledger.Entry) (printing []*ledger.Entry) {
	var older []string
	for _, e := range jobs {
		if f.progress[e.Key] == nil {
			p := &progress{ended: e.Side == ledger.Sent && !v.Peers[e.Letter.To[0]].Descriptor.Has(descriptors.Follow)}
			if e.Order().Follow {
				p.asked = e.Letter.Created
			}
			if p.ended && !e.State.Final() {
				older = append(older, e.Letter.To[0])
			}
			f.progress[e.Key] = p
		}
		if p := f.progress[e.Key]; !p.ended && (!e.State.Final() || p.shown > 0 && p.read.Before(e.Ended.Add(outputLife))) {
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
		visit, err := f.jobs.self.Visit(ctx, local.BriefTimeout)
		if err != nil {
			return false // The cycles tell of that.
		}
		f.visit = visit
	}
	windows := make([]window, len(jobs))
	_ = parallel.Each(readsAtOnce, jobs, func(i int, e *ledger.Entry) error {
		windows[i] = f.windowOf(ctx, v, *e)
		return nil
	})
	for i, e := range jobs {
		p := f.progress[e.Key]
		if text := p.advance(windows[i]); text != "" {
			news = true
			f.show(Output{e.Letter.To[0], text, s.group != nil})
		}
		if p.ended {
			select {
			case f.ended <- struct{}{}:
			default:
			}
		}
	}
	return news
}

// windowOf gives an empty one if there is none, or none that the job's target has signed.
func (f *follower) windowOf(ctx context.Context, v view, e ledger.Entry) (w window) {
	if e.Side != ledger.Sent {
		data, _ := os.ReadFile(f.jobs.Ledger.Path(e.Key, layout.JobOutput))
		if json.Unmarshal(data, &w) != nil {
			return window{}
		}
		return w
	}
	key, err := sealing.ParseKey(e.ReceiptSecret)
	if err != nil {
		return window{}
	}
	signed, _ := f.visit.ReadReceipt(ctx, e.Letter.To[0], outputName(e), key)
	status, err := checkStatus(v.View, earlierJobOf(e), signed)
	if err != nil || status.told.Output == nil {
		return window{}
	}
	return *status.told.Output
}

// advance gives the part of a window that has not been shown.
func (p *progress) advance(w window) string {
	p.read, p.ended = time.Now(), w.Ended
	shown := p.shown
	p.shown = max(shown, w.end())
	switch {
	case w.end() <= shown:
		return ""
	case w.Offset > shown:
		return fmt.Sprintf("[… %d bytes left out …]\n%s", w.Offset-shown, w.Text)
	}
	return w.Text[shown-w.Offset:]
}

// finish shows the rest of each output that has begun.
func (f *follower) finish(ctx context.Context) (whole bool) {
	v, s, err := f.jobs.lookUp(f.ref)
	if err != nil || ctx.Err() != nil {
		return false
	}
	f.read(ctx, v, s, slices.DeleteFunc(slices.Clone(s.jobs), func(e *ledger.Entry) bool {
		p := f.progress[e.Key]
		return p == nil || p.shown == 0 || p.ended
	}))
	p := f.progress[s.jobs[0].Key]
	return s.group == nil && p != nil && p.shown > 0 && p.ended
}
