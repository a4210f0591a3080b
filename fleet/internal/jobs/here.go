package jobs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/parcel"
)

// inputs are a job's files, as its sender has them.
type inputs struct {
	// Attach has paths.
	Attach []string `json:"attach"`
	// Earlier has the keys of jobs that have run on this machine. They have no receipts, so their files go along.
	Earlier []string `json:"earlier"`
}

func (in inputs) isEmpty() bool { return len(in.Attach)+len(in.Earlier) == 0 }

// inherited opens the files of the earlier jobs. The caller closes them.
func (in inputs) inherited(j *Jobs) (sources []parcel.Source, err error) {
	for _, key := range in.Earlier {
		theirs, err := filesMadeBy(j, key)
		if err != nil {
			mail.CloseSources(sources)
			return nil, err
		}
		sources = append(sources, theirs...)
	}
	return sources, nil
}

func filesMadeBy(j *Jobs, key string) ([]parcel.Source, error) {
	saved, found, err := j.savedReport(key)
	if err != nil {
		return nil, err
	}
	if found && !saved.FilesLost {
		if sources, intact := saved.openFiles(j.Ledger.Path(key, layout.JobOut)); intact {
			return sources, nil
		}
	}
	return nil, cannotFollow("the files of job %s were lost or cannot be sent", strings.TrimPrefix(key, localKey("")))
}

// copyTo fills a folder with all of them, and gives their names.
func (in inputs) copyTo(ctx context.Context, j *Jobs, dir string, allowSecrets bool) (names []string, err error) {
	attached, err := j.mail.Files.Sources(in.Attach, allowSecrets)
	if err != nil {
		return nil, err
	}
	defer mail.CloseSources(attached)
	inherited, err := in.inherited(j)
	if err != nil {
		return nil, err
	}
	defer mail.CloseSources(inherited)
	sources := slices.Concat(attached, inherited)
	for _, source := range sources {
		names = append(names, source.Name)
	}
	return names, copyInto(ctx, dir, sources)
}

// runLocally does a job that this machine asks of itself.
func (s *submission) runLocally(ctx context.Context) (job Job, err error) {
	j, o := s.jobs, s.orderFor(s.jobs.self.Name)
	headers, err := s.headers(s.machines)
	if err != nil {
		return Job{}, err
	}
	h := headers[0]
	if len(s.conditions) > 0 {
		job, err = runHere(ctx, j, h, o, s.inputs)
		if err == nil && s.Waits() {
			job, err = s.wait(ctx, h.ID)
		}
		job.Warnings = slices.Concat(s.warnings, job.Warnings)
		return job, err
	}
	_, stopFollowing := follow(ctx, j, h.ID, s.Follow)
	if s.Detach && !j.self.Settings.MailOnly { // Another process would get those settings by name, and so trust them fully.
		job, err = j.runDetached(ctx, s.Dispatch, h, s.inputs)
	} else {
		job, err = runHere(ctx, j, h, o, s.inputs)
	}
	job.Followed = stopFollowing()
	if err == nil && s.Proven && job.Verdict == ledger.InProbation {
		s.shown = job.EventCount
		return s.wait(ctx, h.ID)
	}
	return job, err
}

func localKey(id string) string { return "local-" + id }

func localEntry(h letter.Header) ledger.Entry {
	return ledger.Entry{Key: localKey(h.ID), Side: ledger.Local, Letter: h, State: ledger.Pending, Recorded: time.Now().UTC()}
}

// runHere runs a job in this process. One that waits for others is only recorded, for a worker to run.
func runHere(ctx context.Context, j *Jobs, h letter.Header, o Order, files inputs) (Job, error) {
	if _, err := j.self.Key(); err != nil { // The ledger begins with the key.
		return Job{}, err
	}
	r := &Run{jobs: j, Entry: localEntry(h)}
	r.Entry.Provable = o.Profile().Provable
	unlock, err := statefile.Lock(ctx, j.Ledger.Path(r.Entry.Key, layout.JobLock))
	if err != nil {
		return Job{}, err
	}
	defer unlock()
	if reason := o.Check(j.abilitiesOf(h.Job.Kind)); reason != nil {
		r.Entry.End(ledger.Refused, fault.From(reason))
	} else if _, err := files.copyTo(ctx, j, r.In(), true); err != nil {
		return Job{}, errors.Join(err, statefile.RemoveAll(j.Ledger.Path(r.Entry.Key, "")))
	} else if len(h.Job.AfterKeys) > 0 {
		r.Entry.Waiting = true
	} else {
		r.Entry.State, r.Entry.Started = ledger.Running, r.Entry.Recorded
	}
	if err := record(j.Ledger, r.Entry); err != nil {
		return Job{}, err
	}
	if r.Entry.State == ledger.Running {
		if err := r.perform(ctx, o.Run); err != nil {
			return Job{}, err
		}
		j.Receipts.verdictsAfter(context.WithoutCancel(ctx), j.kindNamed(h.Job.Kind))
	}
	if now, err := j.Ledger.Get(r.Entry.Key); err == nil {
		r.Entry = now
	}
	return j.Document(r.Entry)
}

