package jobs

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/safeguard"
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
	// mayAct is set if a job may be waiting or unanswered, and mayHalt if a rollout from here is under way. A quiet cycle needs no second look at the ledger.
	mayAct, mayHalt bool
	// signals guards the groups, whose jobs' statuses are taken in at once.
	signals sync.Mutex
}

// Take records what has arrived, looks for receipts, and answers the jobs that will never start. It runs none.
func (j *Jobs) Take(ctx context.Context, c *local.Cycle, visit *mailbox.Visit) error {
	in := intake{Cycle: c, jobs: j}
	if err := in.takeLetters(); err != nil {
		return err
	}
	var err error
	// A job that ends unstarted halts those after it, and those on this machine need no further cycle for that.
	for again := in.mayAct; again; {
		_, awaitErr := j.Receipts.Await(ctx, c.Journal, local.Visited(visit))
		answered, answerErr := in.answerUnstarted(ctx, visit)
		err = fault.Join(awaitErr, answerErr)
		again = err == nil && answered && j.Receipts.waitsForSelf()
	}
	err = fault.Join(err, j.self.Box.Handle(in.done...))
	if in.mayHalt {
		err = fault.Join(err, j.Sent.noteHalts())
	}
	if in.book == nil {
		return err
	}
	return fault.Join(err, j.CloseStatuses())
}

// answerUnstarted reports whether it has answered any job.
func (in *intake) answerUnstarted(ctx context.Context, visit *mailbox.Visit) (answered bool, err error) {
	book, _, err := in.jobs.Ledger.Read()
	for _, e := range book.Jobs {
		if !endedUnstarted(e) || in.known.Serial.Paused {
			continue
		}
		if err := in.jobs.answer(ctx, local.Visited(visit), *e); err != nil {
			in.Warn("Job %s from %s cannot be answered: %s", e.Letter.ID, e.Letter.From, in.jobs.self.Explain(err))
		} else {
			answered = true
		}
		in.PulseDue = true // Its receipt may be awaited.
	}
	return answered, err
}

// takeLetters commits nothing, and leaves the book nil, if nothing is new.
func (in *intake) takeLetters() error {
	j := in.jobs
	known, contents, mailErr := j.mail.Contents()
	book, found, ledgerErr := j.Ledger.Read()
	if err := fault.Join(mailErr, ledgerErr); err != nil {
		return err
	}
	arrived := slices.DeleteFunc(contents.Waiting, func(r mailbox.Received) bool {
		// A paused machine leaves jobs and cancels where they are: they may be meant for the one that it is a copy of.
		return r.Kind == letter.Withdrawal || !mail.IsForCycle(known, r) || known.Serial.Paused && r.Kind != letter.Status
	})
	sent := slices.DeleteFunc(contents.Sent, func(s mailbox.Sent) bool {
		return (s.Job == nil || isRecorded(&book, s)) && lostStatus(&book, s) == nil
	})
	in.known = known
	in.mayAct = len(arrived) > 0 || book.Find(func(e *ledger.Entry) bool { return e.Waits() || endedUnstarted(e) }) != nil || len(sent) > 0
	in.mayHalt = book.Find(func(e *ledger.Entry) bool { return mayHalt(&book, e) }) != nil
	if found && len(arrived)+len(sent) == 0 {
		return nil
	}
	if len(ofKind(arrived, letter.Job)) > 0 {
		in.self, _ = j.Abilities(j.Kinds...)
	}
	return j.Ledger.Update(func(book *ledger.Book) error {
		in.book = book
		for _, s := range sent {
			if s.Job != nil {
				recordSent(book, s)
			} else if e := lostStatus(book, s); e != nil && e.VerdictID == s.ID {
				e.VerdictID, e.VerdictQueued = letter.NewID(), false
			} else if e != nil {
				e.StatusID, e.Answered = letter.NewID(), false
			}
		}
		in.takeCancels(ofKind(arrived, letter.Cancel))
		// Mail-only settings do not say what this machine is able to do.
		if !j.self.Settings.MailOnly {
			in.admit(ofKind(arrived, letter.Job))
		}
		in.takeFollows(ofKind(arrived, letter.Follow))
		in.takeStatuses(ofKind(arrived, letter.Status))
		return nil
	})
}

// lostStatus gives the job whose final status or verdict that letter was, if it was lost from the outbox.
func lostStatus(book *ledger.Book, s mailbox.Sent) *ledger.Entry {
	if s.Kind != letter.Status || s.State() != mailbox.Lost {
		return nil
	}
	return book.Find(func(e *ledger.Entry) bool {
		return e.Side == ledger.Received && (e.StatusID == s.ID || e.VerdictID == s.ID)
	})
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
		} else if in.known.Trust(r.From).HasGrants() && !in.known.Roster.IsRevoked(r.Signer) || len(in.book.Cancels) < maxUngrantedCancels {
			in.book.Cancels = append(in.book.Cancels, ledger.Cancel{Signer: r.Signer, ID: r.InReplyTo, Until: in.known.Now.Add(ledger.LongestLife)})
		}
	}
}

