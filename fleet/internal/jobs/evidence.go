package jobs

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lists"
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

// seenVerdict is what is kept of a verdict that counts. The letter is not, since a large rollout would check a thousand signatures in every cycle.
type seenVerdict struct {
	Proven bool `json:"proven,omitempty"`
	// Halt is how the waiting job ends otherwise. One that was Cancelled is most likely not the cause.
	Halt      *fault.Error `json:"halt,omitempty"`
	Cancelled bool         `json:"cancelled,omitempty"`
}

// checkVerdict also takes the final status of a job that did not succeed, which is all the verdict that such a job has.
func checkVerdict(known peers.View, job earlierJob, signed []byte) (seenVerdict, error) {
	r, err := checkStatus(known, job, signed)
	switch told := r.told; {
	case err != nil:
		return seenVerdict{}, err
	case told.State.Final() && told.State != ledger.Succeeded:
		return seenVerdict{Halt: halted(r.InReplyTo, r.From, "ended as "+string(told.State), told.Error), Cancelled: told.State == ledger.Cancelled}, nil
	case told.Verdict == nil && (told.State != ledger.Succeeded || !safeguard.Removed(safeguard.OnlyProven)):
		return seenVerdict{}, errors.New("it does not say how the probation ended")
	case told.Verdict != nil && told.Verdict.State != ledger.Proven:
		return seenVerdict{Halt: halted(r.InReplyTo, r.From, "was not proven", told.Verdict.Error)}, nil
	}
	return seenVerdict{Proven: true}, nil
}

// awaited is an earlier job of which this machine has no receipt that counts.
type awaited struct {
	earlierJob
	of condition
}

// evidence is what this machine has of the jobs that one waits for.
type evidence struct {
	receipts []receipt
	// halt is set if a verdict is a failure.
	halt *fault.Error
	// missing has the jobs that it still waits for, of which it can do without slack. Of a rollout's, it has only the first wave that is not through.
	missing []awaited
	slack   int
	// unlisted is that wave, if its jobs are not known yet.
	unlisted *condition
	// spare has the jobs without a verdict in the waves that are through.
	spare []awaited
	// inherits is set if the job gets their files.
	inherits bool
}

func (r *Receipts) copyPath(e ledger.Entry, job earlierJob) string {
	return r.jobs.Ledger.Path(e.Key, path.Join(layout.JobReceipts, job.Digest))
}

func (r *Receipts) evidenceFor(known peers.View, e ledger.Entry) evidence {
	if len(e.Order().AfterKeys) == 0 {
		return evidence{}
	}
	return r.weigh(known, e, r.searchOf(e))
}

// weigh checks the keys each time, since one may have been revoked.
func (r *Receipts) weigh(known peers.View, e ledger.Entry, s receiptSearch) (found evidence) {
	o, err := r.jobs.OrderOf(e.Letter)
	found.inherits = err == nil && o.Profile().Inherits
	for _, c := range conditionsOf(e.Order()) {
		if c.Wave != "" {
			found.addWave(known, c, s)
		}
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

func (found *evidence) addWave(known peers.View, c condition, s receiptSearch) {
	if found.unlisted != nil || len(found.missing) > 0 {
		return
	}
	jobs, listed := s.Waves[c.Wave]
	if !listed {
		found.unlisted = &c
		return
	}
	var silent, unreadable []awaited
	for _, job := range jobs {
		switch seen, revoked := s.Verdicts[job.Digest], known.Roster.IsRevoked(job.Key); {
		case seen.Halt != nil && !safeguard.Removed(safeguard.KnownFailure):
			if found.halt == nil || !seen.Cancelled {
				found.halt = seen.Halt
			}
		case seen.Proven && !revoked:
		case s.Flaws[job.Digest] != "" && !revoked:
			unreadable = append(unreadable, awaited{job, c})
		default:
			silent = append(silent, awaited{job, c})
		}
	}
	// A verdict that is there and cannot be read may be a failure.
	if slack := len(jobs) - c.Need; len(silent) > slack || len(unreadable) > 0 {
		found.missing, found.slack = slices.Concat(unreadable, silent), slack
	} else {
		found.spare = append(found.spare, silent...)
	}
}

// unmet is why a job goes on waiting.
type unmet struct{ error }

func (u unmet) Unwrap() error { return u.error }

// obstacle is nil only if every earlier job has succeeded, and enough of every earlier wave are proven.
func (found evidence) obstacle() error {
	for _, r := range found.receipts {
		if r.told.State != ledger.Succeeded {
			return halted(r.InReplyTo, r.From, "ended as "+string(r.told.State), r.told.Error)
		}
	}
	if r, lost := found.lostFiles(); lost {
		return fault.New(fault.Halted, "it was not started, because not all the files of job %s on %s could be sent", r.InReplyTo, r.From).
			Fix("`fleet job %s` says why. Put it right, and send both again.", r.InReplyTo)
	}
	switch {
	case found.halt != nil:
		return found.halt
	case found.unlisted != nil:
		return unmet{fault.New(fault.Busy, "the list of an earlier wave has not come from the job's sender")}
	case len(found.missing) > 0:
		return unmet{fault.New(fault.Busy, "no %s has come from %s", found.missing[0].of.word(), someOf(machinesOf(found.missing)))}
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

func machinesOf(jobs []awaited) []string {
	names := make(map[string]bool)
	for _, job := range jobs {
		names[job.Machine] = true
	}
	return slices.Sorted(maps.Keys(names))
}

// halted is the end of a job that waited for one which did not succeed.
func halted(id, machine, how string, why *fault.Error) *fault.Error {
	message := fmt.Sprintf("it was not started, because job %s on %s %s", id, machine, how)
	if why != nil {
		message += ": " + plaintext.Cut(plaintext.Line(why.Message), 300)
	}
	return fault.New(fault.Halted, "%s", message).Fix("`fleet job %s` shows that one. Put it right, and send both again.", id)
}

func someOf(names []string) string { return lists.Some(names, 5) }
