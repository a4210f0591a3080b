package jobs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/mailbox"
)

// findEarlier turns the jobs that this one is to follow into conditions. It refuses those that could never be met.
func (s *submission) findEarlier(context.Context) error {
	met := make(map[string]bool)
	for _, ref := range s.After {
		v, earlier, err := s.jobs.lookUp(ref)
		if err != nil {
			return err
		}
		if !met[earlier.ref] {
			err = s.follow(v, earlier)
		}
		if err != nil {
			return err
		}
		met[earlier.ref] = true
	}
	if countEarlier(s.conditions) > maxEarlier {
		return fault.New(fault.TooLarge, "a job can wait for at most %d others", maxEarlier).Fix("Wait for them with `fleet job ID --wait`, and then send it.")
	}
	return nil
}

func (s *submission) follow(v view, earlier subject) error {
	summary, first := v.summaryOf(earlier), earlier.jobs[0]
	switch {
	case first.Side == ledger.Received:
		return fault.New(fault.BadInput, "job %s is one that %s asked for", summary.ID, summary.From).Fix("--after takes the jobs that this machine has asked for.")
	case earlier.group != nil && slices.ContainsFunc(earlier.group.LeftOut, isNamed):
		return cannotFollow("group %s left out a machine that was named, so it cannot succeed", summary.ID)
	case first.Side == ledger.Local && !summary.State.Final():
		return fault.New(fault.Busy, "job %s runs on this machine, and has not ended", summary.ID).Fix("Wait for it with `fleet job %s --wait 1h`, and then send this one.", summary.ID)
	case first.Side == ledger.Local && summary.State == ledger.Succeeded:
		if s.order.Profile().Inherits {
			s.inputs.Earlier = append(s.inputs.Earlier, first.Key)
		}
		return nil
	}
	for _, e := range earlier.jobs {
		if err := v.checkFollowable(*e); err != nil {
			return err
		}
		if !e.State.Final() && e.Letter.Expires.After(s.notBefore) {
			s.notBefore = e.Letter.Expires
		}
	}
	if earlier.series != nil && !first.State.Final() && first.State != ledger.Running {
		s.warnings = append(s.warnings, fmt.Sprintf("Job %s has not started on %s yet. If it moves on to another machine, this one is halted.", summary.ID, first.Letter.To[0]))
	}
	// A rollout's waves expire on different days.
	for _, jobs := range lists.GroupBy(earlier.jobs, func(e *ledger.Entry) string { return e.Letter.LastDayKept() }) {
		s.conditions = append(s.conditions, condition{Jobs: earlierJobsOf(jobs), KeepUntil: jobs[0].Letter.LastDayKept(), Folders: earlier.group != nil, secret: first.ReceiptSecret})
	}
	return nil
}

func earlierJobOf(e ledger.Entry) earlierJob {
	return earlierJob{Machine: e.Letter.To[0], Key: e.Order().ToKey, Digest: e.Digest}
}

func earlierJobsOf(entries []*ledger.Entry) (jobs []earlierJob) {
	for _, e := range entries {
		jobs = append(jobs, earlierJobOf(*e))
	}
	return jobs
}

func cannotFollow(format string, args ...any) *fault.Error {
	return fault.New(fault.Refused, format+", and nothing was sent", args...).Fix("Send that one again, and give its new id to --after.")
}

// checkFollowable fails for a job that will never have a receipt of its success.
func (v view) checkFollowable(e ledger.Entry) error {
	job, id, machine := v.document(e, report{}), e.Letter.ID, e.Letter.To[0]
	switch {
	case v.Roster.IsRevoked(e.Order().ToKey):
		return cannotFollow("the key of %s is revoked, so its word on job %s does not count", machine, id)
	case job.Unsuccessful():
		return cannotFollow("job %s on %s has ended as %s", id, machine, job.Headline())
	case e.ReceiptSecret == "":
		return cannotFollow("job %s was sent by an older release, which asked for no receipt", id)
	case e.State.Final() && !e.HasReceipt, !e.State.Final() && !v.Peers[machine].Descriptor.Has(descriptors.Receipts):
		return TooOld(machine, "leave a receipt of job "+id).Fix("Upgrade Fleetpost on %s. Or wait for that job with --wait, save its files, and attach them to this one.", machine)
	case !e.State.Final() && e.State != ledger.Running && e.Letter.Expired(v.Passed):
		return cannotFollow("job %s has expired, and %s has not said that it started", id, machine)
	case mailbox.PastKeeping(receiptName(e), v.Now.Add(24*time.Hour)):
		return cannotFollow("the receipt of job %s is kept only until %s", id, e.Letter.LastDayKept())
	}
	return nil
}
