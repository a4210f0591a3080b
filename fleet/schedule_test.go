package fleet_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/finding"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// scheduleHourly is by interval, so that no run comes due by itself during a test.
const scheduleHourly = `schedule: "@every 1h"`

// scheduleSlept makes it so many hours since the schedule last ran. Each call of a test needs its own number, since that gives the run's id.
func scheduleSlept(m *machine, hours int) {
	m.t.Helper()
	mentions(m.t, testkit.ReadFile(m.t, m.local(layout.Schedule)), `"since":"`)
	m.backdate(layout.Schedule, "since", time.Duration(hours)*time.Hour)
}

// scheduledJobs are newest first.
func scheduledJobs(m *machine) []fleet.JobSummary {
	m.t.Helper()
	list, err := m.Jobs.List(fleet.Page{})
	testkit.Must(m.t, err)
	return slices.DeleteFunc(list.Jobs, func(job fleet.JobSummary) bool { return !job.Scheduled })
}

// scheduleHasRun checks the number of runs after two more cycles.
func scheduleHasRun(w *workshop, when string, want int) {
	w.t.Helper()
	w.desktop.work()
	w.desktop.work()
	equal(w.t, "runs "+when, w.runs(), want)
}

func TestAScheduledRunIsAJobAndIsMadeUpOnce(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), `echo "$FLEET_FROM $FLEET_ARG_CHANNEL"; echo made > "$FLEET_OUT/file"`, scheduleHourly)
	scheduleHasRun(w, "when it is first seen", 0)
	scheduleSlept(w.desktop, 500)
	mentions(t, w.desktop.work().Log, "(run work): scheduled for")
	scheduleHasRun(w, "after a sleep", 1)

	job := succeeded(t, w.desktop.job(scheduledJobs(w.desktop)[0].ID))
	equal(t, "output", resultOf[fleet.ActionResult](t, job).Output, "desktop stable\n")
	holds(t, "files", job.Files, "file")
	equal(t, "signal", exists(w.desktop.local(layout.Signal)), false)

	scheduleSlept(w.desktop, 2)
	testkit.WriteFile(t, w.path("actions.yaml"), strings.Replace(testkit.ReadFile(t, w.path("actions.yaml")), "1h", "90m", 1))
	scheduleHasRun(w, "after the schedule has changed", 1)
}

func TestAScheduleNeverOverlapsItself(t *testing.T) {
	t.Parallel()
	s := newSlotShop(localRig(t), 4, scheduleHourly)
	processes := []*machine{s.desktop}
	for range 3 {
		process := *s.desktop
		process.reopen()
		processes = append(processes, &process)
	}
	t.Cleanup(s.endAll)
	cycleAll := func() {
		var cycles []func() fleet.SyncResult
		for _, process := range processes {
			cycles = append(cycles, begin(t, func() (fleet.SyncResult, error) { return process.Sync(t.Context()) }))
		}
		for _, cycled := range cycles {
			cycled()
		}
	}
	scheduleSlept(s.desktop, 2)
	cycleAll()
	first := scheduledJobs(s.desktop)[0].ID
	s.awaitRunning(first)
	scheduleSlept(s.desktop, 3)
	cycleAll()
	equal(t, "jobs while the first runs", len(scheduledJobs(s.desktop)), 1)

	s.endAll()
	testkit.EventuallyEqual(t, fleet.JobSucceeded, func() fleet.JobState { return s.desktop.job(first).State })
	cycleAll()
	scheduleHasRun(s.workshop, "with the one that was missed meanwhile", 2)
	s.finish(1)
}

func TestAScheduledRunCanBeCancelled(t *testing.T) {
	t.Parallel()
	s := newSlotShop(localRig(t), 0, scheduleHourly, "notify: laptop")
	scheduleSlept(s.desktop, 2)
	s.desktop.sync()
	id := scheduledJobs(s.desktop)[0].ID
	s.awaitRunning(id)
	s.desktop.cancel(id)
	scheduleHasRun(s.workshop, "after the cancel", 1)
	ended(t, s.desktop.job(id), fleet.JobCancelled, fault.Cancelled)
	equal(t, "signal", exists(s.desktop.local(layout.Signal)), false)
	equal(t, "letters", len(s.statusesFor("laptop")), 0)
}

