package jobs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// Sent writes the letters of the jobs that this machine asks of others, and looks after those jobs until they end.
type Sent struct{ *Jobs }

// post mails jobs that carry the batch's files, and whose receipts are sealed to one key.
func (s *Sent) post(ctx context.Context, b mail.Batch, jobs []letter.Header, receiptKey *sealing.Key) (mail.Posted, error) {
	secret := receiptKey.Secret()
	for _, h := range jobs {
		h.Job.ReceiptKey = receiptKey.String()
		b.Drafts = append(b.Drafts, mail.Draft{Header: h, Body: letter.JobBody(h, h.Topic), ReceiptSecret: secret, Stage: h.Job.Wave})
	}
	b.Queued = s.recordQueued
	return b.Post(ctx, s.mail)
}

// recordQueued puts sent jobs in the ledger. If that fails it takes the letters back, since whoever is told of the failure will send them again.
func (s *Sent) recordQueued(letters []mailbox.Sent) error {
	var ids []string
	for _, sent := range letters {
		ids = append(ids, sent.ID)
	}
	err := s.Ledger.Update(func(book *ledger.Book) error {
		for _, sent := range letters {
			recordSent(book, sent)
		}
		return nil
	})
	if err == nil {
		return nil
	}
	if withdrawn, withdrawErr := s.self.Box.Withdraw(ids...); withdrawErr != nil || len(withdrawn) < len(ids) {
		return fault.From(err).Fix("%s Job %s is on its way all the same, so do not send it again.", fault.From(err).Hint, someOf(ids))
	}
	return err
}

// writeAbout sends the target of each job a cancel, or an ask for its output.
func (s *Sent) writeAbout(ctx context.Context, jobs []*ledger.Entry, kind letter.Kind, life time.Duration) (mail.Posted, error) {
	if len(jobs) == 0 {
		return mail.Posted{}, nil
	}
	known, err := s.peers.View()
	if err != nil {
		return mail.Posted{}, err
	}
	b := mail.Batch{AllowSecrets: true}
	for _, e := range jobs {
		h := s.mail.NewHeader(kind, plaintext.Cut(fmt.Sprintf("%s: %s", kind, topicFor(known, *e, e.Letter.To[0])), letter.MaxTopic), time.Now().Add(life))
		h.To, h.Thread, h.InReplyTo = e.Letter.To, e.Letter.Thread, e.Letter.ID
		b.Drafts = append(b.Drafts, mail.Draft{Header: h, Body: letter.JobBody(h, fmt.Sprintf("Please %s job %s.", kind, e.Letter.ID))})
	}
	return b.Post(ctx, s.mail)
}

// Tend is the part of a cycle that needs no mail lock. It offers each job for any machine to the next one when that is due,
// and halts the jobs that wait for a receipt which will never come, and those of a halted rollout.
func (s *Sent) Tend(ctx context.Context, log *local.Journal) error {
	book, _, err := s.Ledger.Read()
	err = fault.Join(err, s.noteTold(book))
	if err != nil || !slices.ContainsFunc(book.Series, func(row *ledger.Series) bool { return !row.Closed }) && book.Find(waitsForOwn) == nil {
		return err
	}
	v, err := s.view()
	if err != nil || v.Serial.Paused {
		return err
	}
	for _, row := range v.book.Series {
		err = fault.Join(err, s.tendSeries(ctx, log, v, withTries(v.book, row)))
	}
	return fault.Join(err, s.haltStranded(ctx, log, v))
}

// waitsForOwn reports whether this machine has asked for a job that follows others or is part of a rollout, and may not have started.
func waitsForOwn(e *ledger.Entry) bool {
	return e.Side != ledger.Received && (len(e.Order().AfterKeys) > 0 || e.Order().Wave > 0) && isUnstarted(e) && !e.CancelAsked
}

