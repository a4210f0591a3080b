package jobs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// receipt is a status from another machine's folder that has passed [checkStatus].
type receipt struct {
	letter.Letter
	told report
	// inFolder is as in [condition].
	inFolder bool
}

// checkStatus fails unless a letter is what that job's own target has signed about that very job.
func checkStatus(known peers.View, job earlierJob, signed []byte) (receipt, error) {
	status := letter.Parse("", signed)
	told, readable := parseReport(status)
	switch {
	case status.Form != letter.Signed:
		return receipt{}, errors.New("it is not signed, or was altered")
	case (status.Signer != job.Key || status.From != job.Machine) && !safeguard.Removed(safeguard.ReceiptSigner):
		return receipt{}, errors.New("it is not signed by the key that the job was sent to")
	case status.Kind != letter.Status || !readable || status.JobSHA256 != job.Digest && !safeguard.Removed(safeguard.ReceiptDigest):
		return receipt{}, errors.New("it is not that job's")
	case known.Roster.IsRevoked(job.Key):
		return receipt{}, errors.New("its key is revoked")
	}
	return receipt{Letter: status, told: told}, nil
}

func checkReceipt(known peers.View, job earlierJob, signed []byte) (receipt, error) {
	r, err := checkStatus(known, job, signed)
	if err == nil && !r.told.State.Final() {
		return receipt{}, errors.New("it does not say how the job ended")
	}
	return r, err
}

// awaited is an earlier job of which this machine has no receipt that counts.
type awaited struct {
	earlierJob
	of condition
}

// evidence is what this machine has of the jobs that one waits for.
type evidence struct {
	receipts []receipt
	missing  []awaited
	// inherits is set if the job gets their files.
	inherits bool
}

func (r *Receipts) copyPath(e ledger.Entry, job earlierJob) string {
	return r.jobs.Ledger.Path(e.Key, path.Join(layout.JobReceipts, job.Digest))
}

// evidenceFor checks the local copies each time, since a key may have been revoked.
func (r *Receipts) evidenceFor(known peers.View, e ledger.Entry) (found evidence) {
	o, err := r.jobs.OrderOf(e.Letter)
	found.inherits = err == nil && o.Profile().Inherits
	for _, c := range conditionsOf(e.Order()) {
		for _, job := range c.Jobs {
			signed, _ := statefile.ReadFile(r.copyPath(e, job)) // One that cannot be read is fetched again.
			if kept, err := checkReceipt(known, job, signed); err == nil {
				kept.inFolder = c.Folders
				found.receipts = append(found.receipts, kept)
			} else {
				found.missing = append(found.missing, awaited{job, c})
			}
		}
	}
	return found
}

// unmet is why a job goes on waiting.
type unmet struct{ error }

func (u unmet) Unwrap() error { return u.error }

// verdict is nil only if every earlier job has succeeded.
func (found evidence) verdict() error {
	for _, r := range found.receipts {
		if r.told.State != ledger.Succeeded {
			return halted(r.InReplyTo, r.From, r.told.State, r.told.Error)
		}
	}
	if r, lost := found.lostFiles(); lost {
		return fault.New(fault.Halted, "it was not started, because not all the files of job %s on %s could be sent", r.InReplyTo, r.From).
			Fix("`fleet job %s` says why. Put it right, and send both again.", r.InReplyTo)
	}
	if len(found.missing) > 0 {
		return unmet{fault.New(fault.Busy, "no receipt has come from %s", someOf(found.machines()))}
	}
	return nil
}

// lostFiles finds a job that has succeeded without the files that this one needs.
func (found evidence) lostFiles() (receipt, bool) {
	for _, r := range found.receipts {
		if found.inherits && r.told.State == ledger.Succeeded && r.told.FilesLost {
			return r, true
		}
	}
	return receipt{}, false
}

