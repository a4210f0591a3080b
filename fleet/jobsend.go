package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/until"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Dispatch says where a job is to run.
type Dispatch struct {
	// To is empty for this machine, where the job runs at once and needs no grant.
	To string
	// Until is when the job may no longer start. The default is in 24 hours.
	Until string
	// Wait is how long to wait for another machine's final status, or for a detached job. If the
	// context ends meanwhile, the job is cancelled, unless KeepGoing is set.
	Wait      time.Duration
	KeepGoing bool
	// Detach runs a job for this machine in a process that outlives this one. The
	// program's main must then begin with [RunChild].
	Detach       bool
	AllowSecrets bool
}

func (m *Machine) isSelf(name string) bool { return name == "" || name == m.name }

// dispatch runs a job here or mails it. The warnings are what the caller has against mailing it.
func (m *Machine) dispatch(ctx context.Context, d Dispatch, o order, attach []string, warnings ...string) (Job, error) {
	h, err := m.jobHeader(d, o)
	if err != nil {
		return Job{}, err
	}
	if m.isSelf(d.To) {
		if d.Detach && !m.settings.MailOnly { // Named to another process, those settings would count in full.
			return m.runDetached(ctx, d, h, attach)
		}
		return m.runHere(ctx, h, o, attach)
	}
	known, err := m.knownWithKey(ctx, d.To)
	if err != nil {
		return Job{}, err
	}
	h.Job.ToKey = known.pins[d.To].Fingerprint
	warnings = append(warnings, known.objections(d.To, o)...)
	if d.Wait > 0 && len(warnings) > 0 {
		event.Tell(ctx, "warning", "%s", strings.Join(warnings, "\n")) // Now, and not only after the wait.
	}
	receipt, err := m.post(ctx, draft{Header: h, body: letter.JobBody(h, o.profile().summary), attach: attach, allowSecrets: d.AllowSecrets})
	if err != nil {
		return Job{}, err
	}
	job, err := m.Job(h.ID)
	if job.State == JobQueued {
		job.Note = cmp.Or(receipt.Note, job.Note)
	}
	if d.Wait > 0 && err == nil {
		job, err = m.WaitForJob(ctx, h.ID, d.Wait)
		if ctx.Err() != nil && !d.KeepGoing {
			job, err = m.Cancel(context.WithoutCancel(ctx), h.ID)
		}
	}
	job.Warnings = append(warnings, job.Warnings...)
	return job, err
}

func (m *Machine) jobHeader(d Dispatch, o order) (letter.Header, error) {
	now := time.Now()
	expires, err := until.Parse(cmp.Or(d.Until, "24h"), now)
	if err != nil {
		return letter.Header{}, err
	}
	if expires.Sub(now) > ledger.LongestLife {
		return letter.Header{}, fault.New(fault.BadInput, "a job lives at most 30 days").Fix("Give --until an earlier time.")
	}
	args, err := json.Marshal(o)
	h := m.newHeader(letter.Job, plaintext.Cut(plaintext.Line(o.profile().summary), 200), expires)
	h.To, h.Job = []string{cmp.Or(d.To, m.name)}, &letter.Order{Kind: o.profile().kind, Args: letter.Arguments{RawMessage: args}}
	// To the instant, so that jobs sent within a second keep their order.
	h.Created = now.UTC()
	return h, err
}

// knownWithKey makes sure that a job's target has a pinned key, looking at the remote if it has none yet.
func (m *Machine) knownWithKey(ctx context.Context, to string) (knowledge, error) {
	known, err := m.knowledge()
	if err != nil {
		return known, err
	}
	err = known.checkOther(to)
	if err != nil && !fault.Is(err, fault.UnknownMachine) {
		return known, fault.From(err).Fix("A job has one recipient. %s", fault.From(err).Hint)
	}
	if known.pins[to].Fingerprint != "" {
		return known, nil
	}
	lookErr := m.discover(ctx, briefPatience)
	if known, err = m.knowledge(); err == nil {
		err = known.checkOther(to)
	}
	switch {
	case lookErr != nil:
		return known, m.describe(lookErr).Fix("No key of %s is known here, and a job is addressed to one. Try again once `fleet sync` works.", to)
	case err == nil && known.pins[to].Fingerprint == "":
		return known, fault.New(fault.Refused, "%s publishes no key, so it cannot take jobs", to).Fix("Shell Fleetpost runs no jobs. Install `fleet` there and run `fleet sync`.")
	}
	return known, err
}