func TestAScheduleRunsOfflineAndTellsOfAFailureLater(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "exit 3", scheduleHourly, "notify: laptop")
	scheduleSlept(w.desktop, 2)
	w.Refuse()
	_, err := w.desktop.SyncAndWait(t.Context())
	refused(t, err, fault.NoFolder)
	equal(t, "runs", w.runs(), 1)
	w.Restore()
	scheduleHasRun(w, "once it is back", 1)
	equal(t, "letters", len(w.statusesFor("laptop")), 1)
}

func TestAScheduleWaitsWhileARestoredMachineIsPaused(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "", scheduleHourly)
	restore := w.desktop.backUp()
	succeeded(t, w.outcome(w.ask().ID))
	restore()
	scheduleSlept(w.desktop, 2)
	scheduleHasRun(w, "while it is paused", 1)
	w.desktop.isPaused()
	w.desktop.confirm()
	scheduleHasRun(w, "once it is confirmed", 2)
}

func TestAScheduleSurvivesAKillBeforeItsStateIsSaved(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "", scheduleHourly)
	scheduleSlept(w.desktop, 9)
	restore := w.desktop.backUp()
	scheduleHasRun(w, "at first", 1)
	restore(layout.Schedule)
	scheduleHasRun(w, "after the kill", 1)

	restore(layout.Schedule)
	scheduleShiftJobs(w.desktop, -5*time.Hour)
	scheduleHasRun(w, "after the kill and a sleep", 2)
}

// scheduleShiftJobs changes when each job was recorded.
func scheduleShiftJobs(m *machine, by time.Duration) {
	m.t.Helper()
	testkit.Must(m.t, m.Jobs.Ledger.Update(func(book *ledger.Book) error {
		for _, e := range book.Jobs {
			e.Recorded = e.Recorded.Add(by)
		}
		return nil
	}))
}

func TestAScheduleStartsAfreshWithoutItsState(t *testing.T) {
	t.Parallel()
	for name, damage := range damages() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(localRig(t), "", scheduleHourly)
			scheduleSlept(w.desktop, 2)
			damage(t, w.desktop.local(layout.Schedule))
			scheduleHasRun(w, "after the loss", 0)
			scheduleSlept(w.desktop, 3)
			scheduleHasRun(w, "at its next time", 1)
		})
	}
}

func TestAScheduleAfterTheClockHasJumped(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "", scheduleHourly)
	const year = 365 * 24
	scheduleSlept(w.desktop, -2)
	before := testkit.ReadFile(t, w.desktop.local(layout.Schedule))
	scheduleHasRun(w, "when it has gone back a little", 0)
	equal(t, "state", testkit.ReadFile(t, w.desktop.local(layout.Schedule)), before)

	scheduleSlept(w.desktop, -year)
	scheduleHasRun(w, "when it has gone back far", 0)
	if state := testkit.ReadFile(t, w.desktop.local(layout.Schedule)); strings.Contains(state, time.Now().Add(year*time.Hour).UTC().Format("2006-01")) {
		t.Fatalf("the schedule waits for a year: %s", state)
	}

	scheduleSlept(w.desktop, year)
	restore := w.desktop.backUp()
	scheduleHasRun(w, "when it has gone ahead", 1)
	scheduleShiftJobs(w.desktop, year*time.Hour)
	restore(layout.Schedule)
	scheduleHasRun(w, "when it is right again, and the time of the early run comes", 2)
}

func TestAScheduleTellsOfEachFailureAndRaisesOneSignal(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), `[ -e "$DIR/mended" ]`, scheduleHourly, "notify: [laptop, desktop, tower]")
	tower := w.join("tower")
	notifyWith(w.desktop, keepAlerts)
	for n := 1; n <= 2; n++ {
		scheduleSlept(w.desktop, 1+n)
		scheduleHasRun(w, "that fail", n)
		for _, told := range []*machine{w.laptop, tower} {
			equal(t, "it is news", told.sync().SomethingNew, true)
			equal(t, "letters for "+told.name, len(told.waiting()), n)
		}
	}
	mentions(t, strings.Join(w.statusesFor("laptop"), ""), `"run work" failed on desktop`, scheduledJobs(w.desktop)[0].ID, "exit status 1")
	oneAlert(w.desktop, map[string]any{"type": "job"})
	mentions(t, testkit.ReadFile(t, w.desktop.local(layout.Signal)), "The last scheduled run of work did not succeed")

	testkit.WriteFile(t, w.path("mended"), "")
	scheduleSlept(w.desktop, 9)
	scheduleHasRun(w, "with one that succeeds", 3)
	equal(t, "signal", exists(w.desktop.local(layout.Signal)), false)
	equal(t, "letters", len(w.statusesFor("laptop")), 2)
}

