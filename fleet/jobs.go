package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/ledger"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// JobState is how far a job has come.
type JobState = ledger.State

// A job goes through the first three, and ends in one of the rest.
const (
	JobQueued    = ledger.Queued
	JobPending   = ledger.Pending
	JobRunning   = ledger.Running
	JobSucceeded = ledger.Succeeded
	JobFailed    = ledger.Failed
	JobRefused   = ledger.Refused
	JobExpired   = ledger.Expired
	JobCancelled = ledger.Cancelled
)

// JobSummary is a job in a list.
type JobSummary struct {
	ID      string     `json:"id"`
	State   JobState   `json:"state"`
	Kind    string     `json:"kind"`
	Topic   string     `json:"topic"`
	From    string     `json:"from"`
	To      string     `json:"to"`
	Created *time.Time `json:"created"`
	Expires *time.Time `json:"expires"`
	Started *time.Time `json:"started,omitempty"`
	Ended   *time.Time `json:"ended,omitempty"`
	// Error says why a job ended without success.
	Error *Error `json:"error,omitempty"`
	// Note says what a job under way is waiting for.
	Note string `json:"note,omitempty"`
	// NextCycle is when the target is expected to look at its inbox, if it publishes a timer.
	NextCycle   *time.Time `json:"next_cycle,omitempty"`
	CancelAsked bool       `json:"cancel_asked,omitempty"`
}

