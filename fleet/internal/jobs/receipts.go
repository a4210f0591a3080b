package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/remote"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// outputLife is how long after a job's end its follower can still fetch the last of its output.
const outputLife = 10 * time.Minute

// Receipts leaves the final statuses of this machine's jobs in its own folder, and reads those of others for the jobs that wait here.
type Receipts struct{ jobs *Jobs }

func receiptName(e ledger.Entry) string { return mailbox.ReceiptName(e.Letter.LastDayKept(), e.Digest) }

func outputName(e ledger.Entry) string { return mailbox.OutputName(e.Letter.LastDayKept(), e.Digest) }

// keyOf gives the key to which a received job's receipt is sealed, or nil if it is to have none.
func (r *Receipts) keyOf(e ledger.Entry) *sealing.PublicKey {
	// The date of any other would keep its receipt for ever.
	if e.Digest == "" || time.Until(e.Letter.Expires) > ledger.LongestLife+maxDatedAhead+time.Minute {
		return nil
	}
	found, _ := r.jobs.self.Box.History(mailbox.Search{Named: e.Letter.ID, Match: func(record mailbox.Record) bool {
		return record.Received != nil && record.Received.Key == e.Key
	}}) // Its status matters more than its receipt, so a letter that cannot be read stops nothing.
	if len(found) == 0 {
		return nil
	}
	data, _ := r.jobs.self.Box.ReadRecord(found[0])
	order := letter.Parse("", data).Job
	if order == nil {
		return nil
	}
	key, _ := sealing.ParsePublicKey(order.ReceiptKey) // An older release sends none.
	return key
}

// ownReceipt is a file that a job has among this machine's receipts.
type ownReceipt struct {
	name string
	// letterID is that of the status which it holds.
	letterID string
	// size gives the field that has its size, from when its upload began.
	size func(*ledger.Entry) *int64
}

// receiptsOf gives those of a received job that has ended.
func receiptsOf(e ledger.Entry) []ownReceipt {
	return append([]ownReceipt{{receiptName(e), e.StatusID, func(e *ledger.Entry) *int64 { return &e.ReceiptSize }}}, verdictOf(e)...)
}

// verdictOf gives one or none. For a job that did not succeed it is the final status once more, so that later waves need only one look.
func verdictOf(e ledger.Entry) []ownReceipt {
	if !e.Provable || e.State == ledger.Succeeded && !e.VerdictQueued {
		return nil
	}
	name := mailbox.VerdictName(e.Letter.LastDayKept(), e.Digest)
	return []ownReceipt{{name, cmp.Or(e.VerdictID, e.StatusID), func(e *ledger.Entry) *int64 { return &e.VerdictSize }}}
}

func (r *Receipts) leave(ctx context.Context, visit local.LazyVisit, e ledger.Entry, key *sealing.PublicKey, receipts ...ownReceipt) error {
	for _, own := range receipts {
		if err := r.leaveOne(ctx, visit, e, key, own); err != nil {
			return err
		}
	}
	return nil
}

// leaveOne uploads a receipt, once the files that it names are there.
func (r *Receipts) leaveOne(ctx context.Context, visit local.LazyVisit, e ledger.Entry, key *sealing.PublicKey, own ownReceipt) error {
	e.StatusID = own.letterID
	status, err := finalStatus(r.jobs.self.Box, e)
	// A status that was lost from the outbox is written anew, and its files may never have gone up.
	if err != nil || status.Sent.AwaitsParcels() || status.Sent.State() == mailbox.Lost {
		return err
	}
	signed, err := r.jobs.self.Box.ReadRecord(status)
	if err != nil {
		return err
	}
	v, err := visit()
	if err != nil {
		return err
	}
	there, err := v.OwnReceipt(ctx, own.name)
	if !errors.Is(err, remote.ErrNotFound) && (err != nil || !own.isCutShort(there, &e)) {
		return err
	}
	if _, err := r.jobs.Ledger.Change(e.Key, func(e *ledger.Entry) { *own.size(e) = sealing.Size(int64(len(signed))) }); err != nil {
		return err
	}
	return v.LeaveReceipt(ctx, own.name, signed, key)
}

