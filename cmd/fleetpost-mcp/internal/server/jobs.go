package server

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/clip"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
)

const (
	jobEvents      = 30
	jobDescription = "Get a job's or group's state and result."
	// A call that follows a job lasts this long unless it is told otherwise, and keeps so many bytes of output.
	followWait  = 10 * time.Second
	maxFollowed = 16 << 10
)

func (s *server) addJobTools() {
	add(s, "fleet_run_action", destroys, "Run a machine's action.", runAction)
	add(s, "fleet_request_change", adds, "Ask a machine for a code change.", requestChange)
	add(s, "fleet_jobs", reads, "List your jobs.", listJobs)
}

func listJobs(_ context.Context, c call, in paging) (fleet.JobList, error) {
	return fit(c.limits, in.items(), func(page fleet.Page) (fleet.JobList, error) { return c.Jobs.ListOf(c.Agents.Wrote, page) })
}

// following is the argument of a tool that can show output as it comes.
type following struct {
	Follow bool `json:"follow,omitempty" jsonschema:"output so far"`
}

// watch gives the output to the client as progress. The function that it gives has the latest of it.
func (in following) watch(ctx context.Context, c call, watch *fleet.Watch) (output func() string) {
	latest := clip.New(maxFollowed)
	if in.Follow {
		watch.Wait = cmp.Or(watch.Wait, timeout{}.or(followWait, c.limits))
		watch.Follow = func(o fleet.Output) {
			text := o.Labelled()
			_, _ = latest.Write([]byte(text)) // It takes everything.
			event.Tell(ctx, "output", "%s", text)
		}
	}
	return latest.String
}

// terms is a list, or one text with commas. Unlike [names], it keeps an empty term, so that it can be refused.
type terms []string

func (t *terms) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		return json.Unmarshal(data, (*[]string)(t))
	}
	for term := range strings.SplitSeq(text, ",") {
		*t = append(*t, strings.TrimSpace(term))
	}
	return nil
}

type runActionInput struct {
	Action string            `json:"action" jsonschema:"from fleet_capabilities"`
	Args   map[string]string `json:"args,omitempty" jsonschema:"values by name"`
	To     terms             `json:"to,omitempty" jsonschema:"names, tag:X or all; default here"`
	Any    bool              `json:"any,omitempty" jsonschema:"one of them"`
	Until  string            `json:"until,omitempty" jsonschema:"latest start, as 24h"`
	After  terms             `json:"after,omitempty" jsonschema:"jobs to succeed first"`
	DryRun bool              `json:"dry_run,omitempty" jsonschema:"preview"`
	attaching
	following
	timeout
}

func (in runActionInput) dispatch(c call) fleet.Dispatch {
	d := c.dispatch(strings.Join(slices.Compact(slices.Clone(in.To)), ","), in.timeout, 0)
	if in.Any || len(in.After) > 0 { // It does not run here and now.
		d.Wait = in.or(0, c.limits)
	}
	d.Any, d.Until, d.After, d.DryRun = in.Any, in.Until, in.After, in.DryRun
	return d
}

// dispatch waits for a local job as long as a call may last, and for a mailed one for the given default.
func (c call) dispatch(to string, asked timeout, fallback time.Duration) fleet.Dispatch {
	if to == "" || to == c.Settings().Machine {
		fallback = c.limits.Timeout
	}
	return fleet.Dispatch{To: to, Watch: fleet.Watch{Wait: asked.or(fallback, c.limits)}, Detach: true}
}

func runAction(ctx context.Context, c call, in runActionInput) (fleet.Job, error) {
	// An agent's empty variable must not mean this machine, or no condition.
	if slices.Contains(in.To, "") || in.To != nil && len(in.To) == 0 || slices.Contains(in.After, "") {
		return fleet.Job{}, fault.New(fault.BadInput, "to or after is empty, or has an empty name").Fix("Give each a value, or leave it out. With no to, the action runs on this machine.")
	}
	request := fleet.ActionRequest{Dispatch: in.dispatch(c), Action: in.Action, Args: in.Args, Attach: in.Attach}
	output := in.watch(ctx, c, &request.Watch)
	job, err := c.Actions.Run(ctx, request)
	return jobResult(withOutput(job, output()), err)
}

