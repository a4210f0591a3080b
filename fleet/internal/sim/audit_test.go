//go:build unix

package sim

import (
	"context"
	"os"
	"slices"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	faults "github.com/fleetpost/fleetpost/internal/fault"
)

// audit compares what became of each letter and job with the record of what was sent.
type audit struct{ w *world }

func (a audit) checkLetters() {
	for _, l := range a.w.inOrder() {
		for _, to := range l.to {
			if l.mayBeLost || l.receipts[to] == nil && a.w.machine(to).out { // Nothing more is sent to a revoked machine.
				continue
			}
			switch r := l.receipts[to]; {
			case r == nil && !l.withdrawn[to] && !l.mayEndWithItsLetter() && (l.withdrawals == 0 || !l.mayBeForgotten):
				a.w.violated("%s from %s was accepted, and never reached %s", l.text, l.from, to)
			case r == nil:
				if l.withdrawn[to] && a.w.secrecy.opened[delivery{l.id, to}] {
					a.w.reached[withdrawnUnseen]++
				}
			case l.attached && l.withdrawals == 0:
				a.checkAttachment(l, a.w.machine(to))
			}
		}
	}
}

func (a audit) checkAttachment(l *sentLetter, m *machine) {
	a.w.complete(a.w.start(m, "read --save "+l.id, func(ctx context.Context, f *fleet.Machine) error {
		_, err := f.Mail.Save(ctx, l.id, m.path("saved"))
		return err
	}))
	if saved, _ := os.ReadFile(m.path("saved/" + l.text)); string(saved) != l.text {
		a.w.violated("the attachment of %s reached %s as %q", l.text, m.name, saved)
	}
}

func (a audit) checkJobs(views map[string]view) {
	for _, job := range a.w.jobs {
		if _, known := views[job.From].job(job.ID); !known && !a.w.doubtful[job.ID] {
			a.w.violated("%s accepted job %s, and has forgotten it", job.From, job.ID)
		}
		switch ran := slices.Contains(a.w.machine(job.To).runs(), job.ID); {
		case ran && (!granted(job.From) && !a.w.mailed[job.ID].needsTag || a.w.mustNotRun[job.ID]):
			a.w.violated("job %s from %s ran without a grant", job.ID, job.From)
		case !ran && a.w.mustRun[job.ID]:
			there, _ := views[job.To].job(job.ID)
			a.w.violated("job %s never ran, with no fault to blame: %v", job.ID, there.Error)
		}
	}
	for _, m := range a.w.machines {
		a.checkRuns(m)
		for _, job := range views[m.name].jobs {
			if job.From == m.name && !a.w.isDoubtful(job) {
				a.checkJob(job, views)
			}
		}
	}
}

// checkRuns reports whether no job has run twice on a machine.
func (a audit) checkRuns(m *machine) bool {
	runs := m.runs()
	for i, job := range runs {
		if slices.Contains(runs[:i], job) {
			a.w.violated("job %s ran twice on %s", job, m.name)
			return false
		}
	}
	return true
}

// checkJob compares a job as its sender knows it with what its target did.
func (a audit) checkJob(job fleet.JobSummary, views map[string]view) {
	there, arrived := views[job.To].job(job.ID)
	ends, t := endings{a.w, views}, a.w.tasks.named(job.Topic)
	if isUnderWay(job) && ends.mayWait(job) {
		return
	}
	ran, finals := slices.Contains(a.w.machine(job.To).runs(), job.ID), len(a.w.finals[job.ID])
	_, removed := a.w.removed[grant{job.To, job.From}]
	from, needsTag := a.w.machine(job.From), a.w.mailed[job.ID].needsTag
	switch {
	case job.State != fleet.JobRefused:
	case job.Error.Message == peers.RevokedError(job.From).Message:
		a.w.reached[refusedRevoked]++
	case needsTag && a.w.machine(job.To).grantsToTag && job.Error.Code == faults.NoGrant:
		a.w.reached[refusedByTag]++
	}
	explained := map[fleet.JobState]bool{
		fleet.JobSucceeded: ran && t.canSucceed(),
		fleet.JobFailed:    a.w.machine(job.To).kills > 0 || ran && t.fails,
		fleet.JobRefused:   !ran && (!granted(job.From) || removed || t.action == scarce && job.To == newcomer || needsTag || from.out || a.w.machine(job.To).mayRefuse || ends.missedItsFile(job)),
		fleet.JobExpired:   !ran && isBrief(job),
		fleet.JobCancelled: !ran && job.State == fleet.JobCancelled && ends.explainsCancel(job) || from.out,
	}
	switch {
	case finals > 1 || arrived && finals == 0:
		a.w.violated("job %s got %d final statuses", job.ID, finals)
	case arrived && there.State != job.State:
		a.w.violated("job %s is %s for %s, and %s for %s", job.ID, job.State, job.From, there.State, job.To)
	case job.State.Final() && !explained[job.State]:
		a.w.violated("job %s is %s for no reason (it ran: %t): %v", job.ID, job.State, ran, job.Error)
	}
}
