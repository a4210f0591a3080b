package jobs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Summary is a job in a list.
type Summary struct {
	ID        string       `json:"id"`
	State     ledger.State `json:"state"`
	Kind      string       `json:"kind"`
	Topic     string       `json:"topic"`
	From      string       `json:"from"`
	FromAgent string       `json:"from_agent,omitempty"`
	// To is a machine, or a group's selector. Machine is where the job runs, and is absent for a group.
	To      string `json:"to"`
	Machine string `json:"machine,omitempty"`
	// Group is the id of the group that the job is one of. Counts is only for a group itself, and has how many of its jobs are in each state.
	Group  string               `json:"group,omitempty"`
	Counts map[ledger.State]int `json:"counts,omitempty"`
	// Wave is the job's place in a rollout, from 1. Waves is how many a rollout itself has, and Halt why it does not go on.
	Wave  int          `json:"wave,omitempty"`
	Waves int          `json:"waves,omitempty"`
	Halt  *ledger.Halt `json:"halt,omitempty"`
	// Verdict is how the probation stands that follows a deploy's success. A group is proven if all its jobs are.
	Verdict ledger.VerdictState `json:"verdict,omitempty"`
	// Scheduled is set on a job that an action's schedule asked for.
	Scheduled bool `json:"scheduled,omitempty"`
	// Sealed is that of the job's letter. A job that a machine runs for itself has none.
	Sealed  *bool      `json:"sealed,omitempty"`
	Created *time.Time `json:"created"`
	Expires *time.Time `json:"expires"`
	Started *time.Time `json:"started,omitempty"`
	Ended   *time.Time `json:"ended,omitempty"`
	// Error says why a job ended without success.
	Error *fault.Error `json:"error,omitempty"`
	// Note says what a job under way is waiting for.
	Note string `json:"note,omitempty"`
	// WaitingFor is that in a word, for a job that is pending.
	WaitingFor Cause `json:"waiting_for,omitempty"`
	// WaitsFor names the first few machines of an earlier wave whose verdicts are missing.
	WaitsFor []string `json:"waits_for,omitempty"`
	// NextCycle is when the target is expected to look at its inbox, if it publishes a timer.
	NextCycle   *time.Time `json:"next_cycle,omitempty"`
	CancelAsked bool       `json:"cancel_asked,omitempty"`

	// LateFailure is one word for how a job failed after it had succeeded, such as "rolled-back".
	LateFailure string `json:"-"`
	// MayHaveNews is set on a job that has ended and can still get a Later from another machine.
	MayHaveNews bool `json:"-"`
}

