package jobs

import (
	"context"
	"errors"
	"slices"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Cancel stops a job or all of a group, or keeps them from starting. For a job on another machine it sends
// a cancel letter, and only that machine's status says whether it came in time.
func (j *Jobs) Cancel(ctx context.Context, ref string) (Job, error) {
	v, s, err := j.lookUp(ref)
	if err != nil {
		return Job{}, err
	}
	if v.summaryOf(s).State.Final() {
		job, err := v.documentOf(s)
		job.Note = "It had already ended, so there was nothing to cancel."
		return job, err
	}
	var warning string
	if s.jobs[0].Side == ledger.Sent {
		warning, err = j.Sent.cancelAll(ctx, s)
	} else {
		err = j.cancelHere(ctx, *s.jobs[0])
	}
	if err != nil {
		return Job{}, err
	}
	job, err := j.Get(s.ref)
	if warning != "" {
		job.Warnings = append(job.Warnings, warning)
	}
	return job, err
}

// cancelAll first keeps a job for any machine from moving on.
func (s *Sent) cancelAll(ctx context.Context, what subject) (warning string, err error) {
	jobs := what.jobs
	if what.series != nil {
		err = s.Ledger.Update(func(book *ledger.Book) error {
			if now, found := seriesOf(book, what.jobs[0]); found {
				now.Cancelled, jobs = true, now.tries
			}
			return nil
		})
	}
	if err != nil {
		return "", err
	}
	return s.cancel(ctx, jobs)
}

// cancel takes back the jobs that have not left, and sends a cancel after the others that have not ended.
func (s *Sent) cancel(ctx context.Context, jobs []*ledger.Entry) (warning string, err error) {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(e *ledger.Entry) bool { return e.State.Final() })
	if len(jobs) == 0 {
		return "", nil
	}
	withdrawn, err := s.self.Box.Withdraw(idsOf(jobs)...)
	if err != nil {
		return "", err
	}
	lost := s.lostCancels()
	unasked := slices.DeleteFunc(slices.Clone(jobs), func(e *ledger.Entry) bool { return withdrawn[e.Letter.ID] || e.CancelAsked && !lost[e.Letter.ID] })
	// A cancel outlives its job, which may be running long after it could no longer start.
	posted, err := s.writeAbout(ctx, unasked, letter.Cancel, ledger.LongestLife)
	if err != nil {
		return "", err
	}
	return posted.Warning, s.Ledger.Update(func(book *ledger.Book) error {
		for _, job := range jobs {
			e := book.ByKey(job.Key)
			if e == nil {
				continue
			}
			e.CancelAsked, e.Halt = true, job.Halt
			if withdrawn[e.Letter.ID] {
				endWithdrawn(e)
			}
		}
		return nil
	})
}

// lostCancels has the ids of the jobs whose cancels were lost from the outbox.
func (s *Sent) lostCancels() map[string]bool {
	contents, _ := s.self.Box.Contents() // Withdrawing has just read it.
	lost := make(map[string]bool)
	for _, sent := range contents.Sent {
		if sent.Kind == letter.Cancel && sent.State() == mailbox.Lost {
			lost[sent.InReplyTo] = true
		}
	}
	return lost
}

// cancelHere waits a little for a running job to stop, so that the caller sees the outcome.
func (j *Jobs) cancelHere(ctx context.Context, e ledger.Entry) error {
	if err := j.Ledger.Update(func(book *ledger.Book) error {
		if book.ByKey(e.Key) == nil { // It waits in the inbox, and no cycle has taken it in.
			e.Provable = j.isProvable(e.Letter)
			book.Jobs = append(book.Jobs, &e)
		}
		askToCancel(book.ByKey(e.Key))
		return nil
	}); err != nil {
		return err
	}
	wait, stop := context.WithTimeout(ctx, local.BriefTimeout)
	defer stop()
	err := j.attend(ctx, wait, e.Key)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	j.fileAnswered(ctx)
	return err
}

// EndRevoked refuses the waiting jobs that a revoked key has signed, and cancels its running ones.
func (j *Jobs) EndRevoked() error {
	r, err := j.peers.Roster()
	if len(r.Revoked) == 0 {
		return err
	}
	isLive := func(e *ledger.Entry) bool {
		return e.Side == ledger.Received && !e.State.Final() && !e.CancelAsked && r.IsRevoked(e.Signer)
	}
	book, _, err := j.Ledger.Read()
	if book.Find(isLive) == nil {
		return err
	}
	return j.Ledger.Update(func(book *ledger.Book) error {
		for _, e := range book.Jobs {
			if !isLive(e) {
				continue
			}
			if e.State == ledger.Pending {
				e.End(ledger.Refused, peers.RevokedError(e.Letter.From))
			}
			askToCancel(e)
		}
		return nil
	})
}

// askToCancel ends a job that has not started. One that has is stopped by whoever runs it.
func askToCancel(e *ledger.Entry) {
	if e.State.Final() {
		return
	}
	e.CancelAsked = true
	if e.State == ledger.Pending {
		e.End(ledger.Cancelled, cancelled("before it started"))
	}
}

func cancelled(when string) *fault.Error {
	return fault.New(fault.Cancelled, "the job was cancelled %s", when)
}
