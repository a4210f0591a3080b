package fleet

import (
	"context"
	"io/fs"
	"os"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// checkFiles reads all that only this machine's disk holds, and sets aside what is damaged.
func (m *Machine) checkFiles(_ context.Context, d *Diagnosis) {
	const check = "local files"
	findings := len(d.Findings)
	for _, err := range []error{m.verifyState(), m.verifyJobs(), m.box.Verify(), m.verifyLocks()} {
		if err != nil && !d.hasSaid(err.Error()) {
			d.failed(check, err)
		}
	}
	known, _ := m.knowledge() // Status has told what is wrong with it.
	for _, task := range known.ownerTasks() {
		d.failed(check, task)
	}
	if len(d.Findings) == findings {
		d.pass(check, "none is damaged")
	}
}

// verifyState reports the state files that have gone since the last cycle.
func (m *Machine) verifyState() error {
	record, err := m.lastCycle()
	if err != nil {
		return err
	}
	return m.reportMissing(record.Files)
}

func (m *Machine) verifyJobs() error {
	book, _, err := m.ledger.Read()
	for _, e := range book.Jobs {
		_, found, loadErr := m.savedReport(e.Key)
		if loadErr == nil && !found && hasReport(*e) && exists(m.ledger.Path(e.Key)) {
			loadErr = fault.Join(m.damage.Report(reportFile(e.Key)), reportFormat.Save(m.reportPath(e.Key), m.lostReport()))
		}
		err = fault.Join(err, loadErr)
	}
	return err
}

// verifyLocks finds the lock files that cannot be opened.
func (m *Machine) verifyLocks() (err error) {
	for _, pattern := range []string{"state/*.lock", "state/workers/*.lock", "state/sending/*", "keys/*.lock", "jobs/*/lock"} {
		names, _ := fs.Glob(os.DirFS(m.path()), pattern) // The patterns are well formed.
		for _, name := range names {
			err = fault.Join(err, statefile.CheckLock(m.path(name)))
		}
	}
	return err
}