// Job is the job document, or with Jobs the group document.
type Job struct {
	Summary
	// Result has the shape that the job's kind gives it. It is null until there is one.
	Result   json.RawMessage `json:"result"`
	Files    []string        `json:"files,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
	// Events are the latest of EventCount.
	Events     []event.Event `json:"events,omitempty"`
	EventCount int           `json:"event_count,omitempty"`
	// Later is what became of the job's work after it had ended.
	Later []event.Event `json:"later,omitempty"`
	// Saved is for the caller to fill from [Jobs.Save].
	Saved []string `json:"saved,omitempty"`

	// Jobs has those of a group. LeftOut names the machines that its selector matched, and that got none.
	Jobs    []Job            `json:"jobs,omitempty"`
	LeftOut []ledger.LeftOut `json:"left_out,omitempty"`
	// Undo is the command that takes a halted rollout back, and UndoAdvice says so, or why there is none.
	Undo       string `json:"undo,omitempty"`
	UndoAdvice string `json:"-"`
	// Why and Tries are only for a job for any one machine. They say why this one was chosen, and which have had it.
	Why   string `json:"why,omitempty"`
	Tries []Try  `json:"tries,omitempty"`

	// Output is for the caller to fill with what a job under way has printed.
	Output string `json:"output,omitempty"`

	// Followed is set if the output has been shown to its end, as it came.
	Followed bool `json:"-"`
	// Preview is all that a dry run gives.
	Preview *Preview `json:"-"`
}

// Try is one machine's turn at a job for any one of several.
type Try struct {
	ID          string       `json:"id"`
	Machine     string       `json:"machine"`
	State       ledger.State `json:"state"`
	Error       *fault.Error `json:"error,omitempty"`
	CancelAsked bool         `json:"cancel_asked,omitempty"`
}

// Headline is a job's state in one word. It is more exact than State for a late failure, and in a rollout.
func (j Summary) Headline() string {
	switch {
	case j.LateFailure != "" || j.Wave+j.Waves == 0:
	case j.Halt != nil || j.Error != nil && j.Error.Code == fault.Halted:
		return "halted"
	case j.Verdict == ledger.Proven:
		return "proven"
	case j.State == ledger.Succeeded && j.Verdict == ledger.InProbation:
		return "probation"
	}
	return cmp.Or(j.LateFailure, string(j.State))
}

// IsSettled reports whether there is no verdict left to wait for.
func (j Summary) IsSettled() bool {
	return j.Verdict == ledger.Unproven || j.State.Final() && j.Verdict != ledger.InProbation
}

// Unsuccessful reports whether the job has ended in any state but success.
func (j Summary) Unsuccessful() bool { return j.State.Final() && j.State != ledger.Succeeded }

// AddStates says, of the sends that are jobs and have ended, how they ended.
func (j *Jobs) AddStates(sends []mail.OutstandingSend) {
	if !slices.ContainsFunc(sends, func(s mail.OutstandingSend) bool { return s.Kind == letter.Job }) {
		return
	}
	book, _, _ := j.Ledger.Read() // Mail must show even then. A cycle reports a ledger that cannot be read.
	revise := j.revisions()
	for i, send := range sends {
		if e := book.ByKey(sentKey(send.ID)); e != nil && e.State.Final() {
			job := Job{Summary: Summary{State: e.State}}
			revise(*e, &job)
			sends[i].JobState = string(job.State)
		}
	}
}

// summaryOf reads no job's own files, unless a kind revises it.
func (v view) summaryOf(s subject) Summary {
	jobs := make([]Summary, len(s.jobs))
	for i, e := range s.jobs {
		jobs[i] = v.document(*e, report{}).Summary
	}
	if s.group != nil {
		return sumUp(s.group, jobs)
	}
	job := jobs[0]
	job.ID = s.id
	if s.series != nil && s.series.movesOn(v.View) {
		job.State, job.Error, job.Ended = ledger.Queued, nil, nil
		job.Note = fmt.Sprintf("It did not start on %s, and the next cycle offers it to %s.", job.Machine, s.series.Choices[len(s.series.tries)].Machine)
	}
	return job
}

func (v view) documentOf(s subject) (Job, error) {
	jobs := make([]Job, len(s.jobs))
	for i, e := range s.jobs {
		r, err := v.jobs.reportOf(*e)
		if err != nil {
			return Job{Summary: v.summaryOf(s)}, err
		}
		if v.wentBackPlain(*e) {
			r.Warnings = append(r.Warnings, "Its status is not sealed for "+e.Letter.From+", so whoever reads the storage can read it.")
		}
		jobs[i] = v.document(*e, r)
	}
	job := jobs[0]
	switch {
	case s.group != nil:
		job = Job{Summary: v.summaryOf(s), Jobs: jobs, LeftOut: s.group.LeftOut}
		if job.Halt != nil {
			job.Undo, job.UndoAdvice = v.jobs.undoOf(v.View, v.book, *job.Halt, s.jobs)
		}
	case s.series != nil:
		job.Summary, job.LeftOut = v.summaryOf(s), s.series.LeftOut
		for i, e := range s.series.tries {
			try := v.summarise(*e)
			job.Tries = append(job.Tries, Try{try.ID, try.Machine, try.State, try.Error, try.CancelAsked})
			if e == s.jobs[0] {
				job.Why = s.series.Choices[i].Why
			}
		}
	}
	return job, nil
}

func (v view) wentBackPlain(e ledger.Entry) bool {
	if e.Side != ledger.Received {
		return false
	}
	for _, sent := range v.sent {
		if sent.InReplyTo == e.Letter.ID && slices.ContainsFunc(sent.Deliveries, mailbox.Delivery.WentPlain) {
			return true
		}
	}
	return false
}

func (v view) document(e ledger.Entry, r report) Job {
	job := Job{Summary: v.summarise(e), Result: r.Result, Files: r.Files, Warnings: r.Warnings, Events: r.Events, EventCount: r.EventCount, Later: r.Later}
	v.revise(e, &job)
	v.describeVerdict(e, &job.Summary)
	return job
}

func (v view) summarise(e ledger.Entry) Summary {
	h := e.Letter
	s := Summary{
		ID: h.ID, State: e.State, Topic: h.Topic, From: h.From, FromAgent: h.FromAgent, To: h.To[0], Machine: h.To[0], CancelAsked: e.CancelAsked,
		Scheduled: e.Scheduled,
		Created:   local.Timestamp(h.Created), Expires: local.Timestamp(h.Expires), Started: local.Timestamp(e.Started), Ended: local.Timestamp(e.Ended),
	}
	s.Kind = e.Order().Kind
	if letter.IsID(e.Order().Group) {
		s.Group, s.Wave = e.Order().Group, max(e.Order().Wave, 0)
	}
	if e.Side != ledger.Local {
		sent, found := v.sent[h.ID]
		s.Sealed = new(e.Sealed || e.Side == ledger.Sent && found && sent.Sealed())
	}
	switch {
	case e.State == ledger.Cancelled && e.Halt != nil:
		s.Error = e.Halt
	case e.State.Final():
		s.Error = cmp.Or(leftBehind(v.View, v.book, &e), e.Error)
		if e.CancelAsked && e.State != ledger.Cancelled && !e.NeverStarted {
			s.Note = "The cancel came too late."
		}
	case e.Side == ledger.Sent:
		v.describeSent(&s, e)
	case e.Waits():
		s.WaitingFor, s.Note = EarlierJobs, "It waits for earlier jobs to succeed."
		if e.Error != nil {
			s.Note = "It waits for earlier jobs: " + e.Error.Message + "."
		}
	case e.Trouble != "":
		s.Note = "It is held up: " + e.Trouble
	case e.Error != nil:
		s.Note = "It waits: " + e.Error.Message + "."
	}
	if e.CancelAsked && !s.State.Final() {
		s.Note = strings.TrimSpace("A cancel is on its way, and may come too late. " + s.Note)
	}
	return s
}
