//go:build unix

package sim

import (
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	faults "github.com/fleetpost/fleetpost/internal/fault"
)

// endings judges how groups, chains and jobs for any machine have ended, by what each machine says once the faults have stopped.
type endings struct {
	w     *world
	views map[string]view
}

// jobsOf gives a task's jobs as its sender knows them.
func (e endings) jobsOf(t *task) []fleet.JobSummary {
	return slices.DeleteFunc(slices.Clone(e.views[t.from.name].jobs), func(job fleet.JobSummary) bool { return e.w.tasks.named(job.Topic) != t })
}

// mayWait reports whether a job follows one whose receipt may never come. It must still end when it expires.
func (e endings) mayWait(job fleet.JobSummary) bool {
	t := e.w.tasks.named(job.Topic)
	return t != nil && slices.ContainsFunc(t.after, func(earlier *task) bool {
		return slices.ContainsFunc(slices.Concat(earlier.jobs, e.jobsOf(earlier)), e.mayLackReceipt)
	})
}

func (e endings) mayLackReceipt(job fleet.JobSummary) bool {
	_, arrived := e.views[job.To].job(job.ID)
	return e.w.isDoubtful(job) || e.w.machine(job.From).out || e.w.machine(job.To).lostArchive || e.w.forger.blocked[job.ID] || !arrived && isBrief(job) || e.mayWait(job)
}

// mayBeHalted reports whether a job follows one that has not succeeded, is not known to have, or may have lost its files.
func (e endings) mayBeHalted(t *task) bool {
	return slices.ContainsFunc(t.after, func(earlier *task) bool {
		jobs := e.jobsOf(earlier)
		return len(jobs) == 0 || slices.ContainsFunc(jobs, func(job fleet.JobSummary) bool {
			return job.State != fleet.JobSucceeded || e.w.isDoubtful(job) || e.w.machine(job.To).lostResults
		})
	})
}

// explainsCancel reports whether a job that never ran had a reason to end as cancelled.
func (e endings) explainsCancel(job fleet.JobSummary) bool {
	w, t := e.w, e.w.tasks.named(job.Topic)
	switch {
	case w.cancelled[job.ID] || w.cancelled[t.id]:
		return true
	case job.Error.Code == faults.Halted:
		w.reached[halted]++
		return e.mayBeHalted(t)
	case t.shape == toAny && isIdempotent(t.action, job.To) && len(e.jobsOf(t)) > 1:
		w.reached[tryCancelled]++
		return true
	}
	return false
}

// missedItsFile reports whether a job was refused for an attachment that the drive may have hidden, whole or in part, for longer than a job waits, which is an hour.
func (e endings) missedItsFile(job fleet.JobSummary) bool {
	if job.Error == nil || !e.w.tasks.named(job.Topic).attached || e.w.faults[delayed]+e.w.faults[stale] == 0 {
		return false
	}
	return job.Error.Code == faults.NotFound || job.Error.Code == faults.Damaged && e.w.drive.Partial
}

func (e endings) check() {
	for _, t := range e.w.tasks.all {
		jobs := e.jobsOf(t)
		if t.id == "" || len(jobs) == 0 || slices.ContainsFunc(jobs, e.w.isDoubtful) {
			continue
		}
		switch t.shape {
		case toAny:
			e.checkTries(t, jobs)
		case toGroup:
			e.checkGroup(t, jobs)
		case toOne, inWaves:
		}
	}
}

// checkTries makes sure that a machine which lacks the grant is not the end of a job that another could run.
func (e endings) checkTries(t *task, tries []fleet.JobSummary) {
	w, first := e.w, tries[0]
	someoneIsOut := slices.ContainsFunc(w.machines, func(m *machine) bool { return m.out })
	switch {
	case len(tries) > 1 && first.State == fleet.JobRefused:
		w.reached[movedOnFromRefusal]++
	case len(tries) > 1:
		w.reached[movedOnFromSilence]++
	case first.State != fleet.JobRefused || first.Error.Code != faults.NoGrant || t.choices < 2:
	case !w.cancelled[t.id] && !isBrief(first) && !someoneIsOut && !t.from.lostResults && !w.machine(first.To).mayRefuse:
		w.violated("%s refused job %s for want of a grant, and it did not move on", first.To, t.id)
	}
}

func (e endings) checkGroup(t *task, jobs []fleet.JobSummary) {
	needAttention := slices.DeleteFunc(slices.Clone(jobs), func(job fleet.JobSummary) bool { return job.State != fleet.JobFailed && job.State != fleet.JobRefused })
	if len(needAttention) > 1 && len(t.signals) == 1 {
		e.w.reached[oneSignalForTwo]++
	}
	for _, whole := range e.views[t.from.name].wholes {
		if whole.ID == t.id && whole.State == fleet.JobSucceeded && (!t.canSucceed() || len(t.starts) != len(t.jobs)) {
			e.w.violated("group %s has succeeded, and of its %d jobs %d ran", t.id, len(t.jobs), len(t.starts))
		}
	}
}

// betweenTries names the jobs for any machine that their sender has yet to offer to the next.
func (e endings) betweenTries(m *machine) (ids []string) {
	for _, whole := range e.views[m.name].wholes {
		if t := e.w.tasks.named(whole.Topic); t.shape == toAny && !whole.State.Final() && !slices.ContainsFunc(e.jobsOf(t), isUnderWay) {
			ids = append(ids, whole.ID)
		}
	}
	return ids
}

func isUnderWay(job fleet.JobSummary) bool { return !job.State.Final() }

// outwait lets the jobs expire that still wait for a receipt. Nothing excuses one that waits even then.
func (e endings) outwait() {
	w := e.w
	waitsAt := func(m *machine, v view) int {
		return slices.IndexFunc(v.jobs, func(job fleet.JobSummary) bool { return job.To == m.name && isUnderWay(job) })
	}
	waiting := slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return waitsAt(m, e.views[m.name]) < 0 })
	w.now = w.now.Add(10 * 24 * time.Hour)
	for _, m := range waiting {
		v := w.cycle(m)
		if v.doubtsItsClock() {
			w.now = w.now.Add(25 * time.Hour)
			v = w.cycle(m)
		}
		if i := waitsAt(m, v); i >= 0 {
			w.violated("job %s has expired, and %s still has it as %s", v.jobs[i].ID, m.name, v.jobs[i].State)
		}
		w.reached[expiredWaiting]++
	}
}