// isCutShort reports whether a file is what an upload of this machine's left when it broke off. No other is replaced:
// a machine that was restored answers again, and knows less than the first receipt says.
func (own ownReceipt) isCutShort(file remote.File, e *ledger.Entry) bool {
	return file.Size >= 0 && file.Size < *own.size(e)
}

// leaveAgain passes over a job whose worker may be uploading its receipt just now.
func (r *Receipts) leaveAgain(ctx context.Context, visit local.LazyVisit, e ledger.Entry, receipts []ownReceipt) error {
	unlock, err := statefile.TryLock(r.jobs.Ledger.Path(e.Key, layout.JobLock))
	if unlock == nil {
		return err
	}
	defer unlock()
	key := r.keyOf(e)
	if key == nil {
		return nil
	}
	return r.leave(ctx, visit, e, key, receipts...)
}

// Keep gives the verdicts that are due, and leaves the receipts and the lists of waves that this machine's folder lacks.
// It removes those past their date, and the output that nobody follows any more. It makes no request on a machine that has none.
func (r *Receipts) Keep(ctx context.Context, c *local.Cycle, visit *mailbox.Visit) error {
	book, _, ledgerErr := r.jobs.Ledger.Read()
	record, serialErr := r.jobs.marks.Record()
	if err := fault.Join(ledgerErr, serialErr); err != nil || record.Paused {
		return err
	}
	err := r.keep(ctx, c, visit, book.Jobs)
	verdicts, verdictErr := r.giveVerdicts(ctx, local.Visited(visit), book.Jobs)
	for _, sent := range verdicts {
		c.PulseDue = true
		r.jobs.mail.TrySending(ctx, local.Visited(visit), sent)
	}
	return fault.Join(err, c.WarnUnlessOutage("Giving a verdict", verdictErr))
}

func (r *Receipts) keep(ctx context.Context, c *local.Cycle, visit *mailbox.Visit, jobs []*ledger.Entry) error {
	passed := r.jobs.self.Passed()
	followed := make(map[string]bool)
	var kept []*ledger.Entry
	for _, e := range jobs {
		if e.Side == ledger.Received && e.Answered && e.HasReceipt && !mailbox.PastKeeping(receiptName(*e), passed) {
			kept = append(kept, e)
		}
		if e.Side == ledger.Received && (!e.State.Final() || passed.Sub(e.Ended) < outputLife) {
			followed[outputName(*e)] = true
		}
	}
	waves := slices.DeleteFunc(wantedLists(jobs), func(l waveList) bool { return mailbox.PastKeeping(l.condition.listName(), passed) })
	if len(kept)+len(waves) == 0 && !visit.HasReceipts() {
		return nil
	}
	there, err := visit.Receipts(ctx, r.jobs.self.Name)
	if err != nil {
		return c.WarnUnlessOutage("Listing receipts", err)
	}
	files := there.ByName()
	missingOf := func(e *ledger.Entry) []ownReceipt {
		return slices.DeleteFunc(receiptsOf(*e), func(own ownReceipt) bool {
			file, listed := files[own.name]
			return listed && !own.isCutShort(file, e)
		})
	}
	lacking := slices.DeleteFunc(kept, func(e *ledger.Entry) bool { return len(missingOf(e)) == 0 })
	c.PulseDue = c.PulseDue || len(lacking) > 0
	leaveErr := parallel.Each(visit.Parallel(), lacking, func(_ int, e *ledger.Entry) error {
		return c.WarnUnlessOutage("The receipt of job "+e.Letter.ID, r.leaveAgain(ctx, local.Visited(visit), *e, missingOf(e)))
	})
	listErr := c.WarnUnlessOutage("The list of a rollout's wave", leaveLists(ctx, visit, waves, files))
	return fault.Join(leaveErr, listErr, c.WarnUnlessOutage("Removing old receipts", there.Remove(ctx, func(name string) bool {
		return mailbox.PastKeeping(name, passed) || strings.HasSuffix(name, mailbox.OutputSuffix) && !followed[name]
	})))
}
