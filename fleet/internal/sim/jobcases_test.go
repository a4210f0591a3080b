//go:build unix

package sim

import (
	"testing"
	"time"
)

// chain has the laptop send a job to the desktop, and one that follows it to the newcomer.
func chain(w *world) (first, second *task) {
	first = &task{from: w.machine(laptop), shape: toOne, to: desktop, action: "work", until: "9d", makes: true}
	second = &task{from: first.from, shape: toOne, to: newcomer, action: "work", until: "9d", after: []*task{first}}
	w.complete(w.tasks.submit(first))
	w.complete(w.tasks.submit(second))
	return first, second
}

func TestHalfAReceiptGivesWayToTheWhole(t *testing.T) {
	scenario(t, traits{Partial: true}, func(w *world, _, desktop *machine) {
		_, second := chain(w)
		w.strike(w.sync(desktop, true), killedAfter, writeHalf, "/receipts/")
		w.mustRun[second.id] = true
	})
}

func TestAJobWaitsForAnAttachmentThatIsStillArriving(t *testing.T) {
	scenario(t, traits{Partial: true}, func(w *world, laptop, desktop *machine) {
		job := &task{from: laptop, shape: toOne, to: desktop.name, action: "work", until: "9d", attached: true}
		w.strike(w.tasks.submit(job), delayed, write, "/parcels/")
		w.complete(w.sync(desktop, true))
		w.mustRun[job.id] = true
	})
}

func TestAnIdempotentJobMovesOnFromSilence(t *testing.T) {
	scenario(t, traits{}, func(w *world, laptop, _ *machine) {
		w.dispatchers.sendToAny(laptop, repeatable)
		w.now = w.now.Add(time.Hour)
		w.cycle(laptop)
		w.expect(len(w.mailed) == 2, "a second machine has the job")
	})
}

func TestAClockAYearAheadDoesNotKeepAJobFromMovingOn(t *testing.T) {
	scenario(t, traits{}, func(w *world, laptop, _ *machine) {
		ungranting := w.machine(newcomer)
		w.now = w.now.Add(time.Minute)
		w.cycle(ungranting) // So it is chosen first.
		w.dispatchers.sendToAny(laptop, scarce)
		w.cycle(ungranting)
		w.upheaval.leap(laptop, year)
		w.expect(w.cycle(laptop).doubtsItsClock(), "the sender doubts its clock")
		w.expect(len(w.mailed) == 2, "a second machine has the job")
	})
}
