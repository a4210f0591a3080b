package fleet_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/finding"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

// backUp copies the local folder. The result puts the copy back: all of it, or only the named files.
func (m *machine) backUp() (restore func(only ...string)) {
	m.t.Helper()
	backup := m.t.TempDir()
	copyFolder(m.t, m.root, backup)
	return func(only ...string) {
		m.t.Helper()
		for _, name := range only {
			testkit.WriteFile(m.t, m.local(name), testkit.ReadFile(m.t, filepath.Join(backup, name)))
			for _, log := range statefile.LogPaths(name) {
				if exists(filepath.Join(backup, log)) {
					testkit.WriteFile(m.t, m.local(log), testkit.ReadFile(m.t, filepath.Join(backup, log)))
				}
			}
		}
		if len(only) == 0 {
			testkit.Must(m.t, os.RemoveAll(m.root))
			copyFolder(m.t, backup, m.root)
		}
		m.reopen()
	}
}

func copyFolder(t *testing.T, from, to string) {
	t.Helper()
	testkit.Must(t, os.CopyFS(to, os.DirFS(from)))
	testkit.Must(t, os.Chmod(filepath.Join(to, "keys", "id_ed25519"), 0o600))
}

// clone is a second computer with a copy of the local folder and the settings.
func (m *machine) clone() *machine {
	m.t.Helper()
	twin := m.rig.blank(m.name)
	copyFolder(m.t, m.root, twin.root)
	testkit.WriteFile(m.t, twin.config, testkit.ReadFile(m.t, m.config))
	twin.configure("LOCAL_ROOT='" + twin.root + "'")
	return twin
}

func (m *machine) confirm() {
	m.t.Helper()
	_, err := m.Peers.TrustConfirm(m.t.Context())
	testkit.Must(m.t, err)
}

func (m *machine) warnings() string { return strings.Join(m.status().Warnings, "\n") }

func (m *machine) isPaused() {
	m.t.Helper()
	equal(m.t, "needs its owner", m.status().NeedsOwner, true)
	mentions(m.t, m.warnings(), "restored from a backup or copied", "fleet trust confirm")
	m.doctor().finds(finding.Failed, "local files", "restored from a backup or copied", "fleet trust confirm")
}

// playBack moves every handled letter back into a machine's inbox.
func (m *machine) playBack() {
	m.t.Helper()
	handled := m.rig.files(m.inbox("handled"))
	equal(m.t, "there are letters to play back", len(handled) > 0, true)
	for _, name := range handled {
		m.rig.move(m.inbox("handled/"+name), m.inbox(name))
	}
}

func (m *machine) marks() []string {
	return slices.DeleteFunc(m.rig.files(m.name), func(name string) bool { return !serial.IsMark(name) })
}

func TestAJobDoesNotRunAgainAfterARestore(t *testing.T) {
	t.Parallel()
	loopback.Each(t, func(t *testing.T, remote *loopback.Remote) {
		w := newWorkshop(newRig(t, remote), "")
		restore := w.desktop.backUp()
		job := succeeded(t, w.outcome(w.ask().ID))
		restore()
		w.desktop.playBack()
		fresh, letter := w.ask(), w.laptop.send("desktop", "Still there?")

		equal(t, "the cycle raises an alarm", w.desktop.work().SomethingNew, true)
		w.desktop.isPaused()
		equal(t, "runs while paused", w.runs(), 1)
		holds(t, "mail while paused", w.desktop.waiting(), letter.Filename)

		w.desktop.confirm()
		succeeded(t, w.outcome(fresh.ID))
		ended(t, w.desktop.job(job.ID), fleet.JobRefused, fault.MayHaveRun, "restored from a backup")
		holds(t, "mail about a job whose outcome is known", w.laptop.waiting())
		succeeded(t, w.laptop.job(job.ID))
		equal(t, "runs", w.runs(), 2)
		equal(t, "needs its owner", w.desktop.status().NeedsOwner, false)
		equal(t, "marks", len(w.desktop.marks()), 1)
	})
}

