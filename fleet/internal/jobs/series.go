package jobs

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/parcel"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

const (
	// minSilence is how long a machine may say nothing of a job, however short its timer's period.
	minSilence = 10 * time.Minute
	// minTries is how many machines a short --until leaves time for.
	minTries = 4
)

// postFirstTry keeps a copy of the job's files, which a later try takes along as they were.
func (s *submission) postFirstTry(ctx context.Context, h letter.Header, receiptKey *sealing.Key) (posted mail.Posted, err error) {
	row := &ledger.Series{ID: h.ID, Expires: h.Expires, Choices: s.choices(), LeftOut: s.leftOut}
	row.Choices[0].JobID, h.Job.Any = h.ID, h.ID
	defer func() {
		if err != nil {
			_ = scratch.Remove(s.jobs.Ledger.Path(row.Key(), "")) // The failure to send matters more.
		}
	}()
	if !s.inputs.isEmpty() {
		row.Files, err = s.inputs.copyTo(ctx, s.jobs, s.jobs.Ledger.Path(row.Key(), layout.JobIn), s.AllowSecrets)
	}
	if err != nil {
		return posted, err
	}
	if err := s.jobs.Ledger.Update(func(book *ledger.Book) error {
		book.Series = append(book.Series, row)
		return nil
	}); err != nil {
		return posted, err
	}
	return s.jobs.Sent.postTry(ctx, row, h, receiptKey, s.AllowSecrets)
}

func (s *Sent) postTry(ctx context.Context, row *ledger.Series, h letter.Header, receiptKey *sealing.Key, allowSecrets bool) (mail.Posted, error) {
	sources, err := sourcesIn(s.Ledger.Path(row.Key(), layout.JobIn), row.Files)
	if err != nil {
		return mail.Posted{}, err
	}
	defer mail.CloseSources(sources)
	posted, err := s.post(ctx, mail.Batch{Sources: sources, AllowSecrets: allowSecrets}, []letter.Header{h}, receiptKey)
	if err != nil {
		return posted, err
	}
	if sent, _, err := s.self.Box.FindSent(h.ID); err == nil && sent.State() != mailbox.Queued {
		_ = s.noteLeft(row, h.ID) // The next cycle does what this could not.
	}
	return posted, nil
}

func (s *Sent) noteLeft(row *ledger.Series, jobID string) error {
	return s.changeSeries(row, func(now *ledger.Series) {
		for i, choice := range now.Choices {
			if choice.JobID == jobID {
				now.Choices[i].Left = time.Now().UTC()
			}
		}
	})
}

func (s *Sent) changeSeries(row *ledger.Series, change func(*ledger.Series)) error {
	return s.Ledger.Update(func(book *ledger.Book) error {
		for _, now := range book.Series {
			if now.ID == row.ID {
				change(now)
			}
		}
		return nil
	})
}

// series is a job for any one machine, with the tries that it has had.
type series struct {
	*ledger.Series
	tries []*ledger.Entry
}

func withTries(book *ledger.Book, row *ledger.Series) series {
	s := series{Series: row}
	for _, choice := range row.Choices {
		try := book.ByKey(sentKey(choice.JobID))
		if try == nil {
			break
		}
		s.tries = append(s.tries, try)
	}
	return s
}

func seriesOf(book *ledger.Book, e *ledger.Entry) (s series, found bool) {
	if row := book.SeriesOf(e); row != nil {
		s = withTries(book, row)
	}
	return s, len(s.tries) > 0
}

func (s series) last() *ledger.Entry { return s.tries[len(s.tries)-1] }

func (s series) lastChoice() ledger.Choice { return s.Choices[len(s.tries)-1] }

// current is the try that stands for the job: one that has succeeded, and otherwise the last.
func (s series) current() *ledger.Entry {
	if i := slices.IndexFunc(s.tries, func(e *ledger.Entry) bool { return e.State == ledger.Succeeded }); i >= 0 {
		return s.tries[i]
	}
	return s.last()
}

// mayTryNext reports whether there is a next machine, and whether trying it could make the job run once too often.
func (s series) mayTryNext(known peers.View) bool {
	next := len(s.tries)
	if s.Cancelled || s.Closed || s.Stays || s.current().State == ledger.Succeeded || s.last().Halt != nil || next == len(s.Choices) || known.Passed.After(s.Expires) {
		return false
	}
	// It cannot be passed over: a copy of this machine may have sent it the job before it was revoked.
	if known.Roster.IsRevoked(s.Choices[next].Key) {
		return false
	}
	for i, try := range s.tries {
		if !try.NeverStarted && (!s.Choices[i].Idempotent || !s.Choices[next].Idempotent) && !safeguard.Removed(safeguard.Idempotent) {
			return false
		}
	}
	return true
}

// movesOn reports whether the last machine has declined the job, and the next one is to get it.
func (s series) movesOn(known peers.View) bool {
	last := s.last()
	// A job that was halted there would be halted anywhere.
	return last.NeverStarted && (last.Error == nil || last.Error.Code != fault.Halted) && s.mayTryNext(known)
}

