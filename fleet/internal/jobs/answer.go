package jobs

import (
	"cmp"
	"context"
	"fmt"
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
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// reportedEvents is how many of a job's last events travel in a status.
const reportedEvents = 200

// answer queues a job's one final status, which also handles the job's letter, and tries to send it.
func (j *Jobs) answer(ctx context.Context, visit local.LazyVisit, e ledger.Entry) error {
	if e.Side == ledger.Local {
		return notifyOfFailure(ctx, j, visit, e)
	}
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
	h.Attention = h.Attention || j.Receipts.haltedForFiles(e)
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
	receiptKey := j.Receipts.keyOf(e)
	if receiptKey != nil && !bare {
		h.JobSHA256, r.Provable = e.Digest, e.Provable
	}
	if err == nil && !queued && !bare {
		r.NeverStarted, err = vouchUnstarted(ctx, j, visit, e)
	}
	if err == nil && !queued {
		sent, err = j.queueStatus(ctx, visit, mail.Draft{Header: h, Handles: []string{e.Key}, Bare: bare}, r, j.Ledger.Path(e.Key, layout.JobOut))
	}
	if err != nil {
		return err
	}
	if _, err := j.Ledger.Change(e.Key, func(e *ledger.Entry) { e.Answered, e.HasReceipt = true, h.JobSHA256 != "" }); err != nil {
		return err
	}
	j.mail.TrySending(ctx, visit, sent)
	if h.JobSHA256 != "" {
		_ = j.Receipts.leave(ctx, visit, e, receiptKey, receiptsOf(e)...) // Each cycle leaves those that are missing.
	}
	if len(r.Files) == 0 {
		return nil // Files that could not be sent stay as long as the job is remembered.
	}
	return statefile.RemoveAll(j.Ledger.Path(e.Key, layout.JobOut))
}

// vouchUnstarted reports whether a job that its sender may offer to another machine has never started here, and never will.
// That needs all that starting it would: a ledger older than the job, and a mark that no copy of this machine contradicts.
func vouchUnstarted(ctx context.Context, j *Jobs, visit local.LazyVisit, e ledger.Entry) (bool, error) {
	if e.Order().Any == "" || !e.Started.IsZero() {
		return false, nil
	}
	if safeguard.Removed(safeguard.NeverStarted) {
		return true, nil
	}
	created := e.Letter.Created
	book, _, ledgerErr := j.Ledger.Read()
	key, keyErr := j.self.Key()
	if err := fault.Join(ledgerErr, keyErr); err != nil {
		return false, err
	}
	if e.Order().ToKey != key.Fingerprint() || !created.After(book.Begun) || time.Until(created) > maxDatedAhead || j.leftFiles(e.Key) {
		return false, nil
	}
	v, err := visit()
	if err != nil {
		return false, err
	}
	if err := j.marks.Publish(ctx, v, func(r *serial.Record) { r.NoteJob(created) }); err != nil {
		return false, err
	}
	record, err := j.marks.Record()
	return created.After(record.MayHaveRun), err
}

// topicFor is how a letter to that machine names a job, whose own topic holds its arguments.
func topicFor(known peers.View, e ledger.Entry, to string) string {
	if !mail.MayQuote(known, e.Sealed, to) {
		return "job " + e.Letter.ID
	}
	return plaintext.Line(e.Letter.Topic)
}

func (j *Jobs) statusHeader(e ledger.Entry, news string) letter.Header {
	job := e.Letter
	known, _ := j.peers.View() // What cannot be read counts as not sealed.
	if group := e.Order().Group; letter.IsID(group) && mail.MayQuote(known, e.Sealed, job.From) {
		news += " in group " + group
	}
	h := j.mail.NewHeader(letter.Status, plaintext.Cut(news+": "+topicFor(known, e, job.From), 200), j.self.AnswerExpiry())
	h.To, h.Thread, h.InReplyTo = []string{job.From}, job.Thread, job.ID
	return h
}

// queueStatus attaches the report's files, which lie in dir. Without any, the visit may be nil.
func (j *Jobs) queueStatus(ctx context.Context, visit local.LazyVisit, d mail.Draft, r report, dir string) (mailbox.Sent, error) {
	r.Events = r.Events[max(len(r.Events)-reportedEvents, 0):]
	sources, intact := r.openFiles(dir)
	defer mail.CloseSources(sources)
	if !intact {
		r.dropFiles("The files that the job made were lost before they could be sent.")
	}
	r = r.aimedAt(j.self.Name)
	r.FilesDigest = ""
	encoded, err := j.self.MaskedJSON(r)
	if err != nil {
		return mailbox.Sent{}, err
	}
	if len(encoded) > letter.MaxBody*3/4 && len(r.Result)+len(r.Events) > 0 {
		r.Result, r.Events, r.Warnings = nil, nil, append(r.Warnings, "The result was too long for a letter. `fleet job` shows it on "+j.self.Name+".")
		return j.queueStatus(ctx, visit, d, r, dir)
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
