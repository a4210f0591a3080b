package jobs

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/paging"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// view is the local files from which jobs are described.
type view struct {
	peers.View
	jobs *Jobs
	// book also has the jobs that wait in the inbox, and that no cycle has taken in.
	book   *ledger.Book
	sent   map[string]mailbox.Sent
	revise func(ledger.Entry, *Job)
	// members has the jobs of each group, and byDigest each sent job.
	members  map[string][]*ledger.Entry
	byDigest func() map[string]*ledger.Entry
	// standings is filled as rollouts are asked about.
	standings map[string]standing
}

func (j *Jobs) view() (view, error) {
	known, contents, mailErr := j.mail.Contents()
	book, _, ledgerErr := j.Ledger.Read()
	v := view{View: known, jobs: j, book: &book, sent: make(map[string]mailbox.Sent), revise: j.revisions(), members: make(map[string][]*ledger.Entry), standings: make(map[string]standing)}
	for _, sent := range contents.Sent {
		v.sent[sent.ID] = sent
	}
	for _, e := range book.Jobs {
		if group := e.Order().Group; group != "" && e.Side == ledger.Sent {
			v.members[group] = append(v.members[group], e)
		}
	}
	for _, r := range ofKind(contents.Waiting, letter.Job) {
		if mail.IsForCycle(known, r) && book.ByKey(r.Key) == nil {
			e := receivedEntry(r)
			e.Error = fault.New(fault.Busy, "no cycle has taken it in, because its date or this machine's clock is wrong, or because it lacks its grant and will be refused")
			if known.Serial.Paused {
				e.Error = serial.PausedError()
			}
			book.Jobs = append(book.Jobs, e)
		}
	}
	v.byDigest = sync.OnceValue(func() map[string]*ledger.Entry {
		sent := make(map[string]*ledger.Entry)
		for _, e := range book.Jobs {
			if e.Side == ledger.Sent {
				sent[e.Digest] = e
			}
		}
		return sent
	})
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

// earlierThan gives the jobs that one of this machine's own waits for.
func (v view) earlierThan(e ledger.Entry) (jobs []*ledger.Entry) {
	for _, c := range conditionsOf(e.Order()) {
		for _, job := range c.Jobs {
			if earlier := v.byDigest()[job.Digest]; earlier != nil {
				jobs = append(jobs, earlier)
			}
		}
	}
	return jobs
}

// subject is what people ask about: a job, a group, or a job for any one machine.
type subject struct {
	// id is what people see, and ref finds it again whatever comes later.
	id, ref string
	// jobs has those of the group, or else only the one that stands for it.
	jobs   []*ledger.Entry
	group  *ledger.Group
	series *series
}

func jobSubject(e *ledger.Entry) subject {
	return subject{id: e.Letter.ID, ref: e.Key, jobs: []*ledger.Entry{e}}
}

// subjectOf gives the job for any machine that e is a try of, and otherwise e.
func (v view) subjectOf(e *ledger.Entry) subject {
	if s, found := seriesOf(v.book, e); found {
		return subject{id: s.ID, ref: s.ID, jobs: []*ledger.Entry{s.current()}, series: &s}
	}
	return jobSubject(e)
}

func (v view) groups() (all []subject) {
	rows := make(map[string]*ledger.Group)
	for _, g := range v.book.Groups {
		rows[g.ID] = g
	}
	for id, jobs := range v.members {
		if rows[id] == nil { // The ledger was lost, and a cycle has found its jobs again in the outbox.
			var machines []string
			for _, e := range jobs {
				machines = append(machines, e.Letter.To[0])
			}
			rows[id] = &ledger.Group{ID: id, To: strings.Join(machines, ",")}
		}
		all = append(all, subject{id: id, ref: id, jobs: jobs, group: rows[id]})
	}
	return all
}

// lookUp finds a job or a group by its id or the start of that, and a job also by its key or its letter's name.
func (j *Jobs) lookUp(ref string) (view, subject, error) {
	v, err := j.view()
	if err != nil {
		return v, subject{}, err
	}
	isID := func(id string) bool { return ref != "" && strings.HasPrefix(id, strings.ToLower(ref)) }
	matches := slices.DeleteFunc(v.groups(), func(s subject) bool { return !isID(s.id) })
	for _, e := range v.book.Jobs {
		if !isID(e.Letter.ID) && ref != e.Key && !letter.IsNameOf(ref, e.Letter) {
			continue
		}
		if s := v.subjectOf(e); !slices.ContainsFunc(matches, func(other subject) bool { return other.ref == s.ref }) {
			matches = append(matches, s)
		}
	}
	// Another sender cannot take a job of ours out of reach by reusing its id.
	if i := slices.IndexFunc(matches, func(s subject) bool { return s.id == ref && s.jobs[0].Side != ledger.Received }); i >= 0 {
		matches = matches[i : i+1]
	}
	switch len(matches) {
	case 0:
		return v, subject{}, fault.New(fault.NotFound, "no job is called %q", ref).Fix("`fleet jobs` lists them.")
	case 1:
		return v, matches[0], nil
	}
	return v, subject{}, fault.New(fault.Ambiguous, "%q fits %d jobs", ref, len(matches)).Fix("Give more of the id, or its letter's file name.")
}

// Get reads local files only. A job is named like its letter.
func (j *Jobs) Get(ref string) (Job, error) {
	v, s, err := j.lookUp(ref)
	if err != nil {
		return Job{}, err
	}
	return v.documentOf(s)
}

// Find is [Jobs.Get] for the ledger's entry of one job.
func (j *Jobs) Find(ref string) (ledger.Entry, error) {
	_, s, err := j.lookUp(ref)
	if err == nil && s.group != nil {
		err = fault.New(fault.BadInput, "%s is a group", s.id).Fix("Name one of its jobs: `fleet job %s` lists them.", s.id)
	}
	if err != nil {
		return ledger.Entry{}, err
	}
	return *s.jobs[0], nil
}

// Document describes a job in full.
func (j *Jobs) Document(e ledger.Entry) (Job, error) {
	v, viewErr := j.view()
	job, err := v.documentOf(jobSubject(&e))
	return job, fault.Join(viewErr, err)
}

// List is the jobs and groups that this machine sent, received or ran for itself, newest first.
type List struct {
	Jobs  []Summary `json:"jobs"`
	Total int       `json:"total"`
	paging.More
}

// List reads local files only. It shows a group in place of its jobs.
func (j *Jobs) List(page paging.Page) (List, error) {
	return j.list(page, func(*ledger.Entry) bool { return true })
}

// ListOf keeps the jobs that this machine has asked for, of those agents.
func (j *Jobs) ListOf(isOwn func(agent string) bool, page paging.Page) (List, error) {
	return j.list(page, func(e *ledger.Entry) bool { return e.Side != ledger.Received && isOwn(e.Letter.FromAgent) })
}

func (j *Jobs) list(page paging.Page, keep func(*ledger.Entry) bool) (List, error) {
	v, err := j.view()
	if err := errors.Join(page.Check(), err); err != nil {
		return List{}, err
	}
	all := slices.DeleteFunc(slices.Concat(v.singleJobs(), v.groups()), func(s subject) bool {
		return !keep(s.jobs[0]) || s.group == nil && s.jobs[0].Side == ledger.Sent && s.jobs[0].Order().Group != ""
	})
	list := List{Total: len(all)}
	list.Jobs = v.summaries(paging.Cut(newestFirst(all), page, &list.More))
	return list, nil
}

// All gives every job, those of groups included, and every group. Both are newest first.
func (j *Jobs) All() (jobs, groups []Summary, err error) {
	v, err := j.view()
	return v.summaries(newestFirst(v.singleJobs())), v.summaries(newestFirst(v.groups())), err
}

// singleJobs has a job for any one machine once, however many tries it has had.
func (v view) singleJobs() (all []subject) {
	for _, e := range v.book.Jobs {
		if s := v.subjectOf(e); s.jobs[0] == e {
			all = append(all, s)
		}
	}
	return all
}

func newestFirst(all []subject) []subject {
	slices.SortStableFunc(all, func(a, b subject) int { return b.jobs[0].Letter.Created.Compare(a.jobs[0].Letter.Created) })
	return all
}

func (v view) summaries(all []subject) []Summary {
	summaries := make([]Summary, len(all))
	for i, s := range all {
		summaries[i] = v.summaryOf(s)
	}
	return summaries
}
