package local

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// reportMissing reports the state files that the last cycle left and that have gone.
func (m *Machine) reportMissing(left []string) error {
	var errs []error
	for _, file := range m.LastingFiles {
		if slices.Contains(left, file.Name) && !m.Has(file.Name) {
			errs = append(errs, m.Damage.Report(file))
		}
	}
	return errors.Join(errs...)
}

// VerifyState reports the state files that have gone since the last cycle.
func (m *Machine) VerifyState() error {
	record, err := m.LastCycle()
	if err != nil {
		return err
	}
	return m.reportMissing(record.Files)
}

// VerifyLocks finds the lock files that cannot be opened.
func (m *Machine) VerifyLocks() (err error) {
	for _, pattern := range layout.LockPatterns() {
		names, _ := fs.Glob(os.DirFS(m.Settings.LocalRoot), pattern) // The patterns are well formed.
		for _, name := range names {
			err = fault.Join(err, statefile.CheckLock(m.Path(name)))
		}
	}
	return err
}

func (c *Cycle) noteFiles() {
	c.Record.Files = nil
	for _, file := range c.self.LastingFiles {
		if c.self.Has(file.Name) {
			c.Record.Files = append(c.Record.Files, file.Name)
		}
	}
}

// DismissCaches turns the reports on caches into warnings of this cycle, which has made them anew.
func (c *Cycle) DismissCaches() error {
	var errs []error
	for _, report := range c.self.Damage.Reports() {
		if report.IsCache() {
			c.Warn("%s was missing or damaged, and was made anew. Nothing was lost.", report.Name)
			errs = append(errs, statefile.RemoveAll(report.Dir))
		}
	}
	return errors.Join(errs...)
}

// Losses are the damaged files that held something of their own, and whose reports still stand.
func (m *Machine) Losses() (losses []*fault.Error) {
	for _, report := range m.Damage.Reports() {
		if !report.IsCache() {
			losses = append(losses, report.Err())
		}
	}
	return losses
}
