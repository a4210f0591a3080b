package watcher

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/watcher/internal/control"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
)

const wasCutOff = "its migration was cut off"

const migrationFormat statefile.Format[unfinished] = 1

// unfinished is a release whose migration has not ended by itself.
type unfinished struct {
	record.Release
	// Noticed is when it was found to be cut off. Nobody can have known of that earlier.
	Noticed time.Time `json:"noticed,omitzero"`
}

// unfinishedMigrations has a release from before its migration starts until that has ended by itself. One that a crash or
// a cancel cuts off may be half done, so only a person may run it again. The files are apart from the state, which can be lost.
type unfinishedMigrations struct{ root string }

func (o *operation) unfinishedMigrations() unfinishedMigrations {
	return unfinishedMigrations{o.config.Dir}
}

func (u unfinishedMigrations) file(service string) string {
	return filepath.Join(record.Dir(u.root, service), "migration.json")
}

func (u unfinishedMigrations) add(release record.Release) error {
	name := release.Spec.Service
	service, err := record.Load(u.root, name)
	// A new service needs its record first, since a log with no record means that the record was lost.
	if err == nil && len(service.Releases) == 0 && !control.Alive(record.Dir(u.root, name)) {
		err = service.Save(u.root, name)
	}
	if err != nil {
		return err
	}
	return migrationFormat.Save(u.file(name), unfinished{Release: release})
}

func (u unfinishedMigrations) noteCutOff(release record.Release) {
	_ = migrationFormat.Save(u.file(release.Spec.Service), unfinished{release, time.Now().UTC()}) // Without the time, only a deploy typed here runs it.
}

// checkKnown refuses a request that was written, elsewhere, before a migration that it would run again was cut off.
func (u unfinishedMigrations) checkKnown(intent Intent, plan *storedPlan) error {
	for _, s := range plan.Steps {
		last, found := u.find(s.service())
		if found && !intent.Written.IsZero() && s.Release.Spec.Settings.Migration != nil && (last.Noticed.IsZero() || intent.Written.Before(last.Noticed)) {
			return fault.New(fault.Refused, "the migration of %s was cut off, which the sender of this request did not know", s.service()).
				Fix("It may be half done. See `fleet logs --service %s`, check the data, and ask again.", s.service())
		}
	}
	return nil
}

// find counts a file that cannot be read, whose release is zero.
func (u unfinishedMigrations) find(service string) (release unfinished, found bool) {
	release, found, err := migrationFormat.Load(u.file(service))
	return release, found || err != nil
}

func (u unfinishedMigrations) remove(service string) {
	_ = statefile.Remove(u.file(service)) // If the file stays, so does the report, and the next deploy tries again.
}

// first describes the first of those services whose migration was cut off, or is nil.
func (u unfinishedMigrations) first(services ...string) *fault.Error {
	for _, name := range services {
		if release, found := u.find(name); found {
			return fault.New(fault.CutOff, "the migration of %s was cut off, and may be half done", name).
				Fix("It is not run again until you deploy. See `fleet logs --service %s`, check the data, and run `fleet deploy --ref %.12s`.", name, cmp.Or(release.Commit, "COMMIT"))
		}
	}
	return nil
}

// settleMigration reports the pending deploy if it was killed during that service's migration, and is nil otherwise.
func (t *turn) settleMigration(ctx context.Context, service string) *fault.Error {
	release, _ := t.unfinishedMigrations().find(service)
	if release.Operation != t.Pending.Operation {
		return nil
	}
	migration{t.operation, release.Release}.cutOff(ctx)
	failure := t.unfinishedMigrations().first(service)
	t.noteFailure(release.Commit, "", failure)
	return failure
}

// cutOffProblem is what status says of such a migration, whether or not the branch is followed. It is empty if there is none.
func (o *operation) cutOffProblem() string {
	names, _ := record.Names(o.config.Dir) // Status reports that itself.
	if cutOff := o.unfinishedMigrations().first(names...); cutOff != nil {
		return o.briefWithFix(cutOff)
	}
	return ""
}