// record adds a job to the ledger, unless it is there.
func record(l ledger.Ledger, e ledger.Entry) error {
	return l.Update(func(book *ledger.Book) error {
		if book.ByKey(e.Key) == nil {
			book.Jobs = append(book.Jobs, &e)
		}
		return nil
	})
}

// Scheduled is a job that a [Scheduler] asks for.
type Scheduled struct {
	// ID is the same each time that this run is asked for, so that it is recorded once.
	ID    string
	Order Order
	// Notify names the machines that are told if it fails.
	Notify []string
}

// Record leaves the job to its worker.
func (s Scheduled) Record(j *Jobs) error {
	if _, err := j.self.Key(); err != nil { // The ledger begins with the key.
		return err
	}
	h, err := newHeader(j, j.self.Name, s.Order, time.Now().Add(ledger.LongestLife))
	if err != nil {
		return err
	}
	h.ID, h.Thread, h.FromAgent = s.ID, s.ID, ""
	e := localEntry(h)
	e.Scheduled, e.Notify = true, slices.DeleteFunc(slices.Clone(s.Notify), j.self.Is)
	if err := os.MkdirAll(j.Ledger.Path(e.Key, layout.JobIn), 0o700); err != nil {
		return err
	}
	return record(j.Ledger, e)
}

// notifyOfFailure is the answer to a scheduled job.
func notifyOfFailure(ctx context.Context, j *Jobs, visit local.LazyVisit, e ledger.Entry) error {
	if e.State != ledger.Succeeded && e.State != ledger.Cancelled {
		message := fmt.Sprintf("The scheduled job %q %s on %s. `fleet job %s` there shows it", e.Letter.Topic, e.State, j.self.Name, e.Letter.ID)
		if e.Error != nil {
			message += ": " + plaintext.Line(e.Error.Message)
		}
		sent, err := j.QueueNews(ctx, News{Event: event.Event{Time: e.Ended, Step: string(e.State), Message: message}, ID: e.Key, To: e.Notify, Attention: true})
		if err != nil {
			return err
		}
		j.mail.TrySending(ctx, visit, *sent)
	}
	_, err := j.Ledger.Change(e.Key, func(e *ledger.Entry) { e.Answered = true })
	return err
}

// alertLife is how long the failure of a job that nobody was watching keeps the signal raised.
const alertLife = 24 * time.Hour

// Alarms gives one for each halted rollout, and for each job that has waited here for others and then gone wrong. No status tells of those.
func (j *Jobs) Alarms() []local.Alarm {
	var lines []string
	book, _, _ := j.Ledger.Read() // A cycle reports a ledger that cannot be read.
	for _, e := range book.Jobs {
		if !isUnattended(e) || e.Scheduled || e.Answered || !e.State.Final() || e.State == ledger.Succeeded || time.Since(e.Ended) > alertLife {
			continue
		}
		known, _ := j.peers.View()
		if e.State != ledger.Cancelled || e.Halt != nil || leftBehind(known, &book, e) != nil || j.Receipts.haltedForFiles(*e) {
			lines = append(lines, fmt.Sprintf("Job %s, which waited for others, ended as %s. `fleet job %[1]s` says why.", e.Letter.ID, e.State))
		}
	}
	return append(local.Alarms(lines), j.haltAlarms(&book)...)
}

// isUnattended reports whether a worker runs a job that this machine has asked of itself.
func isUnattended(e *ledger.Entry) bool {
	return e.Side == ledger.Local && (e.Scheduled || len(e.Order().AfterKeys) > 0)
}
