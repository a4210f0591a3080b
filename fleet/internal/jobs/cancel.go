package jobs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Cancel stops a job, or keeps it from starting. For a job on another machine it sends
// a cancel letter, and only that machine's status says whether it came in time.
func (j *Jobs) Cancel(ctx context.Context, ref string) (Job, error) {
	e, err := j.Find(ref)
	if err != nil {
		return Job{}, err
	}
	if e.State.Final() {
		job, err := j.Document(e)
		job.Note = "It had already ended, so there was nothing to cancel."
		return job, err
	}
	var warning string
	if e.Side == ledger.Sent {
		warning, err = j.cancelSent(ctx, e)
	} else {
		err = j.cancelHere(ctx, e)
	}
	if err != nil {
		return Job{}, err
	}
	job, err := j.Get(e.Key)
	if warning != "" {
		job.Warnings = append(job.Warnings, warning)
	}
	return job, err
}

func (j *Jobs) cancelSent(ctx context.Context, e ledger.Entry) (warning string, err error) {
	withdrawn, err := j.self.Box.Withdraw(e.Letter.ID)
	if err == nil && !withdrawn && (!e.CancelAsked || j.lostCancelOf(e)) {
		// It outlives the job, which may be running long after it could no longer start.
		h := j.mail.NewHeader(letter.Cancel, plaintext.Cut("cancel: "+j.topicFor(e, e.Letter.To[0]), letter.MaxTopic), time.Now().Add(ledger.LongestLife))
		h.To, h.Thread, h.InReplyTo = e.Letter.To, e.Letter.Thread, e.Letter.ID
		var receipt mail.Receipt
		receipt, err = j.mail.Post(ctx, mail.Draft{Header: h, Body: letter.JobBody(h, "Cancel job "+e.Letter.ID+"."), AllowSecrets: true})
		warning = receipt.Warning
	}
	if err != nil {
		return "", err
	}
	_, err = j.Ledger.Change(e.Key, func(e *ledger.Entry) {
		e.CancelAsked = true
		if withdrawn {
			endWithdrawn(e)
		}
	})
	return warning, err
}

func (j *Jobs) lostCancelOf(e ledger.Entry) bool {
	contents, _ := j.self.Box.Contents() // Withdrawing has just read it.
	return slices.ContainsFunc(contents.Sent, func(s mailbox.Sent) bool {
		return s.Kind == letter.Cancel && s.InReplyTo == e.Letter.ID && s.State() == mailbox.Lost
	})
}

// cancelHere waits a little for a running job to stop, so that the caller sees the outcome.
func (j *Jobs) cancelHere(ctx context.Context, e ledger.Entry) error {
	if err := j.Ledger.Update(func(book *ledger.Book) error {
		if book.ByKey(e.Key) == nil { // It waits in the inbox, and no cycle has taken it in.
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