// withOutput adds what was followed to a job that has no result yet.
func withOutput(job fleet.Job, output string) fleet.Job {
	if !job.State.Final() {
		job.Output = output
	}
	return job
}

type jobInput struct {
	ID     string `json:"id" jsonschema:"its id"`
	SaveTo string `json:"save_to,omitempty" jsonschema:"folder for its files"`
	Events int    `json:"events,omitempty" jsonschema:"steps to show"`
	following
	timeout

	// proven waits beyond a deploy's end, for its verdict.
	proven bool
}

func (s *server) job(ctx context.Context, c call, in jobInput) (fleet.Job, error) {
	if in.Events < 0 {
		return fleet.Job{}, fault.New(fault.BadInput, "events cannot be negative").Fix("Leave it out for the last %d.", jobEvents)
	}
	watch := fleet.Watch{Wait: in.or(0, c.limits)}
	if in.proven {
		watch = fleet.Watch{Wait: in.or(c.limits.Timeout, c.limits), Proven: true}
	}
	output := in.watch(ctx, c, &watch)
	job, err := c.Jobs.Get(in.ID)
	switch {
	case err != nil || job.State.Final() && !job.MayHaveNews && !in.proven:
	case in.proven || watch.Waits() && !job.State.Final():
		job, err = c.Jobs.Wait(ctx, in.ID, watch)
	default:
		_, _ = c.Sync(ctx) // Offline, what is known here is still the answer.
		job, err = c.Jobs.Get(in.ID)
	}
	if err == nil && in.SaveTo != "" && (job.State.Final() || job.IsGroup()) {
		job.Saved, err = c.Jobs.Save(ctx, in.ID, in.SaveTo)
	}
	if err != nil {
		return fleet.Job{}, err
	}
	s.noteShown(ctx, c, job)
	return showJob(withOutput(job, output()), cmp.Or(in.Events, jobEvents)), nil
}

func jobResult(job fleet.Job, err error) (fleet.Job, error) { return showJob(job, jobEvents), err }

func showJob(job fleet.Job, events int) fleet.Job {
	job.Events = job.Events[max(len(job.Events)-events, 0):] // Its event_count says if there were more.
	for i := range job.Jobs {
		job.Jobs[i].Events = nil // Each job's own document has them.
	}
	// A result that is too long keeps only the ends of its lists.
	slices.SortStableFunc(job.Jobs, func(a, b fleet.Job) int { return cmp.Compare(rank(a), rank(b)) })
	if job.State == fleet.JobRunning && job.Note == "" {
		job.Note = "It is still running. fleet_job with timeout_seconds waits for its end."
	}
	return job
}

// rank puts first the jobs of a group that an agent must look at.
func rank(job fleet.Job) int {
	return slices.Index([]fleet.JobState{
		fleet.JobFailed, fleet.JobRefused, fleet.JobExpired, fleet.JobCancelled, fleet.JobRunning, fleet.JobQueued, fleet.JobPending, fleet.JobSucceeded,
	}, job.State)
}

// requestChangeInput cannot resume a job: that renews its budgets, which is for a person to do.
type requestChangeInput struct {
	Topic string `json:"topic,omitempty" jsonschema:"one line"`
	Want  string `json:"want" jsonschema:"the change, in full"`
	Done  string `json:"done,omitempty" jsonschema:"how to tell it is done"`
	Issue int    `json:"issue,omitempty" jsonschema:"forge issue number"`
	To    string `json:"to,omitempty" jsonschema:"names, tag:X or all; default here"`
	Until string `json:"until,omitempty" jsonschema:"latest start, as 24h"`
}

func requestChange(ctx context.Context, c call, in requestChangeInput) (fleet.Job, error) {
	request := fleet.ChangeRequest{Dispatch: c.dispatch(in.To, timeout{}, 0), Topic: in.Topic, Want: in.Want, Done: in.Done, Issue: in.Issue}
	request.Until = in.Until
	return jobResult(c.SelfDev.Request(ctx, request))
}
