package jobs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/paging"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/duration"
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
	// NextCycle is when the target is expected to look at its inbox, if it publishes a timer.
	NextCycle   *time.Time `json:"next_cycle,omitempty"`
	CancelAsked bool       `json:"cancel_asked,omitempty"`

	// LateFailure is one word for how a job failed after it had succeeded, such as "rolled-back".
	LateFailure string `json:"-"`
	// MayHaveNews is set on a job that has ended and can still get a Later from another machine.
	MayHaveNews bool `json:"-"`
}

// Cause is why a job is pending.
type Cause string

// Its machine has yet to run a cycle, is overdue for one, runs other jobs, or does not know the sender's key. Or earlier jobs have yet to succeed.
const (
	NextCycle   Cause = "cycle"
	Asleep      Cause = "asleep"
	Busy        Cause = "busy"
	UnknownKey  Cause = "key"
	EarlierJobs Cause = "jobs"
)

// Job is the job document.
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
}

// Headline is a job's state in one word. It is more exact than State for a late failure.
func (j Summary) Headline() string { return cmp.Or(j.LateFailure, string(j.State)) }

// Unsuccessful reports whether the job has ended in any state but success.
func (j Summary) Unsuccessful() bool { return j.State.Final() && j.State != ledger.Succeeded }

// List is the jobs that this machine sent, received or ran for itself, newest first.
type List struct {
	Jobs  []Summary `json:"jobs"`
	Total int       `json:"total"`
	paging.More
}

// view is the local files from which jobs are described.
type view struct {
	peers.View
	entries []*ledger.Entry
	sent    map[string]mailbox.Sent
	revise  func(ledger.Entry, *Job)
}

func (j *Jobs) view() (view, error) {
	known, contents, mailErr := j.mail.Contents()
	book, _, ledgerErr := j.Ledger.Read()
	v := view{known, book.Jobs, make(map[string]mailbox.Sent), j.revisions()}
	for _, sent := range contents.Sent {
		v.sent[sent.ID] = sent
	}
	recorded := make(map[string]bool)
	for _, e := range book.Jobs {
		recorded[e.Key] = true
	}
	for _, r := range ofKind(contents.Waiting, letter.Job) {
		if mail.IsForCycle(known, r) && !recorded[r.Key] {
			e := receivedEntry(r)
			e.Error = fault.New(fault.Busy, "no cycle has taken it in, because its date or this machine's clock is wrong, or because it lacks its grant and will be refused")
			if known.Serial.Paused {
				e.Error = serial.PausedError()
			}
			v.entries = append(v.entries, e)
		}
	}
	return v, errors.Join(mailErr, ledgerErr)
}

func (j *Jobs) revisions() func(ledger.Entry, *Job) {
	var all []func(ledger.Entry, *Job)
	for _, kind := range j.Kinds {
		if reviser, ok := kind.(Reviser); ok {
			all = append(all, reviser.Revisions())
		}
	}
	return func(e ledger.Entry, job *Job) {
		for _, revise := range all {
			revise(e, job)
		}
	}
}

// List reads local files only.
func (j *Jobs) List(page paging.Page) (List, error) {
	return j.list(page, func(*ledger.Entry) bool { return true })
}

// ListOf keeps the jobs that this machine has asked for, of those agents.
func (j *Jobs) ListOf(isOwn func(agent string) bool, page paging.Page) (List, error) {
	return j.list(page, func(e *ledger.Entry) bool {
		return e.Side != ledger.Received && isOwn(e.Letter.FromAgent)
	})
}

func (j *Jobs) list(page paging.Page, keep func(*ledger.Entry) bool) (List, error) {
	view, err := j.view()
	if err := errors.Join(page.Check(), err); err != nil {
		return List{}, err
	}
	view.entries = slices.DeleteFunc(view.entries, func(e *ledger.Entry) bool { return !keep(e) })
	slices.SortStableFunc(view.entries, func(a, b *ledger.Entry) int { return b.Letter.Created.Compare(a.Letter.Created) })
	list := List{Jobs: []Summary{}, Total: len(view.entries)}
	for _, e := range paging.Cut(view.entries, page, &list.More) {
		list.Jobs = append(list.Jobs, view.document(*e, report{}).Summary)
	}
	return list, nil
}

// All gives every job, those of groups included, and every group. Both are newest first.
func (j *Jobs) All() (jobs, groups []Summary, err error) {
	list, err := j.List(paging.Page{})
	return list.Jobs, nil, err
}

