package watcher

import (
	"context"
	"path/filepath"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/watcher/internal/control"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
)

// A migration that a crash or a cancel cuts off may be half done, so only a person may run it again.

const migrationFormat statefile.Format[record.Release] = 1

// migrationFile holds a release from before its migration starts until that has ended by itself.
// It is apart from the watcher's state, which can be lost.
func (t *turn) migrationFile(service string) string {
	return filepath.Join(record.Dir(t.config.Dir, service), "migration.json")
}

func (t *turn) beginMigration(release record.Release) error {
	name := release.Spec.Service
	service, err := record.Load(t.config.Dir, name)
	// A new service needs its record first, since a log with no record means that the record was lost.
	if err == nil && len(service.Releases) == 0 && !control.Alive(record.Dir(t.config.Dir, name)) {
		err = service.Save(t.config.Dir, name)
	}
	if err != nil {
		return err
	}
	return migrationFormat.Save(t.migrationFile(name), release)
}

// unfinishedMigration counts a file that cannot be read, whose release is zero.
func (t *turn) unfinishedMigration(service string) (release record.Release, found bool) {
	release, found, err := migrationFormat.Load(t.migrationFile(service))
	return release, found || err != nil
}

// forgetMigration lets following deploy the service again.
func (t *turn) forgetMigration(service string) {
	// If the file stays, so does the report, and the next deploy tries again.
	if statefile.Exists(t.migrationFile(service)) && statefile.Remove(t.migrationFile(service)) == nil {
		t.Blocked = ""
	}
}

// firstCutOff describes the first of those services whose migration was cut off, or is nil.
func (t *turn) firstCutOff(services []string) *fault.Error {
	for _, name := range services {
		if _, found := t.unfinishedMigration(name); found {
			return fault.New(fault.CutOff, "the migration of %s was cut off, and may be half done", name).
				Fix("It is not run again until you deploy. See `fleet logs --service %s`, check the data, and run `fleet deploy --ref`.", name)
		}
	}
	return nil
}

// settleMigration reports the pending deploy if it was killed during that service's migration, and is nil otherwise.
func (t *turn) settleMigration(ctx context.Context, service string) *fault.Error {
	release, _ := t.unfinishedMigration(service)
	if release.Operation != t.Pending.Operation {
		return nil
	}
	t.rejectRelease(ctx, release, "its migration was cut off")
	failure := t.firstCutOff([]string{service})
	t.noteFailure(release.Commit, "", failure)
	return failure
}

// reportCutOff keeps such a migration in the status, whether or not the branch is followed.
func (t *turn) reportCutOff() {
	names, _ := record.Names(t.config.Dir) // Status reports that itself.
	if cutOff := t.firstCutOff(names); cutOff != nil && t.Blocked == "" {
		t.block(cutOff)
	}
}
