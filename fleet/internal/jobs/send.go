package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/until"
	"github.com/fleetpost/fleetpost/fleet/settings"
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
	// program's main must then begin with fleet.RunChild.
	Detach       bool
	AllowSecrets bool
}

// Submit runs a job here or mails it. The warnings are what the caller has against mailing it.
func (j *Jobs) Submit(ctx context.Context, d Dispatch, o Order, attach []string, warnings ...string) (Job, error) {
	h, err := j.jobHeader(d, o)
	if err != nil {
		return Job{}, err
	}
	if j.self.Is(d.To) {
		if d.Detach && !j.self.Settings.MailOnly { // Another process would get those settings by name, and so trust them fully.
			return j.runDetached(ctx, d, h, attach)
		}
		return j.runHere(ctx, h, o, attach)
	}
	known, err := j.knownWithKey(ctx, d.To)
	if err != nil {
		return Job{}, err
	}
	h.Job.ToKey = known.Trust(d.To).Fingerprint
	warnings = append(warnings, likelyRefusals(known, d.To, o)...)
	if j.self.Settings.Seal == settings.SealOff && known.Sealing(d.To).Takes == mailbox.SealedMail {
		warnings = append(warnings, "SEAL is off here, so the job's status comes back plain, with its output and files.")
	}
	if d.Wait > 0 && len(warnings) > 0 {
		event.Tell(ctx, "warning", "%s", strings.Join(warnings, "\n")) // Now, and not only after the wait.
	}
	receipt, err := j.mail.Post(ctx, mail.Draft{
		Header: h, Body: letter.JobBody(h, o.Profile().Summary), Files: attach, AllowSecrets: d.AllowSecrets, Queued: j.recordQueued,
	})
	if err != nil {
		return Job{}, err
	}
	if receipt.Warning != "" {
		warnings = append(warnings, receipt.Warning)
	}
	job, err := j.Get(h.ID)
	if job.State == ledger.Queued {
		job.Note = cmp.Or(receipt.Note, job.Note)
	}
	if d.Wait > 0 && err == nil {
		job, err = j.Wait(ctx, h.ID, d.Wait)
		if ctx.Err() != nil && !d.KeepGoing {
			job, err = j.Cancel(context.WithoutCancel(ctx), h.ID)
		}
	}
	job.Warnings = append(warnings, job.Warnings...)
	return job, err
}

// recordQueued puts a sent job in the ledger. If that fails it takes the letter back, since whoever is told of the failure will send the job again.
func (j *Jobs) recordQueued(sent mailbox.Sent) error {
	err := j.Ledger.Update(func(book *ledger.Book) error {
		recordSent(book, sent)
		return nil
	})
	if err == nil {
		return nil
	}
	if withdrawn, withdrawErr := j.self.Box.Withdraw(sent.ID); withdrawErr != nil || !withdrawn {
		return fault.From(err).Fix("%s Job %s is on its way all the same, so do not send it again.", fault.From(err).Hint, sent.ID)
	}
	return err
}

func (j *Jobs) jobHeader(d Dispatch, o Order) (letter.Header, error) {
	now := time.Now()
	expires, err := until.Parse(cmp.Or(d.Until, "24h"), now)
	if err != nil {
		return letter.Header{}, err
	}
	if expires.Sub(now) > ledger.LongestLife {
		return letter.Header{}, fault.New(fault.BadInput, "a job lives at most 30 days").Fix("Give --until an earlier time.")
	}
	args, err := json.Marshal(o)
	h := j.mail.NewHeader(letter.Job, plaintext.Cut(plaintext.Line(o.Profile().Summary), 200), expires)
	h.To, h.Job = []string{cmp.Or(d.To, j.self.Name)}, &letter.Order{Kind: o.Profile().Kind, Args: letter.Arguments{RawMessage: args}}
	// To the instant, so that jobs sent within a second keep their order.
	h.Created = now.UTC()
	return h, err
}