// hasGoneSilent reports whether the last machine has had its time to say something.
func (v view) hasGoneSilent(s series) bool {
	last, since := s.last(), s.lastChoice().Left
	peer := v.Peers[last.Letter.To[0]]
	limit := max(minSilence, 2*periodOf(peer))
	switch {
	case last.State.Final() || since.IsZero():
		return false
	case last.State == ledger.Running: // Only a machine with a timer is known to show signs of life meanwhile.
		return periodOf(peer) > 0 && v.Passed.Sub(peer.LastCycle) > limit
	}
	for _, earlier := range v.earlierThan(*last) {
		if earlier.State != ledger.Succeeded {
			return false
		}
		since = slices.MaxFunc([]time.Time{since, earlier.Ended}, time.Time.Compare)
	}
	return v.Passed.Sub(since) > min(limit, s.Expires.Sub(last.Letter.Created)/time.Duration(min(len(s.Choices), minTries)))
}

func (s *Sent) tendSeries(ctx context.Context, log *local.Journal, v view, job series) error {
	if len(job.tries) == 0 || job.Closed {
		return nil
	}
	last, current := job.last(), job.current()
	if job.movesOn(v.View) || job.mayTryNext(v.View) && v.hasGoneSilent(job) {
		return s.moveOn(ctx, log, job)
	}
	// A kill may have come between a new try and the cancel of the one before.
	_, err := s.cancel(ctx, slices.DeleteFunc(slices.Clone(job.tries), func(e *ledger.Entry) bool { return e.CancelAsked || e == current && !job.Cancelled }))
	switch {
	case err != nil:
		return err
	case current.State.Final():
		if err := s.changeSeries(job.Series, func(now *ledger.Series) { now.Closed = true }); err != nil {
			return err
		}
		_ = scratch.Remove(s.Ledger.Path(job.Key(), "")) // Pruning the ledger tries again.
	case job.lastChoice().Left.IsZero() && v.sent[last.Letter.ID].State() != mailbox.Queued:
		return s.noteLeft(job.Series, last.Letter.ID)
	}
	return nil
}

// moveOn does not fail the cycle for a job that cannot be moved.
func (s *Sent) moveOn(ctx context.Context, log *local.Journal, job series) error {
	err := s.checkFiles(ctx, job)
	if err == nil {
		err = s.tryNext(ctx, log, job)
	}
	if err == nil {
		_, err = s.cancel(ctx, []*ledger.Entry{job.last()})
		return err
	}
	log.Alert("job %s (%s) cannot move on to %s: %s", job.ID, job.last().Letter.Topic, job.Choices[len(job.tries)].Machine, s.self.Explain(err))
	if !errors.Is(err, errFilesDamaged) {
		return nil
	}
	return s.changeSeries(job.Series, func(now *ledger.Series) { now.Stays = true })
}

var errFilesDamaged = errors.New("the copy of its attachments is missing or damaged")

// checkFiles compares the copies with what the first try took along.
func (s *Sent) checkFiles(ctx context.Context, job series) error {
	attachments := job.tries[0].Letter.Attachments
	if len(attachments) == 0 {
		return nil
	}
	copies, err := os.OpenRoot(s.Ledger.Path(job.Key(), layout.JobIn))
	if errors.Is(err, fs.ErrNotExist) {
		return errFilesDamaged
	}
	if err != nil {
		return err
	}
	defer copies.Close()
	for _, a := range attachments {
		switch same, err := parcel.Holds(ctx, copies, a); {
		case err != nil && !fault.Is(err, fault.Exists):
			return err
		case !same:
			return errFilesDamaged
		}
	}
	return nil
}

// tryNext keeps the job's dates, so that it starts no later than was asked.
func (s *Sent) tryNext(ctx context.Context, log *local.Journal, job series) error {
	last, next := job.last(), job.Choices[len(job.tries)]
	receiptKey, err := sealing.ParseKey(last.ReceiptSecret)
	if err != nil {
		receiptKey, err = sealing.NewKey() // The mail index was rebuilt before the ledger had it.
	}
	if err != nil {
		return err
	}
	h, order := last.Letter, last.Order()
	order.ToKey, order.Follow = next.Key, false
	h.ID, h.Thread, h.To, h.Job = next.JobID, next.JobID, []string{next.Machine}, &order
	h.Attachments, h.KeepUntil, h.ParcelKey = nil, "", ""
	posted, err := s.postTry(ctx, job.Series, h, receiptKey, true)
	if err != nil {
		return err
	}
	log.Say("job %s (%s) moves on from %s to %s. %s", job.ID, h.Topic, last.Letter.To[0], next.Machine, posted.Warning)
	return nil
}

// leftBehind says so if a job was halted by a try that has since moved on. That try has raised no signal, and its own error would mislead.
func leftBehind(known peers.View, book *ledger.Book, e *ledger.Entry) *fault.Error {
	if len(book.Series) == 0 || e.Side == ledger.Received || e.Error == nil || e.Error.Code != fault.Halted {
		return nil
	}
	for _, c := range conditionsOf(e.Order()) {
		try := book.Find(func(other *ledger.Entry) bool {
			return other.Side == ledger.Sent && len(c.Jobs) > 0 && other.Digest == c.Jobs[0].Digest
		})
		if try == nil {
			continue
		}
		if s, found := seriesOf(book, try); found && (s.current() != try || s.movesOn(known)) {
			return fault.New(fault.Halted, "it was not started, because job %s has moved on from %s to another machine", s.ID, try.Letter.To[0]).
				Fix("Send only this one again, with --after %s.", s.ID)
		}
	}
	return nil
}
