package jobs

import (
	"context"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

const (
	// maxDatedAhead allows for clocks that differ. A job dated later than that waits.
	maxDatedAhead = 5 * time.Minute
	// These limit the refusals sent to keys without the grant, so that junk cannot make us flood the folder.
	maxRefusalsPerCycle   = 10
	maxRefusalsPerKeyHour = 20
	// A cancel from such a key that comes before its job is kept only while the ledger holds fewer than this.
	maxUngrantedCancels = 100
)

// intake is one cycle's pass over the verified jobs, cancels and statuses in the inbox.
type intake struct {
	*local.Cycle
	jobs  *Jobs
	known peers.View
	book  *ledger.Book
	self  descriptors.Machine
	// done are the keys of letters that need nothing more.
	done []string
}

// Take records what has arrived, and answers the jobs that will never start. It runs none.
func (j *Jobs) Take(ctx context.Context, c *local.Cycle, visit *mailbox.Visit) error {
	known, contents, mailErr := j.mail.Contents()
	book, found, ledgerErr := j.Ledger.Read()
	if err := fault.Join(mailErr, ledgerErr); err != nil {
		return err
	}
	arrived := slices.DeleteFunc(contents.Waiting, func(r mailbox.Received) bool {
		// A paused machine leaves jobs and cancels where they are: they may be meant for the one that it is a copy of.
		return !mail.IsForCycle(known, r) || known.Serial.Paused && r.Kind != letter.Status
	})
	sent := slices.DeleteFunc(contents.Sent, func(s mailbox.Sent) bool {
		return (s.Job == nil || isRecorded(&book, s)) && lostStatus(&book, s) == nil
	})
	if found && len(arrived)+len(sent) == 0 && book.Find(endedUnstarted) == nil {
		return nil
	}
	in := intake{Cycle: c, jobs: j, known: known}
	if len(ofKind(arrived, letter.Job)) > 0 {
		in.self, _ = j.Abilities(j.Kinds...)
	}
	if err := j.Ledger.Update(func(book *ledger.Book) error {
		in.book = book
		for _, s := range sent {
			if s.Job != nil {
				recordSent(book, s)
			} else if e := lostStatus(book, s); e != nil {
				e.StatusID, e.Answered = letter.NewID(), false
			}
		}
		in.takeCancels(ofKind(arrived, letter.Cancel))
		// Mail-only settings do not say what this machine is able to do.
		if !j.self.Settings.MailOnly {
			in.admit(ofKind(arrived, letter.Job))
		}
		in.takeStatuses(ofKind(arrived, letter.Status))
		return nil
	}); err != nil {
		return err
	}
	for _, e := range in.book.Jobs {
		if !endedUnstarted(e) || known.Serial.Paused {
			continue
		}
		if err := j.answer(ctx, local.Visited(visit), *e); err != nil {
			c.Warn("Job %s from %s cannot be answered: %s", e.Letter.ID, e.Letter.From, j.self.Explain(err))
		}
	}
	return fault.Join(j.self.Box.Handle(in.done...), j.CloseStatuses())
}

// lostStatus gives the job whose final status that letter was, if it was lost from the outbox.
func lostStatus(book *ledger.Book, s mailbox.Sent) *ledger.Entry {
	if s.Kind != letter.Status || s.State() != mailbox.Lost {
		return nil
	}
	return book.Find(func(e *ledger.Entry) bool { return e.Side == ledger.Received && e.StatusID == s.ID })
}

func endedUnstarted(e *ledger.Entry) bool { return e.Owed() && e.State.Final() && e.Started.IsZero() }

func ofKind(letters []mailbox.Received, kind letter.Kind) []mailbox.Received {
	return slices.DeleteFunc(slices.Clone(letters), func(r mailbox.Received) bool { return r.Kind != kind })
}

func (in *intake) takeCancels(cancels []mailbox.Received) {
	for _, r := range cancels {
		in.done = append(in.done, r.Key)
		if e := in.book.ByKey(mailbox.SignedKey(r.Signer, r.InReplyTo)); e != nil {
			askToCancel(e)
			in.Say("job %s: %s asks to cancel it", e.Letter.ID, r.From)
		} else if len(in.known.Trust(r.From).Grants) > 0 || len(in.book.Cancels) < maxUngrantedCancels {
			in.book.Cancels = append(in.book.Cancels, ledger.Cancel{Signer: r.Signer, ID: r.InReplyTo, Until: in.known.Now.Add(ledger.LongestLife)})
		}
	}
}

func (in *intake) admit(jobs []mailbox.Received) {
	var ungranted []*ledger.Entry
	cancelledEarly := make(map[string]bool)
	for _, c := range in.book.Cancels {
		cancelledEarly[mailbox.SignedKey(c.Signer, c.ID)] = true
	}
	for _, r := range jobs {
		switch e := in.book.ByKey(r.Key); {
		case e != nil && e.Answered || in.known.Passed.Sub(r.Expires) > ledger.Memory:
			in.done = append(in.done, r.Key) // It is a replay.
		case e != nil:
		case in.jobs.leftFiles(r.Key): // The ledger has lost it, and a worker works out its end from its files.
			e = receivedEntry(r)
			e.State, e.Started = ledger.Running, e.Recorded
			in.record(e)
		case isDatedAhead(in.known, r.Header) && !cancelledEarly[r.Key] || mayHaveExpired(in.known, r.Header):
		default:
			e = receivedEntry(r)
			if err := in.jobs.checkJob(in.known, e, in.book.Begun, in.self); err != nil {
				e.End(stateFor(err), fault.From(err))
			}
			if cancelledEarly[r.Key] {
				askToCancel(e)
			}
			if e.Ungranted {
				ungranted = append(ungranted, e)
			} else {
				in.record(e)
			}
		}
	}
	in.refuseSome(ungranted)
}

func receivedEntry(r mailbox.Received) *ledger.Entry {
	return &ledger.Entry{
		Key: r.Key, Side: ledger.Received, Letter: r.Header, Signer: r.Signer,
		State: ledger.Pending, Recorded: time.Now().UTC(), StatusID: letter.NewID(),
	}
}

func (in *intake) record(e *ledger.Entry) {
	in.book.Jobs = append(in.book.Jobs, e)
	in.Say("job %s from %s (%s): %s", e.Letter.ID, e.Letter.From, e.Letter.Topic, e.State)
}

// refuseSome refuses a few jobs that lack their grant. The keys take turns, so that one's junk cannot crowd out another.
// The rest wait, until they expire.
func (in *intake) refuseSome(refusals []*ledger.Entry) {
	given := make(map[string]int)
	for _, e := range in.book.Jobs {
		if e.Ungranted && in.known.Now.Sub(e.Recorded).Abs() < time.Hour {
			given[e.Signer]++
		}
	}
	turn := make(map[*ledger.Entry]int)
	for _, e := range refusals {
		turn[e] = given[e.Signer]
		given[e.Signer]++
	}
	slices.SortStableFunc(refusals, func(a, b *ledger.Entry) int { return turn[a] - turn[b] })
	for i, e := range refusals {
		if i < maxRefusalsPerCycle && turn[e] < maxRefusalsPerKeyHour {
			in.record(e)
		} else if e.Letter.Expired(in.known.Passed) {
			in.done = append(in.done, e.Key)
		}
	}
}
