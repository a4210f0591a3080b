package jobs

import (
	"slices"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// NoteStatuses applies the statuses that a cycle has fetched and not yet come to. Once
// one is handled, no cycle will, and its job would never end.
func (j *Jobs) NoteStatuses(known peers.View) error {
	contents, err := j.self.Box.Contents()
	statuses := slices.DeleteFunc(ofKind(contents.Waiting, letter.Status), func(r mailbox.Received) bool { return r.Counted || !mail.IsForCycle(known, r) })
	if len(statuses) == 0 {
		return err
	}
	if err := j.Ledger.Update(func(book *ledger.Book) error {
		for _, s := range contents.Sent {
			if s.Job != nil {
				recordSent(book, s)
			}
		}
		in := intake{Cycle: &local.Cycle{Journal: &local.Journal{}}, jobs: j, known: known, book: book}
		in.takeStatuses(statuses)
		return nil
	}); err != nil {
		return err
	}
	return j.CloseStatuses()
}

// reportsAtOnce lets the disk flush the reports of a large group together.
const reportsAtOnce = 16

// takeStatuses applies the statuses that come from the very machine that was asked. Those of one job take turns.
func (in *intake) takeStatuses(statuses []mailbox.Received) {
	var jobs []*ledger.Entry
	theirs := make(map[*ledger.Entry][]mailbox.Received)
	for _, r := range statuses {
		e := in.book.ByKey(sentKey(r.InReplyTo))
		if r.Counted || e == nil || e.Letter.To[0] != r.From {
			continue
		}
		if theirs[e] == nil {
			jobs = append(jobs, e)
		}
		theirs[e] = append(theirs[e], r)
	}
	if err := parallel.Each(reportsAtOnce, jobs, func(_ int, e *ledger.Entry) error {
		for _, r := range theirs[e] {
			if err := in.takeStatus(e, r); err != nil {
				in.Warn("The status of job %s on %s cannot be taken in: %s", e.Letter.ID, r.From, in.jobs.self.Explain(err))
			}
		}
		return nil
	}); err != nil {
		in.Warn("A status cannot be taken in: %s", in.jobs.self.Explain(err))
	}
}

// takeStatus copes with statuses in any order: the first final one with a certain outcome counts, and later news is only added.
func (in *intake) takeStatus(e *ledger.Entry, r mailbox.Received) error {
	data, err := in.jobs.self.Box.Read(r)
	if err != nil {
		return err
	}
	told, ok := parseReport(letter.Parse(r.Name, data))
	if !ok {
		in.Warn("The status %s from %s cannot be read.", r.ID, r.From)
		return nil // No later cycle could read it either.
	}
	if g := in.book.Group(e.Order().Group); g != nil && r.Attention {
		in.signals.Lock()
		g.NoteSignal(r.Key, !told.State.Final())
		in.signals.Unlock()
	}
	// A machine that was reinstalled cannot speak for its earlier key.
	fromTarget := r.Signer == e.Order().ToKey
	in.takeVerdict(e, told, fromTarget && r.JobSHA256 == e.Digest)
	if told.Verdict != nil {
		return nil
	}
	kept, _, err := in.jobs.savedReport(e.Key)
	if err != nil {
		return err
	}
	later := MergeEvents(kept.Later, told.Later)
	isNews := told.ends(e) || !e.State.Final() && told.State == ledger.Running && told.EventCount >= kept.EventCount
	if told.State == ledger.Refused && e.State == ledger.Running && ledger.IsUncertain(told.Error) {
		told.State, told.Started = ledger.Failed, e.Started // The target has lost its record of the start.
	}
	if isNews {
		kept = told
	}
	kept.Later = later
	if err := reportFormat.Save(in.jobs.reportPath(e.Key), kept); err != nil || !isNews {
		return err
	}
	if told.State.Final() {
		e.StatusID, e.HasReceipt = r.ID, fromTarget && e.Digest != "" && r.JobSHA256 == e.Digest
		e.Provable = e.HasReceipt && told.Provable
		// One that has said that the job was running may have forgotten it since.
		e.NeverStarted = fromTarget && told.NeverStarted && e.State != ledger.Running
	}
	e.State, e.Error, e.Started, e.Ended = told.State, told.Error, told.Started, told.Ended
	in.Say("job %s on %s (%s): %s", e.Letter.ID, e.Letter.To[0], e.Letter.Topic, e.State)
	return nil
}

// takeVerdict keeps the first that counts. A machine that answers a deploy again has lost its record of it, as after
// a restore, and will give none. That stands in as a failure, unless a copy of the machine gives one after all.
func (in *intake) takeVerdict(e *ledger.Entry, told report, counts bool) {
	hasForgotten := told.Provable && told.State.Final() && told.State != ledger.Succeeded && (e.State == ledger.Succeeded || ledger.IsUncertain(told.Error))
	switch {
	case told.Verdict != nil && counts && (e.Verdict == nil || ledger.IsUncertain(e.Verdict.Error)):
		e.Verdict = told.Verdict
		in.Say("job %s on %s (%s): its verdict is %s", e.Letter.ID, e.Letter.To[0], e.Letter.Topic, plaintext.Line(string(e.Verdict.State)))
	case e.Verdict == nil && hasForgotten:
		e.Verdict = &ledger.Verdict{State: ledger.Unproven, Error: fault.New(fault.MayHaveRun, "%s has lost its record of the deploy, and can give no verdict", e.Letter.To[0]), At: told.Ended}
	}
}

// CloseStatuses follows the ledger: it closes the jobs' letters, and files the statuses that
// nobody needs to see, once their small attachments are here.
func (j *Jobs) CloseStatuses() error {
	known, contents, mailErr := j.mail.Contents()
	book, _, ledgerErr := j.Ledger.Read()
	if err := fault.Join(mailErr, ledgerErr); err != nil {
		return err
	}
	var final []mailbox.Received
	var quiet []string
	for _, r := range ofKind(contents.Waiting, letter.Status) {
		if !mail.IsForCycle(known, r) {
			continue
		}
		e := book.ByKey(sentKey(r.InReplyTo))
		// No status of an earlier job has told of such a halt.
		unexplained := e != nil && e.StatusID == r.ID && (e.Halt != nil || leftBehind(known, &book, e) != nil)
		r.Attention = (r.Attention || unexplained) && !isMuted(known, &book, e, r)
		if !r.Counted && e != nil && e.StatusID == r.ID {
			final = append(final, r)
		}
		broughtHalt := slices.ContainsFunc(book.Groups, func(g *ledger.Group) bool { return g.HaltSignal == r.Key })
		// A paused machine may be a copy, and its original needs the status too.
		if !known.Serial.Paused && !broughtHalt && len(j.self.Box.Uncached(r)) == 0 && j.isUsedUp(e, r) {
			quiet = append(quiet, r.Key)
		}
	}
	if err := j.self.Box.CountReplies(final); err != nil {
		return err
	}
	return j.self.Box.Handle(quiet...)
}

// isMuted reports whether a status must not raise the signal: another has done so for its group, or its job goes on elsewhere.
func isMuted(known peers.View, book *ledger.Book, e *ledger.Entry, r mailbox.Received) bool {
	if e == nil || e.Letter.To[0] != r.From {
		return false
	}
	if g := book.Group(e.Order().Group); g != nil {
		if g.Halt != nil && !e.IsProven() || e.Order().Wave > 0 && isCalledOff(e) {
			return g.HaltSignal != r.Key
		}
		return g.Signal != r.Key && g.LateSignal != r.Key
	}
	s, found := seriesOf(book, e)
	return found && (s.current() != e || s.movesOn(known))
}

// isUsedUp reports whether neither the ledger nor a person needs a status any more. The job may be nil.
func (j *Jobs) isUsedUp(e *ledger.Entry, r mailbox.Received) bool {
	if e == nil || e.Letter.To[0] != r.From || e.StatusID == r.ID {
		return !r.Attention
	}
	data, err := j.self.Box.Read(r)
	told, _ := parseReport(letter.Parse(r.Name, data))
	if err != nil || told.ends(e) {
		return false
	}
	// A restored machine answers again for a job whose outcome is known here.
	return !r.Attention || e.State.Final() && ledger.IsUncertain(told.Error)
}