// objections are only warnings, since the descriptor may be out of date by the time the job arrives.
func (k knowledge) objections(to string, o order) (warnings []string) {
	if k.trust(to).NewFingerprint != "" {
		warnings = append(warnings, "This job will probably be refused: "+changedKeyWarning(to))
	}
	if d := k.peers[to].Descriptor; d != nil {
		if err := o.check(*d); err != nil {
			warnings = append(warnings, plaintext.Line(fmt.Sprintf("By what %s last published, it cannot do this job: %v. %s", to, err, fault.From(err).Hint)))
		}
	}
	return warnings
}

func sentEntry(h letter.Header) *ledger.Entry {
	return &ledger.Entry{Key: "sent-" + h.ID, Side: ledger.Sent, Letter: h, State: ledger.Queued, Recorded: time.Now().UTC()}
}

// recordSent may be repeated: the cycle does it for a job whose sender, or whose cancel, was killed first.
func recordSent(book *ledger.Book, s mailbox.Sent) {
	e := book.ByKey(sentEntry(s.Header).Key)
	if e == nil {
		e = sentEntry(s.Header)
		book.Jobs = append(book.Jobs, e)
	}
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
	e := book.ByKey(sentEntry(s.Header).Key)
	neverLeft := s.State() == mailbox.Withdrawn || (s.State() == mailbox.Expired || s.State() == mailbox.Lost) && !s.Deliveries[0].Tried
	return e != nil && (e.State.Final() || !neverLeft)
}

func endWithdrawn(e *ledger.Entry) {
	e.CancelAsked = true
	e.End(ledger.Cancelled, cancelled("before it left this machine"))
}

func expiredUnsent() *Error {
	return fault.New(fault.Expired, "the job expired before it could leave this machine").Fix("Send it again.")
}

// Cancel stops a job, or keeps it from starting. For a job on another machine it sends
// a cancel letter, and only that machine's status says whether it came in time.
func (m *Machine) Cancel(ctx context.Context, ref string) (Job, error) {
	e, err := m.findJob(ref)
	if err != nil {
		return Job{}, err
	}
	if e.State.Final() {
		job, err := m.jobOf(e)
		job.Note = "It had already ended, so there was nothing to cancel."
		return job, err
	}
	if e.Side == ledger.Sent {
		err = m.cancelSent(ctx, e)
	} else {
		err = m.cancelHere(ctx, e)
	}
	if err != nil {
		return Job{}, err
	}
	return m.Job(e.Key)
}

func (m *Machine) cancelSent(ctx context.Context, e ledger.Entry) error {
	withdrawn, err := m.box.Withdraw(e.Letter.ID)
	if err == nil && !withdrawn && (!e.CancelAsked || m.lostCancelOf(e)) {
		// It outlives the job, which may be running long after it could no longer start.
		h := m.newHeader(letter.Cancel, plaintext.Cut("cancel: "+e.Letter.Topic, letter.MaxTopic), time.Now().Add(ledger.LongestLife))
		h.To, h.Thread, h.InReplyTo = e.Letter.To, e.Letter.Thread, e.Letter.ID
		_, err = m.post(ctx, draft{Header: h, body: letter.JobBody(h, "Cancel job "+e.Letter.ID+"."), allowSecrets: true})
	}
	if err != nil {
		return err
	}
	_, err = m.ledger.Change(e.Key, func(e *ledger.Entry) {
		if e.CancelAsked = true; withdrawn {
			endWithdrawn(e)
		}
	})
	return err
}

func (m *Machine) lostCancelOf(e ledger.Entry) bool {
	contents, _ := m.box.Contents() // Withdrawing has just read it.
	return slices.ContainsFunc(contents.Sent, func(s mailbox.Sent) bool {
		return s.Kind == letter.Cancel && s.InReplyTo == e.Letter.ID && s.State() == mailbox.Lost
	})
}

// cancelHere waits a little for a running job to stop, so that the caller sees the outcome.
func (m *Machine) cancelHere(ctx context.Context, e ledger.Entry) error {
	if err := m.ledger.Update(func(book *ledger.Book) error {
		if book.ByKey(e.Key) == nil { // It waits in the inbox, and no cycle has taken it in.
			book.Jobs = append(book.Jobs, &e)
		}
		askToCancel(book.ByKey(e.Key))
		return nil
	}); err != nil {
		return err
	}
	wait, stop := context.WithTimeout(ctx, briefPatience)
	defer stop()
	err := m.attend(ctx, wait, e.Key)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}

// askToCancel ends a job that has not started. One that has is stopped by whoever runs it.
func askToCancel(e *ledger.Entry) {
	if e.State.Final() {
		return
	}
	if e.CancelAsked = true; e.State == ledger.Pending {
		e.End(ledger.Cancelled, cancelled("before it started"))
	}
}

func cancelled(when string) *Error {
	return fault.New(fault.Cancelled, "the job was cancelled %s", when)
}