// haltedForFiles reports whether a job was halted by one whose own status has raised no signal.
func (r *Receipts) haltedForFiles(e ledger.Entry) bool {
	if e.Error == nil || e.Error.Code != fault.Halted {
		return false
	}
	known, _ := r.jobs.peers.View() // It only says which keys are revoked.
	_, lost := r.evidenceFor(known, e).lostFiles()
	return lost
}

func (found evidence) machines() []string {
	names := make(map[string]bool)
	for _, job := range found.missing {
		names[job.Machine] = true
	}
	return slices.Sorted(maps.Keys(names))
}

// halted is the end of a job that waited for one which did not succeed.
func halted(id, machine string, state ledger.State, why *fault.Error) *fault.Error {
	message := fmt.Sprintf("it was not started, because job %s on %s ended as %s", id, machine, state)
	if why != nil {
		message += ": " + plaintext.Cut(plaintext.Line(why.Message), 300)
	}
	return fault.New(fault.Halted, "%s", message).Fix("`fleet job %s` shows that one. Put it right, and send both again.", id)
}

// someOf names the first few of a list that may be long.
func someOf(names []string) string {
	const named = 5
	if len(names) <= named {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:named], ", "), len(names)-named)
}

// Await looks for the receipts that jobs wait for here, and reports whether any job has stopped waiting. With none it makes no request.
func (r *Receipts) Await(ctx context.Context, log *local.Journal, visit local.LazyVisit) (changed bool, err error) {
	book, _, err := r.jobs.Ledger.Read()
	waiting := slices.DeleteFunc(book.Jobs, func(e *ledger.Entry) bool { return !e.Waits() })
	if len(waiting) == 0 {
		return false, err
	}
	known, err := r.jobs.peers.View()
	if err != nil || known.Serial.Paused {
		return false, err
	}
	for _, e := range waiting {
		verdict, lookErr := r.judge(ctx, visit, known, *e)
		now, changeErr := r.jobs.Ledger.Change(e.Key, func(e *ledger.Entry) { applyVerdict(e, verdict) })
		if changeErr == nil && !now.Waits() {
			changed = true
			news := "the jobs before it have succeeded"
			if now.State.Final() {
				news = string(now.State)
			}
			log.Say("job %s from %s (%s): %s", e.Letter.ID, e.Letter.From, e.Letter.Topic, news)
		}
		err = fault.Join(err, lookErr, changeErr)
	}
	return changed, err
}

func applyVerdict(e *ledger.Entry, verdict *fault.Error) {
	switch {
	case !e.Waits():
	case verdict == nil:
		e.Waiting, e.Error = false, nil
	case verdict.Code == fault.Busy:
		e.Error = verdict
	default:
		e.End(stateFor(verdict), verdict)
	}
}

// judge gives a job's verdict after a look for what it lacks, even if that look failed.
func (r *Receipts) judge(ctx context.Context, visit local.LazyVisit, known peers.View, e ledger.Entry) (*fault.Error, error) {
	s, err := r.search(ctx, visit, known, e)
	found := r.evidenceFor(known, e)
	reason := found.verdict()
	switch {
	case reason == nil:
		return nil, err
	case !errors.As(reason, new(unmet)):
		return fault.From(reason), err
	}
	lacks := reason.Error()
	if flaw := s.firstFlaw(known, found.missing); flaw != "" {
		lacks += "; " + flaw
	}
	if e.Letter.Expired(known.Passed) {
		return fault.New(fault.Expired, "the job expired at %s, and %s", e.Letter.Expires.Format(time.RFC3339), lacks).Fix("Send it again, with a later --until."), err
	}
	return fault.New(fault.Busy, "%s", lacks), err
}

// waitsForSelf reports whether a job here waits for another on this same machine.
func (r *Receipts) waitsForSelf() bool {
	book, _, _ := r.jobs.Ledger.Read() // Whoever has just changed it reports a ledger that cannot be read.
	return book.Find(func(e *ledger.Entry) bool { return e.Waits() && waitsForMachine(e.Order(), r.jobs.self.Name) }) != nil
}
