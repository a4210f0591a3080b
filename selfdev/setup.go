package selfdev

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/selfdev/internal/sandbox"
	"github.com/fleetpost/fleetpost/selfdev/internal/survey"
)

const setUpFormat statefile.Format[setUp] = 1

// setUp records the last run of the set-up command that succeeded.
type setUp struct {
	Base    string `json:"base"`
	Command string `json:"command"`
	// Made lists what it added to its checkout, such as node_modules.
	Made []string `json:"made"`
}

// isWhole reports whether what the run left is still there.
func (s setUp) isWhole(folders sandbox.Folders) bool {
	paths := []string{folders.Dependencies, folders.Work()}
	for _, name := range s.Made {
		paths = append(paths, filepath.Join(folders.Work(), name))
	}
	return !slices.ContainsFunc(paths, func(path string) bool {
		_, err := os.Lstat(path)
		return err != nil
	})
}

// setUp runs the set-up command, unless its last run was for this base commit. Given a run's folders, it copies there what the command made.
func (r *runner) setUp(ctx context.Context, base string, supplied *sandbox.Folders) (ran bool, err error) {
	config := r.work.repo.config
	if config.SetupCommand == "" {
		return false, nil
	}
	dir := filepath.Join(r.work.repo.dir, "setup")
	unlock, err := statefile.Lock(ctx, dir+".lock")
	if err != nil {
		return false, err
	}
	defer unlock()
	// Set-up has the network, so it must not use the cache that tests write.
	folders := sandbox.Folders{Run: filepath.Join(dir, "run"), Cache: filepath.Join(dir, "cache"), Dependencies: r.folders().Dependencies}
	record := filepath.Join(dir, "state.json")
	last, _, err := setUpFormat.Load(record)
	if err != nil && !fault.Is(err, fault.Damaged) { // A damaged record costs one more run.
		return false, err
	}
	command := secrets.Mask(config.SetupCommand, config.secrets())
	ran = last.Base != base || last.Command != command || !last.isWhole(folders)
	if ran {
		if err := errors.Join(statefile.Remove(record), scratch.Remove(folders.Run)); err != nil {
			return false, err
		}
		made, err := r.runSetUp(ctx, base, folders)
		if err != nil {
			return false, err
		}
		last = setUp{Base: base, Command: command, Made: made}
		if err := setUpFormat.Save(record, last); err != nil {
			return false, err
		}
	}
	if supplied == nil {
		return ran, nil
	}
	return ran, sandbox.CopyMissing(folders.Work(), supplied.Work(), last.Made)
}

func (r *runner) runSetUp(ctx context.Context, base string, folders sandbox.Folders) (made []string, err error) {
	repo := r.work.repo
	if err := repo.checkOutForRun(ctx, base, base, folders.Work()); err != nil {
		return nil, err
	}
	before, err := survey.Take(folders.Work())
	if err != nil {
		return nil, err
	}
	run, err := r.run(ctx, "setup", sandbox.Job{Command: repo.config.SetupCommand, Folders: folders, SetUp: true})
	if err != nil {
		return nil, err
	}
	if !run.Passed {
		return nil, fault.New(fault.Failed, "the set-up command failed on the base commit (%s):\n%s", run.whyFailed(), run.Output).
			Fix("No edit can fix this. The machine's owner must correct SELF_DEV_SETUP_COMMAND, which runs with the network and no credentials, or the base branch.")
	}
	difference, err := before.Compare()
	return survey.Paths(difference.Added), err
}
