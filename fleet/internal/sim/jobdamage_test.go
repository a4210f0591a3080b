//go:build unix

package sim

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestAJobDoesNotStartWithoutTheFilesThatAnEarlierOneHasLost(t *testing.T) {
	for _, lost := range []string{"/out/", "/report.json"} {
		scenario(t, traits{}, func(w *world, _, desktop *machine) {
			first, _ := chain(w)
			p := w.sync(desktop, true)
			for !slices.ContainsFunc(p.waiting(), func(r *request) bool { return strings.Contains(r.what, "/serial-") }) {
				w.step(p)
			}
			release := desktop.holdLock("mail.json") // Its status is not to be queued.
			for len(first.starts) == 0 {
				w.step(p)
			}
			w.upheaval.cutPower(desktop)
			release()
			for _, name := range desktop.filesOf("jobs/") {
				if strings.Contains(name, lost) {
					w.upheaval.damageFile(desktop, name)
				}
			}
			w.expect(w.faults[fileDamaged] == 1, "one file is damaged")
		})
	}
}

// damageEach damages one file of the jobs or the outbox of the machine that the steps give, and so for each of those files.
func damageEach(t *testing.T, steps func(w *world) *machine) {
	origin := found(t)
	for i, more := 0, true; more; i++ {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			w := origin.copy(t, uint64(i), traits{})
			w.onlyJobs, more = true, false
			m := steps(w)
			files := slices.DeleteFunc(m.filesOf(""), func(name string) bool { return ownerOf(name) != "jobs" && ownerOf(name) != "outbox" })
			more = i+1 < len(files)
			w.upheaval.kind = fileDamaged
			w.upheaval.damageFile(m, files[i])
			w.calm()
			w.report()
		})
	}
}

func TestDamageBetweenTwoTriesGivesTheSecondNoOtherFiles(t *testing.T) {
	damageEach(t, func(w *world) *machine {
		job := &task{from: w.machine(laptop), shape: toAny, to: desktop + "," + newcomer, action: scarce, until: "9d", attached: true}
		w.cycle(w.machine(newcomer))
		w.complete(w.tasks.submit(job))
		w.expect(job.jobs[0].To == newcomer, "the first try is for the machine that will refuse it")
		return job.from
	})
}

func TestDamageToAGroupThatHasNotLeftGivesItNoOtherFiles(t *testing.T) {
	damageEach(t, func(w *world) *machine {
		group := &task{from: w.machine(laptop), shape: toGroup, to: "all", action: "work", until: "9d", attached: true}
		w.cycle(group.from)
		w.strike(w.tasks.submit(group), errorBefore, list, "/")
		return group.from
	})
}

func TestDamageToAStatusThatHasNotLeftGivesTheNextJobNoOtherFiles(t *testing.T) {
	damageEach(t, func(w *world) *machine {
		chain(w)
		w.strike(w.sync(w.machine(desktop), true), errorBefore, write, "/parcels/")
		return w.machine(desktop)
	})
}
