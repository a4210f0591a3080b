package deploy

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher"
)

const (
	// resultLines is how many of the last lines a followed log's result repeats.
	resultLines = 100
	// followedEvery is how often a target looks whether anyone still follows.
	followedEvery = time.Second
)

// LogStreams is the kind of job that passes on what services print, for as long as someone follows it.
type LogStreams struct{ besideWatcher }

// NewLogStreams touches no file.
func NewLogStreams(d *Deploys) *LogStreams { return &LogStreams{besideWatcher{d}} }

// Role implements [jobs.Kind].
func (*LogStreams) Role() string { return "logs" }

// Slots implements [jobs.Parallel].
func (*LogStreams) Slots() int { return 16 }

// NewOrder implements [jobs.Kind].
func (s *LogStreams) NewOrder(name string) jobs.Order {
	if name != "follow-logs" {
		return nil
	}
	return &followOrder{deploys: s.deploys}
}

// Follow gives r.Follow the last lines and then the new ones, until ctx ends or r.Wait is over. Both cancel
// the jobs on other machines. It is well if nothing else has ended any of them, and the wait saw them start.
func (s *LogStreams) Follow(ctx context.Context, r LogsRequest) (job jobs.Job, well bool, err error) {
	args, err := r.order()
	if err != nil {
		return jobs.Job{}, false, err
	}
	o, d, here := &followOrder{Service: args.Service, Lines: args.Lines, Since: args.Since, deploys: s.deploys}, r.Dispatch, s.deploys.self.Is(r.To)
	if here && len(d.After) > 0 {
		return jobs.Job{}, false, fault.New(fault.BadInput, "this machine's logs cannot be followed --after a job").Fix("Run `fleet job ID --wait 1h` first, or leave --after out.")
	}
	following := ctx
	if d.Wait > 0 {
		var stop context.CancelFunc
		following, stop = context.WithTimeout(ctx, d.Wait)
		defer stop()
	}
	var shown atomic.Bool
	d.Wait, d.Follow = 0, func(output jobs.Output) {
		shown.Store(true)
		output.Text = inLocalTime(output.Text)
		r.Follow(output)
	}
	if here { // A job's output is passed on in windows, which a burst would overflow.
		o.show, d.Follow = d.Follow, nil
	}
	job, err = s.deploys.jobs.Submit(following, d, o, nil)
	job.Followed = job.Followed || here
	each := job.Jobs
	if !job.IsGroup() {
		each = []jobs.Job{job}
	}
	stopped := func(j jobs.Job) bool {
		return following.Err() != nil && (!j.State.Final() || j.State == ledger.Cancelled)
	}
	failed := slices.ContainsFunc(each, func(j jobs.Job) bool { return j.State != ledger.Succeeded && !stopped(j) })
	started := shown.Load() || slices.ContainsFunc(each, func(j jobs.Job) bool { return j.Started != nil })
	// A job on another machine succeeds only by giving up on its follower.
	return job, !failed && following.Err() != nil && (started || ctx.Err() != nil), err
}

// inLocalTime writes the times of followed lines as `fleet logs` does. They travel in UTC.
func inLocalTime(text string) string {
	var converted strings.Builder
	for line := range strings.Lines(text) {
		stamp, rest, _ := strings.Cut(line, " ")
		if at, err := time.Parse(time.RFC3339, stamp); err == nil {
			line = at.Local().Format(time.DateTime) + " " + rest
		}
		converted.WriteString(line)
	}
	return converted.String()
}

type followOrder struct {
	Service string    `json:"service,omitempty"`
	Lines   int       `json:"lines,omitempty"`
	Since   time.Time `json:"since,omitzero"`

	deploys *Deploys
	// show is set if the follower is this process.
	show func(jobs.Output)
}

func (o *followOrder) request() watcher.LogsRequest {
	return watcher.LogsRequest{Service: o.Service, Lines: o.Lines, Since: o.Since}
}

func (o *followOrder) Profile() jobs.Profile {
	p := watcherProfile("follow-logs", "inspect", o.Service)
	p.Needs = descriptors.Exec
	return p
}

func (o *followOrder) Check(d descriptors.Machine) error {
	return checkWatcher(d, o.request().Check)
}

func (o *followOrder) Run(ctx context.Context, r *jobs.Run) (any, error) {
	w, err := o.deploys.watcher()
	if err != nil {
		return nil, jobs.Refuse(err)
	}
	following, stop := context.WithCancel(ctx)
	var looking sync.WaitGroup
	defer looking.Wait()
	defer stop()
	if o.show == nil {
		looking.Go(func() { stopUnlessFollowed(following, r, stop) })
	}
	last := []watcher.LogLine{}
	err = w.FollowLogs(following, o.request(), func(lines []watcher.LogLine) {
		o.passOn(r, lines)
		last = append(last, lines...)
		last = slices.Clone(last[max(len(last)-resultLines, 0):])
	})
	result := Logs{Logs: watcher.Logs{Lines: last}}
	switch cause := context.Cause(ctx); {
	case fault.Is(err, fault.NotFound):
		return nil, jobs.Refuse(err)
	case err == nil && (r.Mailed() || fault.Is(cause, fault.Cancelled)): // Here, Ctrl+C is the usual end.
		return result, cause
	}
	return result, err
}

func (o *followOrder) passOn(r *jobs.Run, lines []watcher.LogLine) {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(line.Time.UTC().Format(time.RFC3339) + " " + line.Labelled() + "\n")
	}
	_, _ = io.WriteString(r.Output(), text.String()) // It takes everything.
	if o.show != nil {
		o.show(jobs.Output{Machine: o.deploys.self.Name, Text: text.String()})
	}
}

// stopUnlessFollowed ends the job of a follower that was killed, or has gone offline.
func stopUnlessFollowed(ctx context.Context, r *jobs.Run, stop func()) {
	for local.Sleep(ctx, followedEvery, nil) {
		if !r.IsFollowed() {
			event.Tell(ctx, "end", "The logs are no longer followed, since no ask for them has come lately. To follow for long, keep `fleet watch` running on the watcher.")
			stop()
		}
	}
}

// Recover does not go on, which would repeat lines. A follower on this machine has simply been killed, as by a closed pipe.
func (*followOrder) Recover(_ context.Context, r *jobs.Run) (any, error) {
	if !r.Mailed() {
		return nil, nil
	}
	return nil, fault.New(fault.CutOff, "following the logs was cut off by a crash or a shutdown").Fix("Run `fleet logs --follow` again.")
}
