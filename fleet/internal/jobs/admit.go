package jobs

import (
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// checkJob says why a verified job may not run. It is asked when the job arrives and
// again when it is about to start. The grant is checked first, so that a key without it learns nothing.
func (j *Jobs) checkJob(known peers.View, e *ledger.Entry, ledgerBegun time.Time, self descriptors.Machine) error {
	h := e.Letter
	o, err := j.OrderOf(h)
	if err != nil {
		e.Ungranted = len(known.Trust(h.From).Grants) == 0
		return err
	}
	if err := known.CheckGrant(h.From, e.Signer, o.Profile().Grant); err != nil {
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
	case h.Job.ToKey != key.Fingerprint():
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
	return j.checkJob(known, &e, time.Time{}, j.abilitiesFor(e.Letter)) == nil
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
	case fault.Cancelled:
		return ledger.Cancelled
	}
	return ledger.Refused
}