func TestAScheduleNotifiesTheOthersIfOneNameIsUnknown(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "exit 1", scheduleHourly, "notify: [lpatop, laptop]")
	scheduleSlept(w.desktop, 2)
	scheduleHasRun(w, "that fail", 1)
	equal(t, "letters", len(w.statusesFor("laptop")), 1)
	equal(t, "a folder for the typo", exists(w.onDisk("lpatop")), false)
	w.desktop.doctor().finds(finding.Warning, "schedules", "work cannot notify", "lpatop")
}

func TestAScheduleStaysFailedWhenOtherJobsCrowdItsRunOut(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "exit 1", scheduleHourly)
	scheduleSlept(w.desktop, 2)
	scheduleHasRun(w, "that fail", 1)
	testkit.Must(t, w.desktop.Jobs.Ledger.Update(func(book *ledger.Book) error {
		for n := range 200 {
			other := *book.Jobs[0]
			other.Key, other.Scheduled = fmt.Sprint("local-", n), false
			book.Jobs = append(book.Jobs, &other)
		}
		return nil
	}))
	equal(t, "scheduled jobs in the ledger", len(scheduledJobs(w.desktop)), 0)
	w.desktop.sync()
	mentions(t, testkit.ReadFile(t, w.desktop.local(layout.Signal)), "The last scheduled run of work")

	testkit.WriteFile(t, w.path("actions.yaml"), strings.Replace(testkit.ReadFile(t, w.path("actions.yaml")), scheduleHourly, "", 1))
	syncEach(w.desktop, w.desktop)
	equal(t, "signal without the schedule", exists(w.desktop.local(layout.Signal)), false)
}

func TestAScheduleIsMadeUpOnceItsFileIsCorrected(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "", scheduleHourly)
	testkit.Must(t, os.Rename(w.path("actions.yaml"), w.path("right.yaml")))
	testkit.WriteFile(t, w.path("actions.yaml"), strings.Replace(testkit.ReadFile(t, w.path("right.yaml")), "@every 1h", "0 25 * * *", 1))
	scheduleSlept(w.desktop, 2)
	scheduleHasRun(w, "of a bad file", 0)
	mentions(t, w.desktop.warnings(), `schedule "0 25 * * *"`)
	testkit.Must(t, os.Rename(w.path("right.yaml"), w.path("actions.yaml")))
	scheduleHasRun(w, "once it is right", 1)
}

func TestAScheduleRunsFromAnIdlePollWithoutARequestOfItsOwn(t *testing.T) {
	t.Parallel()
	w := newWorkshop(s3Rig(t), "", scheduleHourly)
	syncEach(w.desktop, w.desktop)
	scheduleSlept(w.desktop, 2)
	polled, requests := pollOnce(w.desktop)
	equal(t, "it took a cycle", polled.Cycled, false)
	equal(t, "runs", w.runs(), 1)
	// On a slow computer the run lasts long enough for the busy flag.
	if !strings.Contains(requests.String(), ".busy-") {
		equal(t, "requests in\n"+requests.String(), len(requests), 1)
	}
}

func TestAScheduleIsExplainedByTheDoctor(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "", scheduleHourly)
	w.desktop.doctor().finds(finding.Warning, "schedules", "no timer", "fleet timer install")
	mentions(t, fmt.Sprint(w.desktop.doctor().diagnose().Findings), "work runs next at")
	scheduleSlept(w.desktop, 2)
	mentions(t, fmt.Sprint(w.desktop.doctor().diagnose().Findings), "work has been due since")
}