// Job is the job document.
type Job struct {
	JobSummary
	// Result has the shape that the job's kind gives it, such as [ActionResult]. It is null until there is one.
	Result   json.RawMessage `json:"result"`
	Files    []string        `json:"files,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
	// Events are the latest of EventCount.
	Events     []event.Event `json:"events,omitempty"`
	EventCount int           `json:"event_count,omitempty"`
	// Later is what became of the job's work after it had ended.
	Later []event.Event `json:"later,omitempty"`
	// Saved is for the caller to fill from [Machine.SaveJob].
	Saved []string `json:"saved,omitempty"`
}

// Unsuccessful reports whether the job has ended in any state but success.
func (j JobSummary) Unsuccessful() bool { return j.State.Final() && j.State != JobSucceeded }

// JobList is the jobs that this machine sent, received or ran for itself, newest first.
type JobList struct {
	Jobs  []JobSummary `json:"jobs"`
	Total int          `json:"total"`
	More
}

// jobView is the local files from which jobs are described.
type jobView struct {
	knowledge
	hindsight
	entries []*ledger.Entry
	sent    map[string]mailbox.Sent
}

func (m *Machine) jobView() (jobView, error) {
	known, knownErr := m.knowledge()
	contents, boxErr := m.box.Contents()
	book, _, ledgerErr := m.ledger.Read()
	view := jobView{known, m.hindsight(), book.Jobs, make(map[string]mailbox.Sent)}
	for _, sent := range contents.Sent {
		view.sent[sent.ID] = sent
	}
	recorded := make(map[string]bool)
	for _, e := range book.Jobs {
		recorded[e.Key] = true
	}
	for _, r := range ofKind(contents.Waiting, letter.Job) {
		if known.isForCycle(r) && !recorded[r.Key] {
			e := receivedEntry(r)
			e.Error = fault.New(fault.Busy, "no cycle has taken it in: its date or this machine's clock is wrong, or it lacks its grant and awaits its refusal")
			if known.serial.Paused {
				e.Error = pausedError()
			}
			view.entries = append(view.entries, e)
		}
	}
	return view, errors.Join(knownErr, boxErr, ledgerErr)
}

// Jobs reads local files only.
func (m *Machine) Jobs(page Page) (JobList, error) {
	view, err := m.jobView()
	if err := errors.Join(page.check(), err); err != nil {
		return JobList{}, err
	}
	slices.SortStableFunc(view.entries, func(a, b *ledger.Entry) int { return b.Letter.Created.Compare(a.Letter.Created) })
	list := JobList{Jobs: []JobSummary{}, Total: len(view.entries)}
	for _, e := range cut(view.entries, page, &list.More) {
		list.Jobs = append(list.Jobs, view.summarise(*e))
	}
	return list, nil
}

// Job reads local files only. A job is named like its letter.
func (m *Machine) Job(ref string) (Job, error) {
	e, err := m.findJob(ref)
	if err != nil {
		return Job{}, err
	}
	return m.jobOf(e)
}

func (m *Machine) findJob(ref string) (ledger.Entry, error) {
	view, err := m.jobView()
	if err != nil {
		return ledger.Entry{}, err
	}
	matches := slices.DeleteFunc(view.entries, func(e *ledger.Entry) bool {
		return ref == "" || !strings.HasPrefix(e.Letter.ID, strings.ToLower(ref)) && ref != e.Key && !letter.IsNameOf(ref, e.Letter)
	})
	// Another sender cannot take a job of ours out of reach by reusing its id.
	if i := slices.IndexFunc(matches, func(e *ledger.Entry) bool { return e.Letter.ID == ref && e.Side != ledger.Received }); i >= 0 {
		matches = matches[i : i+1]
	}
	switch len(matches) {
	case 0:
		return ledger.Entry{}, fault.New(fault.NotFound, "no job is called %q", ref).Fix("`fleet jobs` lists them.")
	case 1:
		return *matches[0], nil
	}
	return ledger.Entry{}, fault.New(fault.Ambiguous, "%q fits %d jobs", ref, len(matches)).Fix("Give more of the id, or its letter's file name.")
}

func (m *Machine) jobOf(e ledger.Entry) (Job, error) {
	view, viewErr := m.jobView()
	r, err := m.reportOf(e)
	return Job{
		JobSummary: view.summarise(e), Result: r.Result, Files: r.Files, Warnings: r.Warnings,
		Events: r.Events, EventCount: r.EventCount, Later: view.later(e),
	}, fault.Join(viewErr, err)
}

func (v jobView) summarise(e ledger.Entry) JobSummary {
	e = v.revised(e)
	h := e.Letter
	s := JobSummary{
		ID: h.ID, State: e.State, Topic: h.Topic, From: h.From, To: h.To[0], CancelAsked: e.CancelAsked,
		Created: orNull(h.Created), Expires: orNull(h.Expires), Started: orNull(e.Started), Ended: orNull(e.Ended),
	}
	if h.Job != nil {
		s.Kind = h.Job.Kind
	}
	switch {
	case e.State.Final():
		if s.Error = e.Error; e.CancelAsked && e.State != JobCancelled {
			s.Note = "The cancel came too late."
		}
	case e.Side == ledger.Sent:
		v.describeSent(&s, h)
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

// describeSent fills in a job of which the target has not yet told the end.
func (v jobView) describeSent(s *JobSummary, h letter.Header) {
	delivery := mailbox.Delivery{State: mailbox.Pending, Tried: true}
	if sent, found := v.sent[h.ID]; found {
		delivery = sent.Deliveries[0]
	}
	switch {
	case s.State == JobRunning:
		return
	case h.Expired(v.passed) && !delivery.Tried:
		s.State, s.Error = JobExpired, expiredUnsent()
		return
	case delivery.State == mailbox.Queued:
		s.Note = "It has not left this machine yet."
		return
	}
	s.State = JobPending
	last, every := v.peers[s.To].LastCycle, time.Duration(0)
	if d := v.peers[s.To].Descriptor; d != nil {
		every = time.Duration(d.CycleSeconds) * time.Second
	}
	switch next := last.Add(every); {
	case v.isDatedAhead(h):
		s.Note = "It " + datedAheadNote(h)
		return
	case h.Expired(v.now):
		s.Note = fmt.Sprintf("It can no longer start, but only %s can say whether it did.", s.To)
	case last.IsZero():
		s.Note = fmt.Sprintf("It waits for the next cycle of %s, of which none has been seen.", s.To)
	case every <= 0:
		s.Note = fmt.Sprintf("It waits for the next cycle of %s, which publishes no timer. Its last was %s ago.", s.To, roughly(v.now.Sub(last)))
	case next.Before(v.now):
		s.NextCycle, s.Note = orNull(next), fmt.Sprintf("The next cycle of %s is %s overdue: it may be asleep or offline.", s.To, roughly(v.now.Sub(next)))
	default:
		s.NextCycle, s.Note = orNull(next), fmt.Sprintf("The next cycle of %s is expected in %s.", s.To, roughly(next.Sub(v.now)))
	}
	if last.After(h.Created) && !h.Expired(v.now) {
		s.Note += fmt.Sprintf(" If the last one saw this job, it waits its turn, or %s does not accept this machine's key or has paused its jobs: `fleet jobs` and `fleet status` there say which.", s.To)
	}
}
