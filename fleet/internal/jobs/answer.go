package jobs

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/parcel"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// reportedEvents is how many of a job's last events travel in a status.
const reportedEvents = 200

// answer queues a job's one final status, which also handles the job's letter, and tries to send it.
func (j *Jobs) answer(ctx context.Context, visit local.LazyVisit, e ledger.Entry) error {
	r, err := j.reportOf(e)
	if err != nil {
		return err
	}
	members, err := j.peers.Roster()
	if err != nil {
		return err
	}
	h := j.statusHeader(e, string(e.State))
	bare := members.IsRevoked(e.Signer)
	if bare {
		// Nothing is sealed to a revoked key, so its status holds only what the roster tells anyone.
		h.Topic, r = string(e.State), report{State: e.State, Error: peers.RevokedError(e.Letter.From), Started: e.Started, Ended: e.Ended}
	}
	h.ID, h.Attention = e.StatusID, e.State != ledger.Succeeded && e.State != ledger.Cancelled
	if o, err := j.OrderOf(e.Letter); err == nil && o.Profile().Review && e.State == ledger.Succeeded {
		h.Attention = true
	}
	// A job that was cancelled or refused must not start from a backup either.
	if e.Started.IsZero() && !e.Ungranted && time.Until(e.Letter.Created) <= maxDatedAhead {
		if err := j.marks.Update(func(r *serial.Record) { r.NoteJob(e.Letter.Created) }); err != nil {
			return err
		}
	}
	if safeguard.Removed(safeguard.FixedStatusID) {
		h.ID = letter.NewID()
	}
	sent, queued, err := j.self.Box.FindSent(h.ID)
	if err == nil && !queued {
		sent, err = j.queueStatus(ctx, visit, mail.Draft{Header: h, Handles: []string{e.Key}, Bare: bare}, r, j.Ledger.Path(e.Key, layout.JobOut))
	}
	if err != nil {
		return err
	}
	if _, err := j.Ledger.Change(e.Key, func(e *ledger.Entry) { e.Answered = true }); err != nil {
		return err
	}
	j.mail.TrySending(ctx, visit, sent)
	if len(r.Files) == 0 {
		return nil // Files that could not be sent stay as long as the job is remembered.
	}
	return statefile.RemoveAll(j.Ledger.Path(e.Key, layout.JobOut))
}

// topicFor is how a letter to that machine names a job, whose own topic holds its arguments.
func (j *Jobs) topicFor(e ledger.Entry, to string) string {
	if !j.mail.MayQuote(e.Sealed, to) {
		return "job " + e.Letter.ID
	}
	return plaintext.Line(e.Letter.Topic)
}

func (j *Jobs) statusHeader(e ledger.Entry, news string) letter.Header {
	job := e.Letter
	h := j.mail.NewHeader(letter.Status, plaintext.Cut(news+": "+j.topicFor(e, job.From), 200), j.self.AnswerExpiry())
	h.To, h.Thread, h.InReplyTo = []string{job.From}, job.Thread, job.ID
	return h
}

// queueStatus attaches the report's files, which lie in dir. Without any, the visit may be nil.
func (j *Jobs) queueStatus(ctx context.Context, visit local.LazyVisit, d mail.Draft, r report, dir string) (mailbox.Sent, error) {
	r.Events = r.Events[max(len(r.Events)-reportedEvents, 0):]
	r = r.aimedAt(j.self.Name)
	encoded, err := j.self.MaskedJSON(r)
	if err != nil {
		return mailbox.Sent{}, err
	}
	if len(encoded) > letter.MaxBody*3/4 && len(r.Result)+len(r.Events) > 0 {
		r.Result, r.Events, r.Warnings = nil, nil, append(r.Warnings, "The result was too long for a letter. `fleet job` shows it on "+j.self.Name+".")
		return j.queueStatus(ctx, visit, d, r, dir)
	}
	var sources []parcel.Source
	if len(r.Files) > 0 {
		root, err := os.OpenRoot(dir)
		if err != nil {
			r.Files, r.Warnings = nil, append(r.Warnings, "The files that the job made were lost before they could be sent.")
			return j.queueStatus(ctx, visit, d, r, dir)
		}
		defer root.Close()
		for _, name := range r.Files {
			sources = append(sources, parcel.Source{Root: root, Path: name, Name: name})
		}
	}
	d.Body = letter.StatusBody(d.Header, j.self.Mask(r.words(d.Header)), encoded)
	return j.mail.Queue(ctx, visit, d, sources)
}