// haltStranded stands in for the receipt of a job that never left, or whose target leaves none.
func (s *Sent) haltStranded(ctx context.Context, log *local.Journal, v view) (err error) {
	var stranded []*ledger.Entry
	for _, e := range v.book.Jobs {
		if !waitsForOwn(e) {
			continue
		}
		e.Halt = v.strands(*e)
		if e.Halt != nil {
			log.Alert("job %s on %s (%s): %s", e.Letter.ID, e.Letter.To[0], e.Letter.Topic, e.Halt.Message) // No status may tell of the cause.
		} else if e.Side == ledger.Sent {
			e.Halt = v.haltOf(*e)
		}
		if e.Halt == nil {
			continue
		}
		if e.Side == ledger.Sent {
			stranded = append(stranded, e)
			continue
		}
		_, changeErr := s.Ledger.Change(e.Key, func(waiting *ledger.Entry) {
			waiting.Halt = e.Halt
			applyObstacle(waiting, e.Halt)
		})
		err = fault.Join(err, changeErr)
	}
	_, cancelErr := s.cancel(ctx, stranded)
	return fault.Join(err, cancelErr)
}

// strands says why a job can never get one of the receipts that it waits for, or is nil.
func (v view) strands(e ledger.Entry) *fault.Error {
	for _, earlier := range v.earlierThan(e) {
		switch id, machine := earlier.Letter.ID, earlier.Letter.To[0]; {
		case v.Roster.IsRevoked(earlier.Order().ToKey):
			return fault.New(fault.Halted, "it was not started, because the key of %s is revoked, and its word on job %s does not count", machine, id).Fix("Send that job to another machine, and this one after it.")
		case !earlier.State.Final() || earlier.HasReceipt:
		case earlier.State == ledger.Succeeded:
			return fault.New(fault.Halted, "it was not started, because %s left no receipt of job %s", machine, id).Fix("Upgrade Fleetpost on %s, and send both again.", machine)
		default:
			return halted(id, machine, "ended as "+string(earlier.State), earlier.Error)
		}
	}
	return nil
}

func idsOf(jobs []*ledger.Entry) (ids []string) {
	for _, e := range jobs {
		ids = append(ids, e.Letter.ID)
	}
	return ids
}

func sentKey(id string) string { return "sent-" + id }

// recordSent may be repeated. A cycle calls it in case the sending or cancelling process was killed first.
func recordSent(book *ledger.Book, s mailbox.Sent) {
	e := book.ByKey(sentKey(s.ID))
	if e == nil {
		e = &ledger.Entry{Key: sentKey(s.ID), Side: ledger.Sent, Letter: s.Header, State: ledger.Queued, Recorded: time.Now().UTC(), Digest: s.SHA256, ReceiptSecret: s.ReceiptSecret}
		book.Jobs = append(book.Jobs, e)
	}
	e.Sealed = e.Sealed || s.Sealed() // A rebuilt mail index may not know.
	switch {
	case isRecorded(book, s):
	case s.State() == mailbox.Withdrawn:
		endWithdrawn(e)
	case s.State() == mailbox.Lost:
		e.End(ledger.Failed, fault.New(fault.Damaged, "the job was lost from the outbox before it could leave this machine").Fix("Send it again."))
	default:
		e.End(ledger.Expired, expiredUnsent())
	}
}

// isRecorded reports whether the ledger knows of a sent job, and of its end if it never left, since then no status comes.
func isRecorded(book *ledger.Book, s mailbox.Sent) bool {
	e := book.ByKey(sentKey(s.ID))
	neverLeft := s.State() == mailbox.Withdrawn || (s.State() == mailbox.Expired || s.State() == mailbox.Lost) && !s.Deliveries[0].Tried
	return e != nil && (e.Sealed || !s.Sealed()) && (e.State.Final() || !neverLeft)
}

func endWithdrawn(e *ledger.Entry) {
	e.CancelAsked = true
	e.End(ledger.Cancelled, cancelled("before it left this machine"))
}

func expiredUnsent() *fault.Error {
	return fault.New(fault.Expired, "the job expired before it could leave this machine").Fix("Send it again.")
}