func TestAJobThatWasPendingInABackupDoesNotRunAgain(t *testing.T) {
	t.Parallel()
	for name, files := range map[string][]string{"the whole folder": nil, "the ledger alone": {"state/ledger.json"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(localRig(t), "")
			job := w.ask()
			lock := w.desktop.breakLock("state/workers/actions.lock")
			_, err := w.desktop.SyncAndWait(t.Context())
			refused(t, err, fault.Failed, "actions.lock")
			testkit.Must(t, os.Remove(lock))
			equal(t, "the job in the backup", w.desktop.job(job.ID).State, fleet.JobPending)
			restore := w.desktop.backUp()
			succeeded(t, w.outcome(job.ID))

			restore(files...)
			w.desktop.work()
			w.desktop.confirm()
			w.desktop.work()
			equal(t, "it has ended", w.desktop.job(job.ID).State.Final(), true)
			equal(t, "runs", w.runs(), 1)
		})
	}
}

func TestAJobDoesNotRunAgainAfterItsLedgerAloneIsRestored(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	restore := w.desktop.backUp()
	succeeded(t, w.outcome(w.ask().ID))
	restore("state/ledger.json", "state/mail.json")
	w.desktop.playBack()
	w.desktop.work()
	equal(t, "runs", w.runs(), 1)
}

func TestACancelledJobDoesNotStartFromABackup(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	restore := w.desktop.backUp()
	job := w.ask()
	name := w.files("desktop/inbox")[0]
	w.laptop.cancel(job.ID)
	ended(t, w.outcome(job.ID), fleet.JobCancelled, fault.Cancelled)
	restore()
	w.move(w.desktop.inbox("handled/"+name), w.desktop.inbox(name))
	w.desktop.work()
	w.desktop.confirm()
	w.desktop.work()
	equal(t, "runs", w.runs(), 0)
}

func TestACloneDoesNotRunTheJobThatItsOriginalIsRunning(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), `until [ -e "$DIR/go-on" ]; do sleep 0.05; done`)
	clone := w.desktop.clone()
	job := w.ask()
	w.desktop.sync()
	testkit.Eventually(t, "the job to start", func() bool { return w.runs() == 1 })

	clone.sync()
	testkit.WriteFile(t, w.path("go-on"), "")
	clone.work()
	clone.isPaused()
	succeeded(t, w.outcome(job.ID))
	succeeded(t, w.outcome(w.ask().ID))
	clone.work()
	equal(t, "runs of the two jobs", w.runs(), 2)
	equal(t, "the original needs its owner", w.desktop.status().NeedsOwner, false)
}

func TestTwoCopiesThatStartAJobAtOnceDoNotBothRunIt(t *testing.T) {
	t.Parallel()
	w := newWorkshop(newRig(t, loopback.S3(t)), "")
	clone := w.desktop.clone()
	w.ask()
	// Neither mark lands until both copies have looked, and found none.
	var marks, copies sync.WaitGroup
	marks.Add(2)
	w.Intercept(func(req *http.Request, _ func() int) int {
		if req.Method == http.MethodPut && strings.Contains(req.URL.Path, "/serial-1-") {
			marks.Done()
			marks.Wait()
		}
		return 0
	})
	for _, m := range []*machine{w.desktop, clone} {
		copies.Go(func() { _, _ = m.SyncAndWait(t.Context()) }) // Either may meet the other's writes.
	}
	copies.Wait()
	equal(t, "it ran at most once", w.runs() <= 1, true)
	equal(t, "a copy has noticed", w.desktop.status().NeedsOwner || clone.status().NeedsOwner, true)
}

func TestARemovedGrantDoesNotComeBackWithABackup(t *testing.T) {
	t.Parallel()
	remove := func(w *workshop) error {
		_, err := w.desktop.Peers.TrustRemove(w.t.Context(), "laptop", []string{"action:work"})
		return err
	}
	for name, test := range map[string]struct {
		takeAway func(*workshop) error
		files    []string
	}{
		"removed":             {remove, nil},
		"only the file of it": {remove, []string{"state/trust.json"}},
		"retired": {takeAway: func(w *workshop) error {
			_, err := w.desktop.Peers.Retire(w.t.Context(), "laptop")
			return err
		}},
		"removed offline, before a cycle": {takeAway: func(w *workshop) error {
			w.Refuse()
			err := remove(w)
			w.Restore()
			w.desktop.sync()
			return err
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(localRig(t), "")
			restore := w.desktop.backUp()
			testkit.Must(t, test.takeAway(w))
			restore(test.files...)
			job := w.ask()
			w.desktop.work()
			equal(t, "runs", w.runs(), 0)
			mentions(t, w.desktop.warnings(), "backup", "fleet trust confirm")
			list, err := w.desktop.Peers.TrustList()
			testkit.Must(t, err)
			holds(t, "grants", list.Machines[0].Grants)
			holds(t, "unconfirmed grants", list.Machines[0].UnconfirmedGrants, "action:work")

			testkit.Must(t, remove(w))
			w.desktop.confirm()
			ended(t, w.outcome(job.ID), fleet.JobRefused, fault.NoGrant, "action:work")
			equal(t, "runs", w.runs(), 0)
		})
	}
}