// knownWithKey makes sure that a job's target has a pinned key, looking at the remote if it has none yet.
func (j *Jobs) knownWithKey(ctx context.Context, to string) (peers.View, error) {
	known, err := j.peers.View()
	if err != nil {
		return known, err
	}
	err = known.CheckOther(to)
	if err != nil && !fault.Is(err, fault.UnknownMachine) {
		return known, fault.From(err).Fix("A job has one recipient. %s", fault.From(err).Hint)
	}
	if known.Trust(to).Fingerprint != "" {
		return known, nil
	}
	lookErr := j.peers.Discover(ctx, local.BriefTimeout)
	known, err = j.peers.View()
	if err == nil {
		err = known.CheckOther(to)
	}
	switch {
	case lookErr != nil:
		return known, j.self.Describe(lookErr).Fix("No key of %s is known here, and a job is addressed to one. Try again once `fleet sync` works.", to)
	case err == nil && known.Trust(to).Fingerprint == "":
		return known, fault.New(fault.Refused, "%s publishes no key, so it cannot take jobs", to).Fix("Shell Fleetpost runs no jobs. Install `fleet` there and run `fleet sync`.")
	}
	return known, err
}

// likelyRefusals are reasons why the job may be refused. They are only warnings, since the descriptor may be out of date by the time the job arrives.
func likelyRefusals(known peers.View, to string, o Order) (warnings []string) {
	if known.Trust(to).NewFingerprint != "" {
		warnings = append(warnings, "This job will probably be refused: "+known.ChangedKeyWarning(to))
	}
	if d := known.Peers[to].Descriptor; d != nil {
		if err := o.Check(*d); err != nil {
			warnings = append(warnings, plaintext.Line(fmt.Sprintf("According to what %s last published, it cannot do this job: %v. %s", to, err, fault.From(err).Hint)))
		}
	}
	return warnings
}

func sentKey(id string) string { return "sent-" + id }

// recordSent may be repeated. A cycle calls it in case the sending or cancelling process was killed first.
func recordSent(book *ledger.Book, s mailbox.Sent) {
	e := book.ByKey(sentKey(s.ID))
	if e == nil {
		e = &ledger.Entry{Key: sentKey(s.ID), Side: ledger.Sent, Letter: s.Header, State: ledger.Queued, Recorded: time.Now().UTC()}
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

// Wait runs cycles until a job has ended or the time is up, and tells of its progress.
// A job that is still under way then is no error. A timeout of zero is none.
func (j *Jobs) Wait(ctx context.Context, ref string, timeout time.Duration) (job Job, err error) {
	e, err := j.Find(ref)
	if err != nil {
		return Job{}, err
	}
	var told Job
	ended, err := j.self.WhileCycling(ctx, timeout, func(int) (bool, error) {
		job, err = j.Get(e.Key)
		if err != nil {
			return false, err
		}
		if !job.State.Final() && (job.State != told.State || !local.TimeOf(job.NextCycle).Equal(local.TimeOf(told.NextCycle))) {
			event.Tell(ctx, "job", "%s", strings.TrimSpace(fmt.Sprintf("Job %s is %s. %s", job.ID, job.State, job.Note)))
		}
		tellEvents(ctx, told, job)
		told = job
		return job.State.Final(), nil
	})
	if ended {
		j.dismissStatus(e.Key)
	}
	return job, err
}

// tellEvents passes on the events that a job has gained since it was last told of.
func tellEvents(ctx context.Context, told, job Job) {
	fresh := min(max(job.EventCount-told.EventCount, 0), len(job.Events))
	for _, e := range job.Events[len(job.Events)-fresh:] {
		event.Emit(ctx, e)
	}
}

// dismissStatus handles a final status that someone has just been shown. If that fails, it merely stays waiting.
func (j *Jobs) dismissStatus(key string) {
	e, _ := j.Ledger.Get(key)
	contents, _ := j.self.Box.Contents()
	for _, r := range ofKind(contents.Waiting, letter.Status) {
		if r.ID == e.StatusID && r.Counted && len(r.Attachments) == 0 && j.self.Box.Handle(r.Key) == nil {
			_ = j.mail.Changed()
		}
	}
}
