package layout

import (
	"archive/zip"
	"io/fs"
	"path"
	"slices"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

// A name that changes strands the file on every machine that upgrades.
func TestNamesAreThoseThatTheReleaseStored(t *testing.T) {
	released, err := zip.OpenReader("../../testdata/released/format-1.zip")
	testkit.Must(t, err)
	defer released.Close()
	const mailed, here = "2d91484afa508d02306d1e79be3fa36a", "local-196bb68d6a9ecf91"
	for _, name := range []string{
		Signal, OwnPages, PeerPages, Watcher, Key, State, Cycle, Ledger, Peers, Published, Trust,
		SignalRecord + ".lock", MailLock, ParcelsLock,
		OwnPage("capabilities.md"), PeerPage("laptop", "inventory.md"),
		Job(mailed, ""), Job(mailed, JobLock), Job(mailed, JobEvents), Job(mailed, JobReport), Job(mailed, JobLater), Job(here, JobOut),
		Worker("actions", WorkerLock), Worker("watcher", WorkerEvents),
	} {
		if _, err := fs.Stat(released, path.Join("desktop", name)); err != nil {
			t.Error(err)
		}
	}
}

func TestLockPatternsMatchLocksAndNothingElse(t *testing.T) {
	for name, want := range map[string]bool{
		MailLock: true, MarkLock: true, ParcelsLock: true, Trust + ".lock": true, Key + ".lock": true,
		"state/sending/12141b703ba4f614": true, Worker("actions", WorkerLock): true, Job("key", JobLock): true,

		Trust: false, Key: false, Worker("actions", WorkerDue): false, Job("key", JobReport): false,
		Job("key", JobOut+"/lock"): false,
	} {
		got := slices.ContainsFunc(LockPatterns(), func(pattern string) bool {
			matched, err := path.Match(pattern, name)
			testkit.Must(t, err)
			return matched
		})
		if got != want {
			t.Errorf("%s: matched is %v, want %v", name, got, want)
		}
	}
}