// News is what became of a job's work after it had ended, or of work that no job asked for.
type News struct {
	event.Event
	// ID and the time give the letter's id, so that the same news is mailed once.
	ID string
	// Job is the key of the job that it is about, if any.
	Job string
	// To is who hears of it, unless the job came from another machine.
	To []string
	// Attention makes the letter wait for a person.
	Attention bool
}

// QueueNews adds news to its job and queues a status letter, which is nil if nobody is to hear of it.
// It may be repeated after a crash, or by two processes.
func (j *Jobs) QueueNews(ctx context.Context, news News) (*mailbox.Sent, error) {
	id, err := j.idOf(news)
	if err != nil {
		return nil, err
	}
	told := report{Later: []event.Event{news.Event}}
	h := j.mail.NewHeader(letter.Status, plaintext.Cut(plaintext.Line(AimAt(j.self.Name, news.Message)), 200), j.self.AnswerExpiry())
	h.ID, h.To, h.Thread, h.Attention = id, news.To, id, news.Attention

	if job, err := j.Ledger.Get(news.Job); err == nil {
		if err := damage.Update(j.self.Damage, laterFile(job.Key), laterFormat, func(later *[]event.Event) error {
			*later = MergeEvents(*later, told.Later)
			return nil
		}); err != nil {
			return nil, err
		}
		if job.Side == ledger.Received {
			h.To, h.Thread, h.InReplyTo = []string{job.Letter.From}, cmp.Or(job.Letter.Thread, h.ID), job.Letter.ID
		}
	}
	if len(h.To) == 0 {
		return nil, nil
	}
	sent, err := j.queueStatus(ctx, nil, mail.Draft{Header: h}, told, "")
	return &sent, err
}

// idOf depends on this machine's key. The id shows in the letter's name, where a guess at the news could otherwise be tested against it.
func (j *Jobs) idOf(news News) (string, error) {
	key, err := j.self.Key()
	if err != nil {
		return "", err
	}
	signature, err := key.Sign(signing.IDs, fmt.Append(nil, j.self.Name, news.ID, news.Time.UnixNano()))
	return mailbox.Digest(signature)[:letter.IDLength], err
}

var (
	// takesTo is a quoted command that can be sent to another machine, and runsThere one that must be typed on it.
	takesTo   = lazyregexp.New("`fleet (validate|plan|deploy|rollback|service|services|releases|logs)( [^`]*)?`")
	runsThere = lazyregexp.New("`(fleet selfdev (audit|renew)|kill)( [^`]*)?`( on )?")
)

// AimAt makes the commands that a machine suggests work for a reader on another.
// It changes the first line only, since a program's own output may follow that.
func AimAt(machine, text string) string {
	first, _, _ := strings.Cut(text, "\n")
	aimed := takesTo.ReplaceAllStringFunc(first, func(command string) string {
		if strings.Contains(command, " --to ") {
			return command
		}
		return strings.TrimSuffix(command, "`") + " --to " + machine + "`"
	})
	aimed = runsThere.ReplaceAllStringFunc(aimed, func(command string) string {
		if strings.HasSuffix(command, " on ") {
			return command
		}
		return command + " on " + machine
	})
	return aimed + text[len(first):]
}

// aimedAt gives a report as it is mailed. Its result is aimed by the order, which knows its shape.
func (r report) aimedAt(machine string) report {
	if r.Error != nil {
		r.Error = &fault.Error{Code: r.Error.Code, Message: AimAt(machine, r.Error.Message), Hint: AimAt(machine, r.Error.Hint)}
	}
	r.Events, r.Later = slices.Clone(r.Events), slices.Clone(r.Later)
	for _, events := range [][]event.Event{r.Events, r.Later} {
		for i := range events {
			events[i].Message = AimAt(machine, events[i].Message)
		}
	}
	return r
}

// ForSender aims the commands in a text of the job's result at this machine, if the job was mailed.
func (r *Run) ForSender(text string) string {
	if !r.Mailed() {
		return text
	}
	return AimAt(r.jobs.self.Name, text)
}
