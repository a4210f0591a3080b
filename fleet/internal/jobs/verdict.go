package jobs

import (
	"context"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// isProvable is also true of a rollout's job that this machine cannot read, since later waves wait to hear of that.
func (j *Jobs) isProvable(h letter.Header) bool {
	o, err := j.OrderOf(h)
	return err == nil && o.Profile().Provable || h.Job != nil && h.Job.Wave > 0
}

// owesVerdict reports whether a job that has succeeded here has no verdict yet, or one that its sender should get.
func owesVerdict(e *ledger.Entry) bool {
	switch {
	case !e.Provable || e.State != ledger.Succeeded || e.Side == ledger.Sent:
		return false
	case e.Side == ledger.Local:
		return e.Verdict == nil
	}
	return e.HasReceipt && !e.VerdictQueued // An older sender has asked for no receipt.
}

// GiveVerdicts records those that are due, and leaves them in this machine's folder. It gives their letters, which are queued.
// Any number of processes may call it at once, and it makes no request unless a verdict is new.
func (r *Receipts) GiveVerdicts(ctx context.Context, visit local.LazyVisit) ([]mailbox.Sent, error) {
	book, _, err := r.jobs.Ledger.Read()
	if err != nil {
		return nil, err
	}
	return r.giveVerdicts(ctx, visit, book.Jobs)
}

// giveVerdicts brings the entries up to date.
func (r *Receipts) giveVerdicts(ctx context.Context, visit local.LazyVisit, jobs []*ledger.Entry) (letters []mailbox.Sent, err error) {
	for _, e := range jobs {
		if !owesVerdict(e) {
			continue
		}
		if record, err := r.jobs.marks.Record(); err != nil || record.Paused {
			return nil, err
		}
		decideErr := r.decide(e)
		if decideErr != nil || e.Verdict == nil || e.Side == ledger.Local {
			err = fault.Join(err, decideErr)
			continue
		}
		sent, queueErr := r.queueVerdict(ctx, e)
		if queueErr == nil {
			letters = append(letters, sent)
			_ = r.leaveAgain(ctx, visit, *e, verdictOf(*e)) // Each cycle leaves those that are missing.
		}
		err = fault.Join(err, queueErr)
	}
	return letters, err
}

// decide asks the job's kind. The first answer that the ledger records stands.
func (r *Receipts) decide(e *ledger.Entry) error {
	judge, ok := r.jobs.kindNamed(e.Order().Kind).(Judge)
	if !ok || e.Verdict != nil {
		return nil
	}
	verdict := judge.Verdict(*e)
	if verdict == nil {
		return nil
	}
	verdict.At = time.Now().UTC()
	now, err := r.jobs.Ledger.Change(e.Key, func(e *ledger.Entry) {
		if e.Verdict == nil {
			e.Verdict, e.VerdictID = verdict, letter.NewID()
		}
	})
	if err == nil {
		*e = now
	}
	return err
}

func (r *Receipts) queueVerdict(ctx context.Context, e *ledger.Entry) (mailbox.Sent, error) {
	j := r.jobs
	news := "proven"
	if !e.IsProven() {
		news = "not proven"
	}
	h := j.statusHeader(*e, news)
	// Outside a rollout, what a person must know of has had a letter of its own.
	h.ID, h.JobSHA256, h.Attention = e.VerdictID, e.Digest, !e.IsProven() && e.Order().Wave > 0
	sent, err := j.queueStatus(ctx, nil, mail.Draft{Header: h}, report{Verdict: e.Verdict}, "")
	if err != nil {
		return sent, err
	}
	e.VerdictQueued = true
	_, err = j.Ledger.Change(e.Key, func(e *ledger.Entry) { e.VerdictQueued = true })
	return sent, err
}

// verdictsAfter follows a job that may have settled a probation: its own, or one that it has cut short.
// Cycles give what this could not.
func (r *Receipts) verdictsAfter(ctx context.Context, kind Kind) {
	if _, ok := kind.(Judge); !ok {
		return
	}
	visit := r.jobs.self.BriefVisit(ctx)
	letters, _ := r.GiveVerdicts(ctx, visit)
	for _, sent := range letters {
		r.jobs.mail.TrySending(ctx, visit, sent)
	}
}

// describeVerdict adds to a job that has succeeded how its probation stands.
func (v view) describeVerdict(e ledger.Entry, job *Summary) {
	var why *fault.Error
	switch {
	case !e.Provable || e.State != ledger.Succeeded || e.Side == ledger.Received && !e.HasReceipt:
		return
	case e.IsProven():
		job.Verdict = ledger.Proven
		return
	case job.Unsuccessful():
		job.Verdict = ledger.Unproven
		return
	case e.Verdict != nil:
		why = e.Verdict.Why()
	case e.Side == ledger.Sent && v.Roster.IsRevoked(e.Order().ToKey):
		why = revokedVerdict(job.Machine)
	default:
		job.Verdict = ledger.InProbation
		return
	}
	job.Verdict = ledger.Unproven
	if job.Wave > 0 {
		job.State, job.Error, job.LateFailure = ledger.Failed, why, "unproven"
	} else {
		job.Note = "It was not proven: " + why.Message + "."
	}
}

func revokedVerdict(machine string) *fault.Error {
	return fault.New(fault.Refused, "the key of %s is revoked, so no verdict of it counts", machine)
}