// Get reads local files only. A job is named like its letter.
func (j *Jobs) Get(ref string) (Job, error) {
	e, err := j.Find(ref)
	if err != nil {
		return Job{}, err
	}
	return j.Document(e)
}

// Find gives the job with that id, start of an id, key or file name.
func (j *Jobs) Find(ref string) (ledger.Entry, error) {
	view, err := j.view()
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

// Document describes a job in full.
func (j *Jobs) Document(e ledger.Entry) (Job, error) {
	view, viewErr := j.view()
	r, err := j.reportOf(e)
	for _, sent := range view.sent {
		if e.Side == ledger.Received && sent.InReplyTo == e.Letter.ID && slices.ContainsFunc(sent.Deliveries, mailbox.Delivery.WentPlain) {
			r.Warnings = append(r.Warnings, "Its status is not sealed for "+e.Letter.From+", so whoever reads the storage can read it.")
			break
		}
	}
	return view.document(e, r), fault.Join(viewErr, err)
}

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

func (v view) document(e ledger.Entry, r report) Job {
	job := Job{Summary: v.summarise(e), Result: r.Result, Files: r.Files, Warnings: r.Warnings, Events: r.Events, EventCount: r.EventCount, Later: r.Later}
	v.revise(e, &job)
	return job
}

func (v view) summarise(e ledger.Entry) Summary {
	h := e.Letter
	s := Summary{
		ID: h.ID, State: e.State, Topic: h.Topic, From: h.From, FromAgent: h.FromAgent, To: h.To[0], Machine: h.To[0], CancelAsked: e.CancelAsked,
		Created: local.Timestamp(h.Created), Expires: local.Timestamp(h.Expires), Started: local.Timestamp(e.Started), Ended: local.Timestamp(e.Ended),
	}
	if h.Job != nil {
		s.Kind = h.Job.Kind
	}
	if e.Side != ledger.Local {
		sent, found := v.sent[h.ID]
		s.Sealed = new(e.Sealed || e.Side == ledger.Sent && found && sent.Sealed())
	}
	switch {
	case e.State.Final():
		s.Error = e.Error
		if e.CancelAsked && e.State != ledger.Cancelled {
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
func (v view) describeSent(s *Summary, h letter.Header) {
	delivery := mailbox.Delivery{State: mailbox.Pending, Tried: true}
	if sent, found := v.sent[h.ID]; found {
		delivery = sent.Deliveries[0]
	}
	switch {
	case s.State == ledger.Running:
		return
	case h.Expired(v.Passed) && !delivery.Tried:
		s.State, s.Error = ledger.Expired, expiredUnsent()
		return
	case delivery.State == mailbox.Queued:
		s.Note = "It has not left this machine yet."
		if delivery.Why != "" {
			s.Note = "It has not left this machine yet: " + strings.TrimSuffix(delivery.Why, ".") + "."
		}
		return
	}
	s.State = ledger.Pending
	last, every := v.Peers[s.To].LastCycle, time.Duration(0)
	if d := v.Peers[s.To].Descriptor; d != nil {
		every = time.Duration(d.CycleSeconds) * time.Second
	}
	switch next := last.Add(every); {
	case isDatedAhead(v.View, h):
		s.Note = "It " + datedAheadNote(h)
		return
	case h.Expired(v.Now):
		s.Note = fmt.Sprintf("It can no longer start, but only %s can say whether it did.", s.To)
	case last.IsZero():
		s.Note = fmt.Sprintf("It waits for the next cycle of %s, of which none has been seen.", s.To)
	case every <= 0:
		s.Note = fmt.Sprintf("It waits for the next cycle of %s, which publishes no timer. Its last was %s ago.", s.To, duration.Roughly(v.Now.Sub(last)))
	case next.Before(v.Now):
		s.NextCycle, s.Note = local.Timestamp(next), fmt.Sprintf("The next cycle of %s is %s overdue: it may be asleep or offline.", s.To, duration.Roughly(v.Now.Sub(next)))
	default:
		s.NextCycle, s.Note = local.Timestamp(next), fmt.Sprintf("The next cycle of %s is expected within %s.", s.To, duration.Roughly(next.Sub(v.Now)))
	}
	if last.After(h.Created) && !h.Expired(v.Now) {
		s.Note += fmt.Sprintf(" If the last one saw this job, it waits its turn, or %s does not accept this machine's key or has paused its jobs: `fleet jobs` and `fleet status` there say which.", s.To)
	}
}
