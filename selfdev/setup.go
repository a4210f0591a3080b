package selfdev

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/selfdev/internal/sandbox"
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

// supply gives a test's copy the results of the set-up command, which runs once for each base commit.
func (r *Repository) supply(ctx context.Context, box *sandbox.Sandbox, base string, test sandbox.Folders) error {
	if r.config.SetupCommand == "" {
		return nil
	}
	dir := filepath.Join(r.dir, "setup")
	unlock, err := statefile.Lock(ctx, dir+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	// Set-up has the network, so it must not use the cache that tests write.
	folders := sandbox.Folders{Run: filepath.Join(dir, "run"), Cache: filepath.Join(dir, "cache"), Dependencies: test.Dependencies}
	record := filepath.Join(dir, "state.json")
	last, _, err := setUpFormat.Load(record)
	if err != nil && !fault.Is(err, fault.Damaged) { // A damaged record costs one more run.
		return err
	}
	if command := secrets.Mask(r.config.SetupCommand, r.config.secrets()); last.Base != base || last.Command != command || !last.isWhole(folders) {
		if err := errors.Join(statefile.Remove(record), scratch.Remove(folders.Run)); err != nil {
			return err
		}
		event.Tell(ctx, "setup", "running %s", command)
		made, err := r.runSetUp(ctx, box, base, folders, filepath.Join(dir, "index"))
		if err != nil {
			return err
		}
		last = setUp{Base: base, Command: command, Made: made}
		if err := setUpFormat.Save(record, last); err != nil {
			return err
		}
	}
	return sandbox.CopyMissing(folders.Work(), test.Work(), last.Made)
}

func (r *Repository) runSetUp(ctx context.Context, box *sandbox.Sandbox, base string, folders sandbox.Folders, index string) (made []string, err error) {
	if err := r.checkOutForRun(ctx, base, base, folders.Work(), index); err != nil {
		return nil, err
	}
	outcome, err := box.Run(ctx, sandbox.Job{Command: r.config.SetupCommand, Folders: folders, Limits: r.config.limits(), SetUp: true})
	if err != nil {
		return nil, err
	}
	if !outcome.Passed() {
		return nil, fault.New(fault.Failed, "the set-up command failed on the base commit (%s):\n%s", whyFailed(outcome.Stopped, outcome.ExitCode, box.Kind), outcome.Output).
			Fix("No edit can fix this. The machine's owner must correct SELF_DEV_SETUP_COMMAND, which runs with the network and no credentials.")
	}
	return untracked(folders.Work(), index)
}