func TestNoWriterOfTheFolderCanPauseAMachine(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	succeeded(t, w.outcome(w.ask().ID))
	old := w.desktop.marks()[0]
	succeeded(t, w.outcome(w.ask().ID))
	w.remove("desktop/" + w.desktop.marks()[0])
	w.put("desktop/"+old, serial.Text)
	w.put("desktop/"+strings.Replace(old, "serial-1-", "serial-99-", 1), serial.Text)

	succeeded(t, w.outcome(w.ask().ID))
	holds(t, "warnings", w.desktop.status().Warnings)
	equal(t, "marks", len(w.desktop.marks()), 1)
}

func TestARestoreThatUndoesNothingPausesNothing(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	succeeded(t, w.outcome(w.ask().ID))
	restore := w.desktop.backUp()
	w.desktop.sync()
	restore()
	succeeded(t, w.outcome(w.ask().ID))
}

func TestTheFirstCycleAfterAnUpgradeGuardsWhatCameBefore(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	// A release with no marks left neither those nor their record.
	asReleased := func() {
		testkit.Must(t, os.Remove(w.desktop.local("state/serial.json")))
		testkit.Must(t, os.Remove(w.desktop.local("state/cycle.json")))
		for _, mark := range w.desktop.marks() {
			w.remove("desktop/" + mark)
		}
	}
	asReleased()
	restore := w.desktop.backUp()
	succeeded(t, w.outcome(w.ask().ID))
	asReleased()

	holds(t, "warnings of the upgrade", w.desktop.sync().Status.Warnings)
	restore()
	w.desktop.playBack()
	w.desktop.work()
	w.desktop.isPaused()
	w.desktop.confirm()
	w.desktop.work()
	equal(t, "runs", w.runs(), 1)
}

// startSlowJob returns once the laptop knows that the job is running. It goes on until finish is called.
func startSlowJob(t *testing.T, before func(*workshop)) (w *workshop, job fleet.Job, finish func()) {
	w = newWorkshop(localRig(t), `until [ -e "$DIR/go-on" ]; do sleep 0.05; done`)
	finish = func() { testkit.WriteFile(t, w.path("go-on"), "") }
	t.Cleanup(finish)
	before(w)
	job = w.ask()
	w.desktop.sync()
	testkit.Eventually(t, "the job to show as running", func() bool {
		w.laptop.sync()
		return w.laptop.job(job.ID).State == fleet.JobRunning
	})
	return w, job, finish
}

func TestAClonesAnswerGivesWayToTheRealOutcome(t *testing.T) {
	t.Parallel()
	var clone *machine
	w, job, finish := startSlowJob(t, func(w *workshop) { clone = w.desktop.clone() })
	clone.work()
	clone.confirm()
	clone.work()
	w.laptop.sync()
	ended(t, w.laptop.job(job.ID), fleet.JobFailed, fault.MayHaveRun)

	finish()
	succeeded(t, w.outcome(job.ID))
	equal(t, "runs", w.runs(), 1)
}

func TestAJobThatOutlivesItsLedgerStillTellsItsOutcome(t *testing.T) {
	t.Parallel()
	w, job, finish := startSlowJob(t, func(*workshop) {})
	zero(t, w.desktop.local("state/ledger.json"))
	w.desktop.sync()
	finish()
	w.desktop.work()
	succeeded(t, w.outcome(job.ID))
	equal(t, "runs", w.runs(), 1)
}