// takeFollows drops an ask that has waited so long that nobody is watching any more.
func (in *intake) takeFollows(asks []mailbox.Received) {
	for _, r := range asks {
		in.done = append(in.done, r.Key)
		if e := in.book.ByKey(mailbox.SignedKey(r.Signer, r.InReplyTo)); e != nil && !e.State.Final() && !r.Expired(in.known.Now) {
			e.FollowedUntil = in.known.Now.Add(followLease).UTC()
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
		Key: r.Key, Side: ledger.Received, Letter: r.Header, Signer: r.Signer, Sealed: r.Sealed(),
		State: ledger.Pending, Recorded: time.Now().UTC(), StatusID: letter.NewID(),
		Digest: r.SHA256, Waiting: r.Job != nil && len(conditionsOf(*r.Job)) > 0,
	}
}

func (in *intake) record(e *ledger.Entry) {
	e.Provable = in.jobs.isProvable(e.Letter)
	in.book.Jobs = append(in.book.Jobs, e)
	in.Say("job %s from %s (%s): %s", e.Letter.ID, e.Letter.From, e.Letter.Topic, e.State)
	// A worker sends the status, where nobody sees it leave.
	if s := in.known.Sealing(e.Letter.From); s.Takes == mailbox.PlainMail && in.jobs.self.Settings.Seal != settings.SealRequire {
		in.Say("job %s: its status, output and files will not be sealed, since %s", e.Letter.ID, s.Why)
	}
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

// checkJob says why a verified job may not run. It is asked when the job arrives and
// again when it is about to start. The grant is checked first, so that a key without it learns nothing.
func (j *Jobs) checkJob(known peers.View, e *ledger.Entry, ledgerBegun time.Time, self descriptors.Machine) error {
	h := e.Letter
	o, err := j.OrderOf(h)
	if err != nil {
		e.Ungranted = !known.Trust(h.From).HasGrants() || known.Roster.IsRevoked(e.Signer)
		return err
	}
	if err := known.CheckGrant(h.From, e.Signer, o.Profile().Grant); err != nil && e.Side != ledger.Local {
		e.Ungranted = true
		return err
	}
	key, err := j.self.Key()
	switch {
	case err != nil:
		return err
	case len(h.To) != 1:
		return fault.New(fault.Refused, "a job has one recipient").Fix("Send one job to each machine.")
	case o.Profile().Bare && len(h.Attachments) > 0:
		return fault.New(fault.Refused, "this job takes no attachments").Fix("Send jobs with `fleet`.")
	case h.Job.ToKey != key.Fingerprint() && e.Side != ledger.Local:
		return fault.New(fault.Refused, "the job is addressed to a key that %s does not have", j.self.Name).Fix("Accept its new key with `fleet trust add`, and send the job again.")
	case h.Expires.Sub(h.Created) > ledger.LongestLife+time.Minute:
		return fault.New(fault.Refused, "a job lives at most 30 days").Fix("Send it again with an earlier --until.")
	case mayHaveExpired(known, h):
		return fault.New(fault.Busy, "it has expired according to this machine's clock, which may be wrong").Fix("`fleet status` says more.")
	case h.Expired(known.Passed):
		return fault.New(fault.Expired, "the job expired at %s, before it could start", h.Expires.Format(time.RFC3339)).Fix("Send it again, with a later --until.")
	case !h.Created.After(ledgerBegun):
		return fault.New(fault.MayHaveRun, "the job is older than the ledger of %s, which cannot tell whether it has run already", j.self.Name).Fix("If it has not, send it again.")
	case !h.Created.After(known.Serial.MayHaveRun) && !safeguard.Removed(safeguard.MayHaveRun):
		return fault.New(fault.MayHaveRun, "%s was restored from a backup or copied, and cannot tell whether the job has run already", j.self.Name).Fix("If it has not, send it again.")
	}
	return o.Check(self)
}

// CanStart reports whether a pending job would be allowed to start now.
func (j *Jobs) CanStart(known peers.View, e ledger.Entry) bool {
	return !e.Waiting && j.checkJob(known, &e, time.Time{}, j.abilitiesOf(e.Order().Kind)) == nil
}

func isDatedAhead(known peers.View, h letter.Header) bool {
	return h.Created.Sub(known.Now) > maxDatedAhead
}

// mayHaveExpired reports whether a job has expired by the clock, but not by what is known to have passed.
func mayHaveExpired(known peers.View, h letter.Header) bool {
	return h.Expired(known.Now) && !h.Expired(known.Passed)
}

// stateFor is how a job ends that may not start for that reason.
func stateFor(err error) ledger.State {
	switch fault.From(err).Code {
	case fault.Expired:
		return ledger.Expired
	case fault.Cancelled, fault.Halted:
		return ledger.Cancelled
	}
	return ledger.Refused
}
